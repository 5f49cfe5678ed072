//! What the buttons do. Each is an ordinary call of the backend, made outside any runtime.

use std::time::Duration;

use futures::executor::block_on;
use hyper::StatusCode;

use super::draft::Draft;
use super::links::{self, Params};
use super::pages::words::{counted, roughly};
use super::reply::{Notice, Refusal};
use crate::{Admin, Backend, MemoryBackend, Outage, Select};

pub(super) struct Actions {
    backend: MemoryBackend,
    /// The one that the page started.
    outage: Option<Outage>,
}

impl Actions {
    pub fn new(backend: MemoryBackend) -> Self {
        let outage = None;
        Self { backend, outage }
    }

    pub fn holds_outage(&self) -> bool {
        self.outage.is_some()
    }

    pub fn take(&mut self, path: &str, params: &Params) -> Result<Notice, Refusal> {
        let (backend, queue) = (&self.backend, params.get("queue"));
        match path {
            "/enqueue" => self.enqueue(Draft::parse(params)?),
            "/skip" => self.skip(params.get("to")),
            "/redrive" => tally(
                "Redrove",
                "dead letter",
                backend.redrive(queue, which(params)?),
            ),
            "/discard" => tally(
                "Discarded",
                "dead letter",
                backend.discard(queue, which(params)?),
            ),
            "/purge" => tally("Purged", "pending job", backend.purge(queue)),
            "/start-outage" => {
                self.outage.get_or_insert_with(|| backend.outage());
                Ok("Started an outage.".to_owned().into())
            }
            "/end-outage" => match self.outage.take() {
                Some(_ends_here) => Ok("Ended the outage.".to_owned().into()),
                None => Err(Refusal::new(
                    StatusCode::CONFLICT,
                    "This page has no outage to end.",
                )),
            },
            _ => Err(Refusal::new(
                StatusCode::NOT_FOUND,
                "There is no such action.",
            )),
        }
    }

    fn enqueue(&self, Draft { envelope, delay }: Draft) -> Result<Notice, Refusal> {
        // `Draft` has checked all that can be invalid, but for a strict backend's longest delay.
        block_on(self.backend.publish(&envelope, delay)).map_err(|error| match error {
            crate::Error::Invalid(_) => Refusal::of("delay", error),
            _ => Refusal::of("queue", error),
        })?;
        Ok(Notice {
            message: format!("Enqueued a job on {}.", envelope.queue),
            link: Some(links::job(envelope.id)),
        })
    }

    /// To a time in nanoseconds on the backend's clock, or else to the end of the next delay.
    fn skip(&self, to: &str) -> Result<Notice, Refusal> {
        let now = self.backend.elapsed();
        let due = if to.is_empty() {
            let queues = self.backend.window().summary().queues;
            let next = queues.iter().filter_map(|queue| queue.next_due).min();
            next.ok_or_else(|| Refusal::new(StatusCode::CONFLICT, "No delay is running."))?
        } else {
            let nanos = to
                .parse()
                .map_err(|_| Refusal::bad("to", "That is not a time."))?;
            Duration::from_nanos(nanos)
        };
        let step = due.saturating_sub(now);
        self.backend.advance(step);
        Ok(format!("Skipped ahead by {}.", roughly(step)).into())
    }
}

/// All of them must be asked for by name, so that a lost parameter destroys nothing.
fn which(params: &Params) -> Result<Select, Refusal> {
    match params.get("id") {
        "all" => Ok(Select::All),
        id => {
            (id.parse().map(Select::Id)).map_err(|_| Refusal::bad("id", "That is not a job's id."))
        }
    }
}

fn tally(
    verb: &str,
    noun: &str,
    call: impl Future<Output = crate::Result<usize>>,
) -> Result<Notice, Refusal> {
    let count = block_on(call).map_err(|error| Refusal::of("queue", error))?;
    Ok(format!("{verb} {}.", counted(count, noun)).into())
}
