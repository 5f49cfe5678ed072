//! Tells work that has stalled from work that is going on.
//!
//! It counts samples, so neither a skip of the backend's clock nor a stop in a debugger makes a job
//! look hung.

use std::collections::VecDeque;
use std::time::Duration;

use super::activity::SAMPLE_PERIOD;
use crate::state::Mark;

/// Bounds the memory, whatever the backend's `wait_timeout`.
const LONGEST_PATIENCE: Duration = Duration::from_secs(3_600);

pub(super) struct Stalls {
    /// One for each sample, oldest first.
    marks: VecDeque<Mark>,
}

impl Stalls {
    pub fn new(patience: Duration) -> Self {
        let periods = patience
            .min(LONGEST_PATIENCE)
            .div_duration_f64(SAMPLE_PERIOD);
        let marks = vec![Mark::default(); periods.ceil() as usize + 1].into();
        Self { marks }
    }

    pub fn sample(&mut self, mark: Mark) {
        self.marks.pop_front();
        self.marks.push_back(mark);
    }

    /// What has not moved since before this has stalled.
    pub fn before(&self) -> Mark {
        self.marks[0]
    }
}
