//! One session on the server, and what it still has to answer.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use postgres_protocol::message::backend::*;
use postgres_protocol::message::frontend;

use super::answer::Answer;
use super::batch::{Batch, Copying, Ending, Step};
use super::digest::Digest;
use super::messages::{Frame, ServerError, from_client, put, values};
use super::sql::Sql;
use super::wire::Wire;

/// The status of a session that is in no transaction, and of one in a transaction that has not failed.
pub(super) const IDLE: u8 = b'I';
const IN_A_TRANSACTION: u8 = b'T';

pub(super) type Row = Vec<String>;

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

/// How far an answer is from a `Close` of the proxy's own, which marks its end.
#[derive(Clone, Copy, PartialEq)]
enum Fence {
    Ahead,
    Near,
    Passed,
}

struct Owed {
    /// The answer to a statement of the proxy's own comes first.
    has_an_aside: bool,
    steps: VecDeque<Step>,
    query: Option<Arc<Sql>>,
    ending: Ending,
    fence: Option<Fence>,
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

    /// Whether it is between two requests.
    pub fn is_at_rest(&self) -> bool {
        self.status.is_some()
    }

    pub fn is_idle(&self) -> bool {
        self.status == Some(IDLE)
    }

    /// Whether a statement of the proxy's own can be run without the client noticing.
    pub fn takes_an_aside(&self) -> bool {
        matches!(self.status, Some(IDLE | IN_A_TRANSACTION))
    }

    /// What the server would answer to a ping, if that is known.
    pub fn known_status(&mut self) -> Option<u8> {
        let is_quiet = self.answer.bytes.is_empty() && self.wire.unsent.is_empty();
        self.status.filter(|_| is_quiet && self.wire.is_quiet())
    }

    /// `aside` goes out first.
    pub fn send(&mut self, batch: Batch, aside: Option<&str>) {
        let Batch {
            bytes,
            steps,
            ending,
            ..
        } = batch;
        match aside {
            Some(sql) if batch.follows_unnamed => self.put_aside(sql),
            Some(sql) => put(
                &mut self.wire.unsent,
                from_client::QUERY,
                &[sql.as_bytes(), &[0]].concat(),
            ),
            None => {}
        }
        self.wire.unsent.unsplit(bytes);
        // A `COPY` that fails early answers a `Sync` which it would otherwise ignore.
        let fence = (batch.ends_a_copy && ending == Ending::Sync).then_some(Fence::Ahead);
        if fence.is_some() {
            put(&mut self.wire.unsent, from_client::CLOSE, b"Smembroker\0");
            frontend::sync(&mut self.wire.unsent);
        }
        self.awaits_sync &= ending != Ending::Sync;
        if self.awaits_sync || (ending == Ending::Flush && steps.is_empty()) {
            return;
        }
        let query = batch
            .statements
            .executed
            .last()
            .filter(|_| ending == Ending::Query);
        self.status = None;
        self.owed = Some(Owed {
            has_an_aside: aside.is_some(),
            steps,
            query: query.cloned(),
            ending,
            fence,
        });
    }

    /// It has names, since a simple query would destroy the client's unnamed statement and portal.
    fn put_aside(&mut self, sql: &str) {
        use from_client::*;
        let unsent = &mut self.wire.unsent;
        put(unsent, PARSE, format!("membroker\0{sql}\0\0\0").as_bytes());
        put(unsent, BIND, b"membroker\0membroker\0\0\0\0\0\0\0");
        put(unsent, EXECUTE, b"membroker\0\0\0\0\0");
        put(unsent, CLOSE, b"Pmembroker\0");
        put(unsent, CLOSE, b"Smembroker\0");
        put(unsent, SYNC, b"");
    }

    /// Reads until the answer is whole, or the server has been silent for `wait`. Says whether
    /// anything came.
    pub fn receive(&mut self, wait: Duration) -> io::Result<bool> {
        let mut has_heard = false;
        while let Some(owed) = &mut self.owed {
            let Some(frame) = self.wire.next_within(wait)? else {
                break;
            };
            has_heard = true;
            match owed.has_an_aside {
                true if frame.tag() == READY_FOR_QUERY_TAG => owed.has_an_aside = false,
                true => self.add_if_unasked(frame),
                false => self.note(frame),
            }
        }
        Ok(has_heard)
    }

    fn add_if_unasked(&mut self, frame: Frame) {
        if matches!(
            frame.tag(),
            ERROR_RESPONSE_TAG
                | NOTICE_RESPONSE_TAG
                | NOTIFICATION_RESPONSE_TAG
                | PARAMETER_STATUS_TAG
        ) {
            self.answer.add(frame, None);
        }
    }

