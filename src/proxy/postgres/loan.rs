//! One session while a client has it.

use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use super::answer::Answer;
use super::batch::{Batch, Ending};
use super::catalogue::real_clock_in;
use super::clock::Dates;
use super::database::{Database, Lease};
use super::digest::Digest;
use super::pool::Origin;
use super::session::{Key, Session};
use super::sql::Habits;
use super::statements::Statements;
use crate::Uuid;
use crate::proxy::client::Client;
use crate::proxy::server::PATIENCE;
use crate::support::text::excerpt;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    /// Or at rest, if the session is not busy.
    Running,
    /// For a lock that another loan holds.
    Waiting,
    /// It is about to stop waiting, whatever the server says.
    Cancelled,
    /// The server has ended the session.
    Ended,
}

pub(super) struct Loan {
    /// It is never used again in the scope.
    pub number: usize,
    pub database: Arc<Database>,
    origin: Option<Origin>,
    pub session: Session,
    pub client: Client,
    /// The client's own, so that it cannot cancel the query of the session's next client.
    pub key: Key,
    request: Statements,
    /// Of all that the session has run, or may have.
    habits: Habits,
    dates: Dates,
    /// Its client has gone. As on a real server, a statement that waits for a lock still goes on.
    pub is_orphaned: bool,
    pub state: State,
    pub has_told_of_its_wait: bool,
    pub last_heard: Instant,
    pub waker: Option<Waker>,
}

impl Loan {
    pub fn new(number: usize, client: &Client, database: &Arc<Database>, lease: Lease) -> Self {
        let secret = Uuid::new_v4().as_fields().0 as i32;
        Self {
            number,
            database: Arc::clone(database),
            key: Key {
                secret,
                ..lease.session.key
            },
            origin: lease.origin,
            session: lease.session,
            client: client.clone(),
            request: Statements::default(),
            habits: Habits::default(),
            dates: Dates::new(),
            is_orphaned: false,
            state: State::Running,
            has_told_of_its_wait: false,
            last_heard: Instant::now(),
            waker: None,
        }
    }

    /// Gives the habits of what it executes.
    pub fn send(&mut self, batch: Batch, request: &Statements) -> Habits {
        (self.request, self.last_heard, self.state) =
            (request.clone(), Instant::now(), State::Running);
        let executes = !batch.statements.executed.is_empty();
        let habits = if executes {
            self.look_at(&batch.statements)
        } else {
            Habits::default()
        };
        self.habits = self.habits.and(habits);
        // After a `Flush` the client may execute something with no `Sync` in between.
        let is_dated = (executes || batch.ending == Ending::Flush) && self.session.takes_an_aside();
        if is_dated {
            self.dates.begin_a_statement();
            if self.session.is_idle() {
                self.dates.begin_a_transaction();
            }
        }
        self.session.answer.digest = self.client.requester.is_a_process().then(Digest::default);
        self.session
            .send(batch, is_dated.then(|| self.dates.setting()).as_deref());
        habits
    }

    fn look_at(&mut self, statements: &Statements) -> Habits {
        let (database, session) = (&self.database, &mut self.session);
        for sql in &statements.executed {
            // If the session has been lost, the request finds that out.
            let cause = || real_clock_in(sql, database, session).ok()?;
            self.client.scope.note_a_real_clock_reader(cause);
        }
        statements.habits().and(database.catalogue().habits)
    }

    /// The whole answer to the last request, or what has come unasked.
    pub fn take_answer(&mut self) -> Answer {
        self.waker = None;
        self.forget_its_wait();
        let answer = std::mem::take(&mut self.session.answer);
        let has_had = |starts: &[&str]| {
            answer
                .outcomes
                .iter()
                .any(|it| starts.iter().any(|start| it.starts_with(start)))
        };
        // As in `COMMIT AND CHAIN`. A rollback to a savepoint has the same outcome as one that ends it.
        let has_ended =
            has_had(&["COMMIT"]) || (has_had(&["ROLLBACK"]) && !self.request.have_the_word("to"));
        if has_ended && !self.session.is_idle() {
            self.dates.begin_a_transaction();
        }
        if has_had(&["CREATE EXTENSION"]) {
            let read = self.database.read_the_catalogue().map(drop);
            read.unwrap_or_else(|error| self.blame_the_server(error));
        } else if has_had(&["CREATE FUNCTION", "CREATE PROCEDURE"]) {
            let known = &mut self.database.catalogue().habits;
            *known = known.and(self.request.habits());
        }
        answer
    }

