//! Reads the replies with which the broker refuses a request.
//!
//! One code stands for many causes, so the text must tell them apart. It holds names of the user's
//! choice and is cut at 255 bytes, so it is the start of it that counts.

use lapin::ErrorKind;
use lapin::protocol::AMQPErrorKind::{Hard, Soft};
use lapin::protocol::{AMQPHardError, AMQPSoftError};

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Refusal {
    NoSuchQueue,
    /// An exchange is missing, or a queue's node is down.
    NotFound,
    /// The user, the password or the vhost.
    Login,
    Permission,
    /// What is declared exists with other arguments.
    Conflict,
    UnsupportedArgument,
    /// The broker has all the queues or exchanges that it allows.
    AtLimit,
    /// The user or the node has all the channels that it may have.
    TooManyChannels,
    TooLarge {
        limit: usize,
    },
}

impl Refusal {
    /// `None` for what is no refusal, or one that is likely to pass.
    pub fn of(error: &lapin::Error) -> Option<Self> {
        let ErrorKind::ProtocolError(reply) = error.kind() else {
            return None;
        };
        let (_code, text) = reply.get_message().as_str().split_once(" - ")?;
        let begins = |words| text.starts_with(words);
        Some(match reply.kind() {
            Soft(AMQPSoftError::NOTFOUND) if begins("no queue") => Self::NoSuchQueue,
            Soft(AMQPSoftError::NOTFOUND) => Self::NotFound,
            Soft(AMQPSoftError::ACCESSREFUSED) if begins("Login was refused") => Self::Login,
            // Another consumer has the queue to itself, or a server that grants access has failed.
            Soft(AMQPSoftError::ACCESSREFUSED)
                if begins("queue ") || text.contains(" returned an error") =>
            {
                return None;
            }
            Soft(AMQPSoftError::ACCESSREFUSED) => Self::Permission,
            Soft(AMQPSoftError::PRECONDITIONFAILED) => match () {
                () if begins("inequivalent arg") => Self::Conflict,
                () if begins("invalid ") => Self::UnsupportedArgument,
                () if begins("cannot declare ") => Self::AtLimit,
                () if begins("message size ") => Self::TooLarge {
                    limit: text.rsplit(' ').next()?.parse().ok()?,
                },
                () => return None,
            },
            Hard(AMQPHardError::NOTALLOWED) if begins("number of channels") => {
                Self::TooManyChannels
            }
            Hard(AMQPHardError::NOTALLOWED) if !text.contains("connection limit") => Self::Login,
            _ => return None,
        })
    }

    fn behind(error: &Error) -> Option<Self> {
        match error {
            Error::Backend(source) => Self::of(source.downcast_ref()?),
            _ => None,
        }
    }
}

/// The error for a request whose channel the broker has closed. It is transient only if the same
/// request can succeed with no change to the program, or to the broker's settings.
pub(crate) fn explain(error: lapin::Error) -> Error {
    let invalid = |cause: &str| Error::Invalid(format!("{cause} ({error})"));
    match Refusal::of(&error) {
        Some(Refusal::Permission) => invalid("the RabbitMQ user lacks a permission"),
        Some(Refusal::Conflict) => invalid("it exists in RabbitMQ with other settings"),
        Some(Refusal::UnsupportedArgument) => invalid("this RabbitMQ does not take a setting"),
        Some(Refusal::AtLimit) => Error::backend(format!(
            "RabbitMQ is at its limit of queues or exchanges: delete some, or raise it ({error})"
        )),
        _ => Error::backend(error),
    }
}

pub(crate) fn is_not_found(error: &Error) -> bool {
    matches!(
        Refusal::behind(error),
        Some(Refusal::NoSuchQueue | Refusal::NotFound)
    )
}

pub(crate) fn unknown_if_missing(error: Error, queue: &str) -> Error {
    match Refusal::behind(&error) {
        Some(Refusal::NoSuchQueue) => Error::UnknownQueue(queue.to_owned()),
        _ => error,
    }
}

/// The error of a request that several callers share, for one of them.
pub(crate) fn copy_of(error: &Error) -> Error {
    match error {
        Error::ShutDown => Error::ShutDown,
        Error::Disconnected => Error::Disconnected,
        Error::UnknownQueue(name) => Error::UnknownQueue(name.clone()),
        Error::Invalid(text) => Error::Invalid(text.clone()),
        Error::Backend(source) | Error::Codec(source) => match source.downcast_ref() {
            Some(source) => Error::backend(lapin::Error::clone(source)),
            None => Error::backend(source.to_string()),
        },
    }
}

#[cfg(test)]
mod tests {
    use lapin::protocol::AMQPError;

    use super::*;

    fn read(code: u16, text: &str) -> Option<Refusal> {
        let reply = AMQPError::from_id(code, format!("CODE - {text}").into()).unwrap();
        Refusal::of(&ErrorKind::ProtocolError(reply).into())
    }

    #[test]
    fn refusals_that_can_pass_are_not_taken_for_lasting_ones_with_the_same_code() {
        for (code, text) in [
            (403, "queue 'jobs' in vhost '/' in exclusive use"),
            (
                403,
                "access to queue 'jobs' in vhost '/' refused for user 'app', backend \
                 rabbit_auth_backend_ldap returned an error: ldap_connect_error",
            ),
            (406, "delivery acknowledgement on channel 1 timed out."),
            (406, "unknown delivery tag 7"),
            (
                530,
                "access to vhost '/' refused for user 'app': connection limit (1) is reached",
            ),
        ] {
            assert_eq!(read(code, text), None, "{text}");
        }
    }

    #[test]
    fn neither_a_queues_name_nor_a_text_cut_short_changes_the_cause() {
        let limit = "cannot declare queue 'inequivalent arg - message size 1...";
        assert_eq!(read(406, limit), Some(Refusal::AtLimit));
        let conflict = "inequivalent arg 'x-max-priority' for queue 'cannot declare queue...";
        assert_eq!(read(406, conflict), Some(Refusal::Conflict));
    }
}
