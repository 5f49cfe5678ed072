//! A connection to the server, which blocks the thread.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::{Duration, Instant};

use bytes::{Buf, BytesMut};
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use super::messages::Frame;
use crate::proxy::server::PATIENCE;

const READ_BYTES: usize = 64 * 1_024;

/// It reads while it writes, since the server may answer the start of a long request before it has
/// taken the rest.
pub(super) struct Wire {
    socket: TcpStream,
    poll: Poll,
    events: Events,
    pub server: SocketAddr,
    /// What is put here is sent by the next wait for a message.
    pub unsent: BytesMut,
    received: BytesMut,
    scratch: Box<[u8]>,
}

impl Wire {
    pub fn connect(server: impl ToSocketAddrs) -> io::Result<Self> {
        let mut connected = Err(io::Error::other("its host has no address"));
        for address in server.to_socket_addrs()? {
            connected =
                connected.or_else(|_| std::net::TcpStream::connect_timeout(&address, PATIENCE));
        }
        let socket = connected?;
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        let (server, poll) = (socket.peer_addr()?, Poll::new()?);
        let mut socket = TcpStream::from_std(socket);
        (poll.registry()).register(
            &mut socket,
            Token(0),
            Interest::READABLE | Interest::WRITABLE,
        )?;
        Ok(Self {
            socket,
            poll,
            events: Events::with_capacity(2),
            server,
            unsent: BytesMut::new(),
            received: BytesMut::new(),
            scratch: vec![0; READ_BYTES].into(),
        })
    }

    /// The next message, or `None` if the server has been silent for `wait`.
    pub fn next_within(&mut self, wait: Duration) -> io::Result<Option<Frame>> {
        let mut deadline = None;
        loop {
            if let Some(frame) = Frame::take(&mut self.received)? {
                return Ok(Some(frame));
            }
            let has_more_to_write = self.write() && !self.unsent.is_empty();
            if self.read()? || has_more_to_write {
                deadline = None;
                continue;
            } else if wait.is_zero() {
                return Ok(None);
            }
            let now = Instant::now();
            let left = deadline
                .get_or_insert(now + wait)
                .saturating_duration_since(now);
            if left.is_zero() {
                return Ok(None);
            }
            match self.poll.poll(&mut self.events, Some(left)) {
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
    }

    pub fn next(&mut self) -> io::Result<Frame> {
        let silent = || format!("it said nothing for {}s", PATIENCE.as_secs());
        self.next_within(PATIENCE)?
            .ok_or_else(|| io::Error::new(ErrorKind::TimedOut, silent()))
    }

    /// Whether the connection is open, and the server has said nothing that is still unread.
    pub fn is_quiet(&mut self) -> bool {
        self.received.is_empty() && matches!(self.read(), Ok(false))
    }

    /// Waits for the server to close the connection. It does that only once it has let go of all.
    pub fn wait_for_the_end(&mut self) -> io::Result<()> {
        loop {
            match self.next() {
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::TimedOut => return Err(error),
                Err(_) => return Ok(()),
            }
        }
    }

    pub fn stop_writing(&mut self) {
        self.unsent.clear();
        let _closed_already = self.socket.shutdown(std::net::Shutdown::Write);
    }

    /// Says whether anything was sent.
    pub fn write(&mut self) -> bool {
        if self.unsent.is_empty() {
            return false;
        }
        match self.socket.write(&self.unsent) {
            Ok(count) => self.unsent.advance(count),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
            // The read that follows finds out why, and gets the server's last words first.
            Err(_) => self.unsent.clear(),
        }
        true
    }

    /// Says whether anything came.
    fn read(&mut self) -> io::Result<bool> {
        match self.socket.read(&mut self.scratch) {
            Ok(0) => Err(io::Error::new(
                ErrorKind::UnexpectedEof,
                "it closed the connection",
            )),
            Ok(count) => {
                self.received.extend_from_slice(&self.scratch[..count]);
                Ok(true)
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            Err(error) => Err(error),
        }
    }
}
