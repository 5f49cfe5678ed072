//! A PostgreSQL server of one test's own, which demands a password.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use membroker::Uuid;

/// With characters that a URL must escape.
const PASSWORD: &str = "p@ss/w%rd";
const PASSWORD_IN_A_URL: &str = "p%40ss%2Fw%25rd";

pub struct Node {
    folder: PathBuf,
    server: Child,
    port: u16,
}

fn output_of(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program)
        .args(arguments)
        .output()
        .expect(program);
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn command(program: &str) -> Command {
    let mut command = Command::new(format!(
        "{}/{program}",
        output_of("pg_config", &["--bindir"])
    ));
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

        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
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
        let mut server = server.stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(server.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let node = Self {
            folder,
            server,
            port,
        };
        assert!(
            log.any(|line| line.contains("ready to accept connections")),
            "it did not start"
        );
        std::thread::spawn(move || log.count());
        node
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
