//! One life of a process, and what each mishap does to it.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::FutureExt;

use super::conditions::Setback;
use super::outcome::Failure;
use super::process::StopSignal;
use super::record::{InHand, Visit};
use super::simulation::{Fate, Simulation, Struck};
use super::supervisor::Program;
use super::task_group::GroupHandle;
use crate::explore::action::{Action, Exposure, dependency_of};
use crate::explore::description::{Dooms, Effect, OnCall, OnDependency, OnPause};
use crate::explore::trace::Remark;
use crate::explore::world::World;
use crate::queue::QueueName as Name;
use crate::runtime::group::Group;
use crate::runtime::job::{self, JobMark};
use crate::runtime::{self, Sleep, ambient};
use crate::state::Mode;
use crate::support::locking::lock;
use crate::support::text::excerpt;
use crate::support::yielding::yield_now;
use crate::{Connection, Error, Result, Uuid};

/// A loop of steps must leave the rest of the run its turns, as a loop of calls does.
const STEPS_PER_YIELD: u32 = 128;

/// What a pause has in store for a process.
#[derive(Default)]
pub(super) struct Pause {
    /// To be waited out first.
    pub setback: Option<Setback>,
    /// It strikes once the work is done.
    pub crash_afterwards: Option<Struck>,
}

/// What the broker is to do wrong in one call.
#[derive(Clone, Copy, Default)]
pub(super) struct Injection {
    pub fault: Option<Mode>,
    /// For an ack: the job is to come again after this long.
    pub echo_after: Option<Duration>,
}

/// What is lost once a call has taken effect.
enum Loss {
    Process,
    Connection,
}

/// How a dependency answers.
pub(super) enum Answer {
    Works,
    Fails,
    IsDown,
    /// It works, and the answer is lost. The caller begins this mishap after the effect.
    IsLost(Struck),
}

pub(super) struct Instance {
    pub program: Arc<Program>,
    pub simulation: Arc<Simulation>,
    pub tasks: Arc<GroupHandle>,
    pub connection: Connection,
    pub stop_signal: StopSignal,
    /// The jobs that its streams have yielded, and that it has not settled.
    pub jobs_in_hand: Mutex<Vec<Uuid>>,
    is_closed: AtomicBool,
    has_called_the_broker: AtomicBool,
    steps: AtomicU32,
    /// When it last got an answer, a job or a mishap.
    last_input: Mutex<Option<Instant>>,
}

impl Instance {
    pub fn new(program: &Arc<Program>, simulation: &Arc<Simulation>) -> Arc<Self> {
        let instance = Arc::new_cyclic(|this: &Weak<Self>| Self {
            program: Arc::clone(program),
            simulation: Arc::clone(simulation),
            tasks: simulation.root.beside(this.clone()),
            connection: simulation.backend.connect(),
            stop_signal: StopSignal::default(),
            jobs_in_hand: Mutex::default(),
            is_closed: AtomicBool::new(false),
            has_called_the_broker: AtomicBool::new(false),
            steps: AtomicU32::new(0),
            last_input: Mutex::default(),
        });
        simulation.record().instances.push(Arc::clone(&instance));
        instance
    }

    pub fn name(&self) -> &Arc<str> {
        &self.program.name
    }

    /// Adds a line to the timeline. `what` follows the process's name.
    pub fn tell(&self, job: Option<JobMark>, what: impl FnOnce() -> String) {
        (self.simulation).remark(|| Remark::about(self.name(), what(), job));
    }

    pub fn tell_failure(&self, job: Option<JobMark>, what: &str, error: &Error) {
        let error = || excerpt(error.to_string(), 60);
        self.tell(job, || format!("sees its {what} fail: {}", error()));
    }

    pub fn attribute<T>(&self, act: impl FnOnce() -> T) -> T {
        self.simulation.attribute(self.name(), act)
    }

