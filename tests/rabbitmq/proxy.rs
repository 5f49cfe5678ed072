//! A loopback proxy in front of the broker, for breaking connections.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// The name of the proxy's threads, for tests that count the others.
pub const THREAD_NAME: &str = "proxy";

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
                for (from, to) in [(&client, &broker), (&broker, &client)] {
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let shared = Arc::clone(&shared);
                    spawn(move || pump(from, to, &shared));
                }
                state.connections.push(Connection { client, broker });
            }
        });
        proxy
    }

    pub fn set(&self, mode: Mode) {
        self.shared.lock().unwrap().mode = mode;
    }

    pub fn cut(&self) {
        for Connection { client, broker } in self.shared.lock().unwrap().connections.drain(..) {
            let _ = (
                broker.shutdown(Shutdown::Both),
                client.shutdown(Shutdown::Both),
            );
        }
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

fn pump(mut from: TcpStream, mut to: TcpStream, shared: &Mutex<Shared>) {
    let _ = to.set_nodelay(true);
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let mode = shared.lock().unwrap().mode;
        if mode == Mode::Slow {
            thread::sleep(Duration::from_micros(length as u64));
        }
        if mode != Mode::Silent && to.write_all(&buffer[..length]).is_err() {
            break;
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
