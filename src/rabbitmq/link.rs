//! One connection, from its opening to its loss. No request on it waits for ever.

use std::net::{Shutdown, TcpStream};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use async_lock::{OnceCell, Semaphore, SemaphoreGuard};
use async_rs::traits::{Executor, Reactor};
use async_rs::{AGERuntime, Runtime};
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{Either, Shared, select};
use futures_timer::Delay;
use lapin::options::ConfirmSelectOptions;
use lapin::protocol::{AMQPErrorKind, AMQPHardError, AMQPSoftError};
use lapin::uri::AMQPUri;
use lapin::{AsyncTcpStream, Channel, Connection, ConnectionProperties, ErrorKind};

use super::address::Address;
use crate::text::Span;
use crate::{Error, Result};

/// The most publishes in progress at once. Each has a channel to itself, because lapin can attach
/// a returned message to the wrong confirm when several share one.
const POOL_CHANNELS: usize = 64;
const REPLY_SUCCESS: u16 = 200;

pub(super) struct Link {
    connection: Connection,
    /// A second handle on lapin's socket. Shutting it down is the only way to end a connection
    /// whose peer does not answer, and it wakes everything that waits on that connection.
    socket: Arc<OnceLock<TcpStream>>,
    timeout: Duration,
    backend_closed: Arc<AtomicBool>,
    /// Why the link is down, once it is. The first reason stands.
    end: OnceLock<End>,
    idle_channels: Mutex<Vec<Channel>>,
    channel_permits: Semaphore,
    last_chore: Mutex<Option<Shared<oneshot::Receiver<()>>>>,
    pub ladder: OnceCell<()>,
}

