//! Chooses a ladder for a delayed message, and makes sure that its way down is there.

pub(super) mod ladder;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use lapin::types::FieldTable;

use self::ladder::{DelayLadder, Part, Route};
use super::tasks::spawn;
use super::topology::{self, Binding};
use super::transport::pool::{Pool, Role};
use super::transport::refusal::{is_conflict, is_forbidden, unknown_if_missing};
use crate::locking::lock;
use crate::text::QueueName;
use crate::{Error, Result};

/// How long a deleted rung can go unnoticed, and so let messages through early.
const CHECK_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct Delays {
    pool: Arc<Pool>,
    state: Mutex<State>,
    /// One caller declares, and the others then find that nothing is left to do.
    declaring: async_lock::Mutex<()>,
}

#[derive(Default)]
struct State {
    /// All that this backend has declared. Its earlier messages may still need any of it.
    used: BTreeMap<DelayLadder, BTreeSet<Part>>,
    check: Option<Check>,
}

/// What has been learnt since the ladders were last in doubt.
struct Check {
    begun: Instant,
    generation: u64,
    intact: BTreeMap<DelayLadder, BTreeSet<Part>>,
    quorum_refused: bool,
    /// The queues that this user may not bind.
    unbindable: BTreeSet<String>,
}

impl Delays {
    pub fn new(pool: Arc<Pool>) -> Self {
        Self {
            pool,
            state: Mutex::default(),
            declaring: async_lock::Mutex::new(()),
        }
    }

    /// Has the next delayed publish check the ladder, and try the quorum one if it was refused.
    pub fn check_again(&self) {
        lock(&self.state).check = None;
    }

    fn with_check<T>(&self, read: impl FnOnce(&mut Check) -> T) -> T {
        let generation = self.pool.generation();
        let check = &mut lock(&self.state).check;
        check.take_if(|old| old.generation != generation || old.begun.elapsed() >= CHECK_INTERVAL);
        read(check.get_or_insert_with(|| Check {
            begun: Instant::now(),
            generation,
            intact: BTreeMap::new(),
            quorum_refused: false,
            unbindable: BTreeSet::new(),
        }))
    }

    /// Gives up on the quorum ladder until the next check.
    pub fn fall_back(&self, refusal: &Error) {
        if !self.with_check(|check| std::mem::replace(&mut check.quorum_refused, true)) {
            warn("the quorum delay ladder", refusal);
        }
    }

    /// A route whose every part exists, and that ends in `queue`.
    pub async fn route(
        self: &Arc<Self>,
        queue: &str,
        delay: Duration,
        priority: u8,
    ) -> Result<Route> {
        if self.with_check(|check| !check.quorum_refused && !check.unbindable.contains(queue)) {
            let route = Route::new(DelayLadder::Quorum, delay, priority);
            match self.declare(&route).await {
                Ok(()) if self.bind(queue).await? => return Ok(route),
                Ok(()) => {}
                Err(error) if is_forbidden(&error) || is_conflict(&error) => self.fall_back(&error),
                Err(error) => return Err(error),
            }
        }
        self.classic_route(queue, delay).await
    }

    pub async fn classic_route(self: &Arc<Self>, queue: &str, delay: Duration) -> Result<Route> {
        // The broker cannot see past the ladder, so it would not report a missing queue.
        topology::look_up(&self.pool, queue).await?;
        let route = Route::new(DelayLadder::Classic, delay, 0);
        self.declare(&route).await?;
        Ok(route)
    }

    /// Says whether it is allowed. It is done each time, since anyone may have made the queue anew.
    async fn bind(&self, queue: &str) -> Result<bool> {
        let binding = Binding {
            exchange: &DelayLadder::Quorum.exit(),
            queue,
            routing_key: queue,
            arguments: FieldTable::default(),
        };
        match topology::bind(&self.pool, binding).await {
            Ok(()) => Ok(true),
            Err(error) if is_forbidden(&error) => {
                if self.with_check(|check| check.unbindable.insert(queue.to_owned())) {
                    let what = format!("to bind {} to the quorum delay ladder", QueueName(queue));
                    warn(&what, &error);
                }
                Ok(false)
            }
            Err(error) => Err(unknown_if_missing(error, queue)),
        }
    }

    async fn declare(self: &Arc<Self>, route: &Route) -> Result<()> {
        let (ladder, needed) = (route.ladder, Vec::from_iter(route.parts()));
        if self.are_intact(ladder, &needed) {
            return Ok(());
        }
        let this = Arc::clone(self);
        // In a task, so that a caller that is no longer polled cannot keep the lock.
        spawn(async move { this.declare_parts(ladder, needed).await }).await
    }

    fn are_intact(&self, ladder: DelayLadder, parts: &[Part]) -> bool {
        self.with_check(|check| {
            let intact = check.intact.entry(ladder).or_default();
            parts.iter().all(|part| intact.contains(part))
        })
    }

    async fn declare_parts(&self, ladder: DelayLadder, needed: Vec<Part>) -> Result<()> {
        let connection = self.pool.get(Role::Requests).await?;
        let _only_one = self.declaring.lock().await;
        // Those who waited behind a time-out fail with it, and do not each sit out their own.
        connection.check()?;
        let mut parts = lock(&self.state).used.entry(ladder).or_default().clone();
        parts.extend(needed);
        for part in parts {
            if self.are_intact(ladder, &[part]) {
                continue;
            }
            ladder::declare(&self.pool, ladder, part).await?;
            self.with_check(|check| check.intact.entry(ladder).or_default().insert(part));
            let mut state = lock(&self.state);
            state.used.entry(ladder).or_default().insert(part);
        }
        Ok(())
    }
}

fn warn(what: &str, refusal: &Error) {
    tracing::warn!(
        target: "membroker",
        %refusal,
        "RabbitMQ refused {what}, so delays use the classic one, where a crash can lose them"
    );
}
