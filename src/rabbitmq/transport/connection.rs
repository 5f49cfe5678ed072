//! One connection, from its opening to its end. No request on it waits for ever.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use async_lock::{RwLock, Semaphore};
use lapin::{Channel, ErrorKind};

use super::dial::Transport;
use super::refusal::{self, Refusal};
use super::watchdog::{Overdue, Watchdog};
use crate::rabbitmq::tasks::detach;
use crate::support::locking::lock;
use crate::support::racing::{Tie, unless, within};
use crate::support::text::Span;
use crate::{Error, Result};

/// The most requests in progress at once. Each has a channel to itself, because a refusal closes
/// the channel, and lapin can attach a returned message to any publish on its channel. Hosts limit the
/// channels of a user or a node, some to a few dozen.
const POOL_CHANNELS: u16 = 8;
const REPLY_SUCCESS: u16 = 200;
/// A call that is opening a channel learns of a lost connection at once, unless nobody is polling it.
const TIME_FOR_A_REASON: Duration = Duration::from_millis(250);

pub(crate) struct Connection {
    transport: Arc<Transport>,
    watchdog: Arc<Watchdog>,
    /// Why it is down, once it is. The first reason stands.
    end: OnceLock<End>,
    /// The broker's words, if it has ended the connection for opening one channel too many.
    channel_limit: OnceLock<String>,
    /// Read by each call that is opening a channel.
    opening: RwLock<()>,
    /// A retired connection takes no new work, and closes when the work it has is done.
    retired: AtomicBool,
    /// Counts the times that the backend has lost its broker. Connections of an earlier generation
    /// are most likely dead too, so they count as retired.
    current_generation: Arc<AtomicU64>,
    generation: u64,
    /// No channel number is used twice, since lapin leaves a refusal's error on it for good.
    unused_channel_numbers: AtomicI64,
    pub idle_channels: Mutex<Vec<PooledChannel>>,
    pub pool_permits: Arc<Semaphore>,
}

pub(crate) struct PooledChannel {
    pub channel: Arc<Channel>,
    pub uses: u32,
}

enum End {
    Lost,
    Closed,
}

impl Connection {
    pub fn new(transport: Transport, current_generation: &Arc<AtomicU64>) -> Self {
        let channel_max = transport.amqp.configuration().channel_max();
        Self {
            watchdog: Watchdog::start(transport.timeout, transport.traffic.clone()),
            transport: Arc::new(transport),
            end: OnceLock::new(),
            channel_limit: OnceLock::new(),
            opening: RwLock::default(),
            retired: AtomicBool::new(false),
            generation: current_generation.load(SeqCst),
            current_generation: Arc::clone(current_generation),
            unused_channel_numbers: AtomicI64::new(channel_max.into()),
            idle_channels: Mutex::default(),
            pool_permits: Arc::new(Semaphore::new(POOL_CHANNELS.min(channel_max).into())),
        }
    }

    fn is_up(&self) -> bool {
        self.end.get().is_none() && self.transport.amqp.status().connected()
    }

    fn is_blocked(&self) -> bool {
        self.transport.amqp.status().blocked()
    }

    /// Fails if the connection is down, with the error that its deliveries give.
    pub fn check(&self) -> Result<()> {
        match self.is_up() {
            true => Ok(()),
            false => Err(self.give_up()),
        }
    }

    pub fn takes_new_work(&self) -> bool {
        self.check().is_ok()
            && !self.retired.load(SeqCst)
            && self.generation == self.current_generation.load(SeqCst)
    }

    pub fn frame_max(&self) -> usize {
        self.transport.amqp.configuration().frame_max() as usize
    }

    /// Ends the connection if it has not ended, and gives the error that says how it did.
    fn give_up(&self) -> Error {
        if let End::Closed = self.end.get_or_init(|| End::Lost) {
            return Error::ShutDown;
        }
        let (own, next) = (self.generation, self.generation + 1);
        let _ = (self.current_generation).compare_exchange(own, next, SeqCst, SeqCst);
        self.transport.socket.shut_down();
        self.watchdog.wake_all();
        Error::Disconnected
    }

    /// Waits for the answer to one request. The caller must not be dropped meanwhile, or must close
    /// the channel if it is.
    pub async fn ask<T>(&self, request: impl Future<Output = lapin::Result<T>>) -> Result<T> {
        self.check()?;
        let mut watch = self.watchdog.watch_request();
        let overdue = async {
            loop {
                self.watchdog.next_tick().await;
                if let Err(error) = self.check() {
                    return error;
                }
                // Heartbeats guard a blocked connection. A new one would only be blocked too, and
                // the broker, which is not reading, would not even learn that this one has gone.
                if self.is_blocked() {
                    watch.restart();
                }
                if let Some(overdue) = watch.overdue() {
                    return self.stop_waiting(overdue);
                }
            }
        };
        let answer = unless(overdue, request).await?;
        watch.answered();
        answer.map_err(|error| self.explain(error))
    }

