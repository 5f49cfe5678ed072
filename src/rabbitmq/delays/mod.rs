//! Chooses a ladder for a delayed message, and makes sure that its way down is there.

pub(super) mod ladder;
mod upkeep;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use lapin::types::FieldTable;

use self::ladder::{DelayLadder, Route};
use self::upkeep::Upkeep;
use super::known_queues::QueueInUse;
use super::topology::{self, Binding};
use super::transport::pool::{Pool, Role};
use super::transport::refusal::unknown_if_missing;
use crate::queue::QueueName;
use crate::support::locking::lock;
use crate::{Error, Result};

/// How long the quorum ladder is left alone after the broker has refused it.
const REFUSALS_STAND_FOR: Duration = Duration::from_secs(60);

pub(crate) struct Delays {
    pool: Arc<Pool>,
    upkeep: Arc<Upkeep>,
    refusals: Mutex<Option<Refusals>>,
}

struct Refusals {
    since: Instant,
    generation: u64,
    whole_ladder: bool,
    /// The queues that this user may not bind.
    unbindable: BTreeSet<String>,
}

impl Delays {
    pub fn new(pool: Arc<Pool>) -> Self {
        Self {
            upkeep: Upkeep::new(Arc::clone(&pool)),
            pool,
            refusals: Mutex::default(),
        }
    }

    /// Has later publishes check their routes, and try the quorum ladder if it was refused.
    pub fn check_again(&self) {
        self.upkeep.doubt();
        *lock(&self.refusals) = None;
    }

    fn with_refusals<T>(&self, read: impl FnOnce(&mut Refusals) -> T) -> T {
        let generation = self.pool.generation();
        let mut refusals = lock(&self.refusals);
        refusals.take_if(|old| {
            old.generation != generation || old.since.elapsed() >= REFUSALS_STAND_FOR
        });
        read(refusals.get_or_insert_with(|| Refusals {
            since: Instant::now(),
            generation,
            whole_ladder: false,
            unbindable: BTreeSet::new(),
        }))
    }

    /// Gives up on the quorum ladder for a while.
    pub fn fall_back(&self, refusal: &str) {
        if !self.with_refusals(|refused| std::mem::replace(&mut refused.whole_ladder, true)) {
            warn("the quorum delay ladder", refusal);
        }
    }

    /// A route whose every part exists, and that ends in `queue`. Only a refusal that will last
    /// leads to the classic ladder: one that can pass is not worth the risk to the job.
    pub async fn route(&self, queue: &QueueInUse, delay: Duration, priority: u8) -> Result<Route> {
        let is_refused = |refused: &mut Refusals| {
            refused.whole_ladder || refused.unbindable.contains(&queue.name)
        };
        if !self.with_refusals(is_refused) {
            let route = Route::new(DelayLadder::Quorum, delay, priority);
            match self.upkeep.provide(&route).await {
                Ok(()) if self.bind(queue).await? => return Ok(route),
                Ok(()) => {}
                Err(Error::Invalid(refusal)) => self.fall_back(&refusal),
                Err(error) => return Err(error),
            }
        }
        self.classic_route(&queue.name, delay).await
    }

    pub async fn classic_route(&self, queue: &str, delay: Duration) -> Result<Route> {
        // The broker cannot see past the ladder, so it would not report a missing queue.
        topology::look_up(&self.pool, queue).await?;
        let route = Route::new(DelayLadder::Classic, delay, 0);
        self.upkeep.provide(&route).await?;
        Ok(route)
    }

    /// Says whether it is allowed. Anyone may have made the queue anew, without its binding, and no
    /// look-up shows that. So no earlier bind will do, but publishes that overlap share one.
    async fn bind(&self, queue: &QueueInUse) -> Result<bool> {
        let connection = self.pool.get(Role::Requests).await?;
        let (pool, name) = (Arc::clone(&self.pool), queue.name.clone());
        let bind = async move {
            // Those who waited behind a time-out fail with it, and do not sit out another.
            connection.check_for_a_request().await?;
            let binding = Binding {
                exchange: &DelayLadder::Quorum.exit(),
                queue: &name,
                routing_key: &name,
                arguments: FieldTable::default(),
            };
            topology::bind(&pool, binding).await
        };
        match queue.binds.join(bind).await {
            Ok(()) => Ok(true),
            Err(Error::Invalid(refusal)) => {
                if self.with_refusals(|refused| refused.unbindable.insert(queue.name.clone())) {
                    let queue = QueueName(&queue.name);
                    warn(
                        &format!("to bind {queue} to the quorum delay ladder"),
                        &refusal,
                    );
                }
                Ok(false)
            }
            Err(error) => Err(unknown_if_missing(error, &queue.name)),
        }
    }
}

fn warn(what: &str, refusal: &str) {
    tracing::warn!(
        target: "membroker",
        refusal,
        "RabbitMQ refused {what}, so delays use the classic one, where a crash can lose them"
    );
}
