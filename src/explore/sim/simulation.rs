//! What the processes of one run share: the broker, the schedule, and the record of the run.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

use event_listener::Event;
use futures::channel::oneshot;

use super::conditions::{SPIN, SPIN_WITH_NO_WAIT};
use super::outcome::{Failure, Offer, Outcome};
use super::panics::TaskPanic;
use super::points::Points;
use super::real_io::RealIo;
use super::record::{InHand, Record, Start, Visit};
use super::runner::Rules;
use super::supervisor::Program;
use super::task_group::GroupHandle;
use super::watchdog::Progress;
use crate::explore::action::{Action, Exposure};
use crate::explore::description::{Dooms, Effect, OnStart};
use crate::explore::schedule::Planned;
use crate::explore::site::{SiteId, Sites};
use crate::explore::trace::{Remark, Trace};
use crate::explore::world::World;
use crate::runtime::ambient::{self, RuntimeId};
use crate::runtime::group::Group;
use crate::runtime::job::JobMark;
use crate::support::locking::lock;
use crate::{MemoryBackend, Stuck, runtime};

/// What awaits a process at a point.
#[derive(Default)]
pub(super) struct Fate {
    pub struck: Option<Struck>,
    /// `None` if the run is over.
    #[cfg_attr(not(feature = "proxy"), expect(dead_code))]
    pub site: Option<SiteId>,
    /// To be offered after all, if the call brings news.
    #[cfg_attr(not(feature = "proxy"), expect(dead_code))]
    pub withheld: Option<Offer>,
    /// What a lasting mishap does that makes the call fail.
    pub doom: Option<Dooms>,
    /// How long the visit must take, as the process is spinning.
    pub spin_time: Option<Duration>,
}

/// A planned mishap whose point has been reached.
pub(super) struct Struck {
    pub effect: Effect,
    planned: Planned,
    number: usize,
    remark: Option<Remark>,
}

pub(super) struct Simulation {
    pub backend: MemoryBackend,
    pub rules: Rules,
    /// The one whose clock the run follows.
    pub runtime: RuntimeId,
    /// The scenario's own tasks, the supervisors among them.
    pub root: Arc<GroupHandle>,
    pub real_io: Option<RealIo>,
    pub progress: Progress,
    /// Notified when a lasting mishap begins.
    pub lasting_began: Event,
    began: Instant,
    record: Mutex<Record>,
}