    fn stop_waiting(&self, overdue: Overdue) -> Error {
        match overdue {
            Overdue::Silent => self.give_up(),
            Overdue::Overtaken => {
                self.retired.store(true, SeqCst);
                Error::backend(format!(
                    "RabbitMQ answers other requests, but has not answered this one in {}: its \
                     queue may be overloaded, or have too few of its nodes running",
                    Span(self.transport.timeout)
                ))
            }
        }
    }

    pub async fn unblocked(&self) {
        while self.is_blocked() && self.is_up() {
            self.watchdog.next_tick().await;
        }
    }

    /// Ends once the broker has blocked the connection for a whole time-out from now on.
    pub async fn blocked_too_long(&self) -> Error {
        let mut blocked = self.watchdog.stopwatch();
        while !blocked.timed_out() {
            self.watchdog.next_tick().await;
            if !self.is_blocked() {
                blocked = self.watchdog.stopwatch();
            }
        }
        Error::backend(format!(
            "RabbitMQ has blocked publishing for {}: it is short of memory or disk",
            Span(self.transport.timeout)
        ))
    }

    pub fn explain(&self, error: lapin::Error) -> Error {
        if Refusal::of(&error) == Some(Refusal::TooManyChannels) {
            self.channel_limit.get_or_init(|| error.to_string());
        }
        match error.kind() {
            _ if error.is_amqp_soft_error() => refusal::explain(error),
            ErrorKind::SerialisationError(_) => Error::backend(error),
            // The broker closed this one channel, and has put back what it held.
            ErrorKind::InvalidChannel(_) | ErrorKind::InvalidChannelState(..) if self.is_up() => {
                Error::Disconnected
            }
            _ => self.give_up(),
        }
    }

    /// [`Self::check`] for a request, which is told why the connection is down if that is known.
    pub async fn check_for_a_request(&self) -> Result<()> {
        self.with_cause(self.check()).await
    }

    /// For a request. A stream and its deliveries give `Disconnected` whatever the cause.
    pub async fn with_cause<T>(&self, outcome: Result<T>) -> Result<T> {
        let Err(Error::Disconnected) = outcome else {
            return outcome;
        };
        // The broker's reason goes to the call that was opening a channel.
        within(TIME_FOR_A_REASON, Tie::WorkWins, self.opening.write()).await;
        self.channel_limit.get().map_or(outcome, |reply| {
            Err(Error::backend(format!(
                "RabbitMQ is at its limit of channels: raise it, or run fewer clients ({reply})"
            )))
        })
    }

    /// Grants one call of `open_channel`. When no number is left, it retires the connection.
    pub fn reserve_channel(&self) -> bool {
        let reserved = self.unused_channel_numbers.fetch_sub(1, SeqCst) > 0;
        self.retired.fetch_or(!reserved, SeqCst);
        reserved
    }

    pub async fn open_channel(&self) -> Result<Channel> {
        let opening = self.opening.read().await;
        let opened = self.ask(self.transport.amqp.create_channel()).await;
        drop(opening);
        self.with_cause(opened).await
    }

    /// When this returns, the broker has put back all that the channel held. It cannot fail in a way
    /// that matters, since a channel that is gone has put everything back too.
    pub async fn close_channel(&self, channel: &Channel) {
        let _ = self.ask(channel.close(REPLY_SUCCESS, "OK".into())).await;
    }

    pub async fn close(&self) {
        if self.is_up() && self.end.set(End::Closed).is_ok() {
            close(&self.transport).await;
        }
        self.transport.socket.shut_down();
        self.watchdog.wake_all();
    }
}

/// If the broker does not answer, shutting the socket down has the same effect on it.
async fn close(transport: &Transport) {
    if !transport.amqp.status().blocked() {
        let closing = transport.amqp.close(REPLY_SUCCESS, "OK".into());
        within(transport.timeout, Tie::WorkWins, closing).await;
    }
}

/// Lapin would close it too, but would keep its thread for as long as the broker is silent.
impl Drop for Connection {
    fn drop(&mut self) {
        if self.is_up() {
            let transport = Arc::clone(&self.transport);
            let channels = std::mem::take(&mut *lock(&self.idle_channels));
            detach(async move {
                close(&transport).await;
                drop(channels);
            });
        }
    }
}
