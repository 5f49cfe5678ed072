//! Which server a connection string means, and who logs in. As with libpq and sqlx, the `PG*` variables
//! and the password file fill in what it leaves out.

use std::net::SocketAddr;
use std::path::PathBuf;

use super::conninfo::{Conninfo, Plus, encoded};
use crate::Result;
use crate::proxy::urls;

const USUAL_PORT: u16 = 5432;

/// A setting, its variable, and the values with which it demands encryption.
const DEMANDS: [(&str, &str, &[&str]); 5] = [
    (
        "sslmode",
        "PGSSLMODE",
        &["require", "verify-ca", "verify-full"],
    ),
    (
        "ssl-mode",
        "PGSSLMODE",
        &["require", "verify-ca", "verify-full"],
    ),
    ("channel_binding", "PGCHANNELBINDING", &["require"]),
    ("sslnegotiation", "PGSSLNEGOTIATION", &["direct"]),
    ("gssencmode", "PGGSSENCMODE", &["require"]),
];

#[derive(Clone, PartialEq)]
pub(super) struct Target {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    pub database: String,
    /// The settings that are the client's business, as in a URL's query.
    options: Vec<String>,
}

/// One host of a connection string. To sqlx a `+` in the query is a space, and to the others it is not.
pub(super) struct Targets {
    pub as_written: Target,
    /// `Some` if that makes a difference.
    pub with_spaces: Option<Target>,
}

impl Targets {
    pub fn parse(proxy: &str, text: &str) -> Result<Vec<Self>> {
        let read = |plus| {
            Conninfo::parse(text, plus)
                .and_then(targets_in)
                .map_err(|it| urls::invalid(proxy, it))
        };
        let both = read(Plus::IsItself)?.into_iter().zip(read(Plus::IsASpace)?);
        let targets = both.map(|(as_written, with_spaces)| Self {
            with_spaces: (with_spaces != as_written).then_some(with_spaces),
            as_written,
        });
        Ok(targets.collect())
    }
}

impl Target {
    pub fn url_at(&self, address: SocketAddr, password: &str) -> String {
        let mut options = self.options.clone();
        // The client would go by the variable, and so past the proxy.
        options.extend(variable("PGHOSTADDR").map(|_| format!("hostaddr={}", address.ip())));
        let (user, database) = (encoded(&self.user), encoded(&self.database));
        let joint = if options.is_empty() { "" } else { "?" };
        format!(
            "postgres://{user}:{password}@{address}/{database}{joint}{}",
            options.join("&")
        )
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn targets_in(mut conninfo: Conninfo) -> Result<Vec<Target>, String> {
    refuse_encryption(&conninfo)?;
    let mut take = |key, name| conninfo.take(key).or_else(|| variable(name));
    if take("service", "PGSERVICE").is_some() {
        return Err(
            "takes its settings from a `service` or `PGSERVICE`, which a proxy does not read"
                .into(),
        );
    }
    let (names, addresses) = (take("host", "PGHOST"), take("hostaddr", "PGHOSTADDR"));
    let ports = take("port", "PGPORT").unwrap_or_default();
    let user = take("user", "PGUSER").or_else(|| whoami::username().ok());
    let user = user.ok_or("needs a user, as in `postgres://app@localhost`")?;
    let database = take("dbname", "PGDATABASE").unwrap_or_else(|| user.clone());
    let (password, file) = (
        take("password", "PGPASSWORD"),
        take("passfile", "PGPASSFILE"),
    );

    let list = |text: &str| Vec::from_iter(text.split(',').map(String::from));
    let (hosts, ports) = (
        list(addresses.as_ref().or(names.as_ref()).map_or("", |it| it)),
        list(&ports),
    );
    let names = names.as_deref().map_or_else(|| hosts.clone(), list);
    if ports.len() != hosts.len() && ports.len() != 1 {
        return Err("has several hosts and ports, but not one port for each host".into());
    }
    if hosts.len() > 1
        && conninfo
            .get("target_session_attrs")
            .is_some_and(|it| it != "any")
    {
        return Err(
            "chooses among several hosts with `target_session_attrs`. Name only the one to use"
                .into(),
        );
    }
    let target = |(index, host): (usize, String)| {
        if host.is_empty() || host.starts_with(['/', '@']) {
            return Err(
                "needs a host such as `localhost`, since a proxy cannot use a Unix socket".into(),
            );
        }
        let port = match &*ports[index % ports.len()] {
            "" => USUAL_PORT,
            port => port
                .parse()
                .map_err(|_| "is malformed: invalid port, in it or in `PGPORT`")?,
        };
        let login = [
            names.get(index).unwrap_or(&host),
            &port.to_string(),
            &database,
            &user,
        ];
        Ok(Target {
            password: password
                .clone()
                .or_else(|| password_in_a_file(file.as_deref(), login)),
            host,
            port,
            user: user.clone(),
            database: database.clone(),
            options: conninfo.rest(),
        })
    };
    hosts.into_iter().enumerate().map(target).collect()
}

fn refuse_encryption(conninfo: &Conninfo) -> Result<(), String> {
    for (key, name, values) in DEMANDS {
        let is_overridden = DEMANDS
            .iter()
            .any(|other| other.1 == name && conninfo.get(other.0).is_some());
        let cure = match (conninfo.get(key), variable(name)) {
            (Some(value), _) if values.contains(&value) => format!("Take `{key}={value}` out"),
            (None, Some(value)) if values.contains(&&*value) && !is_overridden => {
                format!("Unset `{name}`")
            }
            _ => continue,
        };
        return Err(format!(
            "demands TLS, which a proxy does not speak. {cure}, and use a server that allows plain connections"
        ));
    }
    Ok(())
}

/// `login` is the host, the port, the database and the user.
fn password_in_a_file(file: Option<&str>, login: [&String; 4]) -> Option<String> {
    let usual = || match cfg!(windows) {
        true => Some(PathBuf::from(variable("APPDATA")?).join("postgresql/pgpass.conf")),
        false => Some(PathBuf::from(variable("HOME")?).join(".pgpass")),
    };
    let text = std::fs::read_to_string(file.map(PathBuf::from).or_else(usual)?).ok()?;
    text.lines().find_map(|line| {
        let (mut fields, mut characters) = (vec![String::new()], line.chars());
        while let Some(character) = characters.next() {
            match character {
                ':' => fields.push(String::new()),
                '\\' => fields.last_mut()?.extend(characters.next()),
                _ => fields.last_mut()?.push(character),
            }
        }
        let is_for_it = fields
            .iter()
            .zip(login)
            .all(|(field, value)| field == "*" || field == value);
        fields.into_iter().nth(4).filter(|_| is_for_it)
    })
}
