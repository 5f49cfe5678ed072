//! A worker's loop: it does what the policy says, and tells the policy what came of it.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Instant;

use futures::FutureExt;
use futures::future::poll_immediate;
use slab::Slab;

use super::Worker;
use super::calls::{Settled, Settling, guarded, settle};
use super::concurrent::Concurrent;
use super::intake::Intake;
use super::policy::{Policy, Running, Settlement, Step, uncounted};
use crate::runtime::job::{JobMark, marked};
use crate::runtime::{self, Sleep};
use crate::yielding::yield_now;
use crate::{Envelope, JobError, Result};

/// A backlog of jobs that never wait must leave the executor its turns.
const STEPS_PER_YIELD: u32 = 128;

/// What a handler came to, with its job's key in [`Session::running`].
struct Handled {
    key: usize,
    outcome: Result<(), JobError>,
}

/// Ends a wait at a time that the policy chose.
struct Alarm {
    at: Instant,
    sleep: Sleep,
}

struct Session<'a, H> {
    worker: &'a Worker,
    policy: Policy<'a>,
    intake: Intake<'a>,
    /// Kept apart from their handlers, so that a handler can be dropped and its job sent back.
    running: Slab<Running>,
    handlers: Concurrent<H>,
    settles: Concurrent<Settling<'a>>,
    alarm: Option<Alarm>,
    /// Read once for each step, and again after a wait.
    now: Instant,
}

pub(super) async fn run<F>(
    worker: &Worker,
    stop: impl Future<Output = ()>,
    handler: impl Fn(Envelope) -> F,
) -> Result<()>
where
    F: Future<Output = Result<(), JobError>>,
{
    let (mut session, mut stop) = (Session::new(worker), pin!(stop.fuse()));
    loop {
        for _ in 0..STEPS_PER_YIELD {
            session.now = runtime::now();
            // Before each step, since the last handler may be what made it ready.
            if poll_immediate(&mut stop).await.is_some() {
                session.policy.stop(session.now);
            }
            match session.policy.next_step(session.now) {
                Step::Subscribe { prefetch } => {
                    session.intake = Intake::open(&*worker.backend, &worker.config, prefetch);
                }
                Step::Unsubscribe => session.unsubscribe().await,
                Step::Start(job) => {
                    let envelope = uncounted(job.delivery().envelope());
                    let mark = JobMark::from(&envelope);
                    // Called here, so that no future borrows the handler, which need not be `Sync`.
                    let called = catch_unwind(AssertUnwindSafe(|| handler(envelope)));
                    let key = session.running.insert(job);
                    let work = Box::pin(guarded("the handler", worker.settings.timeout, called));
                    let work = marked(mark, work).map(move |outcome| Handled { key, outcome });
                    if let Some(handled) = session.handlers.begin(work).await {
                        session.judge(handled).await;
                    }
                }
                Step::Settle(settlement) => session.settle(settlement).await,
                Step::DropHandlers => session.drop_handlers(),
                Step::Wait(until) => session.wait(until, stop.as_mut()).await,
                Step::Return(result) => return result,
            }
        }
        yield_now().await;
    }
}

impl<'a, H: Future<Output = Handled> + Unpin> Session<'a, H> {
    fn new(worker: &'a Worker) -> Self {
        let seed = worker.backend.jitter_seed();
        Self {
            worker,
            policy: Policy::new(&worker.config, &worker.settings, seed),
            intake: Intake::Closed,
            running: Slab::new(),
            handlers: Concurrent::default(),
            settles: Concurrent::default(),
            alarm: None,
            now: runtime::now(),
        }
    }

    async fn unsubscribe(&mut self) {
        for arrival in self.intake.close().await {
            self.policy.received(arrival, self.now);
        }
        self.policy.unsubscribed();
    }

    async fn judge(&mut self, Handled { key, outcome }: Handled) {
        if outcome.is_err() {
            // A throttling counts from here, even if the handler blocked.
            self.now = runtime::now();
        }
        let job = self.running.remove(key);
        let settlement = self.policy.handled(job, outcome, self.now);
        self.settle(settlement).await;
    }

    async fn settle(&mut self, settlement: Settlement) {
        let call = settle(settlement, &self.worker.settings);
        if let Some(Settled { ticket, result }) = self.settles.begin(call).await {
            self.policy.settled(ticket, result, self.now);
        }
    }

    fn drop_handlers(&mut self) {
        self.handlers = Concurrent::default();
        for job in self.running.drain() {
            self.policy.dropped(job, self.now);
        }
    }

    async fn wait(&mut self, until: Option<Instant>, mut stop: Pin<&mut impl Future>) {
        if self.alarm.as_ref().map(|alarm| alarm.at) != until {
            self.alarm = until.map(|at| Alarm {
                at,
                sleep: Sleep::new(at - self.now),
            });
        }
        if let Some(handled) = poll_fn(|cx| self.poll_event(stop.as_mut(), cx)).await {
            self.judge(handled).await;
        }
    }

    /// Tells the policy of the first thing that happens, unless that is the end of a handler.
    ///
    /// The stop and the alarm come first, since on tokio a handler can use up the task's budget.
    fn poll_event(
        &mut self,
        stop: Pin<&mut impl Future>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Handled>> {
        self.now = runtime::now();
        let has_rung = |alarm: &mut Alarm| alarm.sleep.poll_unpin(cx).is_ready();
        if self.alarm.take_if(has_rung).is_some() {
            return Poll::Ready(None);
        }
        if stop.poll(cx).is_ready() {
            self.policy.stop(self.now);
        } else if let Poll::Ready(handled) = self.handlers.poll_next(cx) {
            return Poll::Ready(Some(handled));
        } else if let Poll::Ready(Settled { ticket, result }) = self.settles.poll_next(cx) {
            self.policy.settled(ticket, result, self.now);
        } else {
            return self.poll_arrivals(cx).map(|()| None);
        }
        Poll::Ready(None)
    }

    /// Takes all that are ready, so that a suspect among them is known before any of them starts.
    fn poll_arrivals(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let mut polled = Poll::Pending;
        while self.policy.may_read(self.now) {
            let Poll::Ready(arrival) = self.intake.poll_next(cx) else {
                break;
            };
            self.policy.received(arrival, self.now);
            polled = Poll::Ready(());
        }
        polled
    }
}
