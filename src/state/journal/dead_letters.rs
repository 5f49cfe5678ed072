//! A queue's dead letters, which can be taken by age or by id.

use std::collections::{BTreeMap, BTreeSet};

use crate::state::ids::MessageId;
use crate::{Select, Uuid};

pub(super) struct DeadLetter {
    pub id: Uuid,
    pub message: MessageId,
    pub reason: String,
}

#[derive(Default)]
pub(super) struct DeadLetters {
    /// By the number that each got when it was stored.
    stored: BTreeMap<u64, DeadLetter>,
    numbers: BTreeSet<(Uuid, u64)>,
    latest_number: u64,
}

impl DeadLetters {
    pub fn add(&mut self, dead: DeadLetter) {
        self.latest_number += 1;
        self.numbers.insert((dead.id, self.latest_number));
        self.stored.insert(self.latest_number, dead);
    }

    pub fn len(&self) -> usize {
        self.stored.len()
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &DeadLetter> {
        self.stored.values()
    }

    /// The messages' references pass to the caller.
    pub fn take(&mut self, which: Select) -> Vec<MessageId> {
        let numbers: Vec<_> = match which {
            Select::All => self.stored.keys().copied().collect(),
            Select::Oldest(count) => self.stored.keys().take(count).copied().collect(),
            Select::Id(id) => {
                let same_id = self.numbers.range((id, 0)..=(id, u64::MAX));
                same_id.map(|&(_, number)| number).collect()
            }
        };
        let remove = |number| {
            let dead = self.stored.remove(&number).expect("it was just listed");
            self.numbers.remove(&(dead.id, number));
            dead.message
        };
        numbers.into_iter().map(remove).collect()
    }
}
