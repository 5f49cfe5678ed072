//! When a wait gives up: after a stretch of real time without progress.
//!
//! Progress is less work left than ever before in the wait, or a new attempt of a job that was there
//! when it began.

use std::time::Duration;

use futures_timer::Delay;

use crate::state::{Mark, Survey};

/// The work left is sampled this often in each time-out. Tracking every low would make each job
/// cost as much again for every wait, and this makes a wait last an eighth longer at worst.
const SURVEYS_PER_TIMEOUT: u32 = 8;

/// What happened while a wait ran out of patience.
#[derive(Clone, Copy)]
pub(super) struct Stall {
    pub timeout: Duration,
    /// Jobs that came to an end during the whole wait.
    pub finished: usize,
    /// Those of them that did so in the second half of the time-out, with no new low to show.
    pub finished_lately: usize,
    /// What is older than this has not moved for half of the time-out.
    pub halfway: Mark,
}

pub(super) struct Patience {
    timeout: Duration,
    next_survey: Delay,
    first: Survey,
    lowest: usize,
    steps: usize,
    /// Since the last progress.
    fruitless_surveys: u32,
    halfway: Survey,
}

impl Patience {
    pub fn new(timeout: Duration, first: Survey) -> Self {
        Self {
            timeout,
            next_survey: Delay::new(timeout / SURVEYS_PER_TIMEOUT),
            first,
            lowest: first.left,
            steps: first.steps,
            fruitless_surveys: 0,
            halfway: first,
        }
    }

    /// It is cancel safe.
    pub async fn run_out(&mut self, survey: impl Fn() -> Survey) -> Stall {
        loop {
            (&mut self.next_survey).await;
            self.next_survey = Delay::new(self.timeout / SURVEYS_PER_TIMEOUT);
            let now = survey();
            self.fruitless_surveys += 1;
            if now.left < self.lowest || now.steps > self.steps {
                (self.lowest, self.steps) = (self.lowest.min(now.left), now.steps);
                self.fruitless_surveys = 0;
            } else if self.fruitless_surveys == SURVEYS_PER_TIMEOUT / 2 {
                self.halfway = now;
            } else if self.fruitless_surveys == SURVEYS_PER_TIMEOUT {
                return Stall {
                    timeout: self.timeout,
                    finished: now.finished.saturating_sub(self.first.finished),
                    finished_lately: now.finished.saturating_sub(self.halfway.finished),
                    halfway: self.halfway.mark,
                };
            }
        }
    }
}
