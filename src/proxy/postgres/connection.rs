//! One client's connection: each request's point, and the way of its answer.

use std::convert::Infallible;
use std::future::poll_fn;
use std::hash::Hasher;
use std::pin::pin;
use std::sync::Arc;

use bytes::BytesMut;
use futures::future::{Either, select};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::answer::Answer;
use super::batch::{Batch, Batches, Next};
use super::database::Database;
use super::handshake::{End, greet};
use super::loans::Lent;
use super::messages::ready_for_query;
use super::statements::Statements;
use crate::explore::{Arrival, Sequel};
use crate::proxy::client::{Client, RESET};
use crate::proxy::link::Link;

const READ_BYTES: usize = 16 * 1_024;

/// A request that has been let through, and whose last answer has not come. A `COPY` takes several.
struct Underway {
    statements: Statements,
    sequel: Box<Sequel>,
    outcomes: Vec<String>,
    digest: u64,
}

struct Connection<'a> {
    socket: &'a mut Link,
    client: &'a Client,
    lent: &'a Lent,
    received: BytesMut,
    batches: Batches<'a>,
    underway: Option<Underway>,
}

pub(super) async fn serve(database: Arc<Database>, mut socket: Link, client: Client) {
    let end = match greet(&database, &mut socket, &client).await {
        Err(end) => end,
        Ok(lent) => {
            let mut connection = Connection {
                socket: &mut socket,
                client: &client,
                lent: &lent,
                received: BytesMut::new(),
                batches: Batches::new(&database.statements),
                underway: None,
            };
            let Err(end) = connection.run().await;
            end
        }
    };
    match end {
        End::Reset => {}
        End::Nonsense(problem) => client.blame_the_client("PostgreSQL's protocol", problem),
        End::ServerBroke(error) => client.blame_the_server(format_args!("a login failed: {error}")),
        End::LastWords(words) => {
            if socket.write_all(&words).await.is_ok() {
                socket.close_gently().await;
            }
        }
    }
    client.unless_broken().await;
}

impl Connection<'_> {
    async fn run(&mut self) -> Result<Infallible, End> {
        loop {
            match self
                .batches
                .next(&mut self.received)
                .map_err(End::Nonsense)?
            {
                Next::Batch(batch) => self.carry_out(*batch).await?,
                Next::Ping => self.answer_a_ping().await?,
                Next::Nothing => self.wait().await?,
                Next::End => return Err(End::Reset),
            }
        }
    }

    /// For more from the client, or for what the server says unasked.
    async fn wait(&mut self) -> Result<(), End> {
        self.received.reserve(READ_BYTES);
        let unasked = poll_fn(|cx| self.lent.poll_unasked(cx));
        let unasked = match select(unasked, pin!(self.socket.read_buf(&mut self.received))).await {
            Either::Left((unasked, _)) => unasked,
            Either::Right((Ok(1..), _)) => return Ok(()),
            Either::Right(_) => return Err(End::Reset),
        };
        self.pass_on(unasked).await
    }

    /// A pool pings twice for each use of a connection, so the server is spared most of them.
    async fn answer_a_ping(&mut self) -> Result<(), End> {
        match self.lent.known_status() {
            Some(status) => Ok(self.socket.write_all(&ready_for_query(status)).await?),
            None => self.carry_out(Batch::ping()).await,
        }
    }

    async fn carry_out(&mut self, batch: Batch) -> Result<(), End> {
        match batch.statements.name().filter(|_| self.underway.is_none()) {
            Some(name) => self.underway = Some(self.admit(&name, &batch.statements).await?),
            None if self.client.finds_it_down().await => return Err(End::Reset),
            None => {}
        }
        let statements = self
            .underway
            .as_ref()
            .map_or(&batch.statements, |it| &it.statements)
            .clone();
        let digest = batch.digest.finish();
        self.lent.send(batch, &statements);
        let mut answer = poll_fn(|cx| self.lent.poll_answer(cx)).await;
        self.batches.copying = answer.copying;
        if let Some(underway) = &mut self.underway {
            underway.outcomes.append(&mut answer.outcomes);
            underway.digest ^= digest;
        }
        if let Some(done) = self.underway.take_if(|_| answer.copying.is_none()) {
            self.client.tell(done.statements, done.outcomes.join(", "));
            let digest = answer.digest.take().and_then(|it| it.with(done.digest));
            if !done.sequel.delivers_the_answer(digest).await {
                return Err(End::Reset);
            }
        } else if let Some(error) = answer.outcomes.first() {
            self.client.tell(statements, error);
        }
        self.pass_on(answer).await
    }

    async fn admit(&self, name: &str, statements: &Statements) -> Result<Underway, End> {
        match self.client.arrive(name).await {
            Arrival::Arrives(sequel) => Ok(Underway {
                statements: statements.clone(),
                sequel,
                outcomes: Vec::new(),
                digest: 0,
            }),
            Arrival::Fails | Arrival::IsDown => {
                self.client.tell(statements, RESET);
                Err(End::Reset)
            }
        }
    }

    async fn pass_on(&mut self, answer: Answer) -> Result<(), End> {
        if answer.is_fatal {
            return Err(End::LastWords(answer.bytes));
        }
        Ok(self.socket.write_all(&answer.bytes).await?)
    }
}