    pub fn poll_alive(&self, cx: &Context<'_>) -> Poll<()> {
        if self.tasks.is_stopped() {
            self.simulation.park(cx.waker());
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    pub fn if_alive(&self) -> impl Future<Output = ()> {
        poll_fn(|cx| self.poll_alive(cx))
    }

    pub fn has_made_a_step(&self) -> bool {
        self.steps.load(Relaxed) > 0
    }

    pub fn has_called_the_broker(&self) -> bool {
        self.has_called_the_broker.load(Relaxed)
    }

    pub fn has_a_job(&self) -> bool {
        job::current().is_some() || !lock(&self.jobs_in_hand).is_empty()
    }

    /// Closes the connection, so that not even another executor's task can use it.
    pub fn disconnect(&self) {
        self.is_closed.store(true, Relaxed);
        self.connection.calls().close();
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    pub fn crash(&self) {
        self.tasks.stop();
        self.connection.cut();
        self.disconnect();
    }

    pub fn note_input(&self) {
        *lock(&self.last_input) = Some(runtime::now());
    }

    pub fn has_just_had_input(&self) -> bool {
        *lock(&self.last_input) == Some(runtime::now())
    }

    pub fn reach(&self, visit: Visit<'_>) -> Fate {
        self.note_input();
        let in_hand = match lock(&self.jobs_in_hand)[..] {
            [] => InHand::Nothing,
            [only] => InHand::One(only),
            _ => InHand::Several,
        };
        self.simulation.reach(self.name(), visit, in_hand)
    }

    /// Whether a lasting mishap makes a call fail that is no point.
    pub async fn is_refused(&self, like: Action, subject: &str) -> bool {
        self.if_alive().await;
        let spin_time = {
            let conditions = &mut self.simulation.record().conditions;
            if conditions.dooming(like, subject).is_none() {
                return false;
            }
            conditions.refusal_time(runtime::now())
        };
        if let Some(length) = spin_time {
            Setback::new(length).await;
            self.if_alive().await;
        }
        true
    }

    /// Under `real_io`, a consumer in another executor's task would wait out each mishap in real time.
    pub fn check_that_it_is_on_the_runs_clock(&self) {
        let Simulation { rules, runtime, .. } = &*self.simulation;
        if rules.world == World::RealIo && rules.has_mishaps && ambient::read().runtime != *runtime
        {
            (self.simulation).fail(Failure::UnownedConsumer(Arc::clone(self.name())));
        }
    }

    /// A call to the broker, or a settle.
    pub async fn call<T, F: Future<Output = Result<T>>>(
        &self,
        action: Action,
        subject: &str,
        job: Option<JobMark>,
        make: impl FnOnce(Injection) -> F,
    ) -> Result<T> {
        self.if_alive().await;
        self.has_called_the_broker.store(true, Relaxed);
        let Fate {
            struck,
            mut doom,
            spin_time,
            ..
        } = match self.is_closed() {
            true => Fate::default(),
            false => self.reach(Visit {
                action,
                subject,
                exposure: Exposure::default(),
                job,
            }),
        };
        if let Some(length) = spin_time.filter(|_| doom.is_some()) {
            Setback::new(length).await;
        }
        let (mut injection, mut afterwards) = (Injection::default(), None);
        if let Some(struck) = struck {
            let Effect::OnCall(_, effect) = struck.effect else {
                unreachable!("a call has only its own mishaps");
            };
            let begin = |struck| self.simulation.begin(struck);
            match effect {
                OnCall::CrashAfterwards => afterwards = Some((struck, Loss::Process)),
                OnCall::CutAfterwards => afterwards = Some((struck, Loss::Connection)),
                OnCall::LoseAck => injection.echo_after = Some(begin(struck)),
                OnCall::Fault(mode) => {
                    begin(struck);
                    injection.fault = Some(mode);
                }
                OnCall::Cut => {
                    begin(struck);
                    self.connection.cut();
                    return Err(Error::Disconnected);
                }
                OnCall::CutEveryone => {
                    begin(struck);
                    // Not the backend's own outage, which would reach the test's handle too.
                    let instances = self.simulation.record().instances.clone();
                    instances.iter().for_each(|each| each.connection.cut());
                    self.tell_failure(job, action.name(), &Error::Disconnected);
                    return Err(Error::Disconnected);
                }
                OnCall::Crash => self.die_of(struck).await,
            }
            doom = doom.filter(|_| afterwards.is_some());
        }
        if doom == Some(Dooms::EveryCall) {
            self.tell_failure(job, action.name(), &Error::Disconnected);
            return Err(Error::Disconnected);
        } else if doom.is_some() {
            injection.fault = Some(Mode::NoEffect);
        }
        let mut call = pin!(make(injection));
        let mut outcome = poll_fn(|cx| self.attribute(|| call.as_mut().poll(cx))).await;
        if let Some((struck, loss)) = afterwards {
            self.simulation.begin(struck);
            match loss {
                Loss::Process => self.crash(),
                Loss::Connection => self.connection.cut(),
            }
            outcome = Err(Error::Disconnected);
        }
        self.if_alive().await;
        self.note_input();
        if let (Err(error), None) = (&outcome, injection.fault) {
            self.tell_failure(job, action.name(), error);
        }
        outcome
    }

    /// The first half of a step: the process may die here, or be given a setback to wait out.
    pub async fn begin_step(self: &Arc<Self>, name: &str, exposure: Exposure) -> Pause {
        if self.steps.fetch_add(1, Relaxed) % STEPS_PER_YIELD == STEPS_PER_YIELD - 1 {
            yield_now().await;
        }
        self.if_alive().await;
        self.pause_point(Visit {
            action: Action::Step,
            subject: name,
            exposure,
            job: job::current(),
        })
    }

    pub async fn end_step(&self, name: &str) {
        self.if_alive().await;
        self.note_input();
        (self.simulation).remark(|| Remark::step(self.name(), name, job::current()));
    }

    /// Gives the crash that is to follow the work.
    pub async fn step(self: &Arc<Self>, name: &str, exposure: Exposure) -> Option<Struck> {
        let pause = self.begin_step(name, exposure).await;
        if let Some(setback) = pause.setback {
            setback.await;
        }
        self.end_step(name).await;
        pause.crash_afterwards
    }

    /// It never returns.
    pub async fn die_of<T>(&self, crash: Struck) -> T {
        self.simulation.begin(crash);
        self.crash();
        self.if_alive().await;
        pending().await
    }

    /// A step, or a job's arrival. The caller waits out the setback, and then sees whether the
    /// process is still alive.
    pub fn pause_point(self: &Arc<Self>, mut visit: Visit<'_>) -> Pause {
        visit.exposure.is_stoppable = self.stop_signal.is_awaited();
        let Fate {
            struck, spin_time, ..
        } = self.reach(visit);
        let mut pause = Pause::default();
        match struck {
            None => pause.setback = spin_time.map(Setback::new),
            Some(struck) => match struck.effect {
                Effect::OnPause(effect) => pause.setback = self.suffer(effect, struck),
                Effect::CrashAfterWork => pause.crash_afterwards = Some(struck),
                _ => unreachable!("a pause has only its own mishaps"),
            },
        }
        pause
    }

    pub fn suffer(self: &Arc<Self>, effect: OnPause, struck: Struck) -> Option<Setback> {
        let length = self.simulation.begin(struck);
        match effect {
            OnPause::Crash => self.crash(),
            OnPause::AskToStop => self.deploy(length),
            OnPause::CutAndDelay => {
                self.connection.cut();
                return Some(Setback::new(length));
            }
            OnPause::Delay => return Some(Setback::new(length)),
        }
        None
    }

    fn deploy(self: &Arc<Self>, grace: Duration) {
        self.stop_signal.send();
        let (this, grace) = (Arc::clone(self), Sleep::new(grace));
        self.simulation.root.spawn(Box::pin(grace.map(move |()| {
            if !this.tasks.is_stopped() {
                this.tell(None, || {
                    "is killed, as it has not stopped in time".to_owned()
                });
                this.crash();
            }
        })));
    }

    pub fn ask(&self, subject: &str, exposure: Exposure) -> Answer {
        let job = job::current();
        let fate = self.reach(Visit {
            action: Action::Dependency,
            subject,
            exposure,
            job,
        });
        let Some(struck) = fate.struck else {
            if fate.doom.is_none() {
                return Answer::Works;
            }
            self.retract_step(subject);
            let dependency = Name(dependency_of(subject));
            self.tell(job, || format!("finds {dependency} still down"));
            return Answer::IsDown;
        };
        let answer = match struck.effect {
            Effect::OnDependency(OnDependency::LoseAnswer) => return Answer::IsLost(struck),
            Effect::OnDependency(OnDependency::GoDown) => Answer::IsDown,
            Effect::OnDependency(OnDependency::Fail) => Answer::Fails,
            _ => unreachable!("a dependency has only its own mishaps"),
        };
        self.retract_step(subject);
        self.simulation.begin(struck);
        answer
    }

    fn retract_step(&self, name: &str) {
        if let Some(trace) = &mut self.simulation.record().trace {
            trace.retract_step(self.name(), name);
        }
    }
}
