//! One session on the server, and what it still has to answer.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use postgres_protocol::message::backend::*;
use postgres_protocol::message::frontend;

use super::batch::{Batch, Copying, Ending};
use super::messages::{Frame, ServerError, put};
use super::wire::Wire;

/// The status of a session that is in no transaction.
pub(super) const IDLE: u8 = b'I';
/// A `DataRow` of one column has its count of columns and that column's length before the value.
const BYTES_BEFORE_VALUE: usize = 6;

/// What cancels a session's query.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Key {
    pub process: i32,
    pub secret: i32,
}

/// Tells a session from all others, on any server.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Identity {
    pub server: SocketAddr,
    pub process: i32,
}

/// What the server has said since the client last heard from it.
#[derive(Default)]
pub(super) struct Answer {
    pub bytes: BytesMut,
    /// What came of each statement, such as `UPDATE 1`.
    pub outcomes: Vec<String>,
    /// The server now waits for the data of a `COPY`.
    pub copying: Option<Copying>,
    /// The server has ended the session, and said why.
    pub is_fatal: bool,
}

struct Owed {
    steps: usize,
    ending: Ending,
}

pub(super) struct Session {
    wire: Wire,
    pub key: Key,
    /// The settings that the server announced at the login.
    pub greeting: Bytes,
    pub answer: Answer,
    owed: Option<Owed>,
    /// `None` between the start of a batch and the server's word that it is ready.
    status: Option<u8>,
    /// After an error in a step, the server ignores all until a `Sync`.
    awaits_sync: bool,
    is_listening: bool,
}

impl Session {
    pub fn new(wire: Wire, key: Key, greeting: Bytes) -> Self {
        Self {
            wire,
            key,
            greeting,
            answer: Answer::default(),
            owed: None,
            status: Some(IDLE),
            awaits_sync: false,
            is_listening: false,
        }
    }

    pub fn identity(&self) -> Identity {
        Identity {
            server: self.wire.server,
            process: self.key.process,
        }
    }

    pub fn is_busy(&self) -> bool {
        self.owed.is_some()
    }

    pub fn may_speak_unasked(&self) -> bool {
        self.is_listening || self.is_busy()
    }

    pub fn send(&mut self, batch: Batch) {
        let Batch {
            bytes,
            steps,
            ending,
            ..
        } = batch;
        // A pool pings twice for each use of a connection, and the answer is known.
        let is_a_ping = ending == Ending::Sync && steps == 0 && self.wire.unsent.is_empty();
        if let Some(status) = self.status.filter(|_| is_a_ping && self.wire.is_quiet()) {
            return put(&mut self.answer.bytes, READY_FOR_QUERY_TAG, &[status]);
        }
        self.wire.unsent.unsplit(bytes);
        self.awaits_sync &= ending != Ending::Sync;
        let has_no_answer = self.awaits_sync || (ending == Ending::Flush && steps == 0);
        if !has_no_answer {
            (self.owed, self.status) = (Some(Owed { steps, ending }), None);
        }
    }

    /// Reads until the answer is whole, or the server has been silent for `wait`. Says whether
    /// anything came.
    pub fn receive(&mut self, wait: Duration) -> io::Result<bool> {
        let mut has_heard = false;
        while self.is_busy() {
            let Some(frame) = self.wire.next_within(wait)? else {
                break;
            };
            has_heard = true;
            self.note(frame);
        }
        Ok(has_heard)
    }

