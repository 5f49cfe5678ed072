//! Stands in for `tls.rs` without the `tls` feature: `amqps://` is refused.

use std::io;

use super::socket::ByteStream;
use crate::{Error, Result};

#[derive(Clone, Default)]
pub(crate) struct TlsOptions {}

impl TlsOptions {
    pub fn are_set(&self) -> bool {
        false
    }
}

/// No value of it exists, so no connection that asked for TLS can be made.
pub(crate) enum Tls {}

impl Tls {
    pub fn new(_: &TlsOptions) -> Result<Self> {
        Err(Error::Invalid(
            "the RabbitMQ URI asks for TLS with `amqps://`, which needs membroker's `tls` feature"
                .into(),
        ))
    }

    pub async fn secure(&self, _: &str, _: Box<dyn ByteStream>) -> io::Result<Box<dyn ByteStream>> {
        match *self {}
    }
}

pub(crate) fn is_tls_failure(_: &io::Error) -> bool {
    false
}

pub(crate) fn cure_for(_: &io::Error) -> Option<&'static str> {
    None
}
