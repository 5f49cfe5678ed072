//! Which redelivered jobs are taken to have been interrupted.
//!
//! After a crash of the broker, a classic queue marks its whole backlog as redelivered. A process
//! that dies leaves at most a prefetch of jobs. So in one row of redelivered jobs, only the first
//! prefetch of them is judged.

use std::collections::BTreeSet;

use crate::Uuid;

pub(super) struct Row {
    /// 0 is no limit.
    prefetch: usize,
    judged: BTreeSet<Uuid>,
    /// In succession. A few urgent jobs among the redelivered ones do not end the row.
    fresh: usize,
}

impl Row {
    pub fn new(prefetch: u16) -> Self {
        Self {
            prefetch: prefetch.into(),
            judged: BTreeSet::new(),
            fresh: 0,
        }
    }

    pub fn note_arrival(&mut self, redelivered: bool) {
        self.fresh = match redelivered {
            true => 0,
            false => self.fresh.saturating_add(1),
        };
        if self.fresh == self.prefetch {
            self.end();
        }
    }

    pub fn end(&mut self) {
        self.judged.clear();
    }

    pub fn judges(&mut self, id: Uuid) -> bool {
        if self.judged.len() < self.prefetch {
            self.judged.insert(id);
        }
        self.prefetch == 0 || self.judged.contains(&id)
    }
}
