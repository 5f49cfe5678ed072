//! The places in a scenario at which mishaps can strike.

use std::collections::BTreeMap;

use super::action::Action;
use crate::queue::QueueName as Name;

/// A place in a process's code, as far as the explorer can tell places apart.
pub(super) struct Site {
    pub process: String,
    pub action: Action,
    /// The queue, or the name of the step or the dependency.
    pub subject: String,
    /// Some run has reached it while its process had no job, so it is no handler's.
    pub is_reached_without_a_job: bool,
}

impl Site {
    /// ``ack on `orders` ``.
    pub fn what(&self) -> String {
        let subject = Name(&self.subject);
        match self.action {
            Action::Start => "start".to_owned(),
            Action::Declare => format!("declare of {subject}"),
            Action::Publish => format!("publish to {subject}"),
            Action::PublishDeferred => format!("deferred publish to {subject}"),
            Action::Receive => format!("job from {subject}"),
            Action::Step => format!("step {subject}"),
            Action::Dependency => format!("call to {subject}"),
            Action::Request => format!("request {subject}"),
            action => format!("{} on {subject}", action.name()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct SiteId(u32);

impl SiteId {
    /// In the order of a list that is by site.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..).map(Self)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// Its entry in a list that is by site, which grows as it must.
    pub fn slot<T: Default>(self, list: &mut Vec<T>) -> &mut T {
        if list.len() <= self.index() {
            list.resize_with(self.index() + 1, T::default);
        }
        &mut list[self.index()]
    }
}

/// Every site of a search, so that its schedules need no text.
#[derive(Default)]
pub(super) struct Sites {
    sites: Vec<Site>,
    /// By process, then by subject.
    ids: BTreeMap<String, BTreeMap<String, Vec<SiteId>>>,
}

impl Sites {
    pub fn id(&mut self, process: &str, action: Action, subject: &str) -> SiteId {
        let known = self.ids.get(process).and_then(|ids| ids.get(subject));
        if let Some(&id) = known
            .into_iter()
            .flatten()
            .find(|&&id| self.get(id).action == action)
        {
            return id;
        }
        let id = SiteId(self.sites.len() as u32);
        let (process, subject) = (process.to_owned(), subject.to_owned());
        let of_process = self.ids.entry(process.clone()).or_default();
        of_process.entry(subject.clone()).or_default().push(id);
        self.sites.push(Site {
            process,
            action,
            subject,
            is_reached_without_a_job: false,
        });
        id
    }

    /// Whether any run has seen this process call the broker.
    pub fn uses_the_broker(&self, process: &str) -> bool {
        (self.sites.iter()).any(|site| site.process == process && site.action.is_call())
    }

    pub fn get_mut(&mut self, id: SiteId) -> &mut Site {
        &mut self.sites[id.index()]
    }

    pub fn get(&self, id: SiteId) -> &Site {
        &self.sites[id.index()]
    }
}
