//! Which server a connection string means, and whom a proxy lets in.

use std::process::Command;

use membroker::Uuid;
use membroker::proxy::{self, Proxy};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use url::Url;

use crate::drivers::Driver;
use crate::node::{Node, PASSWORD, Pooler};
use crate::support::*;

const WHO_AND_WHERE: &str = "select concat_ws(' ', user, current_database(), inet_server_port(), \
                             current_setting('application_name'))";

/// Gives what the driver sees, which is the same with and without a proxy.
fn assert_means_the_same(driver: Driver, text: &str) -> String {
    let ask = async |url: &str| driver.connect(url).await?.text(WHO_AND_WHERE).await;
    let db = Proxy::postgres("db", text).unwrap();
    let through_the_proxy = proxy::block_on(async { ask(&db.url()).await }).unwrap();
    assert_eq!(
        through_the_proxy,
        in_real_time(ask(text)).unwrap(),
        "{text}"
    );
    through_the_proxy
}

/// Bound, so that nothing else gets the port, but not listening.
fn closed_port() -> (TcpSocket, u16) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}

#[test]
fn each_form_of_connection_string_means_what_it_means_to_a_driver_that_takes_it() {
    use Driver::*;
    let (node, (_socket, closed)) = (Node::start("scram-sha-256"), closed_port());
    let roles = "create role hash superuser login password 'a#b?c'; create role at superuser login password 'a@b';
                 create role \"two words\" superuser login password 'a b'; create role plus superuser login password 'a+b'";
    run_directly(&node.url().parse().unwrap(), roles);
    let port = node.port;
    for (driver, text) in [
        (
            TokioPostgres,
            format!(
                "host=127.0.0.1 port = {port} user='two words' password=a\\ b dbname=postgres application_name='it\\'s'"
            ),
        ),
        (
            TokioPostgres,
            format!("postgresql://plus:a+b@127.0.0.1:{closed},127.0.0.1:{port}/postgres"),
        ),
        (
            TokioPostgres,
            format!("postgres://hash:a#b?c@127.0.0.1:{port}/postgres"),
        ),
        (
            TokioPostgres,
            format!(
                "postgres://127.0.0.1:{port}/postgres?user=plus&password=a+b&application_name=c+d"
            ),
        ),
        (
            Sqlx,
            format!(
                "postgres://127.0.0.1:{port}/postgres?user=two+words&password=a+b&application_name=c+d"
            ),
        ),
        (Sqlx, format!("postgres://at:a@b@127.0.0.1:{port}/postgres")),
        (
            Sqlx,
            format!(
                "postgres://plus@localhost:{closed}/no?password=a%2Bb&port={port}&dbname=template1&hostaddr=127.0.0.1"
            ),
        ),
    ] {
        assert_means_the_same(driver, &text);
    }
}

#[test]
fn the_variables_and_the_password_file_fill_in_what_the_url_leaves_out() {
    const NAME: &str =
        "logins::the_variables_and_the_password_file_fill_in_what_the_url_leaves_out";
    if let Ok(url) = std::env::var("URL_FOR_THE_CHILD") {
        return println!("{}", assert_means_the_same(Driver::Sqlx, &url));
    }
    let node = Node::start("scram-sha-256");
    let (port, file) = (
        node.port.to_string(),
        std::env::temp_dir().join(Uuid::new_v4().to_string()),
    );
    std::fs::write(
        &file,
        format!("*:1:*:*:wrong\n127.0.0.1:{port}:*:app:{PASSWORD}\n"),
    )
    .unwrap();
    std::fs::set_permissions(&file, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
    let found = format!("app template1 {port}");
    for (url, variables, expected) in [
        (
            "postgres://app@127.0.0.1",
            &[("PGPASSWORD", PASSWORD)][..],
            &*found,
        ),
        (
            "postgres://",
            &[
                ("PGHOST", "127.0.0.1"),
                ("PGUSER", "app"),
                ("PGPASSFILE", file.to_str().unwrap()),
            ],
            &found,
        ),
        (
            "postgres://app@localhost",
            &[("PGHOSTADDR", "127.0.0.1"), ("PGPASSWORD", PASSWORD)],
            &found,
        ),
        (
            "postgres://app@127.0.0.1",
            &[("PGSSLMODE", "require")],
            "Unset `PGSSLMODE`",
        ),
        (
            "postgres://app@127.0.0.1",
            &[("PGSERVICE", "shop")],
            "`PGSERVICE`",
        ),
        (
            "postgres://app@127.0.0.1",
            &[("PGPORT", "x")],
            "invalid port",
        ),
    ] {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child
            .args(["--exact", NAME, "--nocapture"])
            .env("URL_FOR_THE_CHILD", url);
        child
            .env("PGPORT", &port)
            .env("PGDATABASE", "template1")
            .envs(variables.iter().copied());
        let output = child.output().unwrap();
        assert_mentions(
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()),
            &[expected],
        );
    }
    std::fs::remove_file(file).unwrap();
}

