//! A worker's loop: it does what the policy says, and tells the policy what came of it.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Instant;

use futures::FutureExt;
use futures::future::Either;
use slotmap::SecondaryMap;

use super::concurrent::Concurrent;
use super::guarded::{Ended, Guarded, Outcome, catch, limited};
use super::held::{Held, Settled, Settling};
use super::intake::{Intake, News};
use super::policy::{JobKey, Policy, Reaction, Reason, Received, Step};
use super::settings::HookFuture;
use super::{Worker, budget, log};
use crate::runtime::{self, Sleep};
use crate::{Delivery, Envelope, Error, Result};

/// A backlog of jobs that never wait must leave the executor its turns.
const STEPS_PER_YIELD: u32 = 128;
/// What a dead letter's reason calls the handler and the hook.
const HANDLER: &str = "the handler";
const HOOK: &str = "it";

/// A handler or a hook.
type Work<F> = Guarded<Either<F, HookFuture>>;

/// Ends a wait at a time that the policy chose.
struct Alarm {
    at: Instant,
    sleep: Sleep,
}

struct Session<'a, H, F> {
    worker: &'a Worker,
    handler: H,
    policy: Policy,
    intake: Intake<'a>,
    /// Kept apart from their handlers, so that a handler can be dropped and its job sent back.
    jobs: SecondaryMap<JobKey, Held>,
    work: Concurrent<Work<F>>,
    settles: Concurrent<Settling>,
    is_waiting: bool,
    alarm: Option<Alarm>,
    /// Read once for each step.
    now: Instant,
    /// What the worker ends with. `ShutDown` stands for a clean end too.
    error: Option<Error>,
}

pub(super) async fn run<F: Future<Output = Outcome>>(
    worker: &Worker,
    stop: impl Future<Output = ()>,
    handler: impl Fn(Envelope) -> F,
) -> Result<()> {
    let timeout = worker.settings.timeout;
    let mut stop = pin!(stop.fuse());
    let mut session = Session::new(worker, move |job| limited(HANDLER, timeout, handler(job)));
    poll_fn(|cx| session.poll(stop.as_mut(), cx)).await
}

