//! A backend's connections, made anew as they are needed, and the channels that it lends.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, join_all};
use lapin::Channel;
use lapin::options::ConfirmSelectOptions;

use super::connection::{Connection, PooledChannel};
use super::dial::Dialer;
use super::unreachable::Unreachable;
use crate::rabbitmq::tasks::{detach, run_to_end, spawn};
use crate::support::locking::lock;
use crate::support::racing::unless;
use crate::{Error, Result};

/// Lapin keeps a record of each declaration and binding for as long as the channel is open.
const REQUESTS_PER_CHANNEL: u32 = 500;

/// What a connection is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// Apart, because a resource alarm blocks all of a connection that publishes.
    Publishing,
    /// Apart, so that no refusal and no alarm disturbs a stream or its acks.
    Consuming,
    Requests,
}

impl Role {
    fn purpose(self) -> &'static str {
        match self {
            Self::Publishing => "publishing",
            Self::Consuming => "consuming",
            Self::Requests => "requests",
        }
    }
}

/// One attempt to connect, which all who need it share: they sit out one time-out, not one each.
type Attempt = Shared<BoxFuture<'static, Result<Arc<Connection>, Unreachable>>>;

pub(crate) struct Pool {
    latest: [Mutex<Option<Attempt>>; 3],
    common: Arc<Common>,
}

struct Common {
    dialer: Dialer,
    closed: AtomicBool,
    generation: Arc<AtomicU64>,
    /// Retired ones too, for `close`.
    all: Mutex<Vec<Weak<Connection>>>,
}

impl Common {
    async fn connect(self: Arc<Self>, role: Role) -> Result<Arc<Connection>, Unreachable> {
        let transport = self.dialer.dial(role.purpose()).await?;
        let connection = Arc::new(Connection::new(transport, &self.generation));
        {
            let mut all = lock(&self.all);
            all.retain(|connection| connection.strong_count() > 0);
            all.push(Arc::downgrade(&connection));
        }
        if self.closed.load(SeqCst) {
            connection.close().await;
        }
        Ok(connection)
    }
}

impl Pool {
    /// Opens one connection now, to report a wrong address or login. The others come on first use.
    pub async fn open(dialer: Dialer) -> Result<Self> {
        let pool = Self {
            latest: Default::default(),
            common: Arc::new(Common {
                dialer,
                closed: AtomicBool::new(false),
                generation: Arc::default(),
                all: Mutex::default(),
            }),
        };
        (pool.attempt(Role::Publishing).await).map_err(Unreachable::on_first_connect)?;
        Ok(pool)
    }

    pub fn dialer(&self) -> &Dialer {
        &self.common.dialer
    }

    pub fn is_closed(&self) -> bool {
        self.common.closed.load(SeqCst)
    }

    pub fn check_open(&self) -> Result<()> {
        match self.is_closed() {
            true => Err(Error::ShutDown),
            false => Ok(()),
        }
    }

    /// Changes whenever the broker has been lost.
    pub fn generation(&self) -> u64 {
        self.common.generation.load(SeqCst)
    }

    fn attempt(&self, role: Role) -> Attempt {
        let mut latest = lock(&self.latest[role as usize]);
        let is_of_use = |attempt: &&Attempt| match attempt.peek() {
            None => true,
            Some(Ok(connection)) => connection.takes_new_work(),
            Some(Err(_)) => false,
        };
        if let Some(attempt) = latest.as_ref().filter(is_of_use) {
            return attempt.clone();
        }
        let attempt = spawn(Arc::clone(&self.common).connect(role));
        let attempt = attempt.boxed().shared();
        // So that it shows as finished when it is, even if its callers have gone.
        detach(attempt.clone());
        latest.insert(attempt).clone()
    }

    pub async fn get(&self, role: Role) -> Result<Arc<Connection>> {
        self.check_open()?;
        let attempt = self.attempt(role).await;
        self.check_open()?;
        attempt.map_err(Unreachable::on_reconnect)
    }

    /// A connection that has granted one call of `open_channel`.
    pub async fn reserve_channel(&self, role: Role) -> Result<Arc<Connection>> {
        loop {
            let connection = self.get(role).await?;
            if connection.reserve_channel() {
                return Ok(connection);
            }
        }
    }

    /// Makes `request` on a channel that it has to itself. If the caller is dropped while it waits
    /// its turn, nothing is sent. Later, the request goes on without it.
    pub async fn request<T, F>(
        &self,
        role: Role,
        request: impl FnOnce(Arc<Channel>) -> F + Send + 'static,
    ) -> Result<T>
    where
        T: 'static,
        F: Future<Output = lapin::Result<T>> + Send,
    {
        loop {
            let connection = self.get(role).await?;
            let turn = async {
                let permit = connection.pool_permits.acquire_arc().await;
                connection.unblocked().await;
                permit
            };
            let permit = unless(connection.blocked_too_long(), turn).await?;
            connection.check_for_a_request().await?;
            let idle = lock(&connection.idle_channels).pop();
            let idle = idle.filter(|idle| idle.channel.status().connected());
            if idle.is_none() && !connection.reserve_channel() {
                continue;
            }
            let owner = Arc::clone(&connection);
            let answer = run_to_end(async move {
                let _permit = permit;
                lend(&owner, role, idle, request).await
            });
            let answer = unless(connection.blocked_too_long(), answer).await?;
            return connection.with_cause(answer).await;
        }
    }

    /// Refuses new work at once, and closes the connections after `last_requests`.
    pub async fn close(&self, last_requests: impl Future<Output = ()> + Send + 'static) {
        self.common.closed.store(true, SeqCst);
        let all = Vec::from_iter(lock(&self.common.all).iter().filter_map(Weak::upgrade));
        run_to_end(async move {
            last_requests.await;
            join_all(all.iter().map(|each| each.close())).await;
        })
        .await;
    }
}

/// After an error the channel is not used again: the broker has closed it, or may yet answer on it.
async fn lend<T, F: Future<Output = lapin::Result<T>>>(
    connection: &Arc<Connection>,
    role: Role,
    idle: Option<PooledChannel>,
    request: impl FnOnce(Arc<Channel>) -> F,
) -> Result<T> {
    let mut pooled = match idle {
        Some(pooled) => pooled,
        None => {
            let channel = Arc::new(connection.open_channel().await?);
            if role == Role::Publishing {
                let select = channel.confirm_select(ConfirmSelectOptions::default());
                connection.ask(select).await?;
            }
            PooledChannel { channel, uses: 0 }
        }
    };
    let answer = connection.ask(request(Arc::clone(&pooled.channel))).await?;
    pooled.uses += u32::from(role == Role::Requests);
    if pooled.uses < REQUESTS_PER_CHANNEL {
        lock(&connection.idle_channels).push(pooled);
    } else {
        let connection = Arc::clone(connection);
        detach(async move { connection.close_channel(&pooled.channel).await });
    }
    Ok(answer)
}
