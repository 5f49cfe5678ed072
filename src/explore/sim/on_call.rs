//! What each mishap does at a call to the broker.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::time::Duration;

use super::instance::Instance;
use super::record::Visit;
use super::setback::Setback;
use super::simulation::Fate;
use crate::explore::action::{Action, Exposure};
use crate::explore::description::{Dooms, Effect, OnCall};
use crate::runtime::job::JobMark;
use crate::state::Mode;
use crate::{Connection, Error, Result};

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

impl Instance {
    /// A call to the broker, or a settle.
    pub async fn call<T, F: Future<Output = Result<T>>>(
        &self,
        action: Action,
        subject: &str,
        job: Option<JobMark>,
        make: impl FnOnce(Injection) -> F,
    ) -> Result<T> {
        self.if_alive().await;
        let Fate {
            struck,
            mut doom,
            spin_time,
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
                    let connections = self.simulation.record().connections.clone();
                    connections.iter().for_each(Connection::cut);
                    self.tell_failure(job, action.name(), &Error::Disconnected);
                    return Err(Error::Disconnected);
                }
                OnCall::Crash => {
                    begin(struck);
                    self.crash();
                    self.if_alive().await;
                    pending().await
                }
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
        if let (Err(error), None) = (&outcome, injection.fault) {
            self.tell_failure(job, action.name(), error);
        }
        outcome
    }
}
