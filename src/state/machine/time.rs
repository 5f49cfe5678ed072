//! What happens as time passes.

use std::time::Duration;

use super::core::State;
use crate::state::consumers::Ending;
use crate::state::event::EventKind;
use crate::state::ids::{ClientId, MessageId, QueueId};

impl State {
    pub fn now(&self) -> Duration {
        self.now
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        self.timers.next_deadline()
    }

    /// Moves to `now`, stopping at each deadline on the way as if a perfect timer had fired there.
    /// So the outcome does not depend on when somebody looks.
    #[inline]
    pub fn advance_to(&mut self, now: Duration) {
        debug_assert!(now >= self.now, "the clock went back");
        while let Some(deadline) = self.next_deadline().filter(|&deadline| deadline <= now) {
            self.now = deadline;
            self.release_due();
        }
        self.now = now;
    }

    /// Makes the waits look again, after the clock has been moved by hand.
    pub fn note_change(&mut self) {
        self.watches.note_change();
    }

    /// Messages with one deadline are all released before any is dispatched.
    fn release_due(&mut self) {
        let mut served = Vec::new();
        while let Some((queue, message)) = self.timers.pop_due(self.now) {
            self.release(queue, message);
            if served.last() != Some(&queue) {
                served.push(queue);
            }
        }
        let overdue = self.timers.overdue_consumers(self.now);
        self.cut_off(&overdue, Ending::Disconnected, "ack timed out");
        for queue in served {
            self.dispatch(queue);
        }
    }

    fn release(&mut self, queue: QueueId, message: MessageId) {
        self.queues.delay_ended(queue);
        if self.connections.is_closed(ClientId::BACKEND) {
            self.record(EventKind::Dropped, queue, message, None);
        } else {
            self.record(EventKind::Released, queue, message, None);
            self.queues
                .enqueue(queue, message, self.journal.priority(message));
        }
    }
}
