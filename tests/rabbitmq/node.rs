//! RabbitMQ nodes of a test's own, on the loopback, which it may kill, block or damage.
//!
//! `RABBITMQ_BIN` names the directory of `rabbitmq-server` and `rabbitmqctl`. The default is Debian's.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

use membroker::{RabbitMqBackend, Uuid};

const BOOT_PATIENCE: Duration = Duration::from_secs(180);

/// Below the ports that the system hands out by itself, so that none is taken while a node is down.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + (std::process::id() % 100) as u16 * 100;
    let mut ports = std::iter::repeat_with(|| first + TAKEN.fetch_add(1, Ordering::Relaxed));
    (ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())).unwrap()
}

/// A child process that is killed when this is dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// A directory that is deleted when this is dropped, unless a failure needs the logs in it.
pub struct Scratch(pub PathBuf);

impl Scratch {
    pub fn new() -> Self {
        let path = std::env::temp_dir().join(format!("membroker-{}", Uuid::new_v4().simple()));
        fs::create_dir(&path).unwrap();
        Self(path)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        match std::thread::panicking() {
            true => eprintln!("kept {}", self.0.display()),
            false => drop(fs::remove_dir_all(&self.0)),
        }
    }
}

/// Runs `command` to its end, and gives what it printed.
pub fn output_of(command: &mut Command) -> String {
    let output = (command.output()).unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {complaint}");
    String::from_utf8(output.stdout).unwrap()
}

/// What the nodes of one cluster share: Erlang's port mapper, and a home with its cookie.
struct Host {
    _port_mapper: Process,
    port_mapper_port: u16,
    home: Scratch,
}

fn program(name: &str) -> Command {
    let bin = std::env::var("RABBITMQ_BIN").unwrap_or_else(|_| "/usr/lib/rabbitmq/bin".into());
    let mut command = Command::new(name);
    command.env("PATH", format!("{bin}:{}", std::env::var("PATH").unwrap()));
    command
}

impl Host {
    fn start() -> Arc<Self> {
        let port = free_port();
        let mut epmd = program("epmd");
        epmd.args(["-address", "127.0.0.1", "-port", &port.to_string()]);
        // It complains of each probe of its port.
        epmd.stderr(Stdio::null());
        let port_mapper = Process(epmd.spawn().expect("Erlang's epmd is not installed"));
        wait_for_port(port, || true);
        Arc::new(Self {
            _port_mapper: port_mapper,
            port_mapper_port: port,
            home: Scratch::new(),
        })
    }
}

fn wait_for_port(port: u16, mut is_running: impl FnMut() -> bool) {
    let start = Instant::now();
    while TcpStream::connect(("127.0.0.1", port)).is_err() {
        assert!(is_running(), "the node has exited: see its log");
        assert!(start.elapsed() < BOOT_PATIENCE, "nothing listens on {port}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub struct Node {
    process: Option<Process>,
    pub port: u16,
    distribution_port: u16,
    host: Arc<Host>,
}

impl Node {
    /// `settings` are lines of `rabbitmq.conf`.
    pub fn start(settings: &str) -> Self {
        Self::start_on(Host::start(), settings)
    }

    pub fn cluster_of_three() -> [Self; 3] {
        let first = Self::start("");
        let [second, third] = [(); 2].map(|()| {
            let node = Self::start_on(Arc::clone(&first.host), "");
            node.control(&["stop_app"]);
            node.control(&["join_cluster", &first.name()]);
            node.control(&["start_app"]);
            node
        });
        [first, second, third]
    }

    fn start_on(host: Arc<Host>, settings: &str) -> Self {
        let mut node = Self {
            process: None,
            port: free_port(),
            distribution_port: free_port(),
            host,
        };
        let listener = format!("listeners.tcp.local = 127.0.0.1:{}", node.port);
        fs::write(node.file("conf"), format!("{listener}\n{settings}\n")).unwrap();
        fs::write(node.file("plugins"), "[].").unwrap();
        fs::write(node.file("env"), "").unwrap();
        node.restart();
        node
    }

    fn name(&self) -> String {
        format!("node{}@localhost", self.port)
    }

    fn file(&self, extension: &str) -> PathBuf {
        (self.host.home.0).join(format!("{}.{extension}", self.port))
    }

    fn command(&self, name: &str) -> Command {
        let mut command = program(name);
        command
            .current_dir(&self.host.home.0)
            .env("HOME", &self.host.home.0)
            .env("ERL_EPMD_PORT", self.host.port_mapper_port.to_string())
            .env("ERL_EPMD_ADDRESS", "127.0.0.1")
            .env("ERL_FLAGS", "-kernel inet_dist_use_interface {127,0,0,1}")
            // Erlang spins while it waits, which starves the other nodes on a small machine.
            .env(
                "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS",
                "+sbwt none +sbwtdcpu none +sbwtdio none",
            )
            .env("RABBITMQ_NODENAME", self.name())
            .env("RABBITMQ_DIST_PORT", self.distribution_port.to_string())
            .env("RABBITMQ_CONFIG_FILE", self.file("conf"))
            .env("RABBITMQ_CONF_ENV_FILE", self.file("env"))
            .env("RABBITMQ_ENABLED_PLUGINS_FILE", self.file("plugins"))
            .env("RABBITMQ_MNESIA_BASE", self.file("data"))
            .env("RABBITMQ_LOG_BASE", self.file("logs"));
        command
    }

    pub fn restart(&mut self) {
        self.kill();
        let output = File::create(self.file("out")).unwrap();
        let mut server = self.command("rabbitmq-server");
        // The script then becomes the node, so the child's id is the one to kill. The node also
        // ends by itself when its input does, so it cannot outlive this process.
        (server
            .env("RABBITMQ_ALLOW_INPUT", "1")
            .stdin(Stdio::piped()))
        .stderr(output.try_clone().unwrap())
        .stdout(output);
        let child = server.spawn().expect("no rabbitmq-server in RABBITMQ_BIN");
        let process = self.process.insert(Process(child));
        wait_for_port(self.port, || process.0.try_wait().unwrap().is_none());
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// As a paused virtual machine is: its connections stay open, and it answers nothing.
    pub fn freeze_for(&self, duration: Duration) {
        let id = self.process.as_ref().unwrap().0.id();
        let signal =
            |name| output_of(Command::new("sh").args(["-c", &format!("kill -{name} {id}")]));
        signal("STOP");
        std::thread::sleep(duration);
        signal("CONT");
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.file("logs").join(format!("{}.log", self.name()))).unwrap()
    }

    /// Runs `rabbitmqctl`.
    pub fn control(&self, arguments: &[&str]) -> String {
        let mut control = self.command("rabbitmqctl");
        output_of(
            control
                .args(["--silent", "--node", &self.name()])
                .args(arguments),
        )
    }

    pub fn url(&self) -> String {
        self.url_for("guest")
    }

    /// The password is the user's name.
    pub fn url_for(&self, user: &str) -> String {
        format!("amqp://{user}:{user}@127.0.0.1:{}", self.port)
    }

    pub async fn connect(&self) -> RabbitMqBackend {
        RabbitMqBackend::connect(&self.url()).await.unwrap()
    }
}
