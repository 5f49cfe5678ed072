use std::fmt;
use std::time::Duration;

use lapin::uri::{AMQPScheme, AMQPUri};

use crate::{Error, Result};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_HEARTBEAT_SECONDS: u16 = 10;

/// Where the broker is. It has no `Debug`, and its `Display` leaves out the credentials.
pub(super) struct Address {
    pub uri: AMQPUri,
    /// For connecting, and for each request.
    pub timeout: Duration,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = |problem: &str| Error::Invalid(format!("the RabbitMQ URI {problem}"));
        let Some((_, rest)) = text.split_once("://") else {
            return Err(invalid("must start with `amqp://`"));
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
        let mut uri: AMQPUri = text
            .parse()
            .map_err(|why| invalid(&format!("is malformed: {why}")))?;
        if uri.scheme != AMQPScheme::AMQP {
            return Err(invalid(
                "asks for TLS with `amqps://`, which is not supported",
            ));
        }
        uri.query.heartbeat.get_or_insert(DEFAULT_HEARTBEAT_SECONDS);
        let timeout = uri.query.connection_timeout().unwrap_or(DEFAULT_TIMEOUT);
        Ok(Self { uri, timeout })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let AMQPUri {
            authority, vhost, ..
        } = &self.uri;
        write!(
            f,
            "{}:{}, vhost {}",
            authority.host,
            authority.port,
            vhost.escape_debug()
        )
    }
}
