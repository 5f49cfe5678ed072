//! Says why no node could be connected to, and whether trying again can help.

use std::fmt;
use std::io;
use std::sync::Arc;

use lapin::ErrorKind;

use super::refusal::Refusal;
use super::tls::{cure_for, is_tls_failure};
use crate::Error;

/// Why each node could not be used.
#[derive(Clone, Debug)]
pub(crate) struct Unreachable(pub(super) Vec<Failure>);

#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub node: String,
    pub cause: lapin::Error,
}

#[derive(Debug, thiserror::Error)]
#[error("the broker ended the connection, as it does on a missing or bad client certificate: {0}")]
pub(super) struct EndedAfterHandshake(pub Arc<io::Error>);

#[derive(Debug, thiserror::Error)]
#[error(
    "the broker does not offer the login mechanism {wanted}, only {offered}: change \
     `auth_mechanism` in the URI, or add it to the broker's `auth_mechanisms`{}",
    if *.wanted == "EXTERNAL" { " and enable the plugin rabbitmq_auth_mechanism_ssl" } else { "" }
)]
pub(super) struct MechanismNotOffered {
    pub wanted: &'static str,
    pub offered: String,
}

impl Failure {
    fn io_error(&self) -> Option<&io::Error> {
        match self.cause.kind() {
            ErrorKind::IOError(error) => Some(error),
            _ => None,
        }
    }

    fn is<E: std::error::Error + 'static>(&self) -> bool {
        (self.io_error().and_then(io::Error::get_ref)).is_some_and(|source| source.is::<E>())
    }

    fn is_tls(&self) -> bool {
        self.io_error().is_some_and(is_tls_failure) || self.is::<EndedAfterHandshake>()
    }

    fn is_refused_login(&self) -> bool {
        Refusal::of(&self.cause) == Some(Refusal::Login) || self.is::<MechanismNotOffered>()
    }
}

impl Unreachable {
    /// A login that has never worked, and that every node refuses, is a mistake in the URI.
    pub fn on_first_connect(self) -> Error {
        match self.0.iter().all(Failure::is_refused_login) {
            true => Error::Invalid(self.to_string()),
            false => Error::backend(self),
        }
    }

    /// A login or certificate that has worked can work again, as when a broker is being restored.
    /// But someone may have to act, so the error keeps its cause.
    pub fn on_reconnect(self) -> Error {
        let needs_mending = |failure: &Failure| failure.is_tls() || failure.is_refused_login();
        match self.0.iter().any(needs_mending) {
            true => Error::backend(self),
            false => Error::Disconnected,
        }
    }
}

impl fmt::Display for Unreachable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lead = "cannot connect to RabbitMQ";
        for failure in &self.0 {
            write!(f, "{lead} at {}: ", failure.node)?;
            match failure.io_error() {
                Some(cause) if failure.is_tls() => {
                    let cure = cure_for(cause).unwrap_or("check the certificates and host name");
                    write!(f, "the TLS handshake failed: {cause}; {cure}")?;
                }
                Some(cause) => write!(f, "{cause}")?,
                None => write!(f, "{}", failure.cause)?,
            }
            lead = "; nor";
        }
        Ok(())
    }
}

impl std::error::Error for Unreachable {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0.first()?.cause)
    }
}
