//! The dashboard leaves the backend as it was, and leaves nothing behind.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use futures::executor::block_on;
use membroker::{Backend, Bytes, Envelope, MemoryBackend, runtime};

use crate::client::Rig;

const HOUR: Duration = Duration::from_secs(3600);

fn look_around(rig: &Rig) {
    for path in [
        "/",
        "/queue?name=q&show=scheduled",
        "/queue?name=other",
        "/search?q=x",
    ] {
        assert!(rig.get(path).text().contains("membroker"));
    }
}

/// An hour passes at once, and exactly, only if the backend is on the paused clock from the start.
async fn stays_on_the_paused_clock() {
    let rig = Rig::on(MemoryBackend::new());
    look_around(&rig);
    assert_eq!(rig.backend.elapsed(), Duration::ZERO);
    look_around(&rig);
    rig.post(
        "/enqueue",
        &[("queue", "q"), ("create", "q"), ("delay", "1h")],
    );
    runtime::sleep(HOUR / 4).await;
    rig.get("/queue?name=q&show=scheduled")
        .says_in_order(&["00:15:00", "due in 45m"]);
    runtime::sleep(HOUR * 3 / 4).await;
    assert_eq!((rig.backend.pending("q"), rig.backend.elapsed()), (1, HOUR));
}

#[test]
fn the_backend_keeps_to_a_paused_runtime() {
    block_on(runtime::paused(stays_on_the_paused_clock()));
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn the_backend_keeps_to_a_paused_tokio() {
    stays_on_the_paused_clock().await;
}

#[test]
fn looking_adds_nothing_to_the_history() {
    let rig = Rig::new();
    let job = Envelope::new("q", "x");
    block_on(rig.backend.publish(&job, Some(HOUR))).unwrap();
    let before = format!("{:#?}", rig.backend);
    look_around(&rig);
    assert_eq!(rig.get(&format!("/job?id={}", job.id)).status, 200);
    assert_eq!(format!("{:#?}", rig.backend), before);
}

#[test]
fn dropping_it_frees_the_port_its_connections_and_the_backend() {
    let rig = Rig::new();
    let payload: Arc<[u8]> = Arc::from([7]);
    rig.publish(Envelope::new("q", "").with_payload(Bytes::from_owner(payload.clone())));
    let mut stalled = TcpStream::connect(rig.host()).unwrap();
    stalled.write_all(b"GET / HT").unwrap();
    assert_eq!(rig.get("/").status, 200);
    let port = stalled.peer_addr().unwrap().port();

    drop(rig);
    assert_eq!(Arc::strong_count(&payload), 1);
    assert_eq!(stalled.read(&mut [0]).unwrap_or(0), 0);
    let again = MemoryBackend::new().dashboard(port).unwrap();
    assert_eq!(again.url(), format!("http://127.0.0.1:{port}/"));
}

#[test]
fn a_port_that_is_taken_is_named() {
    let rig = Rig::new();
    let port = rig.host().split_once(':').unwrap().1.parse().unwrap();
    let error = rig.backend.dashboard(port).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AddrInUse);
    assert!(error.to_string().contains(&rig.host()), "{error}");
}

#[test]
fn it_can_be_kept_in_shared_state() {
    fn share(_: impl Send + Sync) {}
    let dashboard = Rig::new().dashboard;
    assert!(format!("{dashboard:?}").contains(&dashboard.url()));
    share(dashboard);
}
