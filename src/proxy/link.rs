//! A client's socket, and the bytes that may still be on their way through it.
//!
//! A small message is delivered as it is sent. A long one is not, even on the loopback: TCP paces it,
//! and waits for acknowledgements. Both ends then look idle, and the clock must not jump.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::{SockRef, Socket};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use crate::support::locking::lock;

/// From this many bytes in one direction, they are a long message.
const BULK_BYTES: usize = 4_096;
/// Before the clock moves, the runtime waits one pause for each this many bytes of such messages.
const BYTES_PER_PAUSE: usize = 16 * 1_024;
const PAUSE: Duration = Duration::from_micros(250);
/// A quarter of a second, which outlasts a delayed acknowledgement and a retransmission.
const MOST_PAUSES: usize = 1_000;

#[derive(Default)]
struct Tally {
    bytes: usize,
    /// Since the last of those bytes.
    pauses: usize,
    /// Alive until the request that comes in short pieces is answered.
    trickle: Weak<()>,
    /// The sockets to which long messages have been written.
    senders: Vec<Weak<Socket>>,
}

impl Tally {
    fn is_under_way(&self) -> io::Result<bool> {
        for sender in self.senders.iter().filter_map(Weak::upgrade) {
            if has_unsent_bytes(&sender)? {
                return Ok(true);
            }
        }
        Ok(self.trickle.strong_count() > 0)
    }
}

/// On a busy machine, the system can take many milliseconds to send the rest.
#[cfg(target_os = "linux")]
fn has_unsent_bytes(socket: &Socket) -> io::Result<bool> {
    use std::os::fd::AsRawFd;

    let (mut poll, mut events) = (mio::Poll::new()?, mio::Events::with_capacity(1));
    let descriptor = socket.as_raw_fd();
    let source = &mut mio::unix::SourceFd(&descriptor);
    // With this mark it is writable only once all has been sent.
    socket.set_tcp_notsent_lowat(1)?;
    let polled = (poll.registry())
        .register(source, mio::Token(0), mio::Interest::WRITABLE)
        .and_then(|()| poll.poll(&mut events, Some(Duration::ZERO)));
    socket.set_tcp_notsent_lowat(0)?;
    polled.map(|()| events.is_empty())
}

/// Other systems cannot be asked, so the pauses must do.
#[cfg(not(target_os = "linux"))]
fn has_unsent_bytes(_: &Socket) -> io::Result<bool> {
    Ok(false)
}

/// The long messages of all of a scope's sockets, if there have been any since the clock was last free.
#[derive(Clone, Default)]
pub(super) struct Bulk(Arc<Mutex<Option<Tally>>>);

impl Bulk {
    fn with_the_tally<T>(&self, act: impl FnOnce(&mut Tally) -> T) -> T {
        act(lock(&self.0).get_or_insert_default())
    }

    fn count(&self, bytes: usize) {
        self.with_the_tally(|it| (it.bytes, it.pauses) = (it.bytes.saturating_add(bytes), 0));
    }

    fn watch(&self, sender: &Arc<Socket>) {
        let sender = Arc::downgrade(sender);
        self.with_the_tally(|tally| {
            tally.senders.retain(|other| !other.ptr_eq(&sender));
            tally.senders.push(sender);
        });
    }

    fn begin_a_trickle(&self) -> Arc<()> {
        self.with_the_tally(|tally| {
            let trickle = tally.trickle.upgrade().unwrap_or_default();
            (tally.trickle, tally.pauses) = (Arc::downgrade(&trickle), 0);
            trickle
        })
    }

    /// Blocks for a moment if more may still arrive, and says whether it has.
    pub fn pause(&self) -> io::Result<bool> {
        let slot = &mut *lock(&self.0);
        let Some(tally) = slot else {
            return Ok(false);
        };
        let has_waited = tally.pauses >= tally.bytes.div_ceil(BYTES_PER_PAUSE);
        if tally.pauses >= MOST_PAUSES || (has_waited && !tally.is_under_way()?) {
            *slot = None;
            return Ok(false);
        }
        tally.pauses += 1;
        std::thread::sleep(PAUSE);
        Ok(true)
    }
}

/// Dropping it resets the connection.
pub(super) struct Link {
    socket: TcpStream,
    bulk: Bulk,
    /// Something has been read since the last write, which would have acknowledged it.
    owes_an_ack: bool,
    /// Since the last write. A client with a small buffer sends a long message in short pieces.
    bytes_read: usize,
    trickle: Option<Arc<()>>,
    /// A second handle on the socket, from the first long message that is written.
    watched: Option<Arc<Socket>>,
}

impl Link {
    pub fn new(socket: TcpStream, bulk: &Bulk) -> io::Result<Self> {
        // A reset leaves no port waiting for a minute.
        socket.set_zero_linger()?;
        socket.set_nodelay(true)?;
        let bulk = bulk.clone();
        Ok(Self {
            socket,
            bulk,
            owes_an_ack: false,
            bytes_read: 0,
            trickle: None,
            watched: None,
        })
    }

    /// A reset could overtake what has been written, so this waits for the client to close first.
    pub async fn close_gently(mut self) {
        // A client that has closed already is reset, so that its port is free at once.
        let has_closed = matches!(self.socket.try_read(&mut [0]), Ok(0));
        if !has_closed && tokio::io::AsyncWriteExt::shutdown(&mut self).await.is_ok() {
            let _closed_either_way = tokio::io::copy(&mut self, &mut tokio::io::sink()).await;
        }
    }
}

impl AsyncRead for Link {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        if Pin::new(&mut self.socket)
            .poll_read(cx, buffer)?
            .is_pending()
        {
            // A client without `TCP_NODELAY` holds its next bytes back until the last are acknowledged,
            // which the system would do only after some real time.
            if std::mem::take(&mut self.owes_an_ack) {
                #[cfg(target_os = "linux")]
                self.socket.set_quickack(true)?;
            }
            return Poll::Pending;
        }
        self.owes_an_ack = true;
        let read = buffer.filled().len() - before;
        self.bytes_read += read;
        if read >= BULK_BYTES {
            self.bulk.count(read);
        } else if self.bytes_read >= BULK_BYTES && read > 0 {
            // Pieces this short can be far apart.
            self.trickle = Some(self.bulk.begin_a_trickle());
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Link {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.socket).poll_write(cx, bytes))?;
        if written >= BULK_BYTES {
            let watched = match self.watched.take() {
                Some(watched) => watched,
                None => Arc::new(SockRef::from(&self.socket).try_clone()?),
            };
            self.bulk.count(written);
            self.bulk.watch(&watched);
            self.watched = Some(watched);
        }
        if written > 0 {
            (self.owes_an_ack, self.bytes_read, self.trickle) = (false, 0, None);
        }
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
