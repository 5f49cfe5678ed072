//! This release and each earlier one, on one broker. It needs the repository's history.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use membroker::{Admin, Backend, Envelope, JobError, QueueConfig, Select, Worker};
use tokio::sync::watch;

use crate::node::{Node, Process, output_of};
use crate::support::{eventually, in_time, next};

fn build_peer(release: &str, program: &str) -> PathBuf {
    let releases = Path::new(env!("CARGO_TARGET_TMPDIR")).join("releases");
    let root = releases.join(release);
    std::fs::create_dir_all(root.join("src/bin")).unwrap();
    let archive = root.join("release.tar");
    let mut git = Command::new("git");
    git.args(["-C", env!("CARGO_MANIFEST_DIR"), "archive", release]);
    output_of(git.arg("--output").arg(&archive));
    output_of(
        Command::new("tar")
            .current_dir(&root)
            .arg("xf")
            .arg(&archive),
    );
    // The releases share a target directory, so each program has a name of its own.
    let name = format!("peer-{release}");
    let source = root.join(format!("src/bin/{name}.rs"));
    std::fs::write(source, program).unwrap();
    let build = format!("build --locked --features rabbitmq --bin {name} --target-dir ../target");
    output_of(
        Command::new(env!("CARGO"))
            .current_dir(&root)
            .args(build.split(' ')),
    );
    releases.join("target/debug").join(name)
}

/// As earlier releases show it, which have the same fields.
fn shown(value: impl std::fmt::Debug) -> String {
    format!("{value:?}\n")
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn jobs_and_dead_letters_pass_between_this_release_and_the_first() {
    // It does not read `membroker-priority`.
    share_a_broker_with("fdec4c5", 10).await;
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn jobs_and_dead_letters_pass_between_this_release_and_those_with_topology_2() {
    for release in ["7411e40", "a11c930"] {
        share_a_broker_with(release, 20).await;
    }
}

async fn share_a_broker_with(release: &str, reads_priority_20_as: u8) {
    let peer = build_peer(release, include_str!("released_peer.rs"));
    let node = Node::start("");
    let old = |command: &str| {
        output_of(
            Command::new("timeout")
                .arg("60")
                .arg(&peer)
                .args([&node.url(), command]),
        )
    };
    let (new, queue) = (node.connect().await, QueueConfig::new("jobs"));
    let take = async || next(&mut new.consume(&queue).await.unwrap()).await;
    let delay = Duration::from_millis(300);

    // Up: the queue is the old release's, and the job is on its ladder.
    let sent = old("send");
    new.declare(std::slice::from_ref(&queue)).await.unwrap();
    let delivery = take().await;
    assert_eq!(shown(delivery.envelope()), sent);
    let second = delivery.envelope().next_attempt();
    delivery.retry_after(delay).await.unwrap();
    assert_eq!(old("retry"), shown(&second));
    let third = second.next_attempt();
    assert_eq!(old("dead-letter"), shown(&third));
    let letters = new.list_dead_letters("jobs", 9).await.unwrap();
    assert_eq!(letters, [(third, "old reason".into())]);
    assert_eq!(new.redrive("jobs", Select::All).await.unwrap(), 1);
    assert_eq!(old("dead-letter"), sent);

    // Down: the queues are this release's, and the job is on the quorum ladder.
    new.delete_queue("jobs").await.unwrap();
    new.declare(std::slice::from_ref(&queue)).await.unwrap();
    let job = Envelope::new("jobs", "new")
        .with_priority(200)
        .with_header("CC", "ada");
    new.defer(&job, delay).await.unwrap();
    assert_eq!(old("retry"), shown(&job));
    take().await.dead_letter("new reason").await.unwrap();
    let above_maximum = Envelope::new("jobs", "new").with_priority(20);
    new.defer(&above_maximum, delay).await.unwrap();
    assert_eq!(
        old("retry"),
        shown(above_maximum.with_priority(reads_priority_20_as))
    );
    take().await.ack().await.unwrap();
    new.defer(&job, delay).await.unwrap();
    new.close().await.unwrap();
    assert_eq!(old("dead-letter"), shown(&job));
    let letters = [(job.next_attempt(), "new reason"), (job, "old reason")];
    assert_eq!(old("list"), shown(letters));
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn a_worker_shares_its_queue_with_one_whose_limit_was_five_interruptions() {
    let peer = build_peer("a3a0b4c", include_str!("released_worker.rs"));
    let (node, queue) = (Node::start(""), QueueConfig::new("jobs"));
    let start_old = || Process(Command::new(&peer).arg(node.url()).spawn().unwrap());
    let new = node.connect().await;
    new.declare(std::slice::from_ref(&queue)).await.unwrap();
    let depth = async || new.depth("jobs").await.unwrap();
    let dead_letter = async || {
        eventually(async || depth().await.dead_letters == 1).await;
        let (_, reason) = new.list_dead_letters("jobs", 1).await.unwrap().remove(0);
        new.discard("jobs", Select::All).await.unwrap();
        reason
    };

    // The new worker goes on from the old one's count.
    let poison = Envelope::new("jobs", "poison");
    new.publish(&poison, None).await.unwrap();
    for _ in 0..3 {
        assert_eq!(start_old().0.wait().unwrap().code(), Some(1));
    }
    let worker = Worker::new(new.clone(), queue.clone());
    let ends = async { assert!(dead_letter().await.contains("interrupted 3 times")) };
    let work = (worker.clone().max_interruptions(2)).run_until(ends, async |_| Ok(()));
    work.await.unwrap();

    // The old worker keeps to its own limit.
    let _old = start_old();
    let worn = Envelope::new("jobs", "").with_header("membroker-interruptions", "6");
    new.publish(&worn, None).await.unwrap();
    assert!(dead_letter().await.contains("interrupted 6 times"));

    // The old worker fails each first attempt, so a second one here has come from there.
    let has_retry = watch::Sender::new(false);
    let handler = async |job: Envelope| {
        has_retry.send_modify(|has| *has |= job.attempt == 2);
        Ok::<_, JobError>(())
    };
    let share = async {
        eventually(async || depth().await.consumers == 2).await;
        for _ in 0..200 {
            new.publish(&Envelope::new("jobs", ""), None).await.unwrap();
        }
        drop(in_time(has_retry.subscribe().wait_for(|has| *has)).await);
        eventually(async || depth().await.pending == 0).await;
    };
    worker.run_until(share, &handler).await.unwrap();
    assert_eq!(depth().await.dead_letters, 0);
}
