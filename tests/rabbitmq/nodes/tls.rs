//! `amqps://`, with certificates that the `openssl` command makes.

use std::path::PathBuf;
use std::process::Command;

use membroker::{Backend, Envelope, Error, QueueConfig, RabbitMqBackend, RabbitMqBackendBuilder};

use crate::harness::{RabbitMq, assert_conforms};
use crate::node::{Node, Scratch, free_port, output_of};
use crate::proxy::Proxy;
use crate::support::*;

/// Two authorities, `ca` and `stranger`, with the certificates that each has signed.
struct Certificates(Scratch);

impl Certificates {
    fn new() -> Self {
        let certificates = Self(Scratch::new());
        certificates.make("ca", "");
        certificates.make("stranger", "");
        for (name, authority) in [("server", "ca"), ("client", "ca"), ("impostor", "stranger")] {
            let leaf = "-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
            certificates.make(
                name,
                &format!("-CA {authority}.pem -CAkey {authority}.key {leaf}"),
            );
        }
        certificates
    }

    fn make(&self, name: &str, options: &str) {
        let arguments = format!(
            "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name} -keyout {name}.key \
             -out {name}.pem {options}"
        );
        let mut openssl = Command::new("openssl");
        output_of(
            openssl
                .current_dir(&self.0.0)
                .args(arguments.split_whitespace()),
        );
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.0.join(file)
    }

    fn read(&self, file: &str) -> Vec<u8> {
        std::fs::read(self.path(file)).unwrap()
    }

    /// Starts a node that shows the certificate `name`, and asks each client for one from `ca`.
    fn serve(&self, name: &str) -> TlsNode {
        let port = free_port();
        let node = Node::start(&format!(
            "listeners.ssl.local = 127.0.0.1:{port}
ssl_options.cacertfile = {}
ssl_options.certfile = {}
ssl_options.keyfile = {}
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = true",
            self.path("ca.pem").display(),
            self.path(&format!("{name}.pem")).display(),
            self.path(&format!("{name}.key")).display(),
        ));
        // The TLS listener opens after the plain one.
        node.control(&["await_startup"]);
        TlsNode { node, port }
    }

    fn identify(&self, builder: RabbitMqBackendBuilder, name: &str) -> RabbitMqBackendBuilder {
        let [certificate, key] = ["pem", "key"].map(|kind| self.read(&format!("{name}.{kind}")));
        builder.client_identity(certificate, key)
    }

    fn client(&self, address: impl std::fmt::Display) -> RabbitMqBackendBuilder {
        self.identify(secure(address), "client")
            .ca_certificate(self.read("ca.pem"))
    }
}

struct TlsNode {
    node: Node,
    port: u16,
}

