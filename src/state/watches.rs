//! The waits in progress, and which of them a change concerns.
//!
//! Waits with one target form a group, which keeps running counts of its queues. So a change costs
//! the same however many waits there are, and however many queues each names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slotmap::SlotMap;

use super::comebacks::Comebacks;
use super::ids::{Mark, WatchId};
use super::queues::{Progress, Shift};
use super::wakeups::{Listener, Signal, Wakeup};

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
pub(super) struct Outlook {
    pub progress: Progress,
    /// There is a deadline, and no queue with a consumer is busy.
    pub may_jump: bool,
}

/// What a wait should do now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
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
    asleep: BTreeMap<WatchId, Arc<Signal>>,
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

    fn wake(&mut self, wakeups: &mut Vec<Wakeup>) {
        let signals = std::mem::take(&mut self.asleep).into_values();
        wakeups.extend(signals.map(Wakeup::Listener));
    }
}

struct Watch {
    group: GroupId,
    began: Mark,
    runaway: Option<Comebacks>,
}

#[derive(Default)]
pub(super) struct Watches {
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
    mark: Mark,
    /// Whether anything has happened since the last review.
    changed: bool,
}

impl Watches {
    pub fn is_empty(&self) -> bool {
        self.watches.is_empty()
    }

    pub fn mark(&self) -> Mark {
        self.mark
    }

    pub fn next_mark(&mut self) -> Mark {
        self.mark.0 += 1;
        self.mark
    }

    pub fn begin(
        &mut self,
        target: Arc<Target>,
        progress_of: impl Fn(&str) -> Progress,
    ) -> WatchId {
        let began = self.next_mark();
        let known = self.by_target.get(&target).copied();
        let group = known.unwrap_or_else(|| self.add_group(target, progress_of));
        self.groups[group].members += 1;
        self.watches.insert(Watch {
            group,
            began,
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
            asleep: BTreeMap::new(),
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

    pub fn end(&mut self, id: WatchId) {
        let watch = self.watches.remove(id).expect("a wait ends once");
        let group = &mut self.groups[watch.group];
        group.asleep.remove(&id);
        group.members -= 1;
        if group.members == 0 {
            self.remove_group(watch.group);
        }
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

    pub fn began(&self, id: WatchId) -> Mark {
        self.watches[id].began
    }

    pub fn runaway(&self, id: WatchId) -> Option<&Comebacks> {
        self.watches[id].runaway.as_ref()
    }

    pub fn verdict(&self, id: WatchId, outlook: Outlook) -> Verdict {
        self.groups[self.watches[id].group].verdict(outlook)
    }

    /// The listener is notified when a change concerns the wait.
    pub fn sleep(&mut self, id: WatchId, outlook: Outlook) -> Listener {
        let (group, signal) = (self.watches[id].group, Arc::<Signal>::default());
        let listener = signal.listen();
        self.groups[group].asleep.insert(id, signal);
        self.list_for_jump(group, outlook);
        listener
    }

    fn list_for_jump(&mut self, id: GroupId, outlook: Outlook) {
        let group = &self.groups[id];
        if group.target.goal == Goal::DrainedByJumps && group.progress(outlook) == Progress::Idle {
            self.awaiting_jump.insert(id);
        }
    }

    pub fn note_change(&mut self) {
        self.changed = true;
    }

    pub fn note_shift(&mut self, shift: Shift<'_>) {
        for &id in self.by_queue.get(shift.queue).into_iter().flatten() {
            let queues = &mut self.groups[id].queues;
            queues[shift.from as usize] -= 1;
            queues[shift.to as usize] += 1;
            self.shifted.push(id);
        }
    }

    /// Wakes the waits that the changes since the last review concern.
    pub fn review(&mut self, outlook: Outlook, wakeups: &mut Vec<Wakeup>) {
        if !std::mem::take(&mut self.changed) {
            return;
        }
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
                group.wake(wakeups);
            } else {
                self.list_for_jump(id, outlook);
            }
        }
        self.shifted.clear();
    }

    pub fn wake_all(&mut self, wakeups: &mut Vec<Wakeup>) {
        for group in self.groups.values_mut() {
            group.wake(wakeups);
        }
    }

    /// Wakes the waits for which a job of `queue` is a runaway, given its comebacks since each began.
    pub fn check_runaway(
        &mut self,
        queue: &str,
        comebacks_since: impl Fn(Mark) -> Option<Comebacks>,
        wakeups: &mut Vec<Wakeup>,
    ) {
        for (id, watch) in &mut self.watches {
            let group = &mut self.groups[watch.group];
            if watch.runaway.is_some() || !group.target.scope.includes(queue) {
                continue;
            }
            watch.runaway = comebacks_since(watch.began).filter(Comebacks::is_runaway);
            if watch.runaway.is_some() {
                wakeups.extend(group.asleep.remove(&id).map(Wakeup::Listener));
            }
        }
    }
}
