//! Cuts what a client sends into batches, with its SQL rewritten. A batch is all up to a message that
//! the server answers.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use bytes::BytesMut;

use super::digest::Prepared;
use super::messages::from_client::*;
use super::messages::{Frame, put, take_string};
use super::sql::Sql;
use super::statements::{Known, Statements};

const UNNAMED: &[u8] = b"";

/// Which protocol began a `COPY` from the client. That decides how it ends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Copying {
    Simple,
    Extended,
}

/// What kind of message a batch ends with.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Ending {
    #[default]
    Sync,
    /// A simple query, a function call, or the end of a simple `COPY`.
    Query,
    /// The server answers what came before it, and does not say that it is ready.
    Flush,
}

/// A message that gets an answer of its own, with the statement that it is about.
pub(super) type Step = Option<Arc<Prepared>>;

#[derive(Default)]
pub(super) struct Batch {
    pub bytes: BytesMut,
    pub statements: Statements,
    pub steps: VecDeque<Step>,
    pub ending: Ending,
    /// It has the end of an extended `COPY`.
    pub ends_a_copy: bool,
    /// The client had an unnamed statement or portal before it.
    pub follows_unnamed: bool,
    /// Of what it executes, with its values.
    pub digest: DefaultHasher,
}

impl Batch {
    pub fn ping() -> Self {
        let mut batch = Self::default();
        put(&mut batch.bytes, SYNC, b"");
        batch
    }
}

pub(super) enum Next {
    Batch(Box<Batch>),
    /// A `Sync` with nothing before it.
    Ping,
    /// The client has said goodbye.
    End,
    /// More must come first.
    Nothing,
}

struct Portal {
    statement: Arc<Prepared>,
    digest: u64,
}

pub(super) struct Batches<'a> {
    known: &'a Known,
    prepared: BTreeMap<Vec<u8>, Arc<Prepared>>,
    portals: BTreeMap<Vec<u8>, Portal>,
    next: Box<Batch>,
    /// `Some` while the server waits for the data of a `COPY`.
    pub copying: Option<Copying>,
}

impl<'a> Batches<'a> {
    pub fn new(known: &'a Known) -> Self {
        Self {
            known,
            prepared: BTreeMap::new(),
            portals: BTreeMap::new(),
            next: Box::default(),
            copying: None,
        }
    }

    /// Takes messages out of `received`. The error says what is wrong with them.
    pub fn next(&mut self, received: &mut BytesMut) -> Result<Next, String> {
        loop {
            // Before the length is trusted, or the rest might be awaited for ever.
            match received.first().copied() {
                Some(TERMINATE) => return Ok(Next::End),
                Some(BIND | CLOSE | COPY_DATA | COPY_DONE | COPY_FAIL | DESCRIBE | EXECUTE) => {}
                Some(FLUSH | FUNCTION_CALL | PARSE | QUERY | SYNC) | None => {}
                Some(tag) => return Err(format!("no message starts with the byte {tag:#04x}")),
            }
            let Some(mut frame) = Frame::take(received).map_err(|error| error.to_string())? else {
                return Ok(Next::Nothing);
            };
            if self.next.bytes.is_empty() && self.copying.is_none() && frame.tag() == SYNC {
                return Ok(Next::Ping);
            }
            let ending = self.note(&mut frame);
            self.next.bytes.unsplit(frame.0);
            if let Some(ending) = ending {
                self.next.ending = ending;
                let batch = std::mem::take(&mut self.next);
                self.next.follows_unnamed =
                    self.prepared.contains_key(UNNAMED) || self.portals.contains_key(UNNAMED);
                return Ok(Next::Batch(batch));
            }
        }
    }

    /// `Some` if the message ends a batch.
    fn note(&mut self, frame: &mut Frame) -> Option<Ending> {
        match (frame.tag(), self.copying) {
            (COPY_DATA, _) => self.next.digest.write(frame.body()),
            (SYNC | FLUSH, Some(_)) | (COPY_DONE | COPY_FAIL, None) => {}
            (COPY_DONE | COPY_FAIL, Some(Copying::Extended)) => {
                (self.copying, self.next.ends_a_copy) = (None, true);
                self.next.steps.push_back(None);
            }
            // Any other message ends a `COPY` too, with an error.
            (_, Some(_)) => {
                self.copying = None;
                return Some(Ending::Query);
            }
            (SYNC, None) => return Some(Ending::Sync),
            (FLUSH, None) => return Some(Ending::Flush),
            (QUERY, None) => {
                let sql = self.rewrite(frame, 0);
                sql.digest.hash(&mut self.next.digest);
                self.next.statements.add(sql);
                return Some(Ending::Query);
            }
            (FUNCTION_CALL, None) => {
                self.next.statements.add(self.known.sql(b"a function call"));
                return Some(Ending::Query);
            }
            (_, None) => {
                let step = self.note_step(frame);
                self.next.steps.push_back(step);
            }
        }
        None
    }

    fn note_step(&mut self, frame: &mut Frame) -> Step {
        let mut rest = frame.body();
        let first = take_string(&mut rest);
        match (frame.tag(), first) {
            (PARSE, name) => {
                take_string(&mut rest);
                let (name, types) = (name.to_owned(), rest.to_owned());
                let statement = Prepared::new(self.rewrite(frame, name.len() + 1), &types);
                self.next.statements.prepared = Some(Arc::clone(&statement.sql));
                self.prepared.insert(name, Arc::clone(&statement));
                Some(statement)
            }
            (BIND, portal) => {
                let name = take_string(&mut rest);
                // One that was prepared in SQL is known only by its name.
                let by_name = || Prepared::new(self.known.sql(&[b"execute ", name].concat()), &[]);
                let statement = self.prepared.get(name).map_or_else(by_name, Arc::clone);
                let digest = statement.digest_with(rest);
                let bound = Portal {
                    statement: Arc::clone(&statement),
                    digest,
                };
                self.portals.insert(portal.to_owned(), bound);
                Some(statement)
            }
            (EXECUTE, portal) => {
                let Portal { statement, digest } = self.portals.get(portal)?;
                digest.hash(&mut self.next.digest);
                self.next.statements.add(Arc::clone(&statement.sql));
                Some(Arc::clone(statement))
            }
            (DESCRIBE, [b'S', name @ ..]) => self.prepared.get(name).cloned(),
            (DESCRIBE, [_, name @ ..]) => Some(Arc::clone(&self.portals.get(name)?.statement)),
            (CLOSE, [b'S', name @ ..]) => self.prepared.remove(name),
            (CLOSE, [_, name @ ..]) => Some(self.portals.remove(name)?.statement),
            _ => None,
        }
    }

    /// The SQL starts this far into the message's body. Gives it as the client wrote it.
    fn rewrite(&self, frame: &mut Frame, start: usize) -> Arc<Sql> {
        let (before, mut rest) = frame.body().split_at(start.min(frame.body().len()));
        let text = take_string(&mut rest);
        let sql = self.known.sql(text);
        if let Some(rewriting) = &sql.rewriting {
            let mut rewritten = BytesMut::new();
            put(
                &mut rewritten,
                frame.tag(),
                &[before, &rewriting.apply(text), &[0], rest].concat(),
            );
            frame.0 = rewritten;
        }
        sql
    }
}
