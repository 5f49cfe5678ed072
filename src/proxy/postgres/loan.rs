//! One session while a client has it.

use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use super::database::Database;
use super::login::Parameters;
use super::session::{Key, Session};
use super::statements::Statements;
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
    pub parameters: Parameters,
    pub session: Session,
    pub client: Client,
    /// The client's own, so that it cannot cancel the query of the session's next client.
    pub key: Key,
    pub request: Statements,
    pub state: State,
    pub has_told_of_its_wait: bool,
    pub last_heard: Instant,
    pub waker: Option<Waker>,
}

impl Loan {
    pub fn is_busy(&self) -> bool {
        self.state != State::Ended && self.session.is_busy()
    }

    pub fn has_news(&self) -> bool {
        !self.is_busy() && !self.session.answer.bytes.is_empty()
    }

    pub fn receive(&mut self, wait: Duration) {
        match self.session.receive(wait) {
            Ok(true) => self.last_heard = Instant::now(),
            Ok(false) => {}
            Err(error) => self.lose(error),
        }
    }

    /// A healthy server may end a session too, as for `pg_terminate_backend`. It then says why.
    pub fn lose(&mut self, error: io::Error) {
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

    pub fn forget_its_wait(&mut self) {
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
