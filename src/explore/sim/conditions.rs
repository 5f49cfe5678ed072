//! The mishaps that are in force in a run, and the time that they cost.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::FutureExt;

use crate::Envelope;
use crate::explore::action::Action;
use crate::explore::description::Dooms;
use crate::explore::mishap::Mishap;
use crate::explore::site::SiteId;
use crate::runtime::{Lifted, Sleep};

/// A site that is reached this often at one instant is in a loop with no pause.
pub(super) const SPIN: u32 = 1_000;
/// A real call takes time, so such a loop outlasts a mishap. On a paused clock it would never end.
const TIME_PER_SPIN: Duration = Duration::from_secs(10);
/// `Process::fails` cannot wait, so after this many calls at one instant the mishap ends early.
pub(super) const SPIN_WITH_NO_WAIT: u32 = 50 * SPIN;

struct Condition {
    number: usize,
    mishap: Mishap,
    /// The subject of the point at which it began.
    subject: String,
}

impl Condition {
    fn dooms(&self) -> Dooms {
        self.mishap
            .any_length()
            .map_or(Dooms::Nothing, |it| it.dooms)
    }
}

/// A job whose ack the broker has lost.
struct Echo {
    job: Envelope,
    /// On the broker's clock.
    due: Duration,
}

/// The doomed calls that are no points, and so have no site to be counted at.
#[derive(Default)]
struct Refusals {
    latest: Option<Instant>,
    at_that_instant: u32,
}

/// A start that a supervisor has put off.
pub(super) struct LateStart {
    /// When the life that failed had begun.
    pub failed_life: Instant,
    pub due: Instant,
}

#[derive(Default)]
pub(super) struct Conditions {
    in_force: Vec<Condition>,
    /// The latest end of any so far.
    until: Option<Instant>,
    spinning: Vec<SiteId>,
    refusals: Refusals,
    late_starts: Vec<LateStart>,
    echoes: Vec<Echo>,
}

impl Conditions {
    /// `number` is the mishap's, and ends it.
    pub fn begin(&mut self, number: usize, mishap: Mishap, subject: &str, ends: Instant) {
        self.in_force.push(Condition {
            number,
            mishap,
            subject: subject.to_owned(),
        });
        self.prolong(ends);
    }

    /// The quiet for which `finish` waits cannot begin before `instant`.
    pub fn prolong(&mut self, instant: Instant) {
        self.until = self.until.max(Some(instant));
    }

    /// Says whether it was still in force.
    pub fn end(&mut self, number: usize) -> bool {
        let before = self.in_force.len();
        self.in_force.retain(|each| each.number != number);
        self.spinning.clear();
        self.refusals = Refusals::default();
        self.in_force.len() < before
    }

    /// Ends each mishap that dooms this call.
    pub fn relent(&mut self, action: Action, subject: &str) {
        (self.in_force).retain(|each| !each.dooms().covers(&each.subject, action, subject));
    }

    pub fn expect_start(&mut self, start: LateStart) {
        self.late_starts.push(start);
    }

    /// The last start that is owed to a life which had begun by `instant`.
    pub fn last_start_owed(&self, instant: Instant) -> Option<Instant> {
        let owed = (self.late_starts.iter()).filter(|start| start.failed_life <= instant);
        owed.map(|start| start.due).max()
    }

    pub fn until(&self) -> Option<Instant> {
        self.until
    }

    pub fn has(&self, mishap: Mishap) -> bool {
        self.in_force.iter().any(|each| each.mishap == mishap)
    }

    /// What makes this call fail: the widest, if there are several.
    pub fn dooming(&self, action: Action, subject: &str) -> Option<Dooms> {
        let covers = |each: &&Condition| each.dooms().covers(&each.subject, action, subject);
        self.in_force
            .iter()
            .filter(covers)
            .map(Condition::dooms)
            .min()
    }

    /// How long this visit must take, so that the clock can reach the end of the mishaps.
    pub fn spin_time(&mut self, site: SiteId, visits_at_this_instant: u32) -> Option<Duration> {
        if self.in_force.is_empty() {
            return None;
        }
        // The loop may have begun long before the mishap.
        if visits_at_this_instant > 0 && visits_at_this_instant % SPIN == 0 {
            self.spinning.push(site);
        }
        self.spinning.contains(&site).then_some(TIME_PER_SPIN)
    }

    /// The same for a doomed call that is no point.
    pub fn refusal_time(&mut self, now: Instant) -> Option<Duration> {
        let refusals = &mut self.refusals;
        if refusals.at_that_instant >= SPIN {
            return Some(TIME_PER_SPIN);
        }
        let has_slept = refusals.latest.replace(now) != Some(now);
        refusals.at_that_instant = if has_slept {
            0
        } else {
            refusals.at_that_instant + 1
        };
        None
    }

    pub fn expect_echo(&mut self, job: Envelope, due: Duration) {
        self.echoes.push(Echo { job, due });
    }

    /// Whether `job` is one whose ack was lost, which has now come again.
    pub fn take_echo(&mut self, job: &Envelope, now: impl Fn() -> Duration) -> bool {
        let index = (self.echoes.iter()).position(|echo| echo.job == *job && echo.due <= now());
        index.map(|index| self.echoes.remove(index)).is_some()
    }
}

/// The time that a mishap costs. It passes even inside a `hold`, where a sleep would never end.
pub(super) struct Setback {
    sleep: Sleep,
    _holds: Lifted,
}

impl Setback {
    pub fn new(length: Duration) -> Self {
        Self {
            sleep: Sleep::new(length),
            _holds: Lifted::enclosing_holds(),
        }
    }
}

impl Future for Setback {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.sleep.poll_unpin(cx)
    }
}
