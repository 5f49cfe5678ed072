//! The byte stream under lapin, which notes whether data moves.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use async_rs::AsyncIO;
use async_rs::traits::Reactor;
use futures::{AsyncRead, AsyncWrite, Stream};
use lapin::protocol::connection::AMQPMethod;
use lapin::protocol::{AMQPClass, parse_class};

const FRAME_HEADER_BYTES: usize = 7;
const HEARTBEAT_FRAME: &[u8] = b"\x08\0\0\0\0\0\0\xce";

/// TCP, or TLS over it.
pub(crate) trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> ByteStream for T {}

/// What has been seen of the peer.
#[derive(Clone, Default)]
pub(crate) struct Traffic(Arc<Seen>);

#[derive(Default)]
struct Seen {
    /// Whether it has sent or taken data, heartbeats aside.
    data: AtomicBool,
    /// The ways to log in that its first frame offers. Lapin does not pass them on.
    mechanisms: OnceLock<Option<String>>,
}

impl Traffic {
    fn note(&self) {
        self.0.data.store(true, Relaxed);
    }

    fn note_input(&self, bytes: &[u8]) {
        self.0.mechanisms.get_or_init(|| mechanisms_in(bytes));
        if bytes != HEARTBEAT_FRAME {
            self.note();
        }
    }

    pub fn seen_since_last_asked(&self) -> bool {
        self.0.data.swap(false, Relaxed)
    }

    pub fn offered_mechanisms(&self) -> Option<&str> {
        self.0.mechanisms.get()?.as_deref()
    }
}

/// `None` unless `bytes` hold a whole `connection.start`.
fn mechanisms_in(bytes: &[u8]) -> Option<String> {
    match parse_class(bytes.get(FRAME_HEADER_BYTES..)?).ok()?.1 {
        AMQPClass::Connection(AMQPMethod::Start(start)) => Some(start.mechanisms.to_string()),
        _ => None,
    }
}

pub(crate) struct Socket {
    stream: Box<dyn ByteStream>,
    traffic: Traffic,
    /// A write shows that the peer is there only if it had to wait for room in the buffer.
    was_full: bool,
}

impl Socket {
    pub fn new(stream: Box<dyn ByteStream>, traffic: Traffic) -> Self {
        Self {
            stream,
            traffic,
            was_full: false,
        }
    }

    fn note_output<T>(&mut self, polled: Poll<T>) -> Poll<T> {
        if self.was_full && polled.is_ready() {
            self.traffic.note();
        }
        self.was_full = polled.is_pending();
        polled
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let length = ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.traffic.note_input(&buffer[..length]);
        Poll::Ready(Ok(length))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let polled = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.note_output(polled)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.stream).poll_flush(cx);
        // TCP's flush is always ready, which says nothing about the peer.
        self.was_full |= polled.is_pending();
        polled
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_close(cx)
    }
}

/// Lapin takes the type of its stream from a reactor. This one names [`Socket`], and lends lapin
/// its timers. Lapin is handed a socket that is open, and so never asks for one.
#[derive(Clone, Debug)]
pub(crate) struct SocketReactor;

impl Reactor for SocketReactor {
    type TcpStream = Socket;
    type Sleep = <AsyncIO as Reactor>::Sleep;

    fn sleep(&self, duration: Duration) -> Self::Sleep {
        AsyncIO.sleep(duration)
    }

    fn interval(&self, period: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        AsyncIO.interval(period)
    }

    fn register<H>(
        &self,
        _: H,
    ) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
        Err::<Socket, _>(io::ErrorKind::Unsupported.into())
    }

    fn tcp_connect_addr(
        &self,
        _: SocketAddr,
    ) -> impl Future<Output = io::Result<Socket>> + Send + 'static {
        std::future::ready(Err(io::ErrorKind::Unsupported.into()))
    }
}
