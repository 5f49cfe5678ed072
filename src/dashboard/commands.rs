//! What a button asks for, as it is written into the page and read back from the request.
//!
//! Each command names what the page showed: the run, and the messages or the time. So one that arrives
//! late, or twice, cannot reach anything else.

use std::time::Duration;

use hyper::StatusCode;

use super::links::{self, Params};
use super::reply::Refusal;
use crate::Uuid;
use crate::state::{Seen, Serial};

pub(super) const ENQUEUE: &str = "/enqueue";
const NANOS_PER_SECOND: u128 = 1_000_000_000;

/// Tells this dashboard's pages from those of an earlier one on the same port.
pub(super) struct Run(String);

pub(super) enum Command<'a> {
    /// The form says the rest.
    Enqueue,
    /// To this time on the backend's clock.
    Skip(Duration),
    Remove(Removal, Target<'a>),
    StartOutage,
    /// The page's outages are numbered.
    EndOutage(usize),
}

#[derive(Clone, Copy)]
pub(super) enum Removal {
    Redrive,
    Discard,
    Purge,
}

#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub queue: &'a str,
    pub seen: Seen,
    /// How many messages that was.
    pub count: usize,
}

impl Run {
    pub fn new() -> Self {
        Self(Uuid::new_v4().simple().to_string())
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// Where a button must post to, to give this command.
    pub fn address(&self, command: Command<'_>) -> String {
        let (path, mut params) = match command {
            Command::Enqueue => (ENQUEUE, Vec::new()),
            Command::Skip(to) => ("/skip", vec![("to", to.as_nanos().to_string())]),
            Command::Remove(Removal::Redrive, target) => ("/redrive", target.params()),
            Command::Remove(Removal::Discard, target) => ("/discard", target.params()),
            Command::Remove(Removal::Purge, target) => ("/purge", target.params()),
            Command::StartOutage => ("/start-outage", Vec::new()),
            Command::EndOutage(number) => ("/end-outage", vec![("outage", number.to_string())]),
        };
        params.push(("run", self.0.clone()));
        links::to(path, &params)
    }

    pub fn read<'a>(&self, path: &str, params: &'a Params) -> Result<Command<'a>, Refusal> {
        if params.get("run") != self.0 {
            return Err(Refusal::conflict(
                "The program has restarted since this page was drawn, so nothing was done.",
            ));
        }
        let remove = |removal| Some(Command::Remove(removal, Target::read(params)?));
        let command = match path {
            ENQUEUE => Some(Command::Enqueue),
            "/skip" => params.parsed("to").and_then(from_nanos).map(Command::Skip),
            "/redrive" => remove(Removal::Redrive),
            "/discard" => remove(Removal::Discard),
            "/purge" => remove(Removal::Purge),
            "/start-outage" => Some(Command::StartOutage),
            "/end-outage" => params.parsed("outage").map(Command::EndOutage),
            _ => {
                return Err(Refusal::new(
                    StatusCode::NOT_FOUND,
                    "There is no such action.",
                ));
            }
        };
        let incomplete = "The request does not say what it is to act on.";
        command.ok_or_else(|| Refusal::new(StatusCode::BAD_REQUEST, incomplete))
    }
}

impl<'a> Target<'a> {
    fn params(self) -> Vec<(&'static str, String)> {
        let mut params = vec![("queue", self.queue.to_owned())];
        params.extend(match self.seen {
            Seen::One { id, serial } => [("id", id.to_string()), ("message", serial.0.to_string())],
            Seen::All { events } => [
                ("events", events.to_string()),
                ("count", self.count.to_string()),
            ],
        });
        params
    }

    fn read(params: &'a Params) -> Option<Self> {
        let (seen, count) = match params.parsed("events") {
            Some(events) => (Seen::All { events }, params.parsed("count")?),
            None => {
                let (id, serial) = (params.parsed("id")?, Serial(params.parsed("message")?));
                (Seen::One { id, serial }, 1)
            }
        };
        let queue = params.get("queue");
        Some(Self { queue, seen, count })
    }
}

fn from_nanos(nanos: u128) -> Option<Duration> {
    let seconds = u64::try_from(nanos / NANOS_PER_SECOND).ok()?;
    Some(Duration::new(seconds, (nanos % NANOS_PER_SECOND) as u32))
}
