//! What each mishap does at a request that goes through a proxy.

use std::future::pending;
use std::sync::Arc;

use super::conditions::Setback;
use super::effect::current_run;
use super::instance::Instance;
use super::outcome::{Clues, Offer};
use super::process::Process;
use super::record::Visit;
use super::simulation::{Fate, Simulation, Struck};
use crate::explore::action::{Action, Exposure, dependency_of};
use crate::explore::description::{Effect, OnDependency};
use crate::explore::site::SiteId;
use crate::explore::trace::Remark;
use crate::queue::QueueName as Name;

/// Whose requests an address is for.
#[derive(Clone)]
pub(crate) struct Requester(Who);

#[derive(Clone)]
enum Who {
    /// With its run, if it is a scenario.
    Test(Option<Arc<Simulation>>),
    Process(Arc<Instance>),
}

/// What becomes of a request.
pub(crate) enum Arrival {
    Arrives(Box<Sequel>),
    Fails,
    IsDown,
}

/// What is to happen once the server has answered.
pub(crate) struct Sequel {
    requester: Requester,
    site: Option<SiteId>,
    withheld: Option<Offer>,
    crash: Option<Struck>,
    lost_answer: Option<Struck>,
}

impl Requester {
    pub fn of_the_test() -> Self {
        Self(Who::Test(current_run()))
    }

    pub fn of(process: &Process) -> Self {
        Self(Who::Process(Arc::clone(&process.0)))
    }

    fn instance(&self) -> Option<&Arc<Instance>> {
        match &self.0 {
            Who::Test(_) => None,
            Who::Process(instance) => Some(instance),
        }
    }

    fn with_clues(&self, note: impl FnOnce(&mut Clues)) {
        match &self.0 {
            Who::Test(None) => {}
            Who::Test(Some(run)) => note(&mut run.record().clues),
            Who::Process(instance) => note(&mut instance.simulation.record().clues),
        }
    }

    /// Says what a connection waits for, in case the run gets stuck. `None` ends the wait.
    pub fn note_wait(&self, connection: String, sentence: Option<String>) {
        self.with_clues(|clues| match sentence {
            Some(sentence) => drop(clues.waits.insert(connection, sentence)),
            None => drop(clues.waits.remove(&connection)),
        });
    }

    pub fn has_ended(&self) -> bool {
        self.instance()
            .is_some_and(|instance| instance.tasks.is_stopped())
    }

    /// Whether it has ended, and will not be started again.
    pub fn has_exited(&self) -> bool {
        self.instance().is_some_and(|it| it.program.has_exited())
    }

    /// Calls `act` as soon as the process dies or returns, before anything else runs.
    pub fn on_end(&self, act: impl FnOnce() + Send + 'static) {
        if let Some(instance) = self.instance() {
            instance.tasks.on_stop(Box::new(act));
        }
    }

    /// Adds a line to the timeline. `what` follows the requester's name.
    pub fn tell(&self, what: impl FnOnce() -> String) {
        match &self.0 {
            Who::Test(None) => {}
            Who::Test(Some(run)) => run.remark(|| Remark::general(format!("the test {}", what()))),
            Who::Process(instance) => instance.tell(None, what),
        }
    }

    pub fn is_a_process(&self) -> bool {
        self.instance().is_some()
    }

    /// Whether both are lives of one process.
    pub fn is_a_life_of(&self, other: &Self) -> bool {
        (self.instance().zip(other.instance()))
            .is_some_and(|(one, other)| one.name() == other.name())
    }

    /// Whether the dependency is down. For the test it never is.
    pub fn is_cut_off_from(&self, dependency: &str) -> bool {
        self.instance().is_some_and(|instance| {
            let conditions = &instance.simulation.record().conditions;
            conditions.dooming(Action::Request, dependency).is_some()
        })
    }

    /// Ready once the dependency is down.
    pub async fn outage_of(&self, dependency: &str) {
        let Some(instance) = self.instance() else {
            return pending().await;
        };
        loop {
            let began = instance.simulation.lasting_began.listen();
            if self.is_cut_off_from(dependency) {
                return;
            }
            began.await;
        }
    }

