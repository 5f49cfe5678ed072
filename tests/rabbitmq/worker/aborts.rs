//! A real process, which a poison job aborts.

use std::process::Stdio;
use std::time::Duration;

use futures::future::try_join_all;
use membroker::{Admin, Backend, Envelope, QueueConfig, RabbitMqBackend, Worker};

use crate::node::{Node, Process, Scratch};
use crate::support::*;

const PATIENCE_FOR_ALL_RESTARTS: Duration = Duration::from_secs(300);

fn poisoned(job: Envelope) -> Envelope {
    job.with_header("poison", "")
}

fn is_poison(job: &Envelope) -> bool {
    job.headers.contains_key("poison")
}

/// In the test's second process, runs a worker on each queue, for ever. A job takes as many
/// milliseconds as its payload says, and leaves a file behind. `limit` stands in for the default
/// of `max_interruptions`, which takes a day to reach.
async fn work_if_asked(limit: u32) {
    let (Ok(queues), Ok(done)) = (std::env::var("WORK_QUEUES"), std::env::var("WORK_DONE")) else {
        return;
    };
    let handle = async |job: Envelope| {
        let millis = payload(&job).parse()?;
        if millis > 0 {
            tokio::time::sleep(Duration::from_millis(millis)).await;
        }
        if is_poison(&job) {
            std::process::abort();
        }
        Ok(std::fs::write(format!("{done}/{}", job.id), "")?)
    };
    let backend = connect().await;
    let workers = queues.split(' ').map(|queue| {
        let worker = Worker::new(backend.clone(), QueueConfig::new(queue).with_prefetch(8));
        worker.max_interruptions(limit).run(&handle)
    });
    panic!("they ended: {:?}", try_join_all(workers).await);
}

/// Sends `jobs`, and restarts the process until they are done.
async fn the_poison_is_the_only_dead_letter(url: &str, queues: &[&str], jobs: &[Envelope]) {
    let backend = RabbitMqBackend::connect(url).await.unwrap();
    let (done, core_dumps) = (Scratch::new(), Scratch::new());
    let configs = Vec::from_iter(queues.iter().map(|&queue| QueueConfig::new(queue)));
    backend.declare(&configs).await.unwrap();
    for job in jobs {
        backend.publish(job, None).await.unwrap();
    }

    let mut command = this_test_again();
    command
        .env("AMQP_URL", url)
        .env("WORK_QUEUES", queues.join(" "))
        .env("WORK_DONE", &done.0)
        .current_dir(&core_dumps.0)
        .stdout(Stdio::null());
    let (mut worker, mut aborts) = (Process(command.spawn().unwrap()), 0);
    let supervise = async {
        loop {
            let mut dead = Vec::new();
            for queue in queues {
                dead.extend(backend.list_dead_letters(queue, 99).await.unwrap());
            }
            assert!(dead.iter().all(|(job, _)| is_poison(job)), "{dead:?}");
            if !dead.is_empty() && done.0.read_dir().unwrap().count() == jobs.len() - 1 {
                return dead;
            }
            if let Some(status) = worker.0.try_wait().unwrap() {
                assert_eq!(status.code(), None, "it must end by the abort alone");
                aborts += 1;
                worker = Process(command.spawn().unwrap());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let dead = tokio::time::timeout(PATIENCE_FOR_ALL_RESTARTS, supervise).await;
    let [(job, reason)] = <[_; 1]>::try_from(dead.unwrap()).unwrap();
    println!("after {aborts} aborts: {reason}");
    assert_eq!(job.attempt, 1);
    assert!((2..=6).contains(&aborts), "{aborts} aborts");
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_job_that_aborts_its_process_is_the_only_dead_letter() {
    work_if_asked(4).await;
    let queue = Queue::undeclared();
    let mut jobs = Vec::from_iter((0..20).map(|_| queue.job("200")));
    jobs.insert(4, poisoned(queue.job("0")));
    the_poison_is_the_only_dead_letter(&url(), &[&queue.0], &jobs).await;
}

mod nodes {
    use super::*;

    #[tokio::test]
    #[ignore = "starts RabbitMQ"]
    async fn a_process_with_three_queues_and_one_poison_job_has_one_dead_letter() {
        work_if_asked(5).await;
        let (node, queues) = (Node::start(""), ["a", "b", "c"]);
        let mut jobs = vec![poisoned(Envelope::new("b", "150"))];
        for millis in ["500", "500", "2000"] {
            jobs.extend(queues.map(|queue| Envelope::new(queue, millis)));
        }
        the_poison_is_the_only_dead_letter(&node.url(), &queues, &jobs).await;
    }
}
