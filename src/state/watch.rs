//! What the state machine notes on behalf of the waits in progress.

use std::collections::BTreeMap;

use slotmap::DenseSlotMap;

use super::{Event, Lineage, Message, State};

/// A wait gives up on a message that has come back this often.
const RUNAWAY_COMEBACKS: usize = 10_000;

slotmap::new_key_type! {
    pub(crate) struct WatchId;
}

/// How often a delivered message was retried, deferred or put back during one wait.
#[derive(Clone)]
pub(crate) struct Comebacks {
    pub count: usize,
    /// How it came back last.
    pub latest: Event,
}

#[derive(Default)]
struct Watch {
    unfinished: BTreeMap<Lineage, Comebacks>,
    runaway: Option<Comebacks>,
    finished: usize,
}

#[derive(Default)]
pub(super) struct Watches {
    watches: DenseSlotMap<WatchId, Watch>,
    changed: bool,
}

impl Watches {
    pub fn is_empty(&self) -> bool {
        self.watches.is_empty()
    }

    pub fn note_change(&mut self) {
        self.changed = true;
    }

    pub fn count_comeback(&mut self, message: &Message, latest: impl Fn() -> Event) {
        for watch in self.watches.values_mut() {
            let earlier = watch.unfinished.get(&message.lineage);
            let comebacks = Comebacks {
                count: earlier.map_or(0, |earlier| earlier.count) + 1,
                latest: latest(),
            };
            if comebacks.count == RUNAWAY_COMEBACKS {
                watch.runaway.get_or_insert_with(|| comebacks.clone());
            }
            watch.unfinished.insert(message.lineage, comebacks);
        }
    }

    #[inline]
    pub fn count_finished(&mut self, message: &Message) {
        for watch in self.watches.values_mut() {
            watch.unfinished.remove(&message.lineage);
            watch.finished += 1;
        }
    }
}

impl State {
    pub fn begin_watch(&mut self) -> WatchId {
        self.watches.watches.insert(Watch::default())
    }

    pub fn end_watch(&mut self, id: WatchId) {
        self.watches.watches.remove(id);
    }

    /// Makes the waits look again, after a change that is not the state machine's own.
    pub fn note_change(&mut self) {
        self.watches.note_change();
    }

    /// Whether there are waits, and a change that they have not been told of.
    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.watches.changed) && !self.watches.is_empty()
    }

    pub fn runaway(&self, id: WatchId) -> Option<Comebacks> {
        self.watches.watches[id].runaway.clone()
    }

    /// How many jobs came to an end during the wait.
    pub fn finished(&self, id: WatchId) -> usize {
        self.watches.watches[id].finished
    }

    /// The unfinished message that has come back most often.
    pub fn most_comebacks(&self, id: WatchId) -> Option<Comebacks> {
        let unfinished = self.watches.watches[id].unfinished.values();
        unfinished.max_by_key(|comebacks| comebacks.count).cloned()
    }
}
