//! A loopback proxy in front of the broker, for breaking connections.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// The name of the proxy's threads, for tests that count the others.
pub const THREAD_NAME: &str = "proxy";
const TRANSCRIPT_BYTES: usize = 4_096;
/// The broker follows it with 22 random characters.
const CONSUMER_TAG: &[u8] = b"amq.ctag-";

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Forward,
    /// Forwards a megabyte a second, in each direction of each connection.
    Slow,
    /// Connections stay open, and nothing gets through.
    Silent,
    /// New connections are closed at once.
    Refuse,
    Stopped,
}

struct Connection {
    client: TcpStream,
    broker: TcpStream,
    link: Arc<Mutex<Link>>,
}

#[derive(Default)]
struct Link {
    stalled: bool,
    /// The first bytes that the client was sent.
    transcript: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Towards {
    Broker,
    Client,
}

struct Shared {
    mode: Mode,
    connections: Vec<Connection>,
}

pub struct Proxy {
    pub address: SocketAddr,
    shared: Arc<Mutex<Shared>>,
}

impl Proxy {
    pub fn start(host: String, port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Shared {
            mode: Mode::Forward,
            connections: Vec::new(),
        };
        let proxy = Self {
            address: listener.local_addr().unwrap(),
            shared: Arc::new(Mutex::new(shared)),
        };
        let shared = Arc::clone(&proxy.shared);
        spawn(move || {
            for client in listener.incoming().map(Result::unwrap) {
                let mut state = shared.lock().unwrap();
                match state.mode {
                    Mode::Stopped => return,
                    Mode::Refuse => continue,
                    Mode::Forward | Mode::Slow | Mode::Silent => {}
                }
                let broker = TcpStream::connect((&*host, port)).expect("no broker at AMQP_URL");
                let link = Arc::<Mutex<Link>>::default();
                for (from, to, towards) in [
                    (&client, &broker, Towards::Broker),
                    (&broker, &client, Towards::Client),
                ] {
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let (shared, link) = (Arc::clone(&shared), Arc::clone(&link));
                    spawn(move || pump(from, to, towards, &shared, &link));
                }
                state.connections.push(Connection {
                    client,
                    broker,
                    link,
                });
            }
        });
        proxy
    }

    pub fn set(&self, mode: Mode) {
        self.shared.lock().unwrap().mode = mode;
    }

    pub fn cut(&self) {
        for Connection { client, broker, .. } in self.shared.lock().unwrap().connections.drain(..) {
            let _ = (
                broker.shutdown(Shutdown::Both),
                client.shutdown(Shutdown::Both),
            );
        }
    }

    fn with_newest<T>(&self, act: impl FnOnce(&TcpStream, &mut Link) -> T) -> T {
        let shared = self.shared.lock().unwrap();
        let newest = shared.connections.last().unwrap();
        act(&newest.client, &mut newest.link.lock().unwrap())
    }

    /// Silences the connection that was made last, and no other.
    pub fn stall_newest(&self) {
        self.with_newest(|_, link| link.stalled = true);
    }

    /// Whether the newest connection's client has been sent `bytes`, early on.
    pub fn has_passed_on(&self, bytes: &[u8]) -> bool {
        self.with_newest(|_, link| find(&link.transcript, bytes).is_some())
    }

    /// Says `basic.cancel` to the consumer on the newest connection's first channel.
    pub fn cancel_consumer(&self) {
        self.with_newest(|mut client, link| {
            let tag = &link.transcript[find(&link.transcript, CONSUMER_TAG).unwrap()..][..31];
            let frame = [b"\x01\0\x01\0\0\0\x25\0\x3c\0\x1e\x1f", tag, b"\x01\xce"];
            client.write_all(&frame.concat()).unwrap();
        });
    }

    /// Does what a broker does in a resource alarm: says `connection.blocked`, and stops listening.
    pub fn block(&self, reason: &[u8; 3]) {
        let frame = [b"\x01\0\0\0\0\0\x08\0\x0a\0\x3c\x03", &reason[..], b"\xce"].concat();
        self.set(Mode::Silent);
        for connection in &mut self.shared.lock().unwrap().connections {
            connection.client.write_all(&frame).unwrap();
        }
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) {
    let thread = thread::Builder::new().name(THREAD_NAME.into());
    thread.spawn(work).unwrap();
}

fn find(bytes: &[u8], part: &[u8]) -> Option<usize> {
    bytes.windows(part.len()).position(|window| window == part)
}

fn pump(
    mut from: TcpStream,
    mut to: TcpStream,
    towards: Towards,
    shared: &Mutex<Shared>,
    link: &Mutex<Link>,
) {
    let _ = to.set_nodelay(true);
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let mode = shared.lock().unwrap().mode;
        if mode == Mode::Slow {
            thread::sleep(Duration::from_micros(length as u64));
        }
        if mode == Mode::Silent || link.lock().unwrap().stalled {
            continue;
        }
        if to.write_all(&buffer[..length]).is_err() {
            break;
        }
        let transcript = &mut link.lock().unwrap().transcript;
        if towards == Towards::Client && transcript.len() < TRANSCRIPT_BYTES {
            transcript.extend(buffer[..length].iter().take(TRANSCRIPT_BYTES));
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.set(Mode::Stopped);
        self.cut();
        // Wakes the listener, so that it sees the mode.
        let _ = TcpStream::connect(self.address);
    }
}
