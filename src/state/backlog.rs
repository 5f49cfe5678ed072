//! A queue's pending messages, in delivery order.

use std::collections::{BTreeMap, VecDeque};

use super::ids::MessageId;

/// A message with its place in the order, which it keeps while in flight so that it can go back.
#[derive(Clone, Copy)]
pub(super) struct Queued {
    pub message: MessageId,
    pub redelivered: bool,
    rank: u8,
    arrival: u64,
}

impl Queued {
    /// Sorts in the order in which messages joined their queue.
    pub fn arrival(&self) -> u64 {
        self.arrival
    }
}

/// The messages of one rank.
#[derive(Default)]
struct Level {
    /// By arrival. All of these were taken from the front of `fresh`, so they precede all of it.
    returned: BTreeMap<u64, Queued>,
    fresh: VecDeque<Queued>,
}

#[derive(Default)]
pub(super) struct Backlog {
    /// By rank. None is empty.
    levels: BTreeMap<u8, Level>,
    arrivals: u64,
    len: usize,
}

impl Backlog {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Adds `message` behind everything of its own rank or higher.
    pub fn insert(&mut self, message: MessageId, rank: u8) {
        self.arrivals += 1;
        let queued = Queued {
            message,
            redelivered: false,
            rank,
            arrival: self.arrivals,
        };
        self.make_room(rank).fresh.push_back(queued);
    }

    pub fn put_back(&mut self, mut queued: Queued) {
        queued.redelivered = true;
        let level = self.make_room(queued.rank);
        debug_assert!(
            (level.fresh.front()).is_none_or(|next| queued.arrival < next.arrival),
            "a message overtook an older one"
        );
        level.returned.insert(queued.arrival, queued);
    }

    pub fn mark_all_redelivered(&mut self) {
        for queued in self.levels.values_mut().flat_map(|level| &mut level.fresh) {
            queued.redelivered = true;
        }
    }

    fn make_room(&mut self, rank: u8) -> &mut Level {
        self.len += 1;
        self.levels.entry(rank).or_default()
    }

    pub fn pop(&mut self) -> Option<Queued> {
        let mut highest = self.levels.last_entry()?;
        let Level { returned, fresh } = highest.get_mut();
        let queued = match returned.pop_first() {
            Some((_, queued)) => queued,
            None => fresh.pop_front()?,
        };
        if returned.is_empty() && fresh.is_empty() {
            highest.remove();
        }
        self.len -= 1;
        Some(queued)
    }

    /// Takes the chosen messages, in delivery order.
    #[cfg(feature = "dashboard")]
    pub fn take_if(&mut self, is_chosen: impl Fn(MessageId) -> bool) -> Vec<Queued> {
        let mut taken = Vec::new();
        let mut stays = |queued: &Queued| {
            let goes = is_chosen(queued.message);
            taken.extend(goes.then_some(*queued));
            !goes
        };
        for level in self.levels.values_mut().rev() {
            level.returned.retain(|_, queued| stays(queued));
            level.fresh.retain(&mut stays);
        }
        (self.levels).retain(|_, level| !level.returned.is_empty() || !level.fresh.is_empty());
        self.len -= taken.len();
        taken
    }

    pub fn iter(&self) -> impl Iterator<Item = MessageId> {
        self.iter_from(0)
    }

    /// This jumps to `position`, where a `skip` after the `map` would walk there.
    pub fn iter_from(&self, position: usize) -> impl Iterator<Item = MessageId> {
        (self.levels.values().rev())
            .flat_map(|level| level.returned.values().chain(&level.fresh))
            .skip(position)
            .map(|queued| queued.message)
    }
}
