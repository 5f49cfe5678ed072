//! Reads the settings in a connection string, which is a URL or a list of `key=value`.
//!
//! It takes what any of libpq, sqlx and tokio-postgres does. A general parser of URLs refuses several hosts
//! and a bare `#` in a password, and each driver's own comes only with the whole driver.
//! No error quotes the text, since it may hold a password.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

/// What a `+` in a URL's query means.
#[derive(Clone, Copy)]
pub(super) enum Plus {
    IsItself,
    IsASpace,
}

struct Setting {
    key: String,
    value: String,
    /// Its text in a URL's query. If it came from one, it stays as it was written.
    in_a_query: String,
}

/// Of two settings with one key, the later counts.
#[derive(Default)]
pub(super) struct Conninfo(Vec<Setting>);

impl Conninfo {
    pub fn parse(text: &str, plus: Plus) -> Result<Self, String> {
        let (mut conninfo, text) = (Self::default(), text.trim());
        match text.split_once("://") {
            Some(("postgres" | "postgresql", rest)) => conninfo.add_a_url(rest, plus)?,
            Some((scheme, _)) if !scheme.contains('=') => {
                return Err("must start with `postgres://`".into());
            }
            _ => conninfo
                .add_a_list(text)
                .ok_or("must start with `postgres://`, or be a list of `key=value`")?,
        }
        Ok(conninfo)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let mut given = self
            .0
            .iter()
            .filter(|it| it.key == key && !it.value.is_empty());
        given.next_back().map(|setting| &*setting.value)
    }

    pub fn take(&mut self, key: &str) -> Option<String> {
        let value = self.get(key).map(String::from);
        self.0.retain(|setting| setting.key != key);
        value
    }

    /// Those that have not been taken, as in a URL's query.
    pub fn rest(&self) -> Vec<String> {
        self.0
            .iter()
            .map(|setting| setting.in_a_query.clone())
            .collect()
    }

    fn add(&mut self, key: &str, value: String) {
        let (in_a_query, key) = (format!("{key}={}", encoded(&value)), key.to_owned());
        self.0.push(Setting {
            key,
            value,
            in_a_query,
        });
    }

    /// `text` follows the scheme.
    fn add_a_url(&mut self, text: &str, plus: Plus) -> Result<(), &'static str> {
        // A `?` may be in the password, unless a setting follows it.
        let query = text.find('?').filter(|&at| {
            text[at..]
                .split('@')
                .next()
                .is_some_and(|it| it.contains('='))
        });
        let end = text
            .find('/')
            .into_iter()
            .chain(query)
            .min()
            .unwrap_or(text.len());
        let (login, rest) = text[..end]
            .rfind('@')
            .map_or(("", text), |at| (&text[..at], &text[at + 1..]));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        self.add("user", decoded(user));
        self.add("password", decoded(password));

        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, database) = place.split_once('/').unwrap_or((place, ""));
        if database.contains('@') {
            return Err(
                "has an `@` after a `/`. Write a `/` in a password as `%2F`, and an `@` in a name as `%40`",
            );
        } else if rest.contains('#') {
            return Err(
                "has a `#` outside its password, which drivers read differently. Write it as `%23`",
            );
        }
        let (hosts, ports): (Vec<_>, Vec<_>) = hosts.split(',').map(host_and_port).unzip();
        self.add("host", decoded(&hosts.join(",")));
        if ports.iter().any(|port| !port.is_empty()) {
            self.add("port", ports.join(","));
        }
        self.add("dbname", decoded(database));
        for written in query.split('&').filter(|it| !it.is_empty()) {
            let (key, value) = written.split_once('=').unwrap_or((written, ""));
            let value = match plus {
                Plus::IsItself => decoded(value),
                Plus::IsASpace => decoded(&value.replace('+', " ")),
            };
            self.0.push(Setting {
                key: decoded(key),
                value,
                in_a_query: written.to_owned(),
            });
        }
        Ok(())
    }

    fn add_a_list(&mut self, mut text: &str) -> Option<()> {
        loop {
            let (key, rest) = text.split_once('=')?;
            let key = Some(key.trim())
                .filter(|key| key.chars().all(|it| it.is_alphanumeric() || it == '_'))?;
            let quoted = rest.trim_start().strip_prefix('\'');
            let (mut value, mut characters) =
                (String::new(), quoted.unwrap_or(rest.trim_start()).chars());
            loop {
                match (characters.next(), quoted) {
                    (Some('\\'), _) => value.extend(characters.next()),
                    (Some('\''), Some(_)) | (None, None) => break,
                    (Some(space), None) if space.is_whitespace() => break,
                    (character, _) => value.push(character?),
                }
            }
            self.add(key, value);
            text = characters.as_str().trim_start();
            if text.is_empty() {
                return Some(());
            }
        }
    }
}

fn host_and_port(text: &str) -> (&str, &str) {
    match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, port)) => (address, port.trim_start_matches(':')),
        None => text.split_once(':').unwrap_or((text, "")),
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

pub(super) fn encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}