fn secure(address: impl std::fmt::Display) -> RabbitMqBackendBuilder {
    RabbitMqBackend::builder(format!("amqps://guest:guest@{address}"))
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn the_conformance_suite_passes_over_mutual_tls() {
    let certificates = Certificates::new();
    let TlsNode { node, port } = certificates.serve("server");
    let fresh = async || {
        let proxy = Proxy::start("127.0.0.1".into(), port);
        let backend = certificates.client(proxy.address).connect().await.unwrap();
        RabbitMq::new(backend, proxy, node.url())
    };
    assert_conforms(fresh, &[]).await;
}

#[track_caller]
fn assert_says(error: Error, words: &str) {
    let text = error.to_string();
    let says_so = text.contains("TLS handshake failed") && text.contains(words);
    assert!(matches!(error, Error::Backend(_)) && says_so, "{text}");
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn a_bad_certificate_or_host_name_is_an_error_that_says_so_on_a_reconnect_too() {
    let certificates = Certificates::new();
    let TlsNode { node, port } = certificates.serve("server");
    let (address, ca) = (format!("127.0.0.1:{port}"), certificates.read("ca.pem"));
    let distrusting = secure(&address).ca_certificate(certificates.read("stranger.pem"));
    let impostor = certificates.identify(secure(&address), "impostor");
    for (builder, words) in [
        (secure(&address), "UnknownIssuer"),
        (distrusting, "UnknownIssuer"),
        (
            certificates.client(format!("localhost:{port}")),
            "not valid for name",
        ),
        (secure(&address).ca_certificate(&ca), "client certificate"),
        (impostor.ca_certificate(&ca), "client certificate"),
    ] {
        // The broker's refusal races with the start of AMQP, and each order must give the cause.
        for _ in 0..100 {
            assert_says(builder.clone().connect().await.unwrap_err(), words);
        }
    }
    let plain_port = certificates.client(format!("127.0.0.1:{}", node.port));
    assert!(plain_port.connect().await.is_err());

    let other = certificates.serve("impostor");
    let failing_over =
        (certificates.client(&address)).or(format!("amqps://guest:guest@127.0.0.1:{}", other.port));
    let backend = failing_over.connect().await.unwrap();
    let queue = QueueConfig::new("jobs");
    backend.declare(std::slice::from_ref(&queue)).await.unwrap();
    let mut stream = backend.consume(&queue).await.unwrap();
    drop(node);
    assert!(
        in_time(futures::StreamExt::next(&mut stream))
            .await
            .unwrap()
            .is_err()
    );
    let outcome = backend.publish(&Envelope::new("jobs", ""), None).await;
    assert_says(outcome.unwrap_err(), "UnknownIssuer");
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn without_a_ca_certificate_the_roots_of_the_system_are_trusted() {
    if let Ok(address) = std::env::var("TLS_NODE") {
        let read = |name| std::fs::read(std::env::var(name).unwrap()).unwrap();
        let builder = secure(address).client_identity(read("TLS_CERTIFICATE"), read("TLS_KEY"));
        return drop(builder.connect().await.unwrap());
    }
    // In a process of its own, since the environment names the system's roots.
    let certificates = Certificates::new();
    let server = certificates.serve("server");
    let printed = output_of(
        this_test_again()
            .env("SSL_CERT_FILE", certificates.path("ca.pem"))
            .env("TLS_CERTIFICATE", certificates.path("client.pem"))
            .env("TLS_KEY", certificates.path("client.key"))
            .env("TLS_NODE", format!("127.0.0.1:{}", server.port)),
    );
    assert!(printed.contains("1 passed"), "{printed}");
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn unusable_tls_settings_are_invalid_and_show_no_key() {
    let certificates = Certificates::new();
    let [pem, key, other_key] =
        ["client.pem", "client.key", "ca.key"].map(|f| certificates.read(f));
    let broker = crate::connection::dead_broker();
    let (address, plain) = (broker.address, format!("amqp://{}", broker.address));
    let trusting = || secure(address).ca_certificate(certificates.read("ca.pem"));
    for (builder, words) in [
        (secure(address).ca_certificate(&key), "CA certificate"),
        (trusting().client_identity(&key, &key), "client certificate"),
        (trusting().client_identity(&pem, &pem), "client key"),
        (trusting().client_identity(&pem, &other_key), "or its key"),
        (trusting().or(&plain), "not `amqps://`"),
        (
            RabbitMqBackend::builder(&plain).ca_certificate(&pem),
            "not `amqps://`",
        ),
    ] {
        let shown = format!("{builder:?}");
        let error = builder.connect().await.unwrap_err();
        assert!(
            matches!(&error, Error::Invalid(text) if text.contains(words)),
            "{error}"
        );
        let shown = format!("{shown} {error:?}");
        assert!(shown.len() < 400 && !shown.contains("BEGIN"), "{shown}");
    }
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn a_missing_mechanism_or_a_dated_certificate_gives_the_cause_and_the_cure() {
    let certificates = Certificates::new();
    certificates.make(
        "common-name",
        "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -subj /CN=127.0.0.1",
    );
    let version_1 = include_bytes!("version-1.pem");
    let key = certificates.read("client.key");
    let broker = crate::connection::dead_broker();
    let client = certificates
        .client(broker.address)
        .client_identity(version_1, key);
    let error = client.connect().await.unwrap_err();
    let says_so = error.to_string().contains("issue it again as version 3");
    assert!(matches!(error, Error::Invalid(_)) && says_so, "{error}");

    let server = certificates.serve("server");
    let external = format!("127.0.0.1:{}?auth_mechanism=external", server.port);
    let error = certificates.client(external).connect().await.unwrap_err();
    let text = error.to_string();
    let says_so = text.contains("rabbitmq_auth_mechanism_ssl") && text.contains("PLAIN");
    assert!(matches!(error, Error::Invalid(_)) && says_so, "{error}");

    std::fs::write(certificates.path("version-1.pem"), version_1).unwrap();
    for (name, words) in [
        ("common-name", "subjectAltName"),
        ("ca", "CA:FALSE"),
        ("version-1", "issue it again as version 3"),
    ] {
        let shown = certificates.read(&format!("{name}.pem"));
        std::fs::write(certificates.path("server.pem"), shown).unwrap();
        // The client refuses the certificate before it checks that the broker has its key.
        server.node.control(&["eval", "ssl:clear_pem_cache()."]);
        let client = certificates.client(format!("127.0.0.1:{}", server.port));
        assert_says(client.connect().await.unwrap_err(), words);
    }
}
