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

/// The messages of one rank.
struct Level {
    rank: u8,
    /// By arrival. All of these were taken from the front of `fresh`, so they precede all of it.
    returned: BTreeMap<u64, Placed>,
    fresh: VecDeque<Placed>,
}

#[derive(Default)]
pub(super) struct Backlog {
    /// By ascending rank. Only the last can be empty: it is kept while it is the only one, so that
    /// a queue which hovers around empty does not allocate for every message.
    levels: Vec<Level>,
    arrivals: u64,
    len: usize,
}

impl Backlog {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Adds `message` behind everything of its own rank or higher.
    #[inline]
    pub fn insert(&mut self, message: Message, rank: u8) {
        self.arrivals += 1;
        let placed = Placed {
            message,
            redelivered: false,
            rank,
            arrival: self.arrivals,
        };
        self.make_room(rank).fresh.push_back(placed);
    }

    pub fn put_back(&mut self, mut placed: Placed) {
        placed.redelivered = true;
        let level = self.make_room(placed.rank);
        level.returned.insert(placed.arrival, placed);
    }

    #[inline]
    fn make_room(&mut self, rank: u8) -> &mut Level {
        if let (0, [empty]) = (self.len, &mut self.levels[..]) {
            empty.rank = rank;
        }
        self.len += 1;
        let found = self.levels.binary_search_by_key(&rank, |level| level.rank);
        let index = found.unwrap_or_else(|index| {
            let (returned, fresh) = Default::default();
            self.levels.insert(
                index,
                Level {
                    rank,
                    returned,
                    fresh,
                },
            );
            index
        });
        &mut self.levels[index]
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Placed> {
        let level = self.levels.last_mut()?;
        let placed = if level.returned.is_empty() {
            level.fresh.pop_front()?
        } else {
            level.returned.pop_first()?.1
        };
        self.len -= 1;
        if level.returned.is_empty() && level.fresh.is_empty() && self.len > 0 {
            self.levels.pop();
        }
        Some(placed)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Message> {
        (self.levels.iter().rev())
            .flat_map(|level| level.returned.values().chain(&level.fresh))
            .map(|placed| &placed.message)
    }
}