    /// Adds what the server has said unasked to the answer. `is_signalled` if another session may just
    /// have ended this one.
    pub fn hear(&mut self, is_signalled: bool) {
        if self.state == State::Ended || !self.session.is_at_rest() || self.client.scope.is_broken()
        {
            return;
        }
        if is_signalled || (self.habits.listens && self.session.is_idle()) {
            let fetched = self.session.fetch_what_is_due();
            fetched.unwrap_or_else(|error| self.lose(error));
        }
    }

    /// Only what real time, or a client that uses no proxy, has brought about.
    pub fn take_what_has_come(&mut self) {
        if self.session.is_at_rest() {
            let taken = self.session.take_what_has_come();
            taken.unwrap_or_else(|error| self.lose(error));
        }
    }

    /// For one that waits, before anything that may free its lock.
    pub fn tell_it_the_date(&mut self) {
        let told = self
            .dates
            .tell_of_its_wait(&self.database, self.session.key.process);
        told.unwrap_or_else(|error| self.blame_the_server(error));
    }

    /// Its statement is cancelled if it has one, its transaction is rolled back, and its locks are freed.
    pub fn end(mut self) {
        self.forget_its_wait();
        if self.state != State::Ended && !self.client.scope.is_broken() {
            let origin = self.origin.filter(|_| !self.habits.leaves_a_trace);
            let ended = self.database.end_lease(Lease {
                session: self.session,
                origin,
            });
            ended.unwrap_or_else(|error| self.client.blame_the_server(error));
        }
    }

    pub fn tell_what_came_of_it(&self) {
        self.client
            .tell(&self.request, self.session.answer.outcomes.join(", "));
    }

    pub fn is_busy(&self) -> bool {
        self.state != State::Ended && self.session.is_busy()
    }

    /// Whether it waits for a lock, or for notifications.
    pub fn expects_a_word(&self) -> bool {
        self.habits.listens || self.is_busy()
    }

    pub fn known_status(&mut self) -> Option<u8> {
        let client = &self.client;
        let is_usable = self.state != State::Ended
            && !client.scope.is_broken()
            && !client.requester.is_cut_off_from(&client.proxy);
        self.session.known_status().filter(|_| is_usable)
    }

    pub fn has_something_to_say(&self) -> bool {
        !self.is_busy() && !self.session.answer.bytes.is_empty()
    }

    pub fn receive(&mut self, wait: Duration) {
        match self.session.receive(wait) {
            Ok(true) => self.last_heard = Instant::now(),
            Ok(false) => {}
            Err(error) => self.lose(error),
        }
        if let Some(reading) = self.session.answer.reading.take() {
            self.client.scope.calendar().pass(reading);
        }
    }

    /// A healthy server may end a session too, as for `pg_terminate_backend`. It then says why.
    fn lose(&mut self, error: io::Error) {
        self.state = State::Ended;
        if !self.session.answer.is_fatal {
            self.blame_the_server(error);
        } else if let Err(error) = self.database.check_health() {
            self.blame_the_server(format_args!(
                "it ended a session, and a new login failed: {error}"
            ));
        }
    }

    pub fn tell_of_its_wait(&self, holders: &str) {
        let (client, request) = (&self.client, self.request_in_brief());
        client.tell(
            &self.request,
            format_args!("waits for a lock, behind {holders}"),
        );
        let sentence = format!(
            "`{request}` on {client} was still waiting for a lock, behind {holders}.\nLook for a \
             transaction or an advisory lock there that never ends."
        );
        client
            .requester
            .note_wait(client.to_string(), Some(sentence));
    }

    fn forget_its_wait(&mut self) {
        let ended = self
            .dates
            .end_its_wait(&self.database, self.session.key.process);
        ended.unwrap_or_else(|error| self.blame_the_server(error));
        if std::mem::take(&mut self.has_told_of_its_wait) {
            self.client
                .requester
                .note_wait(self.client.to_string(), None);
        }
    }

    pub fn blame_the_server(&self, problem: impl Display) {
        let request = self.request_in_brief();
        (self.client).blame_the_server(format_args!("{problem}. The last request was `{request}`"));
    }

    pub fn blame_the_silence(&self) {
        self.blame_the_server(format_args!(
            "it said nothing for {}s. The query may be endless, or wait for a lock that is held from \
             outside this test",
            PATIENCE.as_secs()
        ));
    }

    pub fn blame_the_lock(&self) {
        self.client.scope.abort(format!(
            "The request `{}` on {} has waited {}s of real time for a lock, which another connection of \
             this test holds.\nEnd that connection's transaction before you await the request.",
            self.request_in_brief(),
            self.client,
            PATIENCE.as_secs()
        ));
    }

    fn request_in_brief(&self) -> String {
        excerpt(
            self.request
                .name()
                .unwrap_or_else(|| self.request.to_string()),
            200,
        )
    }
}
