//! The proxy's own login to the server.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;

use bytes::BytesMut;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::{self, Message};
use postgres_protocol::message::frontend;

use super::messages::ServerError;
use super::session::{Key, Session};
use super::target::Target;
use super::wire::Wire;

/// What a client asks for as it starts, by name.
pub(super) type Parameters = BTreeMap<String, String>;

#[derive(Debug, thiserror::Error)]
pub(super) enum LoginError {
    #[error("it refused the login with {0}")]
    Refused(ServerError),
    #[error(
        "it demands a password, and neither the URL, `PGPASSWORD` nor the password file has one"
    )]
    NoPassword,
    #[error("it demands a way to log in other than by password")]
    UnknownMethod,
    #[error(
        "a connection pooler such as PgBouncer is in the way. Use the address of the server itself"
    )]
    Pooler,
    #[error("it is older than PostgreSQL 14")]
    TooOld,
    #[error(transparent)]
    Unreachable(#[from] io::Error),
}

impl LoginError {
    pub fn is_for_want_of_room(&self) -> bool {
        matches!(self, Self::Refused(error) if error.code() == "53300")
    }
}

pub(super) struct Login {
    pub session: Session,
    pub took_a_password: bool,
}

pub(super) fn log_in(
    target: &Target,
    parameters: &Parameters,
    password: Option<&str>,
) -> Result<Login, LoginError> {
    let mut wire = Wire::connect((&*target.host, target.port))?;
    let pairs = parameters.iter().map(|(name, value)| (&**name, &**value));
    frontend::startup_message(pairs, &mut wire.unsent)?;
    let (user, took_a_password) = (parameters.get("user").map_or("", |it| it), Cell::new(false));
    let password = || {
        took_a_password.set(true);
        password.map(str::as_bytes).ok_or(LoginError::NoPassword)
    };
    let (mut scram, mut key, mut greeting) = (None, Key::default(), BytesMut::new());
    loop {
        let mut frame = wire.next()?;
        match frame.tag() {
            backend::ERROR_RESPONSE_TAG => return Err(LoginError::Refused(ServerError::of(frame))),
            backend::READY_FOR_QUERY_TAG => {
                return Ok(Login {
                    session: Session::new(wire, key, greeting.freeze()),
                    took_a_password: took_a_password.get(),
                });
            }
            backend::AUTHENTICATION_TAG | backend::BACKEND_KEY_DATA_TAG => {}
            _ => {
                greeting.unsplit(frame.0);
                continue;
            }
        }
        let reply = &mut wire.unsent;
        match (Message::parse(&mut frame.0)?, &mut scram) {
            (Some(Message::AuthenticationOk), _) => {}
            (Some(Message::BackendKeyData(body)), _) => {
                (key.process, key.secret) = (body.process_id(), body.secret_key());
            }
            (Some(Message::AuthenticationCleartextPassword), _) => {
                frontend::password_message(password()?, reply)?;
            }
            (Some(Message::AuthenticationMd5Password(body)), _) => {
                let hash = md5_hash(user.as_bytes(), password()?, body.salt());
                frontend::password_message(hash.as_bytes(), reply)?;
            }
            (Some(Message::AuthenticationSasl(_)), scram) => {
                let scram =
                    scram.insert(ScramSha256::new(password()?, ChannelBinding::unsupported()));
                frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), reply)?;
            }
            (Some(Message::AuthenticationSaslContinue(body)), Some(scram)) => {
                scram.update(body.data())?;
                frontend::sasl_response(scram.message(), reply)?;
            }
            (Some(Message::AuthenticationSaslFinal(body)), Some(scram)) => {
                scram.finish(body.data())?
            }
            _ => return Err(LoginError::UnknownMethod),
        }
    }
}
