//! This release and the previous one, on one broker. It needs the repository's history.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use membroker::{Admin, Backend, Envelope, QueueConfig, Select};

use crate::node::{Node, output_of};
use crate::support::next;

const PREVIOUS_RELEASE: &str = "fdec4c5";

fn build_peer() -> PathBuf {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join(PREVIOUS_RELEASE);
    std::fs::create_dir_all(&root).unwrap();
    let archive = root.join("release.tar");
    let mut git = Command::new("git");
    git.args([
        "-C",
        env!("CARGO_MANIFEST_DIR"),
        "archive",
        PREVIOUS_RELEASE,
        "--output",
    ]);
    output_of(git.arg(&archive));
    output_of(
        Command::new("tar")
            .current_dir(&root)
            .arg("xf")
            .arg(&archive),
    );
    std::fs::write(
        root.join("examples/peer.rs"),
        include_str!("released_peer.rs"),
    )
    .unwrap();
    let build = "build --locked --all-features --example peer --target-dir target";
    output_of(
        Command::new(env!("CARGO"))
            .current_dir(&root)
            .args(build.split(' ')),
    );
    root.join("target/debug/examples/peer")
}

/// As the previous release shows it, which has the same fields.
fn shown(value: impl std::fmt::Debug) -> String {
    format!("{value:?}\n")
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn jobs_and_dead_letters_pass_between_this_release_and_the_previous_one() {
    let (peer, node) = (build_peer(), Node::start(""));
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
    new.defer(&job, delay).await.unwrap();
    new.close().await.unwrap();
    assert_eq!(old("dead-letter"), shown(&job));
    let letters = [(job.next_attempt(), "new reason"), (job, "old reason")];
    assert_eq!(old("list"), shown(letters));
}
