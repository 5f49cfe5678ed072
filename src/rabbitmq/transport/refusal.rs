//! Reads the reply codes with which the broker refuses a request.

use lapin::ErrorKind;
use lapin::protocol::{AMQPError, AMQPErrorKind, AMQPHardError, AMQPSoftError};

use crate::Error;

fn reply(error: &lapin::Error) -> Option<&AMQPError> {
    match error.kind() {
        ErrorKind::ProtocolError(reply) => Some(reply),
        _ => None,
    }
}

fn with_code(error: &Error, code: AMQPSoftError) -> Option<&AMQPError> {
    let Error::Backend(source) = error else {
        return None;
    };
    reply(source.downcast_ref()?).filter(|reply| *reply.kind() == AMQPErrorKind::Soft(code))
}

pub(crate) fn is_not_found(error: &Error) -> bool {
    with_code(error, AMQPSoftError::NOTFOUND).is_some()
}

pub(crate) fn is_forbidden(error: &Error) -> bool {
    with_code(error, AMQPSoftError::ACCESSREFUSED).is_some()
}

/// Whether the arguments differ from those of what exists, or are ones that the broker lacks.
pub(crate) fn is_conflict(error: &Error) -> bool {
    with_code(error, AMQPSoftError::PRECONDITIONFAILED).is_some()
}

pub(crate) fn is_refused_login(error: &lapin::Error) -> bool {
    matches!(
        reply(error).map(AMQPError::kind),
        Some(
            AMQPErrorKind::Soft(AMQPSoftError::ACCESSREFUSED)
                | AMQPErrorKind::Hard(AMQPHardError::NOTALLOWED)
        )
    )
}

/// Turns the broker's "no queue" into `UnknownQueue`. It gives the same code for a queue whose node
/// is down, which must stay a transient error.
pub(crate) fn unknown_if_missing(error: Error, queue: &str) -> Error {
    match with_code(&error, AMQPSoftError::NOTFOUND) {
        Some(reply) if (reply.get_message().as_str()).starts_with("NOT_FOUND - no queue") => {
            Error::UnknownQueue(queue.to_owned())
        }
        _ => error,
    }
}
