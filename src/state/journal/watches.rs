//! The waits in progress, and which of them a change concerns.
//!
//! Waits with one target form a group, which keeps running counts of its queues. So a change costs
//! the same however many waits there are, and however many queues each names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::Waker;

use slotmap::SlotMap;

use super::comebacks::{Comebacks, Tally};
use crate::state::ids::{Mark, WatchId};
use crate::state::queues::{Progress, Shift};
use crate::state::wakers::{Wakers, register};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Goal {
    Idle,
    Drained,
    /// Drained, by a wait that moves a manual clock.
    DrainedByJumps,
    /// Something that only the wait can judge.
    Condition,
    /// Nothing: the wait is there only to give up.
    Never,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    All,
    Named(BTreeSet<String>),
}

impl Scope {
    pub fn includes(&self, queue: &str) -> bool {
        match self {
            Self::All => true,
            Self::Named(names) => names.contains(queue),
        }
    }

    pub fn names(&self) -> Option<&BTreeSet<String>> {
        match self {
            Self::All => None,
            Self::Named(names) => Some(names),
        }
    }
}

/// What a wait is waiting for.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Target {
    pub goal: Goal,
    pub scope: Scope,
}

/// The broker as a whole.
#[derive(Clone, Copy)]
pub(in crate::state) struct Outlook {
    pub progress: Progress,
    /// There is a deadline, and no queue with a consumer is busy.
    pub may_jump: bool,
}

/// What a wait should do now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::state) enum Verdict {
    Reached,
    Jump,
    Sleep,
}

slotmap::new_key_type! {
    struct GroupId;
}

struct Group {
    target: Arc<Target>,
    members: usize,
    asleep: BTreeSet<WatchId>,
    /// How many of its named queues have each `Progress`.
    queues: [usize; 3],
}

impl Group {
    fn progress(&self, outlook: Outlook) -> Progress {
        match (&self.target.scope, self.queues) {
            (Scope::All, _) => outlook.progress,
            (_, [0, 0, _]) => Progress::Drained,
            (_, [0, _, _]) => Progress::Idle,
            _ => Progress::Busy,
        }
    }

    fn verdict(&self, outlook: Outlook) -> Verdict {
        match (self.target.goal, self.progress(outlook)) {
            (Goal::Condition | Goal::Never, _) => Verdict::Sleep,
            (_, Progress::Drained) | (Goal::Idle, Progress::Idle) => Verdict::Reached,
            (Goal::DrainedByJumps, Progress::Idle) if outlook.may_jump => Verdict::Jump,
            _ => Verdict::Sleep,
        }
    }
}

struct Watch {
    group: GroupId,
    began: Mark,
    waker: Option<Waker>,
    runaway: Option<Comebacks>,
}

#[derive(Default)]
pub(in crate::state) struct Watches {
    watches: SlotMap<WatchId, Watch>,
    groups: SlotMap<GroupId, Group>,
    by_target: BTreeMap<Arc<Target>, GroupId>,
    by_queue: BTreeMap<String, BTreeSet<GroupId>>,
    /// Those whose scope is every queue: at most one for each goal.
    unscoped: Vec<GroupId>,
    /// Those with a named queue that has shifted since the last review.
    shifted: Vec<GroupId>,
    /// Those that need only the other queues' consumers to be idle.
    awaiting_jump: BTreeSet<GroupId>,
}

impl Watches {
    pub fn is_empty(&self) -> bool {
        self.watches.is_empty()
    }

    pub(super) fn begin(
        &mut self,
        target: Arc<Target>,
        began: Mark,
        progress_of: impl Fn(&str) -> Progress,
    ) -> WatchId {
        let known = self.by_target.get(&target).copied();
        let group = known.unwrap_or_else(|| self.add_group(target, progress_of));
        self.groups[group].members += 1;
        self.watches.insert(Watch {
            group,
            began,
            waker: None,
            runaway: None,
        })
    }

    fn add_group(
        &mut self,
        target: Arc<Target>,
        progress_of: impl Fn(&str) -> Progress,
    ) -> GroupId {
        let id = self.groups.insert(Group {
            target: Arc::clone(&target),
            members: 0,
            asleep: BTreeSet::new(),
            queues: [0; 3],
        });
        match &target.scope {
            Scope::All => self.unscoped.push(id),
            Scope::Named(names) => {
                for name in names {
                    self.groups[id].queues[progress_of(name) as usize] += 1;
                    self.by_queue.entry(name.clone()).or_default().insert(id);
                }
            }
        }
        self.by_target.insert(target, id);
        id
    }

