//! Addresses, secrets, and brokers that go away.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use membroker::{Backend, Delivery, Error, RabbitMqBackend, Result, Uuid};
use tokio::sync::watch;

use crate::proxy::{Mode, Proxy};
use crate::support::*;

/// A proxy that hangs up on everyone, so it needs no broker.
pub fn dead_broker() -> Proxy {
    let proxy = start_proxy();
    proxy.set(Mode::Refuse);
    proxy
}

#[tokio::test]
async fn a_bad_uri_is_refused_without_showing_the_password() {
    let proxy = dead_broker();
    for (uri, problem) in [
        #[cfg(not(feature = "tls"))]
        ("amqps://user:hunter2@HOST", "TLS"),
        #[cfg(not(feature = "tls"))]
        ("AMQPS://user:hunter2@HOST", "TLS"),
        ("user:hunter2@HOST", "must start with"),
        ("http://user:hunter2@HOST", "malformed"),
        ("amqp://user:hunter2@HOST?heartbeat=often", "malformed"),
        ("amqp://user:1/hunter2@HOST", "percent-encode"),
        (
            "amqp://user:1?auth_mechanism=hunter2@HOST",
            "percent-encode",
        ),
    ] {
        let uri = uri.replace("HOST", &proxy.address.to_string());
        let error = RabbitMqBackend::connect(&uri).await.unwrap_err();
        assert!(
            matches!(&error, Error::Invalid(text) if text.contains(problem)),
            "{error}"
        );
        assert!(!format!("{error} {error:?}").contains("hunter2"));
    }
}