impl<'a, H, F> Session<'a, H, F>
where
    H: Fn(Envelope) -> F,
    F: Future<Output = Outcome> + Unpin,
{
    fn new(worker: &'a Worker, handler: H) -> Self {
        let (backend, now) = (&*worker.backend, runtime::now());
        let seed = backend.jitter_seed();
        Self {
            worker,
            handler,
            policy: Policy::new(&worker.config, worker.settings.limits, seed),
            intake: Intake::new(backend, &worker.config),
            jobs: SecondaryMap::new(),
            work: Concurrent::default(),
            settles: Concurrent::default(),
            is_waiting: false,
            alarm: None,
            now,
            error: None,
        }
    }

    fn poll(&mut self, mut stop: Pin<&mut impl Future>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        for steps in 0..STEPS_PER_YIELD {
            // The stop is polled before each step, since the last handler may have caused it. Its
            // first poll ignores tokio's budget, which another future of the task may always use up.
            let is_stopped = match steps == 0 && budget::is_used_up() {
                true => budget::exempt(cx, |cx| stop.as_mut().poll(cx)).is_ready(),
                false => stop.as_mut().poll(cx).is_ready(),
            };
            if !is_stopped && steps > 0 && budget::is_used_up() {
                break;
            }
            self.now = runtime::now();
            if is_stopped {
                self.policy.stop(self.now);
            } else if self.is_waiting {
                ready!(self.poll_event(cx));
                self.is_waiting = false;
                continue;
            }
            match self.policy.next_step(self.now) {
                Step::Return => return Poll::Ready(self.result()),
                step => self.take(step, cx),
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn result(&mut self) -> Result<()> {
        match self.error.take() {
            None | Some(Error::ShutDown) => Ok(()),
            Some(error) => Err(error),
        }
    }

    fn take(&mut self, step: Step, cx: &mut Context<'_>) {
        self.is_waiting = matches!(step, Step::Wait(_));
        match step {
            Step::Subscribe { prefetch } => self.intake.open(prefetch),
            Step::Unsubscribe { patience } => {
                self.intake.close(patience);
                // At once, before a settle can let in another job.
                let _ = self.poll_intake(cx);
            }
            Step::Start(job) => self.start(job, cx),
            Step::Hook(job, reason) => self.start_hook(job, reason, cx),
            Step::Settle(job, verdict) => {
                let call = (self.release(job)).settle(job, verdict, &self.worker.settings);
                self.settle(call, cx);
            }
            Step::Forget(job) => drop(self.release(job)),
            Step::DropWork(jobs) => {
                self.work = Concurrent::default();
                for job in jobs {
                    self.jobs[job].note_dropped_work();
                }
            }
            Step::Wait(until) => self.set_alarm(until),
            Step::Return => unreachable!("the loop ends there"),
        }
    }

    fn release(&mut self, job: JobKey) -> Held {
        self.jobs.remove(job).expect("a job is released once")
    }

    fn start(&mut self, job: JobKey, cx: &mut Context<'_>) {
        let held = &mut self.jobs[job];
        held.started = Some(self.now);
        held.note_start();
        let call = |envelope| Either::Left((self.handler)(envelope));
        let called = Guarded::call(job, HANDLER, held.uncounted(), call);
        self.begin(called, cx);
    }

    fn start_hook(&mut self, job: JobKey, reason: Reason, cx: &mut Context<'_>) {
        let (held, settings) = (&mut self.jobs[job], &self.worker.settings);
        let hook = (settings.on_dead_letter.as_ref()).expect("the policy knows of the hook");
        let reason = held.give_up(reason, settings).to_owned();
        held.note_start();
        let called = Guarded::call(job, HOOK, held.uncounted(), |envelope| {
            Either::Right(limited(HOOK, settings.timeout, hook(envelope, reason)).boxed())
        });
        self.begin(called, cx);
    }

    fn begin(&mut self, called: Result<Work<F>, Ended>, cx: &mut Context<'_>) {
        if let Some(ended) = called.map_or_else(Some, |work| self.work.begin(work, cx)) {
            self.conclude(ended, cx);
        }
    }

    fn conclude(&mut self, ended: Ended, cx: &mut Context<'_>) {
        match self.jobs[ended.job].started.take() {
            Some(started) => self.conclude_handler(ended, started, cx),
            None => self.conclude_hook(ended, cx),
        }
    }

    fn conclude_handler(&mut self, ended: Ended, started: Instant, cx: &mut Context<'_>) {
        let (held, on_outcome) = (&mut self.jobs[ended.job], &self.worker.settings.on_outcome);
        let outcome = ended.result();
        if outcome.is_err() || on_outcome.is_some() {
            // The handler may have blocked the thread since the clock was last read.
            self.now = runtime::now();
        }
        if let Some(failure) = &ended.failure {
            held.note_failure(failure);
        }
        if let Some(observe) = on_outcome {
            let observe = || observe(&held.uncounted(), outcome, self.now - started);
            if let Err(panic) = ended.span.in_scope(|| catch(observe)) {
                held.note_panic("`on_outcome` panicked", &panic);
            }
        }
        let outcome = outcome.map_err(|error| error.kind());
        let step = self.policy.handled(ended.job, outcome, self.now);
        self.take(step, cx);
    }

    fn conclude_hook(&mut self, Ended { job, failure, .. }: Ended, cx: &mut Context<'_>) {
        let mut held = self.release(job);
        if let Some(failure) = failure {
            held.note_hook_failure(&failure);
        }
        self.policy.hook_ended(job, self.now);
        self.settle(held.store_dead_letter(job), cx);
    }

    fn settle(&mut self, call: Settling, cx: &mut Context<'_>) {
        if let Some(settled) = self.settles.begin(call, cx) {
            self.note_settled(settled);
        }
    }

    fn note_settled(&mut self, Settled { job, result }: Settled) {
        match result {
            Ok(()) => self.policy.settled(job, self.now),
            Err(error) => {
                let reaction = self.policy.settle_failed(job, &error, self.now);
                self.react(reaction, error);
            }
        }
    }

    fn react(&mut self, reaction: Reaction, error: Error) {
        match (reaction, &self.error) {
            (Reaction::Pause(pause), _) => log::pausing(&self.worker.config.name, &error, pause),
            (Reaction::End, None | Some(Error::ShutDown)) => self.error = Some(error),
            (Reaction::End, Some(_)) => {}
        }
    }

    fn set_alarm(&mut self, until: Option<Instant>) {
        if self.alarm.as_ref().map(|alarm| alarm.at) != until {
            self.alarm = until.map(|at| Alarm {
                at,
                sleep: Sleep::new(at - self.now),
            });
        }
    }

    /// Tells the policy of the first thing that happens.
    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let has_rung = |alarm: &mut Alarm| alarm.sleep.poll_unpin(cx).is_ready();
        if self.alarm.take_if(has_rung).is_some() {
            return Poll::Ready(());
        }
        if let Poll::Ready(ended) = self.work.poll_next(cx) {
            self.conclude(ended, cx);
        } else if let Poll::Ready(settled) = budget::exempt(cx, |cx| self.settles.poll_next(cx)) {
            self.note_settled(settled);
        } else {
            return self.poll_intake(cx);
        }
        Poll::Ready(())
    }

    /// Takes all that is ready, so that an urgent job or a lost connection is known before a start.
    fn poll_intake(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        budget::exempt(cx, |cx| {
            let mut polled = Poll::Pending;
            while let Poll::Ready(news) = self.intake.poll_next(cx) {
                self.note_news(news);
                polled = Poll::Ready(());
            }
            polled
        })
    }

    fn note_news(&mut self, news: News) {
        match news {
            News::Job(delivery) => self.receive(delivery),
            News::Lost(error) => {
                let reaction = self.policy.lost(&error, self.now);
                self.react(reaction, error);
            }
            News::Closed => self.policy.unsubscribed(),
        }
    }

    fn receive(&mut self, delivery: Box<dyn Delivery>) {
        let mut held = Held::new(delivery);
        let Received { job, run } = self.policy.received(held.arrival(), self.now);
        if let Some(run) = run {
            held.hand_delivery_to(&mut self.jobs[run]);
        }
        self.jobs.insert(job, held);
    }
}
