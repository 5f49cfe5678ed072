//! A PostgreSQL server of one test's own, which demands a password.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use membroker::Uuid;

/// With characters that a URL must escape.
pub const PASSWORD: &str = "p@ss/w%rd";
const PASSWORD_IN_A_URL: &str = "p%40ss%2Fw%25rd";

pub struct Node {
    folder: PathBuf,
    server: Child,
    pub port: u16,
}

fn output_of(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program)
        .args(arguments)
        .output()
        .expect(program);
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn command(program: &str) -> Command {
    let pg_config = std::env::var("PG_CONFIG").unwrap_or_else(|_| "pg_config".to_owned());
    unprivileged(&format!(
        "{}/{program}",
        output_of(&pg_config, &["--bindir"])
    ))
}

fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

/// Starts a server, and returns once its log has these words.
fn start_until(command: &mut Command, words: &str) -> Child {
    let mut server = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(server.stderr.take().unwrap())
        .lines()
        .map_while(Result::ok);
    assert!(log.any(|line| line.contains(words)), "it did not start");
    std::thread::spawn(move || log.count());
    server
}

fn unprivileged(program: &str) -> Command {
    let mut command = Command::new(program);
    // The server refuses to run as root.
    if output_of("id", &["-u"]) == "0" {
        command.uid(output_of("id", &["-u", "postgres"]).parse().unwrap());
    }
    command.current_dir(std::env::temp_dir()).env("LC_ALL", "C");
    command
}

impl Node {
    /// `method` is how the password is sent.
    pub fn start(method: &str) -> Self {
        let folder = std::env::temp_dir().join(format!("postgres-{}", Uuid::new_v4()));
        let password = folder.with_extension("password");
        fs::write(&password, PASSWORD).unwrap();
        let mut initdb = command("initdb");
        initdb
            .args(["--no-sync", "--username=app", "--auth", method, "--pwfile"])
            .arg(&password);
        let made = initdb.arg(&folder).output().unwrap();
        fs::remove_file(password).unwrap();
        assert!(
            made.status.success(),
            "{}",
            String::from_utf8_lossy(&made.stderr)
        );

        let port = free_port();
        let mut server = command("postgres");
        server
            .args([
                "-F",
                "-h",
                "127.0.0.1",
                "-k",
                "",
                "-p",
                &port.to_string(),
                "-D",
            ])
            .arg(&folder);
        let server = start_until(&mut server, "ready to accept connections");
        Self {
            folder,
            server,
            port,
        }
    }

    pub fn url(&self) -> String {
        format!(
            "postgres://app:{PASSWORD_IN_A_URL}@127.0.0.1:{}/postgres",
            self.port
        )
    }

    pub fn url_with(&self, password: &str) -> String {
        self.url().replace(PASSWORD_IN_A_URL, password)
    }

    /// Sends the signal, and waits for the server's first process to end.
    pub fn end(&mut self, signal: &str) {
        if self.server.try_wait().unwrap().is_none() {
            let kill = format!("kill -s {signal} {}", self.server.id());
            assert!(
                Command::new("sh")
                    .args(["-c", &kill])
                    .status()
                    .unwrap()
                    .success()
            );
            self.server.wait().unwrap();
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.end("QUIT");
        let _a_process_may_still_write = fs::remove_dir_all(&self.folder);
    }
}

/// PgBouncer, in front of a node that trusts its clients.
pub struct Pooler {
    server: Child,
    port: u16,
}

impl Pooler {
    pub fn start(node: &Node) -> Self {
        let (port, file) = (free_port(), node.folder.join("pgbouncer.ini"));
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={} user=app\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nauth_type = any\nunix_socket_dir =\n",
            node.port
        );
        fs::write(&file, settings).unwrap();
        let server = start_until(unprivileged("/usr/sbin/pgbouncer").arg(file), "process up");
        Self { server, port }
    }

    pub fn url(&self) -> String {
        format!("postgres://app@127.0.0.1:{}/postgres", self.port)
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        self.server.kill().unwrap();
        self.server.wait().unwrap();
    }
}
