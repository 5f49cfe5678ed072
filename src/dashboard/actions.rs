//! Carries out the buttons' commands. Each is a call of the backend, made outside any runtime.

use std::time::Duration;

use futures::executor::block_on;

use super::commands::{Command, Removal, Target};
use super::draft::Draft;
use super::links::{self, Params};
use super::reply::{Notice, Refusal};
use super::skips::Skips;
use super::words::{counted, number, roughly};
use crate::state::Seen;
use crate::{Backend, MemoryBackend, Outage};

pub(super) struct Actions {
    backend: MemoryBackend,
    /// The one that the page started.
    outage: Option<Outage>,
    outages_started: usize,
    skips: Skips,
}

impl Actions {
    pub fn new(backend: MemoryBackend) -> Self {
        Self {
            backend,
            outage: None,
            outages_started: 0,
            skips: Skips::default(),
        }
    }

    /// The number of the outage that the page has started and not ended.
    pub fn own_outage(&self) -> Option<usize> {
        self.outage.as_ref().map(|_| self.outages_started)
    }

    pub fn skips(&self) -> &Skips {
        &self.skips
    }

    pub fn take(&mut self, command: Command<'_>, form: &Params) -> Result<Notice, Refusal> {
        match command {
            Command::Enqueue => self.enqueue(form),
            Command::Skip(to) => Ok(self.skip(to)),
            Command::Remove(removal, target) => self.remove(removal, target),
            Command::StartOutage => self.start_outage(),
            Command::EndOutage(number) => self.end_outage(number),
        }
    }

    fn enqueue(&self, form: &Params) -> Result<Notice, Refusal> {
        let summary = self.backend.window().summary();
        let Draft { envelope, delay } = Draft::parse(form, &summary)?;
        let queue = envelope.queue.as_str();
        if !summary.has_queue(queue) && form.get("create") != queue {
            return Err(Refusal::new_queue(queue));
        }
        block_on(self.backend.publish(&envelope, delay))?;
        Ok(Notice {
            message: format!("Enqueued a job on {queue}."),
            link: Some(links::job(envelope.id)),
        })
    }

    fn skip(&mut self, to: Duration) -> Notice {
        let Some(from) = self.backend.advance_to(to) else {
            return "That delay has already ended, so the clock was not moved."
                .to_owned()
                .into();
        };
        self.skips.add(from..to);
        format!("Skipped ahead by {}.", roughly(to - from)).into()
    }

    fn remove(&self, removal: Removal, target: Target<'_>) -> Result<Notice, Refusal> {
        let Target { queue, seen, count } = target;
        let call = self.backend.administer(queue, |mut queue| match removal {
            Removal::Redrive => (queue.redrive_seen(seen), queue.depth().dead_letters),
            Removal::Discard => (queue.discard_seen(seen), queue.depth().dead_letters),
            Removal::Purge => (queue.purge_seen(seen), queue.depth().pending),
        });
        let (removed, left) = block_on(call)?;
        let (verb, noun) = match removal {
            Removal::Redrive => ("Redrove", "dead letter"),
            Removal::Discard => ("Discarded", "dead letter"),
            Removal::Purge => ("Purged", "pending job"),
        };
        if removed == 0 {
            return Err(Refusal::conflict(match count {
                1 => format!("That {noun} has already gone, so nothing was done."),
                _ => format!(
                    "Those {} have already gone, so nothing was done.",
                    counted(count, noun)
                ),
            }));
        }
        let mut message = format!("{verb} {}.", counted(removed, noun));
        if removed < count {
            message += &format!(" {} had already gone.", number(count - removed));
        }
        if left > 0 && matches!(seen, Seen::All { .. }) {
            message += &format!(" {} that came later stayed.", number(left));
        }
        Ok(message.into())
    }

    fn start_outage(&mut self) -> Result<Notice, Refusal> {
        if self.outage.is_some() {
            return Err(Refusal::conflict("The outage has already been started."));
        }
        self.outage = Some(self.backend.outage());
        self.outages_started += 1;
        Ok("Started an outage.".to_owned().into())
    }

    fn end_outage(&mut self, number: usize) -> Result<Notice, Refusal> {
        if self.own_outage() != Some(number) {
            return Err(Refusal::conflict("That outage has already been ended."));
        }
        self.outage = None;
        Ok("Ended the outage.".to_owned().into())
    }
}