    fn note(&mut self, frame: Frame) {
        let (answer, tag) = (&mut self.answer, frame.tag());
        let Some(owed) = &mut self.owed else { return };
        match (tag, owed.fence) {
            (READY_FOR_QUERY_TAG, Some(Fence::Passed)) => return self.owed = None,
            (READY_FOR_QUERY_TAG, Some(_)) => owed.fence = Some(Fence::Near),
            (CLOSE_COMPLETE_TAG, Some(Fence::Near)) => return owed.fence = Some(Fence::Passed),
            _ => {}
        }
        let statement = owed.steps.front().cloned().flatten();
        let (mut is_whole, mut ends_a_step) = (false, false);
        match (tag, &mut answer.digest) {
            (DATA_ROW_TAG, Some(digest)) => digest.add_row(frame.body(), statement.as_deref()),
            (READY_FOR_QUERY_TAG, _) => {
                (self.status, is_whole) = (frame.body().first().copied(), owed.fence.is_none());
            }
            (COPY_IN_RESPONSE_TAG, _) => {
                let is_simple = owed.steps.is_empty();
                answer.copying = Some(if is_simple {
                    Copying::Simple
                } else {
                    Copying::Extended
                });
                is_whole = true;
            }
            (PARAMETER_DESCRIPTION_TAG, _) => statement
                .iter()
                .for_each(|it| it.note_parameters(frame.body())),
            (ROW_DESCRIPTION_TAG, digest) => {
                statement
                    .iter()
                    .for_each(|it| it.note_columns(frame.body()));
                digest
                    .iter_mut()
                    .for_each(|it| it.note_columns(frame.body()));
                ends_a_step = true;
            }
            (COMMAND_COMPLETE_TAG, digest) => {
                let outcome = frame.text();
                digest.iter_mut().for_each(|it| it.add_outcome(&outcome));
                answer.outcomes.push(outcome.into_owned());
                ends_a_step = true;
            }
            (PORTAL_SUSPENDED_TAG, _) => {
                answer
                    .outcomes
                    .push("the rows that were asked for".to_owned());
                ends_a_step = true;
            }
            (
                PARSE_COMPLETE_TAG
                | BIND_COMPLETE_TAG
                | CLOSE_COMPLETE_TAG
                | NO_DATA_TAG
                | EMPTY_QUERY_RESPONSE_TAG,
                _,
            ) => {
                ends_a_step = true;
            }
            _ => {}
        }
        let sql = statement.as_ref().map(|it| &it.sql).or(owed.query.as_ref());
        if let Some(error) = answer.add(frame, sql.map(|sql| &**sql)) {
            answer.outcomes.push(error.to_string());
            answer.digest.iter_mut().for_each(Digest::note_failure);
            self.awaits_sync = !owed.steps.is_empty() && owed.ending != Ending::Sync;
            is_whole = self.awaits_sync && !answer.is_fatal;
        } else if ends_a_step {
            owed.steps.pop_front();
            is_whole = owed.steps.is_empty() && owed.ending == Ending::Flush;
        }
        if is_whole {
            self.owed = None;
        }
    }

    /// Adds what has come unasked to the answer, for a session that is at rest.
    pub fn take_what_has_come(&mut self) -> io::Result<()> {
        // Once it has said that it ends, its locks are free only when it has.
        while let Some(frame) = match self.answer.is_fatal {
            true => Some(self.wire.next()?),
            false => self.wire.next_within(Duration::ZERO)?,
        } {
            self.answer.add(frame, None);
        }
        Ok(())
    }

    /// The same for all that is due. The server acts on signals and sends notifications before it says
    /// that it is ready, so a `Sync` fetches them all.
    pub fn fetch_what_is_due(&mut self) -> io::Result<()> {
        frontend::sync(&mut self.wire.unsent);
        self.rows_of_an_aside().map(drop)
    }

    /// One of the client's settings. `None` if it cannot be asked now.
    pub fn show(&mut self, setting: &str) -> io::Result<Option<String>> {
        if !self.takes_an_aside() {
            return Ok(None);
        }
        self.put_aside(&format!("SHOW {setting}"));
        Ok(self.rows_of_an_aside()?.concat().pop())
    }

    fn rows_of_an_aside(&mut self) -> io::Result<Vec<Row>> {
        let mut rows = Vec::new();
        loop {
            match self.wire.next()? {
                frame if frame.tag() == READY_FOR_QUERY_TAG => return Ok(rows),
                frame if frame.tag() == DATA_ROW_TAG => rows.push(row_in(&frame)),
                frame => self.add_if_unasked(frame),
            }
        }
    }

    /// A query of the proxy's own, on a session that no client has. Gives its rows as text.
    pub fn ask(&mut self, sql: &str) -> io::Result<Vec<Row>> {
        frontend::query(sql, &mut self.wire.unsent)?;
        let (mut rows, mut error) = (Vec::new(), None);
        loop {
            let frame = self
                .wire
                .next()
                .map_err(|lost| error.take().unwrap_or(lost))?;
            match frame.tag() {
                READY_FOR_QUERY_TAG => return error.map_or(Ok(rows), Err),
                ERROR_RESPONSE_TAG => {
                    error = Some(io::Error::other(format!(
                        "it gave {}",
                        ServerError::of(frame)
                    )))
                }
                DATA_ROW_TAG => rows.push(row_in(&frame)),
                _ => {}
            }
        }
    }

    /// For one that is at rest: no transaction, no lock, no setting and no statement is left.
    pub fn reset(&mut self) -> io::Result<()> {
        if !self.is_idle() {
            self.ask("ROLLBACK")?;
        }
        self.ask("DISCARD ALL")?;
        (self.status, self.answer) = (Some(IDLE), Answer::default());
        Ok(())
    }

    /// For a session that has been lying idle: whether the server has had nothing to say to it.
    pub fn is_untouched(&mut self) -> bool {
        self.wire.is_quiet()
    }

    /// Once this returns `Ok`, its statement is cancelled, its transaction is rolled back and its locks
    /// are free.
    pub fn close(mut self) -> io::Result<()> {
        if self.is_busy() {
            self.cancel()?;
        }
        self.say_goodbye();
        self.wire.wait_for_the_end()
    }

    /// So that the server's log does not tell of a lost connection.
    fn say_goodbye(&mut self) {
        if self.wire.unsent.is_empty() {
            frontend::terminate(&mut self.wire.unsent);
            self.wire.write();
        }
        self.wire.stop_writing();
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
        self.say_goodbye();
    }
}

fn row_in(frame: &Frame) -> Row {
    let text =
        |value: Option<&[u8]>| String::from_utf8_lossy(value.unwrap_or_default()).into_owned();
    values(frame.body()).map(text).collect()
}