#[derive(PartialEq)]
enum End {
    Lost,
    Closed,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot connect to RabbitMQ at {broker}: {source}")]
pub(super) struct Unreachable {
    broker: String,
    source: lapin::Error,
}

impl Unreachable {
    /// A refused login will not mend by itself, so it keeps its cause.
    pub fn on_reconnect(self) -> Error {
        match refusal(&self.source) {
            Some(
                AMQPErrorKind::Soft(AMQPSoftError::ACCESSREFUSED)
                | AMQPErrorKind::Hard(AMQPHardError::NOTALLOWED),
            ) => Error::backend(self),
            _ => Error::Disconnected,
        }
    }
}

fn refusal(error: &lapin::Error) -> Option<&AMQPErrorKind> {
    match error.kind() {
        ErrorKind::ProtocolError(error) => Some(error.kind()),
        _ => None,
    }
}

/// Whether `error` is the broker's refusal of a request with this code.
pub(super) fn is_refusal(error: &Error, code: AMQPSoftError) -> bool {
    let Error::Backend(source) = error else {
        return false;
    };
    source.downcast_ref().and_then(refusal) == Some(&AMQPErrorKind::Soft(code))
}

/// Named outright: lapin's default turns into tokio if any crate enables that feature of lapin.
fn executor() -> AGERuntime {
    Runtime::async_global_executor()
}

/// The output of `work`, or `None` after `limit`. An answer that is there counts, however late the
/// caller comes for it.
pub(super) async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    match select(pin!(work), Delay::new(limit)).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Link {
    pub async fn open(
        address: &Address,
        closed: &Arc<AtomicBool>,
    ) -> Result<Arc<Self>, Unreachable> {
        let socket = Arc::new(OnceLock::new());
        let slot = Arc::clone(&socket);
        let dial = async move |uri: AMQPUri, runtime: AGERuntime| {
            let peer = runtime.to_socket_addrs((uri.authority.host, uri.authority.port));
            let stream = runtime.tcp_connect(peer).await?;
            let _ = slot.set(stream.get_ref().try_clone()?);
            Ok(AsyncTcpStream::Plain(stream))
        };
        let properties = ConnectionProperties::default().with_connection_name("membroker".into());
        let opening = Connection::connector(address.uri.clone(), executor(), dial, properties);

        let opened = within(address.timeout, opening).await.unwrap_or_else(|| {
            let silence = format!("no answer in {}", Span(address.timeout));
            Err(std::io::Error::new(std::io::ErrorKind::TimedOut, silence).into())
        });
        let connection = opened.map_err(|source| {
            hang_up(&socket);
            Unreachable {
                broker: address.to_string(),
                source,
            }
        })?;
        Ok(Arc::new(Self {
            connection,
            socket,
            timeout: address.timeout,
            backend_closed: Arc::clone(closed),
            end: OnceLock::new(),
            idle_channels: Mutex::default(),
            channel_permits: Semaphore::new(POOL_CHANNELS),
            last_chore: Mutex::default(),
            ladder: OnceCell::new(),
        }))
    }

    fn is_up(&self) -> bool {
        self.end.get().is_none() && self.connection.status().connected()
    }

    pub fn backend_is_closed(&self) -> bool {
        self.backend_closed.load(SeqCst)
    }

    /// Fails if the link is down, with the error that its deliveries give.
    pub fn check(&self) -> Result<()> {
        if self.is_up() {
            Ok(())
        } else {
            Err(self.give_up())
        }
    }

    pub fn frame_max(&self) -> usize {
        self.connection.configuration().frame_max() as usize
    }

    /// Ends the link if it has not ended, and gives the error that says how it did.
    fn give_up(&self) -> Error {
        match self.end.get_or_init(|| End::Lost) {
            End::Closed => Error::ShutDown,
            End::Lost => {
                hang_up(&self.socket);
                Error::Disconnected
            }
        }
    }

    /// Waits for the answer to one request. After a time-out there is no telling what the broker
    /// has seen, so the connection is ended, and the broker puts back all that was in flight.
    pub async fn ask<T>(&self, request: impl Future<Output = lapin::Result<T>>) -> Result<T> {
        self.check()?;
        match within(self.timeout, request).await {
            Some(answer) => answer.map_err(|error| self.explain(error)),
            None if self.connection.status().blocked() => {
                self.give_up();
                Err(Error::backend(format!(
                    "RabbitMQ has blocked this connection for {}: it is short of memory or disk",
                    Span(self.timeout)
                )))
            }
            None => Err(self.give_up()),
        }
    }

    pub fn explain(&self, error: lapin::Error) -> Error {
        match error.kind() {
            _ if error.is_amqp_soft_error() => Error::backend(error),
            ErrorKind::ChannelsLimitReached | ErrorKind::SerialisationError(_) => {
                Error::backend(error)
            }
            // The broker closed this one channel, and has put back what it held.
            ErrorKind::InvalidChannel(_) | ErrorKind::InvalidChannelState(..) if self.is_up() => {
                Error::Disconnected
            }
            _ => self.give_up(),
        }
    }

    pub async fn open_channel(&self) -> Result<Channel> {
        self.ask(self.connection.create_channel()).await
    }

    /// When this returns, the broker has put back all that the channel held.
    pub async fn close_channel(&self, channel: &Channel) -> Result<()> {
        self.ask(channel.close(REPLY_SUCCESS, "OK".into())).await
    }

    /// A channel with publisher confirms, for the caller alone.
    pub async fn borrow_channel(&self) -> Result<Borrowed<'_>> {
        let permit = self.channel_permits.acquire().await;
        let idle = lock(&self.idle_channels).pop();
        let channel = match idle.filter(|channel| channel.status().connected()) {
            Some(channel) => channel,
            None => {
                let channel = self.open_channel().await?;
                self.ask(channel.confirm_select(ConfirmSelectOptions::default()))
                    .await?;
                channel
            }
        };
        Ok(Borrowed {
            channel,
            link: self,
            _permit: permit,
        })
    }

    /// Runs what a `Drop` cannot wait for, after the chores before it.
    pub fn start_chore(&self, chore: impl Future<Output = ()> + Send + 'static) {
        let (done, finished) = oneshot::channel();
        let earlier = lock(&self.last_chore).replace(finished.shared());
        executor().spawn(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            chore.await;
            let _ = done.send(());
        });
    }

    /// Calls wait for this, so that they come after earlier drops, as they do on the fake.
    pub async fn chores_done(&self) {
        let last = lock(&self.last_chore).clone();
        if let Some(last) = last {
            let _ = last.await;
        }
    }

    pub async fn close(&self) {
        if self.is_up() && self.end.set(End::Closed).is_ok() {
            // If the broker does not answer, hanging up has the same effect on it.
            within(
                self.timeout,
                self.connection.close(REPLY_SUCCESS, "OK".into()),
            )
            .await;
        }
        hang_up(&self.socket);
    }
}

fn hang_up(socket: &OnceLock<TcpStream>) {
    if let Some(socket) = socket.get() {
        // It fails only on a socket that is down already.
        let _ = socket.shutdown(Shutdown::Both);
    }
}

/// If this is dropped and not given back, as after an error or a cancellation, the channel may
/// still have an answer coming, so it is closed.
pub(super) struct Borrowed<'a> {
    pub channel: Channel,
    link: &'a Link,
    _permit: SemaphoreGuard<'a>,
}

impl Borrowed<'_> {
    pub fn give_back(self) {
        lock(&self.link.idle_channels).push(self.channel);
    }
}
