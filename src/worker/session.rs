//! A worker's loop: takes jobs in, starts them when there is room, and sees them end.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::intake::Intake;
use super::interruptions::{Interruptions, Note, Suspicion, Triage, hand_back};
use super::job::{Plan, Unsettled};
use crate::runtime::Sleep;
use crate::{Delivery, Error, Result, Uuid};

/// A backlog of jobs that never wait must leave the executor its turns.
const STEPS_PER_YIELD: u32 = 128;

type Job = Box<dyn Delivery>;
type Settled = Result<(), Unsettled>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Ordinary,
    Suspect,
    /// These two only settle, so they take no handler's place.
    Postponing,
    Settling,
}

struct Task<F> {
    id: Uuid,
    role: Role,
    future: Pin<Box<F>>,
}

struct Finished {
    id: Uuid,
    role: Role,
    settled: Settled,
}

impl<F: Future<Output = Settled>> Future for Task<F> {
    type Output = Finished;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Finished> {
        let (id, role) = (self.id, self.role);
        (self.future.poll_unpin(cx)).map(|settled| Finished { id, role, settled })
    }
}

/// The one suspect that a worker has at a time.
enum Suspect {
    None,
    Waiting {
        job: Job,
        grace: Option<Sleep>,
        runs_alone: bool,
    },
    Running {
        is_alone: bool,
    },
}

pub(super) struct Session<P, F> {
    intake: Intake,
    perform: P,
    tasks: FuturesUnordered<Task<F>>,
    /// The allocation of the last task that finished at its first poll, for the next one.
    spare: Option<Pin<Box<F>>>,
    handlers: usize,
    /// Jobs for which there is no room, as handlers from a lost connection are still running.
    waiting: VecDeque<Job>,
    suspect: Suspect,
    interruptions: Interruptions,
    /// `Some` once no more jobs are to start.
    ending: Option<Result<()>>,
}

impl<P: Fn(Job, Plan) -> F, F: Future<Output = Settled>> Session<P, F> {
    pub fn new(intake: Intake, perform: P) -> Self {
        Self {
            intake,
            perform,
            tasks: FuturesUnordered::new(),
            spare: None,
            handlers: 0,
            waiting: VecDeque::new(),
            suspect: Suspect::None,
            interruptions: Interruptions::default(),
            ending: None,
        }
    }

