//! Opens an AMQP connection to the first node that answers.

use std::io;
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_rs::traits::Reactor;
use async_rs::util::RuntimeParts;
use async_rs::{AsyncGlobalExecutor, Runtime};
use lapin::{AsyncTcpStream, ConnectionProperties, ErrorKind};

use super::address::Address;
use super::socket::{ByteStream, Socket, SocketReactor, Traffic};
use super::tls::{Tls, TlsOptions};
use super::unreachable::{EndedAfterHandshake, Failure, MechanismNotOffered, Unreachable};
use crate::support::locking::lock;
use crate::support::racing::{Tie, within};
use crate::support::text::{Span, excerpt};
use crate::{Error, Result};

pub(crate) struct Dialer {
    nodes: Vec<Address>,
    /// The node that answered last, where the next attempt begins.
    preferred: AtomicUsize,
    tls: Option<Tls>,
    connection_name: String,
}

/// An open connection, with the means to watch it and to end it.
pub(crate) struct Transport {
    pub amqp: lapin::Connection,
    pub traffic: Traffic,
    pub timeout: Duration,
    pub socket: SocketHandle,
}

/// A second handle on lapin's socket. Shutting it down is the only way to end a connection whose
/// peer does not answer, and it wakes everything that waits on that connection.
pub(crate) struct SocketHandle(TcpStream);

impl SocketHandle {
    pub fn shut_down(&self) {
        // It fails only on a socket that is down already.
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

impl Drop for SocketHandle {
    fn drop(&mut self) {
        self.shut_down();
    }
}

impl Dialer {
    pub fn new(uris: &[String], tls: &TlsOptions, connection_name: String) -> Result<Self> {
        let nodes = uris.iter().map(|uri| Address::parse(uri));
        let nodes = nodes.collect::<Result<Vec<_>>>()?;
        let wants_tls = tls.are_set() || nodes.iter().any(Address::asks_for_tls);
        let tls = wants_tls.then(|| Tls::new(tls)).transpose()?;
        if let Some(plain) = (nodes.iter()).find(|node| wants_tls && !node.asks_for_tls()) {
            return Err(Error::Invalid(format!(
                "TLS was asked for, but the URI of {plain} starts with `amqp://`, not `amqps://`"
            )));
        }
        Ok(Self {
            nodes,
            preferred: AtomicUsize::new(0),
            tls,
            connection_name,
        })
    }

    pub fn nodes(&self) -> impl Iterator<Item = String> {
        self.nodes.iter().map(Address::to_string)
    }

    /// `purpose` follows the connection's name, for the operator.
    pub async fn dial(&self, purpose: &str) -> Result<Transport, Unreachable> {
        let mut failures = Vec::new();
        let first = self.preferred.load(Relaxed);
        for index in (first..self.nodes.len()).chain(0..first) {
            let node = &self.nodes[index];
            let traffic = Traffic::default();
            let opening = self.open(node, purpose, traffic.clone());
            let opened = within(node.timeout, Tie::WorkWins, opening).await;
            match opened.unwrap_or_else(|| Err(no_answer(node.timeout))) {
                Ok(transport) => {
                    self.preferred.store(index, Relaxed);
                    return Ok(transport);
                }
                Err(cause) => failures.push(Failure {
                    node: node.to_string(),
                    cause: unoffered_mechanism(node, &traffic).unwrap_or(cause),
                }),
            }
        }
        Err(Unreachable(failures))
    }

    async fn open(
        &self,
        node: &Address,
        purpose: &str,
        traffic: Traffic,
    ) -> lapin::Result<Transport> {
        let (host, port) = (&node.uri.authority.host, node.uri.authority.port);
        let runtime = Runtime::async_global_executor();
        let peer = runtime.to_socket_addrs((host.clone(), port));
        // So that one silent address of a host does not use up the time for the others.
        let per_address = Some(node.timeout / 2);
        let tcp = (runtime.tcp_connect_with_timeouts(peer, per_address, None)).await?;
        let handle = SocketHandle(tcp.get_ref().try_clone()?);

        let mut stream: Box<dyn ByteStream> = Box::new(tcp);
        if let Some(tls) = &self.tls {
            stream = tls.secure(host, stream).await?;
        }
        let socket = Mutex::new(Some(Socket::new(stream, traffic.clone())));
        let hand_over = async move |_, _| match lock(&socket).take() {
            Some(socket) => Ok(AsyncTcpStream::Plain(socket)),
            None => Err(io::Error::from(io::ErrorKind::ConnectionAborted).into()),
        };
        // Named outright: lapin's default turns into tokio if any crate enables that feature.
        let runtime = Runtime::new(RuntimeParts::new(AsyncGlobalExecutor, SocketReactor));
        let name = format!("{} ({purpose})", self.connection_name);
        let properties = ConnectionProperties::default().with_connection_name(name.into());
        let opening =
            lapin::Connection::connector(node.uri.clone(), runtime, hand_over, properties);
        Ok(Transport {
            amqp: opening
                .await
                .map_err(|error| self.explain(error, &traffic))?,
            traffic,
            timeout: node.timeout,
            socket: handle,
        })
    }

    /// In TLS 1.3 the broker judges the client's certificate once the client has finished its part
    /// of the handshake, and the reset that follows can overtake the alert that gives the reason.
    fn explain(&self, error: lapin::Error, traffic: &Traffic) -> lapin::Error {
        let cause = match error.kind() {
            // A broker that has begun to speak AMQP has accepted the certificate.
            _ if self.tls.is_none() || traffic.offered_mechanisms().is_some() => return error,
            ErrorKind::IOError(cause) => Arc::clone(cause),
            // The socket failed before lapin had begun to speak, and lapin kept no cause.
            ErrorKind::InvalidConnectionState(_) | ErrorKind::InvalidChannelState(..) => {
                Arc::new(io::ErrorKind::ConnectionReset.into())
            }
            _ => return error,
        };
        io::Error::other(EndedAfterHandshake(cause)).into()
    }
}

/// A broker that is asked for a mechanism that it lacks gives no reason, and hangs up.
fn unoffered_mechanism(node: &Address, traffic: &Traffic) -> Option<lapin::Error> {
    let wanted = node.uri.query.auth_mechanism.unwrap_or_default().name();
    let offered = Vec::from_iter(traffic.offered_mechanisms()?.split_whitespace());
    if offered.contains(&wanted) {
        return None;
    }
    let offered = excerpt(offered.join(", "), 100);
    Some(io::Error::other(MechanismNotOffered { wanted, offered }).into())
}

fn no_answer(timeout: Duration) -> lapin::Error {
    let text = format!("no answer in {}", Span(timeout));
    io::Error::new(io::ErrorKind::TimedOut, text).into()
}
