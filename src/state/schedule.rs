//! Messages that wait for a deadline, and their release.

use std::time::Duration;

use super::queue::QueueId;
use super::store::Store;
use super::{EventKind, Message, Scheduled, State};

/// A delay this long never ends. Tokio caps a sleep here, and its paused clock would jump to it.
pub(super) const ENDLESS_DELAY: Duration = Duration::from_secs(30 * 365 * 86_400);
const NEVER: Duration = Duration::MAX;

/// Which call a message came in by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Publish,
    Retry,
    Deferral,
}

/// Sorts by deadline, then in call order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Due {
    deadline: Duration,
    serial: u64,
}

pub(super) struct Waiting {
    message: Message,
    pub purpose: Purpose,
}

impl Waiting {
    pub fn describe(&self, due: &Due, now: Duration, store: &Store) -> Scheduled {
        Scheduled {
            envelope: store.envelope(&self.message.envelope),
            due_in: match due.deadline {
                NEVER => Duration::MAX,
                deadline => deadline - now,
            },
            deferred: self.purpose == Purpose::Deferral,
        }
    }
}

impl State {
    pub(super) fn schedule(
        &mut self,
        id: QueueId,
        message: Message,
        delay: Duration,
        purpose: Purpose,
    ) {
        let deadline = if delay < ENDLESS_DELAY {
            self.now.saturating_add(delay)
        } else {
            NEVER
        };
        let serial = self.next_serial();
        let due = Due { deadline, serial };

        let queue = &mut self.queues[id];
        let first = queue.waiting.keys().next().copied();
        queue.waiting.insert(due, Waiting { message, purpose });
        queue.deferred += usize::from(purpose == Purpose::Deferral);
        self.load.waiting += 1;
        match first {
            Some(first) if first < due => return,
            Some(overtaken) => drop(self.deadlines.remove(&overtaken)),
            None => {}
        }
        self.list_first_deadline(id);
    }

    fn list_first_deadline(&mut self, id: QueueId) {
        let first = self.queues[id].waiting.keys().next();
        if let Some(&due) = first.filter(|due| due.deadline != NEVER) {
            self.deadlines.insert(due, id);
        }
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        self.deadlines.keys().next().map(|due| due.deadline)
    }

    /// Moves to `now`, stopping at each deadline on the way as if a perfect timer had fired there.
    /// So one long step and many short ones come to the same thing. `now` never goes back.
    #[inline]
    pub fn advance_to(&mut self, now: Duration) {
        if !self.deadlines.is_empty() {
            self.release_until(now);
        }
        self.now = now;
    }

    fn release_until(&mut self, now: Duration) {
        let mut touched = Vec::new();
        while let Some(deadline) = self.next_deadline().filter(|&deadline| deadline <= now) {
            self.now = deadline;
            while self.next_deadline() == Some(deadline) {
                touched.push(self.release_first());
            }
            for queue in touched.drain(..) {
                self.dispatch(queue);
            }
        }
    }

    fn release_first(&mut self) -> QueueId {
        let (_, id) = self.deadlines.pop_first().expect("a deadline is due");
        let queue = &mut self.queues[id];
        let (_, Waiting { message, purpose }) =
            (queue.waiting.pop_first()).expect("a listed deadline is the first of its queue");
        queue.deferred -= usize::from(purpose == Purpose::Deferral);
        self.load.waiting -= 1;
        if self.closed {
            queue.dropped += 1;
            self.watches.count_finished(&message);
            self.record(EventKind::Dropped, &message.envelope, None);
            self.store.release(message.envelope);
        } else {
            self.record(EventKind::Released, &message.envelope, None);
            self.enqueue(id, message);
        }
        self.list_first_deadline(id);
        id
    }
}