    pub fn poll(
        &mut self,
        mut stop: Pin<&mut impl Future>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<()>> {
        for _ in 0..STEPS_PER_YIELD {
            if !self.tasks.is_empty() {
                while let Poll::Ready(Some(finished)) = self.tasks.poll_next_unpin(cx) {
                    self.finish(finished);
                }
            }
            // After the handlers, since one of them may be what makes it ready.
            if self.ending.is_none() && stop.as_mut().poll(cx).is_ready() {
                self.ending = Some(Ok(()));
            }
            let stepped = match self.ending {
                None => self.start_one(cx).is_ready() || self.take_one(cx).is_ready(),
                Some(_) => self.put_one_back(cx).is_ready(),
            };
            if !stepped {
                let outcome = self.ending.take_if(|_| self.tasks.is_empty());
                return outcome.map_or(Poll::Pending, Poll::Ready);
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn has_room(&self) -> bool {
        let prefetch = self.intake.config.prefetch;
        prefetch == 0 || self.handlers < prefetch.into()
    }

    /// Starts a job that has been waiting.
    fn start_one(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if !self.has_room() {
            return Poll::Pending;
        }
        if let Some(job) = self.suspect_whose_turn_it_is(cx) {
            self.start(job, Role::Suspect, Plan::Handle, cx);
        } else if let Some(job) = self.waiting.pop_front() {
            self.start(job, Role::Ordinary, Plan::Handle, cx);
        } else {
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    fn suspect_whose_turn_it_is(&mut self, cx: &mut Context<'_>) -> Option<Job> {
        let Suspect::Waiting {
            grace, runs_alone, ..
        } = &mut self.suspect
        else {
            return None;
        };
        if grace
            .as_mut()
            .is_some_and(|grace| grace.poll_unpin(cx).is_pending())
        {
            return None;
        }
        *grace = None;
        // The other suspects must be back in the broker first.
        if self.tasks.len() > self.handlers {
            return None;
        }
        let is_alone = *runs_alone;
        if is_alone {
            self.intake.unsubscribe();
        }
        self.take_waiting_suspect(Suspect::Running { is_alone })
    }

    fn take_waiting_suspect(&mut self, next: Suspect) -> Option<Job> {
        match std::mem::replace(&mut self.suspect, next) {
            Suspect::Waiting { job, .. } => Some(job),
            other => {
                self.suspect = other;
                None
            }
        }
    }

    fn take_one(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Suspect::Running { is_alone: true } = self.suspect {
            return Poll::Pending;
        }
        self.intake.poll_next(cx).map(|next| match next {
            Ok(job) => self.admit(job, cx),
            Err(error) => {
                if matches!(error, Error::Disconnected) {
                    self.forget_unstarted();
                }
                self.handle_error(error);
            }
        })
    }

    /// The broker has taken these back, so running them would only do their work twice.
    fn forget_unstarted(&mut self) {
        let suspect = self.take_waiting_suspect(Suspect::None);
        for job in self.waiting.drain(..).chain(suspect) {
            self.interruptions
                .remember(job.envelope().id, Note::NeverStarted);
        }
    }

    fn admit(&mut self, job: Job, cx: &mut Context<'_>) {
        match (self.interruptions.triage(&*job), &self.suspect) {
            (Triage::Ordinary, _) if self.has_room() => {
                self.start(job, Role::Ordinary, Plan::Handle, cx)
            }
            (Triage::Ordinary, _) => self.waiting.push_back(job),
            (Triage::Suspect(Suspicion { grace, runs_alone }), Suspect::None) => {
                let grace = grace.map(Sleep::new);
                self.suspect = Suspect::Waiting {
                    job,
                    grace,
                    runs_alone,
                };
            }
            (Triage::Suspect(_), _) => {
                let verdict = self.interruptions.postpone(job.envelope());
                self.start(job, Role::Postponing, Plan::Settle(Box::new(verdict)), cx);
            }
            (Triage::Settle(verdict), _) => {
                self.start(job, Role::Settling, Plan::Settle(Box::new(verdict)), cx)
            }
        }
    }

    fn put_one_back(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.waiting.extend(self.intake.drain());
        let Some(job) =
            (self.waiting.pop_front()).or_else(|| self.take_waiting_suspect(Suspect::None))
        else {
            return Poll::Pending;
        };
        let verdict = hand_back(&*job);
        self.start(job, Role::Settling, Plan::Settle(Box::new(verdict)), cx);
        Poll::Ready(())
    }

    /// The first poll is made here, so that `stop` is looked at before each job starts.
    fn start(&mut self, job: Job, role: Role, plan: Plan, cx: &mut Context<'_>) {
        let id = job.envelope().id;
        self.handlers += usize::from(matches!(role, Role::Ordinary | Role::Suspect));
        let future = match self.spare.take() {
            Some(mut spare) => {
                spare.set((self.perform)(job, plan));
                spare
            }
            None => Box::pin((self.perform)(job, plan)),
        };
        let mut task = Task { id, role, future };
        match task.poll_unpin(cx) {
            Poll::Ready(finished) => {
                self.spare = Some(task.future);
                self.finish(finished);
            }
            Poll::Pending => self.tasks.push(task),
        }
    }

    fn finish(&mut self, Finished { id, role, settled }: Finished) {
        self.handlers -= usize::from(matches!(role, Role::Ordinary | Role::Suspect));
        if role == Role::Suspect {
            self.suspect = Suspect::None;
        }
        let Err(Unsettled {
            error,
            was_dead_letter,
        }) = settled
        else {
            return self.intake.note_success();
        };
        if let (Error::Invalid(problem), false) = (&error, was_dead_letter) {
            let reason = format!("it could not be sent back to the broker: {problem}");
            return self.interruptions.remember(id, Note::Unsendable(reason));
        }
        match role {
            Role::Ordinary | Role::Suspect => self.interruptions.remember(id, Note::Handled),
            Role::Postponing => self.interruptions.remember(id, Note::NeverStarted),
            Role::Settling => {}
        }
        self.handle_error(error);
    }

    fn handle_error(&mut self, error: Error) {
        match error {
            error if error.is_transient() => self.intake.pause_after(&error),
            Error::ShutDown => _ = self.ending.get_or_insert(Ok(())),
            error => {
                self.ending = self
                    .ending
                    .take()
                    .filter(Result::is_err)
                    .or(Some(Err(error)))
            }
        }
    }
}
