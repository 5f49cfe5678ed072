use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use membroker::{Admin, Backend, Envelope, QueueConfig, RabbitMqBackend, Uuid, Worker};
use tokio::sync::watch;
use tokio::time::sleep;

use super::nodes::declared;
use super::recovery::*;
use crate::node::Node;
use crate::support::*;

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn after_a_kill_under_a_large_backlog_the_first_job_waits_for_one_prefetch_of_counts() {
    let mut node = Node::start("");
    let broker = declared(node.url(), QueueConfig::new("jobs")).await;
    // In three steps, since publishes that overlap arrive in any order.
    fill(&broker, numbered(16)).await;
    fill(&broker, std::iter::once("next".to_owned())).await;
    fill(&broker, numbered(100_000)).await;
    node.restart();

    let (started, mut first) = watch::channel(None);
    let stop = async { drop(first.wait_for(Option::is_some).await) };
    let worker = Worker::new(broker.connect().await, broker.config());
    let since = Instant::now();
    let work = worker.run_until(stop, |job| {
        println!("the first job started after {:?}", since.elapsed());
        started.send_replace(Some(job));
        async { Ok(()) }
    });
    in_time(work).await.unwrap();
    assert_eq!(payload(started.borrow().as_ref().unwrap()), "next");
}

const LONG_JOB: Duration = Duration::from_secs(120);

#[derive(Default)]
struct Progress {
    /// The short jobs that have not run, and when each was confirmed.
    waiting: BTreeMap<Uuid, Instant>,
    done: BTreeSet<Uuid>,
    waits: Vec<Duration>,
    long_runs: usize,
    long_done: BTreeSet<Uuid>,
}

async fn handle(job: Envelope, progress: Arc<Mutex<Progress>>) -> Result<(), membroker::JobError> {
    if payload(&job) == "long" {
        progress.lock().unwrap().long_runs += 1;
        sleep(LONG_JOB).await;
        progress.lock().unwrap().long_done.insert(job.id);
    } else {
        let mut progress = progress.lock().unwrap();
        progress.done.insert(job.id);
        let waited = progress.waiting.remove(&job.id).map(|sent| sent.elapsed());
        progress.waits.extend(waited);
    }
    Ok(())
}

async fn send_short_jobs(backend: RabbitMqBackend, progress: Arc<Mutex<Progress>>) {
    loop {
        let job = Envelope::new("jobs", "short");
        if backend.publish(&job, None).await.is_ok() {
            let mut progress = progress.lock().unwrap();
            if progress.done.contains(&job.id) {
                progress.waits.push(Duration::ZERO);
            } else {
                progress.waiting.insert(job.id, Instant::now());
            }
        }
        sleep(Duration::from_millis(100)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "starts RabbitMQ"]
async fn short_jobs_keep_flowing_while_three_nodes_are_killed_in_turn_under_long_ones() {
    const LONG_JOBS: usize = 6;
    let (mut nodes, queue) = (
        Node::cluster_of_three(),
        QueueConfig::new("jobs").replicated(),
    );
    let urls = nodes.each_ref().map(Node::url);
    let connect = async || {
        let backend = RabbitMqBackend::builder(&urls[0]).or(&urls[1]).or(&urls[2]);
        backend.connect().await.unwrap()
    };
    let (client, progress) = (connect().await, Arc::<Mutex<Progress>>::default());
    client.declare(std::slice::from_ref(&queue)).await.unwrap();
    for _ in 0..setting("WORKERS", 1) {
        let (worker, theirs) = (
            Worker::new(connect().await, queue.clone()),
            progress.clone(),
        );
        tokio::spawn(worker.run(move |job| handle(job, theirs.clone())));
    }
    for _ in 0..LONG_JOBS {
        let job = Envelope::new("jobs", "long");
        client.publish(&job, None).await.unwrap();
    }
    let sender = tokio::spawn(send_short_jobs(client.clone(), progress.clone()));
    // Clients move on to the next node, so each kill cuts them off.
    for node in &mut nodes {
        sleep(Duration::from_secs(12)).await;
        node.restart();
    }
    let comes_true = async |is_so: fn(&Progress) -> bool| {
        while !is_so(&progress.lock().unwrap()) {
            sleep(Duration::from_millis(100)).await;
        }
    };
    let all_done = async {
        comes_true(|it| it.long_done.len() == LONG_JOBS).await;
        sender.abort();
        comes_true(|it| it.waiting.is_empty()).await;
    };
    tokio::time::timeout(10 * LONG_JOB, all_done).await.unwrap();
    assert_eq!(client.depth("jobs").await.unwrap().dead_letters, 0);

    let Progress {
        waits, long_runs, ..
    } = &mut *progress.lock().unwrap();
    waits.sort();
    let (most, longest) = (waits[waits.len() * 99 / 100], waits[waits.len() - 1]);
    println!(
        "{} short jobs: 99 in 100 within {most:.1?}, all within {longest:.1?}; {long_runs} long runs",
        waits.len()
    );
    assert!(longest < LONG_JOB / 2, "one has waited for a long job");
}
