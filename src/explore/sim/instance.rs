//! One life of a process.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll};

use super::outcome::Failure;
use super::program::Program;
use super::record::{InHand, Visit};
use super::setback::Setback;
use super::simulation::{Fate, Simulation};
use super::stopping::StopSignal;
use super::task_group::GroupHandle;
use crate::explore::action::Action;
use crate::explore::trace::Remark;
use crate::explore::world::World;
use crate::runtime::job::{self, JobMark};
use crate::runtime::{self, ambient};
use crate::support::locking::lock;
use crate::support::text::excerpt;
use crate::{Connection, Error, Uuid};

pub(super) struct Instance {
    pub program: Arc<Program>,
    pub simulation: Arc<Simulation>,
    pub tasks: Arc<GroupHandle>,
    pub connection: Connection,
    pub stop_signal: StopSignal,
    /// The jobs that its streams have yielded, and that it has not settled.
    pub jobs_in_hand: Mutex<Vec<Uuid>>,
    is_closed: AtomicBool,
    steps: AtomicU32,
}

impl Instance {
    pub fn new(program: &Arc<Program>, simulation: &Arc<Simulation>) -> Arc<Self> {
        let connection = simulation.backend.connect();
        simulation.record().connections.push(connection.clone());
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            program: Arc::clone(program),
            simulation: Arc::clone(simulation),
            tasks: simulation.root.beside(this.clone()),
            connection,
            stop_signal: StopSignal::default(),
            jobs_in_hand: Mutex::default(),
            is_closed: AtomicBool::new(false),
            steps: AtomicU32::new(0),
        })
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

    /// Gives the number of its steps before this one.
    pub fn count_step(&self) -> u32 {
        self.steps.fetch_add(1, Relaxed)
    }

    pub fn has_made_a_step(&self) -> bool {
        self.steps.load(Relaxed) > 0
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

    pub fn reach(&self, visit: Visit<'_>) -> Fate {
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
}
