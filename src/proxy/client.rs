//! The proxy's side of one client's connection, whatever its protocol.

use std::fmt::{self, Display};
use std::future::{pending, poll_fn};
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use crate::explore::{Arrival, Requester};
use crate::queue::QueueName as Name;
use crate::support::locking::lock;
use crate::support::text::excerpt;

use super::scope::Scope;

/// The most characters of a request, or of its outcome, that the timeline shows.
const LONGEST_TEXT: usize = 240;

/// What the timeline says of a request that a mishap has cut short.
pub(super) const RESET: &str = "the connection is reset";

#[derive(Clone)]
pub(super) struct Client {
    pub scope: Arc<Scope>,
    pub requester: Requester,
    /// Its name, which is also the dependency of its points.
    pub proxy: Arc<str>,
    /// That to which it has connected.
    pub address: SocketAddr,
    /// Which of the proxy's connections this is, from 1.
    pub number: usize,
}

impl Client {
    /// For the address of a process that has ended: this connection as that of its present life, or else
    /// of another process that uses the proxy, or else of the test. `None` while it is about to start again.
    pub fn heir(&self) -> Option<Self> {
        let addresses = lock(&self.scope.addresses);
        let proxy = &addresses
            .iter()
            .find(|it| it.address == self.address)?
            .proxy;
        let users = addresses.iter().filter(|it| Arc::ptr_eq(&it.proxy, proxy));
        let living = users
            .map(|it| &it.requester)
            .filter(|it| it.is_a_process() && !it.has_ended());
        let heir = living
            .max_by_key(|it| it.is_a_life_of(&self.requester))
            .cloned();
        let heir = heir.or_else(|| self.requester.has_exited().then(Requester::of_the_test))?;
        Some(Self {
            requester: heir,
            ..self.clone()
        })
    }

    /// The point of a request that is called `name`. It returns when the request is to arrive.
    pub async fn arrive(&self, name: &str) -> Arrival {
        self.requester
            .arrive(&format!("{}/{name}", self.proxy))
            .await
    }

    /// For what is no point: whether it fails because the dependency is down.
    pub async fn finds_it_down(&self) -> bool {
        self.requester.finds_down(&self.proxy).await
    }

    /// Adds a line to the timeline.
    pub fn tell(&self, request: impl Display, outcome: impl Display) {
        self.requester.tell(|| {
            let [request, outcome] = [request.to_string(), outcome.to_string()].map(|text| {
                let words = Vec::from_iter(text.split_whitespace().take(LONGEST_TEXT));
                excerpt(words.join(" "), LONGEST_TEXT)
            });
            format!("on {self}: {request} -> {outcome}")
        });
    }

    /// Ends the test, because the server has broken.
    pub fn blame_the_server(&self, problem: impl Display) {
        self.scope.abort(format!(
            "The server behind the proxy {} has broken: {problem}.\nThat says nothing about the code \
             under test. See that the server runs and can be reached, and test again.",
            Name(&self.proxy)
        ));
    }

    /// Ends the test, because the client does not speak `protocol`.
    pub fn blame_the_client(&self, protocol: &str, problem: impl Display) {
        self.scope.abort(format!(
            "A client of the proxy {} sent something that is not {protocol}: {problem}.\nSee that each \
             client has the URL of the right proxy, and does not use TLS.",
            Name(&self.proxy)
        ));
    }

    /// Never returns if the test is ending, so that the client sees no error to act on.
    pub async fn unless_broken(&self) {
        if self.scope.is_broken() {
            pending().await
        }
    }
}

/// `db#2`.
impl Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.proxy, self.number)
    }
}

/// Stands still for good once the requester has died, and keeps its sockets open. A task of the dead
/// process then gets no answer, and no error either.
pub(super) async fn while_alive<F: Future>(requester: Requester, work: F) -> F::Output {
    let mut work = pin!(work);
    poll_fn(|cx| match requester.has_ended() {
        true => Poll::Pending,
        false => work.as_mut().poll(cx),
    })
    .await
}