impl Simulation {
    pub fn new(backend: MemoryBackend, rules: Rules, sites: Sites, plan: &[Planned]) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            backend,
            rules,
            runtime: ambient::read().runtime,
            root: GroupHandle::new(this.clone()),
            real_io: (rules.world == World::RealIo).then(|| RealIo::new(rules.pace)),
            progress: Progress::default(),
            lasting_began: Event::new(),
            began: runtime::now(),
            record: Mutex::new(Record {
                sites,
                points: Points::new(plan),
                trace: rules.is_traced.then(Trace::default),
                ..Record::default()
            }),
        })
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        lock(&self.record)
    }

    /// Counts a point.
    pub fn reach(&self, process: &Arc<str>, visit: Visit<'_>, in_hand: InHand) -> Fate {
        let record = &mut *self.record();
        if record.is_over {
            return Fate::default();
        }
        let site = record.sites.id(process, visit.action, visit.subject);
        let doom = record.conditions.dooming(visit.action, visit.subject);
        let exposure = Exposure {
            is_doomed: doom.is_some(),
            ..visit.exposure
        };
        let round = record.round(site, visit, in_hand, &self.backend);
        if let Some(trace) = (record.trace.as_mut()).filter(|_| record.points.unreached.is_empty())
        {
            trace.count_point(&self.backend);
        }
        let reached = (record.points).reach(site, exposure, visit.job_or_guess(in_hand), round);
        let visits = record.points.visits_at_this_instant(site);
        if visit.action == Action::Dependency && visits >= SPIN_WITH_NO_WAIT {
            record.conditions.relent(visit.action, visit.subject);
        }
        Fate {
            site: Some(site),
            withheld: reached.withheld,
            struck: (reached.planned)
                .map(|planned| self.strike(record, planned, process, visit.job)),
            doom,
            spin_time: record.conditions.spin_time(site, visits),
        }
    }

    /// Counts the first start of a process. Gives it as it is to run, and its twin if it has one.
    pub fn start(self: &Arc<Self>, mut program: Program) -> Vec<Arc<Program>> {
        let mut record = self.record();
        let site = record.sites.id(&program.name, Action::Start, "");
        let point = record.points.count(site, runtime::now());
        let planned = record.points.take_planned(point, None, runtime::now());
        let struck = planned.map(|planned| self.strike(&record, planned, &program.name, None));
        drop(record);
        let mut twin = None;
        if let Some(struck) = struck {
            match struck.effect {
                Effect::OnStart(OnStart::AddTwin) => twin = Some(Arc::new(program.twin())),
                Effect::OnStart(OnStart::TakeSlots) => program.is_crowded = true,
                _ => unreachable!("a start has only its own mishaps"),
            }
            self.begin(struck);
        }
        let program = Arc::new(program);
        let programs = [Arc::clone(&program)].into_iter().chain(twin).collect();
        self.record().starts.push(Start { point, program });
        programs
    }

    fn strike(
        &self,
        record: &Record,
        planned: Planned,
        process: &Arc<str>,
        job: Option<JobMark>,
    ) -> Struck {
        let (number, scene) = (
            record.points.mishaps,
            planned.scene(&record.sites, self.rules.world),
        );
        let remark = || {
            Remark::mishap(
                number,
                process,
                (planned.mishap.description().fact)(&scene),
                job,
            )
        };
        Struck {
            effect: planned.effect(&record.sites),
            planned,
            number,
            remark: self.rules.is_traced.then(remark),
        }
    }

    /// Puts a mishap in the timeline as it takes effect, and in force for as long as it lasts.
    /// Gives its length.
    pub fn begin(self: &Arc<Self>, struck: Struck) -> Duration {
        let Struck {
            planned,
            number,
            remark,
            ..
        } = struck;
        let record = &mut *self.record();
        if let (Some(trace), Some(remark)) = (&mut record.trace, remark) {
            trace.add(&self.backend, remark);
        }
        if planned.mishap.lasts() && !record.is_over {
            let (ends, over) = (
                runtime::now() + planned.length,
                runtime::sleep(planned.length),
            );
            let subject = &record.sites.get(planned.point.site).subject;
            (record.conditions).begin(number, planned.mishap, subject, ends);
            self.progress.expect_to_wait_until(ends);
            self.lasting_began.notify(usize::MAX);
            let ending = planned.mishap.any_length().and_then(|length| length.ending);
            let ending = ending.map(|say| say(&planned.scene(&record.sites, self.rules.world)));
            let this = Arc::clone(self);
            self.root.spawn(Box::pin(async move {
                over.await;
                let was_in_force = this.record().end_condition(number);
                if let Some(ending) = ending.filter(|_| was_in_force) {
                    this.remark(|| Remark::general(ending));
                }
            }));
        }
        planned.length
    }

    /// Only a run that is to be reported pays for its remarks.
    pub fn remark(&self, make: impl FnOnce() -> Remark) {
        if self.rules.is_traced {
            let remark = make();
            if let Some(trace) = &mut self.record().trace {
                trace.add(&self.backend, remark);
            }
        }
    }

    /// Puts the events that `act` causes down to the process.
    pub fn attribute<T>(&self, process: &Arc<str>, act: impl FnOnce() -> T) -> T {
        if !self.rules.is_traced {
            return act();
        }
        let before = self.backend.total_events();
        let outcome = act();
        if let Some(trace) = &mut self.record().trace {
            trace.attribute(before..self.backend.total_events(), process);
        }
        outcome
    }

    /// The first failure stands.
    pub fn fail(&self, failure: Failure) {
        self.record().failure.get_or_insert(failure);
        self.root.wake();
    }

    /// Tokio does not say whose task has panicked. A dead process's may do so only because nothing
    /// answers it, and then no live process has just had cause to.
    pub fn judge(&self, panic: TaskPanic) {
        let instances = self.record().instances.clone();
        let (ended, live): (Vec<_>, Vec<_>) =
            instances.iter().partition(|it| it.tasks.is_stopped());
        let is_to_blame = ended.is_empty() || live.iter().any(|it| it.has_just_had_input());
        match is_to_blame && !panic.is_of_an_earlier_run {
            true => self.fail(Failure::TaskPanicked(panic.message)),
            false => drop(
                self.record()
                    .clues
                    .excused_panic
                    .get_or_insert(panic.message),
            ),
        }
    }

    pub fn has_failed(&self) -> bool {
        self.record().failure.is_some()
    }

    pub fn drop_at_the_end(&self, leftovers: impl Any + Send) {
        self.record().undropped.push(Box::new(leftovers));
    }

    /// For a task at a dead process's point. Another executor's task cannot be dropped from here,
    /// so once the run is over it is unwound, which prints nothing.
    pub fn park(&self, waker: &Waker) {
        let mut record = self.record();
        if record.is_over {
            drop(record);
            resume_unwind(Box::new("a `Process` was used after its run had ended"));
        }
        if !(record.parked.last()).is_some_and(|last| last.will_wake(waker)) {
            record.parked.push(waker.clone());
        }
    }

    /// Gives the report if the run is found to be stuck while the receiver lives.
    pub fn on_stuck(&self) -> oneshot::Receiver<Stuck> {
        let (sender, receiver) = oneshot::channel();
        let finishing = &mut self.record().finishing;
        finishing.retain(|sender| !sender.is_canceled());
        finishing.push(sender);
        receiver
    }

    /// Says whether a call of `finish` took the report.
    pub fn offer_stuck(&self, stuck: &Stuck) -> bool {
        let finishing = std::mem::take(&mut self.record().finishing);
        let sent = (finishing.into_iter()).filter_map(|sender| sender.send(stuck.clone()).ok());
        sent.count() > 0
    }

    /// Ends the record, and gives the sites back.
    pub fn end(&self, sites: &mut Sites) -> Outcome {
        let record = &mut *self.record();
        record.is_over = true;
        *sites = std::mem::take(&mut record.sites);
        if let Some(trace) = &mut record.trace {
            trace.end(&self.backend);
        }
        if let Some(real_io) = &self.real_io {
            record.clues.unreturned_effects = real_io.unreturned();
        }
        record.clues.used_a_hold = self.root.has_held();
        let points = std::mem::take(&mut record.points);
        record.clues.spin = points.busiest(runtime::now()).filter(|it| it.count > SPIN);
        let last_news = record.news.latest(&self.backend);
        Outcome {
            busy_for: last_news.map_or(Duration::ZERO, |last| last - self.began),
            failure: record.failure.take(),
            unreached: points.unreached,
            offers: points.offers,
            cut_off: points.cut_off,
            starts: record.starts.iter().map(Start::offer).collect(),
            has_finished: record.has_finished,
            clues: std::mem::take(&mut record.clues),
            trace: record.trace.take(),
        }
    }

    /// Drops what dead processes left, which refers back to this.
    pub fn clear_away(&self) {
        let mut record = self.record();
        record.is_over = true;
        let undropped = std::mem::take(&mut record.undropped);
        let parked = std::mem::take(&mut record.parked);
        let _instances = std::mem::take(&mut record.instances);
        drop(record);
        undropped.into_iter().for_each(drop_quietly);
        parked.into_iter().for_each(Waker::wake);
    }
}

/// These destructors would never have run, so a panic in one proves nothing.
pub(super) fn drop_quietly(leftovers: impl Sized) {
    let _ = catch_unwind(AssertUnwindSafe(|| drop(leftovers)));
}
