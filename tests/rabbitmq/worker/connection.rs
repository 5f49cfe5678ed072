//! A worker whose connection is cut.

use std::time::Duration;

use membroker::{Backend, Envelope, Worker};
use tokio::sync::watch;

use crate::support::*;

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn long_jobs_run_once_though_the_connection_is_cut_again_and_again() {
    const JOBS: usize = 8;
    let ((backend, proxy), direct) = (connect_through_proxy("").await, connect().await);
    let queue = Queue::declared(&direct).await;
    for _ in 0..JOBS {
        direct.publish(&queue.job("long"), None).await.unwrap();
    }
    let (runs, probes) = (watch::Sender::new(0), watch::Sender::new(Vec::new()));
    let may_end = watch::Sender::new(false);
    let handler = async |job: Envelope| {
        if payload(&job) == "probe" {
            probes.send_modify(|probes| probes.push(job.id));
            return Ok(());
        }
        runs.send_modify(|runs| *runs += 1);
        drop(may_end.subscribe().wait_for(|may| *may).await);
        Ok(())
    };
    let trouble = async {
        drop(in_time(runs.subscribe().wait_for(|runs| *runs == JOBS)).await);
        tokio::time::sleep(Duration::from_secs(10)).await;
        for _ in 0..3 {
            proxy.cut();
            // It goes behind the long jobs, so the worker has those again once it has run this.
            let probe = queue.job("probe");
            direct.publish(&probe, None).await.unwrap();
            drop(in_time(probes.subscribe().wait_for(|ids| ids.contains(&probe.id))).await);
        }
        may_end.send_replace(true);
    };
    let worker = Worker::new(backend.clone(), queue.config());
    worker.run_until(trouble, &handler).await.unwrap();
    backend.close().await.unwrap();
    assert_eq!(*runs.borrow(), JOBS);
    queue.comes_to_rest(0).await;
}
