//! A queue's dead letters, which can be taken by age or by id.

use std::collections::{BTreeMap, BTreeSet};

use crate::state::ids::MessageId;
use crate::{Select, Uuid};

pub(in crate::state) struct DeadLetter {
    /// From 1, in the order in which they were stored.
    #[cfg(feature = "dashboard")]
    pub number: u64,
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
    pub fn add(&mut self, id: Uuid, message: MessageId, reason: String) {
        self.latest_number += 1;
        let number = self.latest_number;
        let dead = DeadLetter {
            #[cfg(feature = "dashboard")]
            number,
            id,
            message,
            reason,
        };
        self.numbers.insert((id, number));
        self.stored.insert(number, dead);
    }

    pub fn len(&self) -> usize {
        self.stored.len()
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &DeadLetter> {
        self.stored.values()
    }

    /// Those with a higher number, oldest first.
    #[cfg(feature = "dashboard")]
    pub fn after(&self, number: u64) -> impl Iterator<Item = &DeadLetter> {
        self.stored.range(number + 1..).map(|(_, dead)| dead)
    }

    pub fn take(&mut self, which: Select) -> Vec<MessageId> {
        self.take_if(which, |_| true)
    }

    /// The messages' references pass to the caller.
    pub fn take_if(
        &mut self,
        among: Select,
        is_chosen: impl Fn(MessageId) -> bool,
    ) -> Vec<MessageId> {
        let mut numbers: Vec<_> = match among {
            Select::All => self.stored.keys().copied().collect(),
            Select::Oldest(count) => self.stored.keys().take(count).copied().collect(),
            Select::Id(id) => {
                let same_id = self.numbers.range((id, 0)..=(id, u64::MAX));
                same_id.map(|&(_, number)| number).collect()
            }
        };
        numbers.retain(|number| is_chosen(self.stored[number].message));
        let remove = |number| {
            let dead = self.stored.remove(&number).expect("it was just listed");
            self.numbers.remove(&(dead.id, number));
            dead.message
        };
        numbers.into_iter().map(remove).collect()
    }
}
