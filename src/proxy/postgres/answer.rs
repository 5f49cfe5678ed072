//! What the server says to a client.

use std::time::SystemTime;

use postgres_protocol::message::backend::{ERROR_RESPONSE_TAG, NOTICE_RESPONSE_TAG};

use super::batch::Copying;
use super::clock;
use super::digest::Digest;
use super::messages::{Frame, ServerError};
use super::sql::Sql;

/// What the server has said since the client last heard from it.
#[derive(Default)]
pub(super) struct Answer {
    pub bytes: Vec<u8>,
    /// What came of each statement, such as `UPDATE 1`.
    pub outcomes: Vec<String>,
    /// `Some` if it is wanted.
    pub digest: Option<Digest>,
    /// The latest that `clock_timestamp()` has given.
    pub reading: Option<SystemTime>,
    /// The server now waits for the data of a `COPY`.
    pub copying: Option<Copying>,
    /// The server has ended the session, and said why.
    pub is_fatal: bool,
}

impl Answer {
    /// `frame` is about `sql`. Gives it back if it is an error.
    pub fn add(&mut self, frame: Frame, sql: Option<&Sql>) -> Option<ServerError> {
        let tag = frame.tag();
        if !matches!(tag, ERROR_RESPONSE_TAG | NOTICE_RESPONSE_TAG) {
            self.bytes.extend_from_slice(&frame.0);
            return None;
        }
        let error = ServerError::of(frame);
        match clock::reading_in(&error) {
            Some(reading) => self.reading = Some(reading),
            None => error.put_restored(&mut self.bytes, sql),
        }
        self.is_fatal |= error.is_fatal();
        (tag == ERROR_RESPONSE_TAG).then_some(error)
    }
}