    fn note(&mut self, frame: Frame) {
        let answer = &mut self.answer;
        answer.bytes.extend_from_slice(&frame.0);
        let Some(owed) = &mut self.owed else { return };
        let mut is_whole = false;
        match frame.tag() {
            READY_FOR_QUERY_TAG => (self.status, is_whole) = (frame.body().first().copied(), true),
            COPY_IN_RESPONSE_TAG => {
                answer.copying = Some(if owed.steps > 0 {
                    Copying::Extended
                } else {
                    Copying::Simple
                });
                is_whole = true;
            }
            ERROR_RESPONSE_TAG => {
                let error = ServerError::of(frame);
                answer.outcomes.push(error.to_string());
                answer.is_fatal |= error.is_fatal();
                self.awaits_sync = owed.steps > 0 && owed.ending != Ending::Sync;
                is_whole = self.awaits_sync && !answer.is_fatal;
            }
            tag @ (PARSE_COMPLETE_TAG
            | BIND_COMPLETE_TAG
            | CLOSE_COMPLETE_TAG
            | ROW_DESCRIPTION_TAG
            | NO_DATA_TAG
            | COMMAND_COMPLETE_TAG
            | EMPTY_QUERY_RESPONSE_TAG
            | PORTAL_SUSPENDED_TAG) => {
                if tag == COMMAND_COMPLETE_TAG {
                    let outcome = frame.strings().next().unwrap_or_default();
                    self.is_listening |= outcome == "LISTEN";
                    answer.outcomes.push(outcome.into_owned());
                } else if tag == PORTAL_SUSPENDED_TAG {
                    answer
                        .outcomes
                        .push("the rows that were asked for".to_owned());
                }
                owed.steps = owed.steps.saturating_sub(1);
                is_whole = owed.steps == 0 && owed.ending == Ending::Flush;
            }
            _ => {}
        }
        if is_whole {
            self.owed = None;
        }
    }

    /// Adds the notifications that are due to the answer. The server sends them before it says that it
    /// is ready, so a `Sync` fetches them all.
    pub fn fetch_notifications(&mut self) -> io::Result<()> {
        if !self.is_listening || self.status != Some(IDLE) {
            return Ok(());
        }
        frontend::sync(&mut self.wire.unsent);
        loop {
            match self.wire.next()? {
                frame if frame.tag() == READY_FOR_QUERY_TAG => return Ok(()),
                frame => {
                    self.answer.bytes.extend_from_slice(&frame.0);
                    self.answer.is_fatal |= frame.tag() == ERROR_RESPONSE_TAG;
                }
            }
        }
    }

    /// A query of the proxy's own, with one column. Gives its rows as text.
    pub fn ask(&mut self, sql: &str) -> io::Result<Vec<String>> {
        frontend::query(sql, &mut self.wire.unsent)?;
        let mut rows = Vec::new();
        loop {
            let frame = self.wire.next()?;
            match frame.tag() {
                READY_FOR_QUERY_TAG => return Ok(rows),
                ERROR_RESPONSE_TAG => {
                    return Err(io::Error::other(format!(
                        "it gave {}",
                        ServerError::of(frame)
                    )));
                }
                DATA_ROW_TAG => {
                    let value = frame.body().get(BYTES_BEFORE_VALUE..).unwrap_or_default();
                    rows.push(String::from_utf8_lossy(value).into_owned());
                }
                _ => {}
            }
        }
    }

    /// Whether it is between two requests, so that it can be reset.
    pub fn is_at_rest(&self) -> bool {
        self.status.is_some()
    }

    /// Makes it as it was at the login: no transaction, no lock, no setting and no statement.
    pub fn reset(&mut self) -> io::Result<()> {
        if self.status != Some(IDLE) {
            self.ask("ROLLBACK")?;
        }
        self.ask("DISCARD ALL")?;
        (self.status, self.is_listening, self.answer) = (Some(IDLE), false, Answer::default());
        Ok(())
    }

    /// For a session that has been lying idle: whether the server has had nothing to say to it.
    pub fn is_untouched(&mut self) -> bool {
        self.wire.is_quiet()
    }

    pub fn wait_for_the_end(mut self) -> io::Result<()> {
        self.wire.wait_for_the_end()
    }

    /// Asks the server to cancel the query that is running.
    pub fn cancel(&self) -> io::Result<()> {
        let mut wire = Wire::connect(self.wire.server)?;
        frontend::cancel_request(self.key.process, self.key.secret, &mut wire.unsent);
        wire.wait_for_the_end()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // So that the server's log does not tell of a lost connection.
        if self.wire.unsent.is_empty() {
            frontend::terminate(&mut self.wire.unsent);
            self.wire.write();
        }
    }
}