#[tokio::test]
async fn connecting_to_a_dead_broker_names_the_address() {
    let proxy = dead_broker();
    let error = in_time(RabbitMqBackend::connect(&url_through(&proxy, "")))
        .await
        .unwrap_err();
    assert!(
        error
            .to_string()
            .contains(&format!("cannot connect to RabbitMQ at {}", proxy.address))
    );
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn the_password_is_in_no_error_debug_text_or_log() {
    // Global, because lapin logs from threads of its own.
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone());
    let subscriber = subscriber.with_env_filter("trace").with_filter_reloading();
    let filter = subscriber.reload_handle();
    subscriber.init();

    let proxy = start_proxy();
    let uri = format!("amqp://nobody:hunter2@{}", proxy.address);
    let error = RabbitMqBackend::connect(&uri).await.unwrap_err();
    filter.reload("off").unwrap();
    assert!(error.to_string().contains("REFUSED"), "{error}");

    let log = log.text();
    assert!(log.contains("lapin::io_loop"));
    let as_numbers = format!("{:?}", b"hunter2").replace(['[', ']'], "");
    for text in [log, format!("{error} {error:?}")] {
        assert!(!text.contains("hunter2") && !text.contains(&as_numbers));
    }
    let password = url()
        .parse::<lapin::uri::AMQPUri>()
        .unwrap()
        .authority
        .userinfo
        .password;
    assert!(!format!("{:#?}", connect().await).contains(&password));
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn calls_give_disconnected_while_the_broker_is_away_and_work_when_it_is_back() {
    let (backend, proxy) = connect_through_proxy("").await;
    let queue = Queue::declared(&backend).await;
    let (_stream, delivery) = queue.take_one(&backend).await;
    proxy.set(Mode::Refuse);
    proxy.cut();
    // Straight after the cut, when the client may not know of it yet.
    assert!(matches!(delivery.ack().await, Err(Error::Disconnected)));
    assert!(matches!(
        backend.publish(&queue.job(""), None).await,
        Err(Error::Disconnected)
    ));

    proxy.set(Mode::Forward);
    let mut stream = backend.consume(&queue.config()).await.unwrap();
    assert!(next(&mut stream).await.redelivered());
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn no_call_waits_for_ever_on_a_silent_broker() {
    let (backend, proxy) = connect_through_proxy(IMPATIENT).await;
    let queue = Queue::declared(&backend).await;
    let (mut stream, delivery) = queue.take_one(&backend).await;
    proxy.set(Mode::Silent);

    let (job, url) = (queue.job(""), url_through(&proxy, IMPATIENT));
    let publishes = futures::future::join_all((0..200).map(|_| backend.publish(&job, None)));
    let all = async { futures::join!(delivery.ack(), publishes, RabbitMqBackend::connect(&url)) };
    let (ack, publishes, connect) = in_time(all).await;
    assert!(
        publishes
            .iter()
            .chain([&ack])
            .all(|outcome| matches!(outcome, Err(Error::Disconnected)))
    );
    assert!(connect.unwrap_err().to_string().contains("no answer in 3s"));
    assert!(matches!(
        in_time(stream.next()).await,
        Some(Err(Error::Disconnected))
    ));

    proxy.set(Mode::Forward);
    backend.publish(&job, None).await.unwrap();
    proxy.set(Mode::Silent);
    in_time(backend.close()).await.unwrap();
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn missed_heartbeats_end_a_stream_that_only_waits() {
    let (backend, proxy) = connect_through_proxy("heartbeat=1").await;
    let queue = Queue::declared(&backend).await;
    let mut stream = backend.consume(&queue.config()).await.unwrap();
    proxy.set(Mode::Silent);
    assert!(matches!(
        in_time(stream.next()).await,
        Some(Err(Error::Disconnected))
    ));
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_blocked_broker_gives_an_error_that_says_so() {
    let (backend, proxy) = connect_through_proxy(IMPATIENT).await;
    let queue = Queue::declared(&backend).await;
    proxy.block(b"low");
    let error = in_time(backend.publish(&queue.job(""), None))
        .await
        .unwrap_err();
    assert!(error.to_string().contains("blocked"), "{error}");
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_frame_with_text_that_is_not_utf8_gives_an_error_that_says_so() {
    let (backend, proxy) = connect_through_proxy("").await;
    let queue = Queue::declared(&backend).await;
    let mut stream = backend.consume(&queue.config()).await.unwrap();
    let (item, ()) =
        tokio::join!(biased; in_time(stream.next()), async { proxy.block(b"\xff\xfe\xfd") });
    assert!(item.unwrap().unwrap_err().to_string().contains("not UTF-8"));
    assert!(stream.next().await.is_none());
}

const JOBS: usize = 10_000;

/// Retries every third job once.
async fn handle(job: Box<dyn Delivery>, finished: &watch::Sender<BTreeSet<Uuid>>) -> Result<()> {
    let (id, attempt) = (job.envelope().id, job.envelope().attempt);
    if id.as_u128() % 3 == 0 && attempt == 1 {
        return job.retry_after(Duration::from_millis(20)).await;
    }
    finished.send_modify(|finished| _ = finished.insert(id));
    job.ack().await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn every_confirmed_job_is_finished_through_repeated_cuts() {
    let (backend, proxy) = connect_through_proxy("").await;
    let queue = Queue::declared(&backend).await;
    let finished = watch::Sender::new(BTreeSet::new());
    let only_disconnected = |outcome| {
        assert!(
            matches!(outcome, Ok(()) | Err(Error::Disconnected)),
            "{outcome:?}"
        )
    };

    let publish = futures::stream::iter(0..JOBS).for_each_concurrent(32, |number| {
        let (backend, mut job) = (&backend, queue.job(""));
        job.id = Uuid::from_u128(number as u128);
        async move {
            while let outcome @ Err(_) = backend.publish(&job, None).await {
                only_disconnected(outcome);
            }
        }
    });
    let work = async {
        loop {
            let session = async {
                let jobs = backend.consume(&queue.config().with_prefetch(32)).await?;
                jobs.try_for_each_concurrent(None, |job| handle(job, &finished))
                    .await
            };
            only_disconnected(session.await);
        }
    };
    let cut = async {
        let mut progress = finished.subscribe();
        for count in (400..JOBS).step_by(400) {
            in_time(progress.wait_for(|finished| finished.len() >= count))
                .await
                .map(drop)
                .unwrap();
            proxy.cut();
        }
        in_time(progress.wait_for(|finished| finished.len() == JOBS))
            .await
            .map(drop)
            .unwrap();
    };
    tokio::select! {
        _ = futures::future::join(publish, cut) => {}
        () = work => {}
    }
    assert!(
        finished
            .borrow()
            .iter()
            .map(Uuid::as_u128)
            .eq(0..JOBS as u128)
    );
}

#[tokio::test]
async fn a_tls_option_in_the_uri_is_invalid_and_names_what_to_use_instead() {
    let proxy = dead_broker();
    for (option, cure) in [
        ("cacertfile=/hunter2.pem", "`ca_certificate`"),
        ("certfile=/hunter2.pem", "`client_identity`"),
        ("keyfile=/hunter2.key", "`client_identity`"),
        ("password=hunter2", "`client_identity`"),
        ("verify=verify_none", "always verified"),
        ("server_name_indication=hunter2", "the URI's host"),
    ] {
        let uri = format!("amqps://{}?heartbeat=5&{option}", proxy.address);
        let error = RabbitMqBackend::connect(&uri).await.unwrap_err();
        let says_so = |text: &str| text.contains(cure) && !text.contains("hunter2");
        assert!(
            matches!(&error, Error::Invalid(text) if says_so(text)),
            "{error}"
        );
    }
    // That is what the backend does.
    let uri = format!("amqp://{}?verify=verify_peer", proxy.address);
    assert!(
        RabbitMqBackend::connect(&uri)
            .await
            .unwrap_err()
            .is_transient()
    );
}
