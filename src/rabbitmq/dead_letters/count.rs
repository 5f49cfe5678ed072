//! Counts dead letters without waiting for a reader, though the broker leaves out those it holds.

use std::sync::Mutex;

use crate::Result;
use crate::locking::lock;
use crate::rabbitmq::client::Client;
use crate::rabbitmq::topology;

/// The readers of one queue that put back what they take. One is at work at a time.
#[derive(Default)]
pub(crate) struct Inspections(Mutex<Latest>);

#[derive(Clone, Copy, Default)]
struct Latest {
    /// How many have begun, and how many ended.
    begun: u64,
    ended: u64,
    /// The letters that it found, less those that it has removed.
    stored: usize,
}

impl Inspections {
    pub(super) fn begin(&self, stored: usize) -> Inspection<'_> {
        let mut latest = lock(&self.0);
        latest.begun += 1;
        latest.stored = stored;
        Inspection(self)
    }

    pub(super) fn note_removed(&self, letters: usize) {
        let mut latest = lock(&self.0);
        latest.stored = latest.stored.saturating_sub(letters);
    }
}

/// To be dropped once the letters are back.
pub(super) struct Inspection<'a>(&'a Inspections);

impl Drop for Inspection<'_> {
    fn drop(&mut self) {
        lock(&self.0.0).ended += 1;
    }
}

pub(crate) async fn count(client: &Client, queue: &str) -> Result<usize> {
    let in_use = client.queues.get(queue);
    let before = *lock(&in_use.inspections.0);
    let Some(visible) = topology::count_dead_letters(&client.pool, queue).await? else {
        super::prepare_queue(client, queue).await?;
        return Ok(0);
    };
    let after = *lock(&in_use.inspections.0);
    let was_inspected = after.begun > before.ended;
    Ok(match was_inspected {
        true => visible.max(after.stored),
        false => visible,
    })
}
