//! Messages that are written by hand, since no driver would send them.

use membroker::proxy::{self, Proxy};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use url::Url;

use crate::support::*;

/// Logs in by hand, sends `bytes`, and gives all that comes back.
async fn send_after_the_login(db: &Proxy, bytes: &[u8]) -> Outcome<Vec<u8>> {
    let framed =
        |body: String| [&(4 + body.len() as u32).to_be_bytes()[..], body.as_bytes()].concat();
    let url: Url = db.url().parse()?;
    let mut socket = TcpStream::connect(("127.0.0.1", url.port().unwrap())).await?;
    let (user, database) = (url.username(), &url.path()[1..]);
    socket
        .write_all(&framed(format!(
            "\0\x03\0\0user\0{user}\0database\0{database}\0\0"
        )))
        .await?;
    let mut question = [0; 9];
    socket.read_exact(&mut question).await?;
    if question[8] != 0 {
        let password = framed(format!("{}\0", url.password().unwrap()));
        socket.write_all(&[b"p", &password[..]].concat()).await?;
    }
    let mut answer = Vec::new();
    while !answer.ends_with(b"Z\0\0\0\x05I") {
        answer.push(socket.read_u8().await?);
    }
    socket.write_all(bytes).await?;
    answer.clear();
    let _quiet_or_closed = tokio::time::timeout(SECOND, socket.read_to_end(&mut answer)).await;
    Ok(answer)
}

#[test]
fn nonsense_after_the_login_panics_the_test_or_gets_the_servers_own_error() {
    let database = Database::new();
    let db = database.proxy();
    for (bytes, problem) in [
        (&b"hello"[..], "the byte 0x68"),
        (b"Q\0\0\0\x01", "invalid message length"),
    ] {
        let message = panic_of(|| proxy::block_on(send_after_the_login(&db, bytes)));
        assert_mentions(message, &["not PostgreSQL's protocol", problem]);
    }
    for (bytes, answer) in [
        // A `Bind` with no body, and then a `Sync`.
        (&b"B\0\0\0\x04S\0\0\0\x04"[..], "08P01"),
        // A `Parse` that fails, a `Flush`, and a query that the server ignores until a `Sync`.
        (b"P\0\0\0\x09\0x\0\0\0H\0\0\0\x04Q\0\0\0\x06x\0", "42601"),
        // Half of a message.
        (b"Q\0\0\x01\0sel", ""),
    ] {
        let answered = proxy::block_on(send_after_the_login(&db, bytes)).unwrap();
        assert_mentions(String::from_utf8_lossy(&answered), &[answer]);
    }
}

#[test]
fn an_unnamed_statement_and_portal_outlast_their_requests() {
    let database = Database::new();
    let db = database.proxy();
    let requests = [
        &b"Q\0\0\0\x0abegin\0"[..],
        // Each of a `Parse`, a `Bind` and an `Execute` is followed by a `Sync`.
        b"P\0\0\0\x1c\0select now(), 'mark'\0\0\0S\0\0\0\x04",
        b"B\0\0\0\x0c\0\0\0\0\0\0\0\0S\0\0\0\x04",
        b"E\0\0\0\x09\0\0\0\0\0S\0\0\0\x04",
    ];
    let answered = proxy::block_on(send_after_the_login(&db, &requests.concat())).unwrap();
    assert_mentions(String::from_utf8_lossy(&answered), &["mark", "SELECT 1"]);
}
