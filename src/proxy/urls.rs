//! What the protocols' URLs have in common. No error quotes a URL, since it may hold a password.

use std::fmt::Display;
use std::net::SocketAddr;

use url::Url;

use crate::queue::QueueName as Name;
use crate::{Error, Result};

pub(super) fn invalid(proxy: &str, problem: impl Display) -> Error {
    Error::Invalid(format!("the URL of the proxy {} {problem}", Name(proxy)))
}

pub(super) fn parse(proxy: &str, text: &str) -> Result<Url> {
    Url::parse(text).map_err(|error| invalid(proxy, format_args!("is malformed: {error}")))
}

pub(super) fn with_address(mut url: Url, address: SocketAddr) -> Url {
    let has_moved = url
        .set_ip_host(address.ip())
        .and(url.set_port(Some(address.port())));
    has_moved.expect("a URL with a host can have another");
    url
}