    /// For a new connection, or a request that is no point.
    pub async fn finds_down(&self, dependency: &str) -> bool {
        let Some(instance) = self.instance() else {
            return false;
        };
        self.with_clues(|clues| clues.has_connected = true);
        let is_down = instance.is_refused(Action::Request, dependency).await;
        if is_down {
            self.tell(|| format!("finds {} still down", Name(dependency)));
        }
        is_down
    }

    /// A request's point. It returns when the request is to arrive, and never if the process dies first.
    pub async fn arrive(&self, subject: &str) -> Arrival {
        let mut sequel = Box::new(Sequel {
            requester: self.clone(),
            site: None,
            withheld: None,
            crash: None,
            lost_answer: None,
        });
        let proxy = dependency_of(subject).to_owned();
        let Some(instance) = self.instance() else {
            self.with_clues(|clues| clues.proxies_of_the_test.extend([proxy]));
            return Arrival::Arrives(sequel);
        };
        self.with_clues(|clues| clues.explored_proxies.extend([proxy]));
        let Fate {
            struck,
            site,
            spin_time,
            withheld,
            ..
        } = instance.reach(Visit {
            action: Action::Request,
            subject,
            exposure: Exposure {
                is_stoppable: instance.stop_signal.is_awaited(),
                is_unconnected: !instance.has_called_the_broker(),
                ..Exposure::WRAPPED
            },
            job: None,
        });
        (sequel.site, sequel.withheld) = (site, withheld);
        let mut setback = spin_time.map(Setback::new);
        if let Some(struck) = struck {
            match struck.effect {
                Effect::OnPause(effect) => setback = instance.suffer(effect, struck),
                Effect::CrashAfterWork => sequel.crash = Some(struck),
                Effect::OnDependency(OnDependency::LoseAnswer) => sequel.lost_answer = Some(struck),
                Effect::OnDependency(OnDependency::GoDown) => {
                    instance.simulation.begin(struck);
                }
                Effect::OnDependency(OnDependency::Fail) => {
                    instance.simulation.begin(struck);
                    return Arrival::Fails;
                }
                Effect::OnCall(..) | Effect::OnStart(_) => {
                    unreachable!("a request has only its own mishaps")
                }
            }
        }
        if let Some(setback) = setback {
            setback.await;
            instance.note_input();
        }
        instance.if_alive().await;
        // Asked only now, since the dependency may have gone down while the request was late.
        match self.is_cut_off_from(subject) {
            true => Arrival::IsDown,
            false => Arrival::Arrives(sequel),
        }
    }
}

impl PartialEq for Requester {
    fn eq(&self, other: &Self) -> bool {
        self.instance().map(Arc::as_ptr) == other.instance().map(Arc::as_ptr)
    }
}

impl Sequel {
    fn is_news(&self, instance: &Instance, digest: u64) -> bool {
        let record = &mut *instance.simulation.record();
        let is_news = (self.site).is_some_and(|site| record.news.note_request(site, digest));
        record
            .points
            .offers
            .extend(self.withheld.filter(|_| is_news));
        is_news
    }

    /// False if the answer is lost. It never returns if the process dies here.
    ///
    /// `digest` stands for the request and its answer. It is `None` for one that cannot be news.
    pub async fn delivers_the_answer(self, digest: Option<u64>) -> bool {
        match &self.requester.0 {
            Who::Test(None) => {}
            Who::Test(Some(run)) => run.progress.count_effect(),
            Who::Process(instance) => {
                let is_news = digest.is_some_and(|digest| self.is_news(instance, digest));
                // Those of a poller go on whether or not the run is stuck.
                if is_news || instance.has_a_job() {
                    instance.simulation.progress.count_effect();
                }
                if let Some(crash) = self.crash {
                    return instance.die_of(crash).await;
                }
                instance.note_input();
                if let Some(struck) = self.lost_answer {
                    instance.simulation.begin(struck);
                    return false;
                }
            }
        }
        true
    }
}
