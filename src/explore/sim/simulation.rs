//! What the processes of one run share: the broker, the schedule, and the record of the run.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::task::Waker;
use std::time::Duration;

use futures::channel::oneshot;

use super::conditions::Conditions;
use super::outcome::{Clues, Failure, Outcome};
use super::points::{Moment, News, Points};
use super::progress::Progress;
use super::real_io::RealIo;
use super::rules::Rules;
use super::task_group::GroupHandle;
use crate::explore::action::{Action, Exposure};
use crate::explore::description::{Dooms, Effect};
use crate::explore::mishap::Mishap;
use crate::explore::schedule::Planned;
use crate::explore::site::Sites;
use crate::explore::trace::{Remark, Trace};
use crate::explore::world::World;
use crate::locking::lock;
use crate::runtime::group::Group;
use crate::runtime::job::JobMark;
use crate::{Connection, MemoryBackend, Stuck, Uuid, runtime};

/// A process at one of its sites.
#[derive(Clone, Copy)]
pub(super) struct Visit<'a> {
    pub action: Action,
    pub subject: &'a str,
    pub exposure: Exposure,
    pub job: Option<JobMark>,
}

/// What awaits a process at a point.
#[derive(Default)]
pub(super) struct Fate {
    pub struck: Option<Struck>,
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

#[derive(Default)]
pub(super) struct Record {
    sites: Sites,
    points: Points,
    pub conditions: Conditions,
    pub clues: Clues,
    pub has_finished: bool,
    failure: Option<Failure>,
    pub trace: Option<Trace>,
    /// Those of every process so far, for an outage to cut.
    pub connections: Vec<Connection>,
    /// What crashed processes leave. Its destructors wait until the run is over.
    undropped: Vec<Box<dyn Any + Send>>,
    /// The tasks that wait at a dead process's points.
    parked: Vec<Waker>,
    /// The calls of `finish` in progress.
    finishing: Vec<oneshot::Sender<Stuck>>,
    is_over: bool,
}

pub(super) struct Simulation {
    pub backend: MemoryBackend,
    pub rules: Rules,
    /// The scenario's own tasks, the supervisors among them.
    pub root: Arc<GroupHandle>,
    pub real_io: Option<RealIo>,
    pub progress: Progress,
    record: Mutex<Record>,
}

impl Simulation {
    pub fn new(backend: MemoryBackend, rules: Rules, sites: Sites, plan: &[Planned]) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            backend,
            rules,
            root: GroupHandle::new(this.clone()),
            real_io: (rules.world == World::RealIo).then(|| RealIo::new(rules.pace)),
            progress: Progress::default(),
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

    /// Counts a point. `job` is the visit's own, or else the best guess.
    pub fn reach(&self, process: &Arc<str>, visit: Visit<'_>, job: Option<Uuid>) -> Fate {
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
        let moment = self.rules.profile.cuts_off_repeats.then(|| Moment {
            now: runtime::now(),
            news: match record.conditions.has(Mishap::Down) || doom.is_some() {
                true => News::FailingJob(job),
                false => News::BrokerEvents(self.backend.total_events()),
            },
        });
        if let Some(trace) = (record.trace.as_mut()).filter(|_| record.points.unreached.is_empty())
        {
            trace.count_point(&self.backend);
        }
        let struck = record.points.reach(site, exposure, job, moment);
        let struck = struck.map(|planned| {
            let number = record.points.mishaps;
            let scene = planned.scene(&record.sites, self.rules.world);
            let fact = || (planned.mishap.description().fact)(&scene);
            let remark = || Remark::mishap(number, process, fact(), visit.job);
            Struck {
                effect: planned.effect(&record.sites),
                planned,
                number,
                remark: self.rules.is_traced.then(remark),
            }
        });
        let visits = record.points.visits_at_this_instant(site);
        Fate {
            struck,
            doom,
            spin_time: record.conditions.spin_time(site, visits),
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
            let ending = planned.mishap.any_length().and_then(|length| length.ending);
            let ending = ending.map(|say| say(&planned.scene(&record.sites, self.rules.world)));
            let this = Arc::clone(self);
            self.root.spawn(Box::pin(async move {
                over.await;
                this.record().conditions.end(number);
                if let Some(ending) = ending {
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
        self.record().finishing.push(sender);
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
        Outcome {
            failure: record.failure.take(),
            unreached: points.unreached,
            offers: points.offers,
            skipped_repeats: points.skipped_repeats,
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
        drop(record);
        undropped.into_iter().for_each(drop_quietly);
        parked.into_iter().for_each(Waker::wake);
    }
}

/// These destructors would never have run, so a panic in one proves nothing.
pub(super) fn drop_quietly(leftovers: impl Sized) {
    let _ = catch_unwind(AssertUnwindSafe(|| drop(leftovers)));
}
