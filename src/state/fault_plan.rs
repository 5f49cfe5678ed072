//! The injected faults, and which call each of them fails.

use std::collections::BTreeSet;

use super::fault::Mode;
use super::history::Detail;
use super::store::Claim;
use super::{EventKind, Fault, InjectedFault, Op, State};
use crate::Error;

/// SplitMix64. Users' seeds must give the same faults for ever, so the sequence is pinned here and
/// not left to a dependency's next release.
struct Dice(u64);

impl Dice {
    /// Uniform in `0.0..1.0`.
    fn roll(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = self.0;
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^= bits >> 31;
        (bits >> 11) as f64 / (1u64 << 53) as f64
    }
}

struct Armed {
    fault: Fault,
    dice: Dice,
    skipped: usize,
    fired: usize,
}

impl Armed {
    /// Counts a matching call, and says whether this fault would fail it.
    fn wants_call(&mut self) -> bool {
        if self.skipped < self.fault.skip {
            self.skipped += 1;
            return false;
        }
        (self.fault.chance).is_none_or(|chance| self.dice.roll() < chance.probability)
    }

    fn is_spent(&self) -> bool {
        match self.fault.times {
            Some(times) => self.fired == times,
            None => self.fault.chance.is_none(),
        }
    }
}

#[derive(Default)]
pub(super) struct FaultPlan {
    armed: Vec<Armed>,
    /// Kept after their faults are gone, since they still explain the run.
    seeds: BTreeSet<u64>,
}

impl FaultPlan {
    /// The failure, if any, of a call to the backend that is about these queues.
    pub fn on_call<'a>(
        &mut self,
        op: Op,
        queues: impl IntoIterator<Item = &'a str> + Clone,
    ) -> Option<InjectedFault> {
        self.fire(|fault| {
            let named = |wanted| queues.clone().into_iter().any(|queue| queue == wanted);
            fault.op == op
                && fault.mode != Mode::BeforeAck
                && fault.queue.as_deref().is_none_or(named)
        })
    }

    /// The failure, if any, of the settle of a delivery from `queue`.
    pub fn on_settle(&mut self, op: Op, queue: &str) -> Option<InjectedFault> {
        self.fire(|fault| fault.op == op && fault.queue.as_deref().is_none_or(|q| q == queue))
    }

    /// Every matching fault counts the call, so that none shifts another's `skip` or sequence.
    /// Of those that would fail it, the one injected first does.
    fn fire(&mut self, matches: impl Fn(&Fault) -> bool) -> Option<InjectedFault> {
        let mut first = None;
        for (index, armed) in self.armed.iter_mut().enumerate() {
            if matches(&armed.fault) && armed.wants_call() {
                first.get_or_insert(index);
            }
        }
        let index = first?;
        let armed = &mut self.armed[index];
        armed.fired += 1;
        let Fault { op, mode, .. } = armed.fault;
        if armed.is_spent() {
            self.armed.remove(index);
        }
        Some(InjectedFault { op, mode })
    }

    pub fn unfired(&self) -> Vec<Fault> {
        let unfired = self.armed.iter().filter(|armed| armed.fired == 0);
        unfired.map(|armed| armed.fault.clone()).collect()
    }

    pub fn seeds(&self) -> Vec<u64> {
        self.seeds.iter().copied().collect()
    }
}

impl State {
    pub fn inject(&mut self, fault: Fault) {
        let seed = fault.chance.map(|chance| chance.seed);
        self.faults.seeds.extend(seed);
        self.faults.armed.push(Armed {
            fault,
            dice: Dice(seed.unwrap_or_default()),
            skipped: 0,
            fired: 0,
        });
    }

    pub fn clear_faults(&mut self) {
        self.faults.armed.clear();
    }

    /// Puts a failure in the history, and gives the caller's error.
    pub(super) fn record_failure(&mut self, failure: InjectedFault, about: &Claim) -> Error {
        self.record(EventKind::Faulted, about, Detail::reason(failure.summary()));
        Error::backend(failure)
    }
}
