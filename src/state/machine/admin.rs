//! The calls of `Admin`.

use std::sync::Arc;

use super::core::{Outcome, State};
use super::publish::Submission;
use crate::admin::redriven;
use crate::queue::validate_name;
use crate::state::backlog::Queued;
use crate::state::consumers::{Delivery, Ending};
use crate::state::event::EventKind;
use crate::state::ids::{ClientId, MessageId, QueueId};
use crate::state::journal::Detail;
#[cfg(feature = "dashboard")]
use crate::state::journal::Seen;
use crate::{Depth, Envelope, Result, Select};

const DELETED: &str = "queue deleted";

/// A queue that an `Admin` call has been allowed to act on.
pub(crate) struct Administered<'a> {
    state: &'a mut State,
    queue: QueueId,
}

impl State {
    /// Unless the backend is strict, an unknown queue is an empty one, and is not created.
    pub fn administer<R: Default>(
        &mut self,
        client: ClientId,
        name: &str,
        act: impl FnOnce(Administered<'_>) -> R,
    ) -> Result<R> {
        self.connections.check(client)?;
        validate_name(name)?;
        let queue = self.look_up(name)?;
        Ok(queue.map_or_else(R::default, |queue| act(Administered { state: self, queue })))
    }
}

impl Administered<'_> {
    pub fn depth(self) -> Depth {
        Depth {
            pending: self.state.queues.backlog(self.queue).len(),
            dead_letters: self.state.journal.dead_letter_count(self.queue),
            consumers: self.state.queues.consumers(self.queue),
        }
    }

    pub fn dead_letters(self, limit: usize) -> Vec<(Envelope, String)> {
        self.state.journal.dead_letters(self.queue, limit)
    }

    pub fn redrive(mut self, which: Select) -> usize {
        let taken = self.state.journal.take_dead_letters(self.queue, which);
        self.publish_again(&taken)
    }

    pub fn discard(mut self, which: Select) -> usize {
        self.discard_because(which, None)
    }

    pub fn purge(mut self) -> usize {
        self.purge_because(None)
    }

    pub fn delete(mut self) {
        self.purge_because(Some(DELETED));
        self.discard_because(Select::All, Some(DELETED));
        let Self { state, queue } = self;
        let ending = Ending::QueueDeleted(Arc::clone(state.queues.name(queue)));
        let purged = Outcome::Ended(EventKind::Purged, Detail::reason(DELETED));
        for consumer in state.consumers.remove_queue(queue) {
            state.revoke(consumer, ending.clone(), purged.clone());
            state.end_stream(consumer, ending.clone(), purged.clone());
        }
        for message in state.timers.remove_queue(queue) {
            state.queues.delay_ended(queue);
            state.record(EventKind::Purged, queue, message, Detail::reason(DELETED));
        }
        // The waits must hear that it is empty while it still has a name.
        state.take_stock();
        state.losses.remove(&**state.queues.name(queue));
        state.queues.remove(queue);
        state.journal.remove_queue(queue);
        state.watches.note_change();
    }

    fn publish_again(&mut self, dead_letters: &[MessageId]) -> usize {
        let Self { state, queue } = self;
        for &message in dead_letters {
            let again = redriven(state.journal.envelope(message));
            state.accept(*queue, Submission::publish(&again, None));
            state.record(EventKind::Redriven, *queue, message, None);
        }
        dead_letters.len()
    }

    fn discard_because(&mut self, which: Select, reason: Option<&'static str>) -> usize {
        let taken = self.state.journal.take_dead_letters(self.queue, which);
        self.end_dead_letters(&taken, reason)
    }

    fn end_dead_letters(&mut self, taken: &[MessageId], reason: Option<&'static str>) -> usize {
        for &message in taken {
            let detail = reason.and_then(Detail::reason);
            (self.state).record(EventKind::Discarded, self.queue, message, detail);
        }
        taken.len()
    }

    fn purge_because(&mut self, reason: Option<&'static str>) -> usize {
        let count = self.state.queues.backlog(self.queue).len();
        while let Some(queued) = self.state.queues.take_pending(self.queue) {
            self.end_pending(queued, reason);
        }
        count
    }

    fn end_pending(&mut self, queued: Queued, reason: Option<&'static str>) {
        let queue = self.queue;
        let outcome = Outcome::Ended(EventKind::Purged, reason.and_then(Detail::reason));
        self.state.end_delivery(Delivery { queue, queued }, outcome);
    }
}

/// # Acting only on what a page has shown
#[cfg(feature = "dashboard")]
impl Administered<'_> {
    pub fn redrive_seen(&mut self, seen: Seen) -> usize {
        let taken = self.state.journal.take_seen_dead_letters(self.queue, seen);
        self.publish_again(&taken)
    }

    pub fn discard_seen(&mut self, seen: Seen) -> usize {
        let taken = self.state.journal.take_seen_dead_letters(self.queue, seen);
        self.end_dead_letters(&taken, None)
    }

    pub fn purge_seen(&mut self, seen: Seen) -> usize {
        let State {
            queues, journal, ..
        } = self.state;
        let taken = queues.take_pending_if(self.queue, |message| journal.was_seen(message, seen));
        for &queued in &taken {
            self.end_pending(queued, None);
        }
        taken.len()
    }
}
