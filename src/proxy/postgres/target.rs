//! What a database's URL says.

use std::net::SocketAddr;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::{Host, Url};

use crate::Result;
use crate::proxy::urls;

const USUAL_PORT: u16 = 5432;

pub(super) struct Target {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    pub database: String,
    /// Without what says where the server is, or who logs in.
    url: Url,
}

impl Target {
    pub fn parse(proxy: &str, text: &str) -> Result<Self> {
        let mut url = urls::parse(proxy, text)?;
        let invalid = |problem: &str| urls::invalid(proxy, problem);
        if !matches!(url.scheme(), "postgres" | "postgresql") {
            return Err(invalid("must start with `postgres://`"));
        }
        let mut host = url.host().and_then(|host| match host {
            Host::Ipv6(address) => Some(address.to_string()),
            name => decoded(&name.to_string()),
        });
        let mut port = url.port().unwrap_or(USUAL_PORT);
        let (mut user, mut password) = (decoded(url.username()), url.password().and_then(decoded));
        let mut database = decoded(url.path().trim_start_matches('/'));

        // The others stay as they were written, since drivers differ on what a `+` means.
        let mut kept = Vec::new();
        for option in url.query().unwrap_or_default().split('&') {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            match (name, value) {
                ("host" | "hostaddr", _) => host = decoded(value),
                ("port", _) => port = value.parse().map_err(|_| invalid("has a malformed port"))?,
                ("user", _) => user = decoded(value),
                ("password", _) => password = decoded(value),
                ("sslmode" | "ssl-mode", "require" | "verify-ca" | "verify-full")
                | ("channel_binding", "require")
                | ("sslnegotiation", "direct") => {
                    return Err(invalid(&format!(
                        "demands TLS, which a proxy does not speak. Take `{option}` out, and use a \
                         server that allows plain connections"
                    )));
                }
                ("dbname", _) => {
                    database = decoded(value);
                    kept.push(option);
                }
                _ => kept.push(option),
            }
        }
        let query = Some(kept.join("&")).filter(|query| !query.is_empty());
        url.set_query(query.as_deref());

        let host = host.filter(|host| !host.starts_with('/')).ok_or_else(|| {
            invalid("needs a host such as `localhost`, since a proxy cannot use a Unix socket")
        })?;
        let from_variable = |name| std::env::var(name).ok();
        let user = user.or_else(|| {
            ["PGUSER", "USER", "USERNAME"]
                .into_iter()
                .find_map(from_variable)
        });
        let user = user.ok_or_else(|| invalid("needs a user, as in `postgres://app@localhost`"))?;
        Ok(Self {
            database: database.unwrap_or_else(|| user.clone()),
            password: password.or_else(|| from_variable("PGPASSWORD")),
            host,
            port,
            user,
            url,
        })
    }

    pub fn url_at(&self, address: SocketAddr, password: &str) -> String {
        let mut url = urls::with_address(self.url.clone(), address);
        let user = utf8_percent_encode(&self.user, NON_ALPHANUMERIC).to_string();
        let has_both = url
            .set_username(&user)
            .and(url.set_password(Some(password)));
        has_both.expect("a URL with a host can have a user");
        url.into()
    }
}

/// `None` for nothing.
fn decoded(text: &str) -> Option<String> {
    Some(percent_decode_str(text).decode_utf8_lossy().into_owned()).filter(|text| !text.is_empty())
}