    /// Gives its waker, to be dropped outside the lock.
    pub(super) fn end(&mut self, id: WatchId) -> Option<Waker> {
        let watch = self.watches.remove(id)?;
        let group = &mut self.groups[watch.group];
        group.asleep.remove(&id);
        group.members -= 1;
        if group.members == 0 {
            self.remove_group(watch.group);
        }
        watch.waker
    }

    fn remove_group(&mut self, id: GroupId) {
        let group = self.groups.remove(id).expect("it had a member");
        self.by_target.remove(&group.target);
        self.unscoped.retain(|&other| other != id);
        self.awaiting_jump.remove(&id);
        for name in group.target.scope.names().into_iter().flatten() {
            let groups = self.by_queue.get_mut(name).expect("the group was listed");
            groups.remove(&id);
            if groups.is_empty() {
                self.by_queue.remove(name);
            }
        }
    }

    pub fn scope(&self, id: WatchId) -> &Scope {
        &self.groups[self.watches[id].group].target.scope
    }

    pub(super) fn began(&self, id: WatchId) -> Mark {
        self.watches[id].began
    }

    pub fn runaway(&self, id: WatchId) -> Option<&Comebacks> {
        self.watches[id].runaway.as_ref()
    }

    /// If the verdict is to sleep, the wait is asleep from now until a change concerns it.
    pub fn judge(&mut self, id: WatchId, outlook: Outlook) -> Verdict {
        let group = self.watches[id].group;
        let verdict = self.groups[group].verdict(outlook);
        if verdict == Verdict::Sleep {
            self.groups[group].asleep.insert(id);
            self.list_for_jump(group, outlook);
        }
        verdict
    }

    fn list_for_jump(&mut self, id: GroupId, outlook: Outlook) {
        let group = &self.groups[id];
        if group.target.goal == Goal::DrainedByJumps && group.progress(outlook) == Progress::Idle {
            self.awaiting_jump.insert(id);
        }
    }

    pub fn is_asleep(&self, id: WatchId) -> bool {
        self.groups[self.watches[id].group].asleep.contains(&id)
    }

    pub fn register(&mut self, id: WatchId, waker: &Waker) -> Option<Waker> {
        register(&mut self.watches[id].waker, waker)
    }

    pub fn note_shift(&mut self, shift: Shift<'_>) {
        for &id in self.by_queue.get(shift.queue).into_iter().flatten() {
            let queues = &mut self.groups[id].queues;
            queues[shift.from as usize] -= 1;
            queues[shift.to as usize] += 1;
            self.shifted.push(id);
        }
    }

    /// After a change, wakes the waits that now have something to do.
    pub(super) fn review(&mut self, outlook: Outlook, wakers: &mut Wakers) {
        self.shifted.extend(&self.unscoped);
        if outlook.may_jump {
            self.shifted.extend(std::mem::take(&mut self.awaiting_jump));
        }
        for index in 0..self.shifted.len() {
            let id = self.shifted[index];
            let Some(group) = self.groups.get_mut(id).filter(|g| !g.asleep.is_empty()) else {
                continue;
            };
            if group.target.goal == Goal::Condition || group.verdict(outlook) != Verdict::Sleep {
                for watch in std::mem::take(&mut group.asleep) {
                    wakers.add(self.watches[watch].waker.take());
                }
            } else {
                self.list_for_jump(id, outlook);
            }
        }
        self.shifted.clear();
    }

    pub fn wake_all(&mut self, wakers: &mut Wakers) {
        for group in self.groups.values_mut() {
            for watch in std::mem::take(&mut group.asleep) {
                wakers.add(self.watches[watch].waker.take());
            }
        }
    }

    /// Wakes the waits for which this job is a runaway.
    pub(super) fn check_runaway(&mut self, tally: &Tally, wakers: &mut Wakers) {
        for (id, watch) in &mut self.watches {
            let group = &mut self.groups[watch.group];
            if watch.runaway.is_some() || !group.target.scope.includes(tally.queue()) {
                continue;
            }
            watch.runaway = tally.since(watch.began).filter(Comebacks::is_runaway);
            if watch.runaway.is_some() {
                group.asleep.remove(&id);
                wakers.add(watch.waker.take());
            }
        }
    }
}
