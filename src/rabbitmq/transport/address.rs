use std::fmt;
use std::time::Duration;

use lapin::uri::{AMQPScheme, AMQPUri};

use crate::{Error, Result};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_HEARTBEAT_SECONDS: u16 = 10;

/// Where a node is. It has no `Debug`, and its `Display` leaves out the credentials.
pub(crate) struct Address {
    pub uri: AMQPUri,
    /// For connecting, and for silence while a request waits.
    pub timeout: Duration,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = |problem: &str| Error::Invalid(format!("the RabbitMQ URI {problem}"));
        let Some((_, rest)) = text.split_once("://") else {
            return Err(invalid("must start with `amqp://` or `amqps://`"));
        };
        // Otherwise parts of such a password would be taken for the port and the vhost, and shown.
        if rest
            .find(['/', '?', '#'])
            .is_some_and(|end| rest[end..].contains('@'))
        {
            return Err(invalid(
                "has an `@` after a `/`, `?` or `#`: percent-encode these in a password or vhost",
            ));
        }
        let query = rest.split_once('?').map_or("", |(_, query)| query);
        if let Some(problem) = query.split('&').find_map(unread_tls_option) {
            return Err(invalid(&problem));
        }
        let mut uri: AMQPUri = text
            .parse()
            .map_err(|why| invalid(&format!("is malformed: {why}")))?;
        uri.query.heartbeat.get_or_insert(DEFAULT_HEARTBEAT_SECONDS);
        let timeout = uri.query.connection_timeout().unwrap_or(DEFAULT_TIMEOUT);
        Ok(Self { uri, timeout })
    }

    pub fn asks_for_tls(&self) -> bool {
        self.uri.scheme != AMQPScheme::AMQP
    }
}

/// Lapin drops the TLS options of RabbitMQ's URI specification without a word, and the connection
/// would then trust other authorities than the user has asked for.
fn unread_tls_option(option: &str) -> Option<String> {
    let (name, value) = option.split_once('=').unwrap_or((option, ""));
    let cure = match name {
        "cacertfile" => "pass the file's contents to the builder's `ca_certificate`",
        "certfile" | "keyfile" => "pass the files' contents to the builder's `client_identity`",
        "password" => "pass the key, unencrypted, to the builder's `client_identity`",
        "verify" if value != "verify_peer" => {
            "the broker is always verified, so pass its authority to the builder's `ca_certificate`"
        }
        "server_name_indication" => "the URI's host is the name that is sent and verified",
        _ => return None,
    };
    Some(format!("has `{name}`, which is not read: {cure}"))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let AMQPUri {
            authority, vhost, ..
        } = &self.uri;
        let (host, port) = (&authority.host, authority.port);
        match host.contains(':') {
            true => write!(f, "[{host}]:{port}")?,
            false => write!(f, "{host}:{port}")?,
        }
        match vhost.as_str() {
            "" => f.write_str(
                ", with an empty vhost (the URI ends in `/`: write `/%2f` for the default one)",
            ),
            _ => write!(f, ", vhost {}", vhost.escape_debug()),
        }
    }
}
