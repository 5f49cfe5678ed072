//! Makes the parts of the ladder, and keeps them whole.
//!
//! The broker tells no one when a part is deleted. So a task declares each again in turn, spread
//! evenly over time, and a publish waits only for parts of its own route that are new or in doubt.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use futures_timer::Delay;

use super::ladder::{self, Part, Route};
use crate::rabbitmq::tasks::{detach, spawn};
use crate::rabbitmq::transport::pool::{Pool, Role};
use crate::rabbitmq::transport::refusal::is_not_found;
use crate::support::locking::lock;
use crate::{Error, Result};

/// The pauses of one round, added up. Two must fit a minute, with their requests: a deleted
/// exchange can take one to be made, and a second for its rungs to be bound.
const ROUND: Duration = Duration::from_secs(20);
/// A tall ladder has short pauses, which must not be the pace of attempts on a broker that is down.
const RECONNECT_PAUSE: Duration = Duration::from_secs(5);

pub(super) struct Upkeep {
    pool: Arc<Pool>,
    state: Mutex<State>,
    /// One caller declares, and the others then find that nothing is left to do.
    declaring: async_lock::Mutex<()>,
}

#[derive(Default)]
struct State {
    /// All that this backend has declared, the next to check first. Its earlier messages may still
    /// need any of it.
    used: VecDeque<Part>,
    /// What has been declared since the ladder was last in doubt.
    intact: BTreeSet<Part>,
    generation: u64,
    is_checking: bool,
}

impl Upkeep {
    pub fn new(pool: Arc<Pool>) -> Arc<Self> {
        Arc::new(Self {
            pool,
            state: Mutex::default(),
            declaring: async_lock::Mutex::new(()),
        })
    }

    pub fn doubt(&self) {
        self.state().intact.clear();
    }

    /// A broker that was lost may have come back without the ladder.
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        let generation = self.pool.generation();
        if std::mem::replace(&mut state.generation, generation) != generation {
            state.intact.clear();
        }
        state
    }

    /// Returns when every part of `route` is there.
    pub async fn provide(self: &Arc<Self>, route: &Route) -> Result<()> {
        let mut needed = Vec::from_iter(route.parts());
        {
            let state = self.state();
            needed.retain(|part| !state.intact.contains(part));
        }
        if needed.is_empty() {
            return Ok(());
        }
        // In a task, so that a caller that is no longer polled cannot keep the lock.
        spawn(Arc::clone(self).declare(needed)).await
    }

    async fn declare(self: Arc<Self>, needed: Vec<Part>) -> Result<()> {
        let connection = self.pool.get(Role::Requests).await?;
        let _only_one = self.declaring.lock().await;
        // Those who waited behind a time-out fail with it, and do not each sit out their own.
        connection.check_for_a_request().await?;
        for each in needed {
            if self.state().intact.contains(&each) {
                continue;
            }
            ladder::declare(&self.pool, each).await?;
            let mut state = self.state();
            state.intact.insert(each);
            if !state.used.contains(&each) {
                state.used.push_back(each);
            }
            if !std::mem::replace(&mut state.is_checking, true) {
                detach(keep_checking(Arc::downgrade(&self)));
            }
        }
        Ok(())
    }

    async fn check_next(&self) {
        let Some(next) = self.state().take_turn() else {
            return;
        };
        let Err(error) = ladder::declare(&self.pool, next).await else {
            return;
        };
        // The next publish that needs the part meets the error, and has a caller to tell.
        let mut state = self.state();
        state.intact.remove(&next);
        match error {
            Error::Invalid(_) => state.used.retain(|part| *part != next),
            _ if is_not_found(&error) => state.intact.clear(),
            _ => {}
        }
    }
}

impl State {
    fn take_turn(&mut self) -> Option<Part> {
        let next = self.used.pop_front()?;
        self.used.push_back(next);
        Some(next)
    }
}

/// Ends once the backend is closed or gone, and does not keep it alive while it pauses.
async fn keep_checking(upkeep: Weak<Upkeep>) {
    let mut pause = Duration::ZERO;
    loop {
        Delay::new(pause).await;
        let Some(upkeep) = upkeep.upgrade().filter(|upkeep| !upkeep.pool.is_closed()) else {
            return;
        };
        if upkeep.pool.get(Role::Requests).await.is_err() {
            pause = RECONNECT_PAUSE;
            continue;
        }
        upkeep.check_next().await;
        pause = ROUND / upkeep.state().used.len().max(1) as u32;
    }
}
