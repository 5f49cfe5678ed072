//! The injected faults, and which call each of them fails.

use std::collections::{BTreeMap, BTreeSet};

use super::fault::{Chance, Fault, InjectedFault, Mode, Op};

/// The `index`th value of SplitMix64, counting from 1, uniform in `0.0..1.0`. Users' seeds must give
/// the same faults for ever, so the sequence is pinned here and not left to a dependency.
fn roll(seed: u64, index: u64) -> f64 {
    let mut bits = seed.wrapping_add(index.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^= bits >> 31;
    (bits >> 11) as f64 / (1u64 << 53) as f64
}

/// Sorts in the order of injection.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FaultId(u64);

/// Whether a call ends with an ack, as a `before_ack` fault needs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CallKind {
    Backend,
    Settle,
}

/// What a fault matches.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Pattern {
    op: u8,
    needs: CallKind,
    queue: Option<String>,
}

impl Pattern {
    fn of(fault: &Fault) -> Self {
        Self {
            op: fault.op as u8,
            needs: match fault.mode {
                Mode::BeforeAck => CallKind::Settle,
                Mode::NoEffect | Mode::AfterEffect => CallKind::Backend,
            },
            queue: fault.queue.clone(),
        }
    }
}

/// A fault's place among the calls of its pattern. Sorts by when it stops skipping.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Start {
    after_call: u64,
    id: FaultId,
}

/// The faults of one pattern. They share one count of calls, so a call visits only those that may
/// fail it, and none shifts another's `skip` or sequence.
#[derive(Default)]
struct Matching {
    calls: u64,
    skipping: BTreeSet<Start>,
    /// Each with its `after_call`.
    active: BTreeMap<FaultId, u64>,
}

impl Matching {
    /// Counts a call, and gives the first fault that would fail it.
    fn count_call(&mut self, armed: &BTreeMap<FaultId, Armed>) -> Option<FaultId> {
        self.calls += 1;
        while let Some(&start) = self.skipping.first().filter(|s| s.after_call < self.calls) {
            self.skipping.pop_first();
            self.active.insert(start.id, start.after_call);
        }
        let fails = |id: &FaultId, after_call: u64| {
            let lucky =
                |Chance { probability, seed }| roll(seed, self.calls - after_call) < probability;
            armed[id].fault.chance.is_none_or(lucky)
        };
        let mut active = self.active.iter();
        active.find_map(|(id, &after_call)| fails(id, after_call).then_some(*id))
    }
}

struct Armed {
    fault: Fault,
    fired: usize,
}

impl Armed {
    fn is_spent(&self) -> bool {
        match self.fault.times {
            Some(times) => self.fired == times,
            None => self.fault.chance.is_none(),
        }
    }
}

#[derive(Default)]
pub(super) struct Faults {
    armed: BTreeMap<FaultId, Armed>,
    patterns: BTreeMap<Pattern, Matching>,
    injected: u64,
    /// The latest whose queue a wait has looked for.
    checked: u64,
    /// Kept after their faults are gone, since they still explain the run.
    seeds: BTreeSet<u64>,
}

impl Faults {
    pub fn inject(&mut self, fault: Fault) {
        self.injected += 1;
        let id = FaultId(self.injected);
        let matching = self.patterns.entry(Pattern::of(&fault)).or_default();
        let after_call = matching.calls.saturating_add(fault.skip as u64);
        matching.skipping.insert(Start { after_call, id });
        self.seeds.extend(fault.chance.map(|chance| chance.seed));
        self.armed.insert(id, Armed { fault, fired: 0 });
    }

    pub fn clear(&mut self) {
        self.armed.clear();
        self.patterns.clear();
    }

    /// The failure, if any, of a call about these queues. One that is `forced` uses up no fault.
    pub fn on_call<'a>(
        &mut self,
        op: Op,
        kind: CallKind,
        forced: Option<Mode>,
        queues: impl IntoIterator<Item = &'a str>,
    ) -> Option<InjectedFault> {
        match forced {
            Some(mode) => Some(InjectedFault { op, mode }),
            None if self.armed.is_empty() => None,
            None => self.fire(op, kind, queues.into_iter().collect()),
        }
    }

    /// Of the faults that would fail the call, the one injected first does.
    fn fire(&mut self, op: Op, kind: CallKind, queues: BTreeSet<&str>) -> Option<InjectedFault> {
        let mut candidates = Vec::new();
        for queue in queues.into_iter().map(Some).chain([None]) {
            let mut pattern = Pattern {
                op: op as u8,
                needs: kind,
                queue: queue.map(str::to_owned),
            };
            for needs in [CallKind::Backend, CallKind::Settle] {
                pattern.needs = needs;
                if let Some(matching) = self.patterns.get_mut(&pattern).filter(|_| needs <= kind) {
                    candidates.extend(matching.count_call(&self.armed));
                }
            }
        }
        let id = candidates.into_iter().min()?;
        let armed = self.armed.get_mut(&id)?;
        armed.fired += 1;
        let mode = armed.fault.mode;
        if armed.is_spent() {
            self.disarm(id);
        }
        Some(InjectedFault { op, mode })
    }

    fn disarm(&mut self, id: FaultId) {
        let armed = self.armed.remove(&id).expect("it has just fired");
        let pattern = Pattern::of(&armed.fault);
        let matching = self.patterns.get_mut(&pattern).expect("it was armed");
        matching.active.remove(&id);
        if matching.active.is_empty() && matching.skipping.is_empty() {
            self.patterns.remove(&pattern);
        }
    }

    pub fn unfired(&self) -> Vec<Fault> {
        let unfired = self.armed.values().filter(|armed| armed.fired == 0);
        unfired.map(|armed| armed.fault.clone()).collect()
    }

    /// Those that have not fired, and name a queue that does not exist. Each is given only once.
    pub fn take_strays(&mut self, exists: impl Fn(&str) -> bool) -> Vec<Fault> {
        let checked = std::mem::replace(&mut self.checked, self.injected);
        let unchecked = self.armed.range(FaultId(checked + 1)..);
        let is_stray = |armed: &&Armed| {
            armed.fired == 0 && armed.fault.queue_name().is_some_and(|name| !exists(name))
        };
        let strays = unchecked.map(|(_, armed)| armed).filter(is_stray);
        strays.map(|armed| armed.fault.clone()).collect()
    }

    pub fn seeds(&self) -> Vec<u64> {
        self.seeds.iter().copied().collect()
    }
}
