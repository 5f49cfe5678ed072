//! The error for a proxy's URL. It does not quote the URL, since it may hold a password.

use std::fmt::Display;

use crate::Error;
use crate::queue::QueueName as Name;

pub(super) fn invalid(proxy: &str, problem: impl Display) -> Error {
    Error::Invalid(format!("the URL of the proxy {} {problem}", Name(proxy)))
}
