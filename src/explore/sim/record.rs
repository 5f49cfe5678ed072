//! What is known of a run while it goes on. One lock guards it all.

use std::any::Any;
use std::sync::Arc;
use std::task::Waker;

use futures::channel::oneshot;

use super::conditions::Conditions;
use super::instance::Instance;
use super::news::News;
use super::outcome::{Clues, Failure, Offer};
use super::points::{Epoch, Points, Round};
use super::supervisor::Program;
use crate::explore::action::{Action, Exposure};
use crate::explore::mishap::Mishap;
use crate::explore::schedule::Point;
use crate::explore::site::{SiteId, Sites};
use crate::explore::trace::Trace;
use crate::runtime::job::JobMark;
use crate::{MemoryBackend, Stuck, Uuid, runtime};

/// A process at one of its sites.
#[derive(Clone, Copy)]
pub(super) struct Visit<'a> {
    pub action: Action,
    pub subject: &'a str,
    pub exposure: Exposure,
    pub job: Option<JobMark>,
}

impl Visit<'_> {
    /// Outside a `Worker`, a process with one job in hand is most likely working on that.
    pub fn job_or_guess(self, in_hand: InHand) -> Option<Uuid> {
        match (self.job, in_hand) {
            (Some(JobMark { id, .. }), _) | (None, InHand::One(id)) => Some(id),
            (None, InHand::Nothing | InHand::Several) => None,
        }
    }
}

/// The jobs that a process has received, and not settled.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum InHand {
    Nothing,
    One(Uuid),
    Several,
}

pub(super) struct Start {
    pub point: Point,
    pub program: Arc<Program>,
}

#[derive(Default)]
pub(super) struct Record {
    pub sites: Sites,
    pub points: Points,
    pub news: News,
    pub starts: Vec<Start>,
    pub conditions: Conditions,
    pub clues: Clues,
    pub has_finished: bool,
    pub failure: Option<Failure>,
    pub trace: Option<Trace>,
    /// Each life of each process so far.
    pub instances: Vec<Arc<Instance>>,
    /// What crashed processes leave. Its destructors wait until the run is over.
    pub undropped: Vec<Box<dyn Any + Send>>,
    /// The tasks that wait at a dead process's points.
    pub parked: Vec<Waker>,
    /// The calls of `finish` in progress.
    pub finishing: Vec<oneshot::Sender<Stuck>>,
    pub is_over: bool,
}

impl Start {
    pub fn offer(&self) -> Offer {
        Offer {
            point: self.point,
            exposure: self.program.exposure(),
            has_a_job: false,
            is_on_same_job: false,
            is_during_last_mishap: false,
        }
    }
}

impl Record {
    pub fn round(
        &mut self,
        site: SiteId,
        visit: Visit<'_>,
        in_hand: InHand,
        broker: &MemoryBackend,
    ) -> Round {
        let is_down = self.conditions.has(Mishap::Down);
        let is_doomed = match visit.action {
            // It comes before the call of the same name.
            Action::Step => (self.conditions.dooming(Action::Dependency, visit.subject)).is_some(),
            // A process that exits while its dependency is down makes these at each start.
            Action::Declare | Action::Consume if is_down => true,
            action => self.conditions.dooming(action, visit.subject).is_some(),
        };
        let (job, site) = (visit.job_or_guess(in_hand), self.sites.get_mut(site));
        site.is_reached_without_a_job |= visit.job.is_none() && in_hand == InHand::Nothing;
        if let (Action::Receive, Some(job)) = (visit.action, job) {
            self.points.repeats.note_delivery(job);
        }
        Round {
            now: runtime::now(),
            epoch: match is_down || is_doomed {
                true => Epoch::FailingJob(job),
                false => Epoch::News(self.news.count(broker)),
            },
            job,
            is_for_a_job: match visit.action {
                // Handlers and pollers share such statements as `BEGIN`, so the site tells nothing.
                Action::Request => in_hand != InHand::Nothing,
                _ => visit.job.is_some() || !site.is_reached_without_a_job,
            },
            is_doomed,
        }
    }

    pub fn end_condition(&mut self, number: usize) -> bool {
        self.points.repeats.forget_doomed_jobs();
        self.conditions.end(number)
    }
}
