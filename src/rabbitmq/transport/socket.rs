//! The byte stream under lapin, which notes whether data moves.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use async_rs::AsyncIO;
use async_rs::traits::Reactor;
use futures::{AsyncRead, AsyncWrite, Stream};

const HEARTBEAT_FRAME: &[u8] = b"\x08\0\0\0\0\0\0\xce";

/// TCP, or TLS over it.
pub(crate) trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> ByteStream for T {}

/// Whether the peer has sent or taken data, heartbeats aside.
#[derive(Clone, Default)]
pub(crate) struct Traffic(Arc<AtomicBool>);

impl Traffic {
    fn note(&self) {
        self.0.store(true, Relaxed);
    }

    pub fn seen_since_last_asked(&self) -> bool {
        self.0.swap(false, Relaxed)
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
        if buffer[..length] != *HEARTBEAT_FRAME {
            self.traffic.note();
        }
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