#[test]
fn a_client_gets_in_with_what_the_server_would_take_and_the_real_password_is_shown_nowhere() {
    for (method, is_wrong_refused) in [("scram-sha-256", true), ("trust", false)] {
        let node = Node::start(method);
        run_directly(
            &node.url().parse().unwrap(),
            "create role other login password 'theirs'",
        );
        let db = Proxy::postgres("db", &node.url()).unwrap();
        let real: Url = node.url().parse().unwrap();
        proxy::block_on(async {
            let own: Url = db.url().parse().unwrap();
            assert!(own.host_str() == Some("127.0.0.1") && own.password() != real.password());
            assert!(!format!("{db:?}").contains(PASSWORD));
            for (user, password, is_right) in [
                ("app", own.password(), true),
                ("app", real.password(), true),
                ("other", Some("theirs"), true),
                ("app", Some("wrong"), false),
                ("app", None, false),
                ("other", own.password(), false),
            ] {
                let mut url = own.clone();
                url.set_username(user)
                    .and(url.set_password(password))
                    .unwrap();
                for driver in Driver::BOTH {
                    let seen = async {
                        driver
                            .connect(url.as_str())
                            .await?
                            .text("select user::text")
                            .await
                    };
                    match (seen.await, is_right || !is_wrong_refused) {
                        (seen, true) => assert_eq!(seen.unwrap(), user),
                        (seen, false) => assert_mentions(seen.unwrap_err(), &["password"]),
                    }
                }
            }
        });
        let found = replay("none", async |run| {
            spawn(&run, &db, |url, _| async move {
                let _refused = Driver::Sqlx.connect(&url.replace("app:", "nobody:")).await;
                Err("nothing was done".to_owned())
            })
            .await;
            Ok(())
        });
        assert_mentions(found.unwrap_err(), &["`p` on db#1: a login -> error 28"]);
    }
}

#[test]
fn a_pooler_in_front_of_the_server_is_refused_when_the_proxy_is_made() {
    let node = Node::start("trust");
    let pooler = Pooler::start(&node);
    for made in [
        Proxy::postgres("db", &pooler.url()),
        Proxy::temporary_postgres("db", &pooler.url()),
    ] {
        assert_mentions(made.unwrap_err(), &["PgBouncer", "the server itself"]);
    }
}

#[test]
fn a_client_that_asks_for_a_later_protocol_is_offered_3_0_and_goes_on() -> Outcome {
    let db = temporary()?;
    proxy::block_on(async {
        let url: Url = db.url().parse()?;
        let mut socket = TcpStream::connect(("127.0.0.1", url.port().unwrap())).await?;
        let start = format!(
            "\0\x03\0\x02user\0{}\0database\0{}\0_pq_.x\0on\0\0",
            url.username(),
            &url.path()[1..]
        );
        socket
            .write_all(&[&(4 + start.len() as u32).to_be_bytes(), start.as_bytes()].concat())
            .await?;
        let mut answer = [0; 21];
        socket.read_exact(&mut answer).await?;
        assert_eq!(&answer, b"v\0\0\0\x13\0\x03\0\0\0\0\0\x01_pq_.x\0R");
        Ok(())
    })
}
