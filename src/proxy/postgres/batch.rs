//! Cuts what a client sends into batches. A batch is all up to a message that the server answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::BytesMut;

use super::messages::from_client::*;
use super::messages::{Frame, strings};
use super::statements::{Known, Sql, Statements};

/// Which protocol began a `COPY` from the client. That decides how it ends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Copying {
    Simple,
    Extended,
}

/// What kind of message a batch ends with.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Sync,
    /// A simple query, a function call, or the end of a simple `COPY`.
    Query,
    /// The server answers what came before it, and does not say that it is ready.
    Flush,
}

pub(super) struct Batch {
    pub bytes: BytesMut,
    pub statements: Statements,
    /// How many of its messages get an answer of their own.
    pub steps: usize,
    pub ending: Ending,
}

pub(super) enum Next {
    Batch(Batch),
    /// The client has said goodbye.
    End,
    /// More must come first.
    Nothing,
}

pub(super) struct Batches<'a> {
    known: &'a Known,
    prepared: BTreeMap<String, Arc<Sql>>,
    portals: BTreeMap<String, Arc<Sql>>,
    bytes: BytesMut,
    statements: Statements,
    steps: usize,
    /// `Some` while the server waits for the data of a `COPY`.
    pub copying: Option<Copying>,
}

impl<'a> Batches<'a> {
    pub fn new(known: &'a Known) -> Self {
        Self {
            known,
            prepared: BTreeMap::new(),
            portals: BTreeMap::new(),
            bytes: BytesMut::new(),
            statements: Statements::default(),
            steps: 0,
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
            let Some(frame) = Frame::take(received).map_err(|error| error.to_string())? else {
                return Ok(Next::Nothing);
            };
            let ending = self.note(&frame);
            self.bytes.unsplit(frame.0);
            if let Some(ending) = ending {
                return Ok(Next::Batch(Batch {
                    bytes: std::mem::take(&mut self.bytes),
                    statements: std::mem::take(&mut self.statements),
                    steps: std::mem::take(&mut self.steps),
                    ending,
                }));
            }
        }
    }

    /// `Some` if the message ends a batch.
    fn note(&mut self, frame: &Frame) -> Option<Ending> {
        match (frame.tag(), self.copying) {
            (COPY_DATA, _) | (SYNC | FLUSH, Some(_)) | (COPY_DONE | COPY_FAIL, None) => {}
            (COPY_DONE | COPY_FAIL, Some(Copying::Extended)) => {
                (self.copying, self.steps) = (None, 1)
            }
            // Any other message ends a `COPY` too, with an error.
            (_, Some(_)) => {
                self.copying = None;
                return Some(Ending::Query);
            }
            (SYNC, None) => return Some(Ending::Sync),
            (FLUSH, None) => return Some(Ending::Flush),
            (QUERY, None) => {
                self.execute(frame.strings().next().map(|text| self.known.sql(&text)));
                return Some(Ending::Query);
            }
            (FUNCTION_CALL, None) => {
                self.execute(Some(self.known.sql("a function call")));
                return Some(Ending::Query);
            }
            (_, None) => self.note_step(frame),
        }
        None
    }

    fn note_step(&mut self, frame: &Frame) {
        self.steps += 1;
        let mut words = frame.strings();
        let mut word = || words.next().unwrap_or_default();
        match frame.tag() {
            PARSE => {
                let (name, sql) = (word(), self.known.sql(&word()));
                self.prepared.insert(name.into(), Arc::clone(&sql));
                self.statements.prepared = Some(sql);
            }
            BIND => {
                let (portal, statement) = (word(), word());
                // One that was prepared in SQL is known only by its name.
                let sql = self.prepared.get(&*statement).cloned();
                let sql = sql.unwrap_or_else(|| self.known.sql(&format!("execute {statement}")));
                self.portals.insert(portal.into(), sql);
            }
            EXECUTE => self.execute(self.portals.get(&*word()).cloned()),
            CLOSE => {
                if let Some((&kind, rest)) = frame.body().split_first() {
                    let known = if kind == b'S' {
                        &mut self.prepared
                    } else {
                        &mut self.portals
                    };
                    known.remove(&*strings(rest).next().unwrap_or_default());
                }
            }
            _ => {}
        }
    }

    fn execute(&mut self, sql: Option<Arc<Sql>>) {
        sql.into_iter().for_each(|sql| self.statements.add(sql));
    }
}
