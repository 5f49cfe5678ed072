//! A queue's pending messages, in delivery order.

use std::collections::{BTreeMap, VecDeque};

use super::Message;

/// A message with its place in the order, which it keeps while in flight so that it can go back.
pub(super) struct Placed {
    pub message: Message,
    pub redelivered: bool,
    rank: u8,
    arrival: u64,
}

/// The messages of one priority.
#[derive(Default)]
struct Level {
    /// By arrival. All of these were taken from the front of `fresh`, so they precede all of it.
    returned: BTreeMap<u64, Placed>,
    fresh: VecDeque<Placed>,
}

#[derive(Default)]
pub(super) struct Backlog {
    /// Empty levels stay, so that a queue hovering around empty does not allocate.
    levels: BTreeMap<u8, Level>,
    /// The ranks whose level has a message, ascending.
    occupied: Vec<u8>,
    arrivals: u64,
    len: usize,
}

impl Backlog {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Adds `message` behind everything of its own rank or higher.
    pub fn insert(&mut self, message: Message, rank: u8) {
        self.arrivals += 1;
        let placed = Placed {
            message,
            redelivered: false,
            rank,
            arrival: self.arrivals,
        };
        self.occupy(rank).fresh.push_back(placed);
    }

    pub fn put_back(&mut self, mut placed: Placed) {
        placed.redelivered = true;
        let level = self.occupy(placed.rank);
        level.returned.insert(placed.arrival, placed);
    }

    fn occupy(&mut self, rank: u8) -> &mut Level {
        self.len += 1;
        if let Err(position) = self.occupied.binary_search(&rank) {
            self.occupied.insert(position, rank);
        }
        self.levels.entry(rank).or_default()
    }

    pub fn pop(&mut self) -> Option<Placed> {
        let level = self.levels.get_mut(self.occupied.last()?)?;
        let placed = match level.returned.pop_first() {
            Some((_, placed)) => placed,
            None => level.fresh.pop_front()?,
        };
        if level.returned.is_empty() && level.fresh.is_empty() {
            self.occupied.pop();
        }
        self.len -= 1;
        Some(placed)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Message> {
        let levels = self.levels.values().rev();
        levels
            .flat_map(|level| level.returned.values().chain(&level.fresh))
            .map(|placed| &placed.message)
    }
}
