//! What a process sees when its connection is cut, on the fake and through the proxy.

use std::time::Duration;

use futures::StreamExt;
use membroker::explore::{Explorer, Run};
use membroker::{Admin, Backend, Delivery, MemoryBackend, Result};

use crate::support::*;

const DELAY: Duration = Duration::from_millis(50);

fn label(job: &dyn Delivery) -> String {
    let envelope = job.envelope();
    let (name, attempt) = (payload(envelope), envelope.attempt);
    format!(
        "{name}, attempt {attempt}, redelivered: {}",
        job.redelivered()
    )
}

fn shown(item: Option<Result<Box<dyn Delivery>>>) -> String {
    format!("{:?}", item.map(|item| item.map(|job| label(&*job))))
}

/// Has jobs in every state at the cut, and notes all that follows.
async fn observe(backend: &dyn Admin, queue: &Queue, cut: impl Fn()) -> Vec<String> {
    backend.declare(&[queue.config()]).await.unwrap();
    for name in "acked retried dead a b c d e dropped unread".split(' ') {
        backend.publish(&queue.job(name), None).await.unwrap();
    }
    let mut stream = backend.consume(&queue.config()).await.unwrap();
    next(&mut stream).await.ack().await.unwrap();
    let retried = next(&mut stream).await;
    next(&mut stream).await.dead_letter("no").await.unwrap();
    let mut held = Vec::new();
    for _ in 0..6 {
        held.push(next(&mut stream).await);
    }
    let [a, b, c, d, e, dropped] = held.try_into().unwrap();
    // To a queue of its own, or whether it is redelivered would depend on when it came due.
    let elsewhere = Queue::undeclared();
    backend.declare(&[elsewhere.config()]).await.unwrap();
    retried
        .retry(elsewhere.job("delayed"), DELAY)
        .await
        .unwrap();
    let mut idle = backend.consume(&queue.config()).await.unwrap();

    cut();
    // The idle stream first: a real client learns of a cut only a moment later.
    let mut seen = vec![shown(in_time(idle.next()).await), shown(idle.next().await)];
    seen.extend([shown(stream.next().await), shown(stream.next().await)]);
    drop(dropped);
    for settle in [
        a.ack(),
        b.retry_after(Duration::ZERO),
        c.defer_for(DELAY),
        d.dead_letter("late"),
        e.requeue(),
    ] {
        seen.push(format!("{:?}", settle.await));
    }

    eventually(async || backend.depth(&queue.0).await.unwrap().pending == 7).await;
    let mut stream = backend.consume(&queue.config()).await.unwrap();
    for _ in 0..7 {
        let job = next(&mut stream).await;
        seen.extend([label(&*job), format!("{:?}", job.ack().await)]);
    }
    let mut delayed = backend.consume(&elsewhere.config()).await.unwrap();
    seen.push(shown(in_time(delayed.next()).await));
    seen.push(format!(
        "{:?}",
        backend
            .depth(&queue.0)
            .await
            .map(|depth| depth.dead_letters)
    ));
    seen
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_cut_of_the_fakes_connection_looks_like_a_real_one() {
    let queue = Queue::undeclared();
    let broker = MemoryBackend::builder().strict().build();
    let connection = broker.connect();
    let fake = observe(&connection, &queue, || connection.cut()).await;
    let (backend, proxy) = connect_through_proxy("").await;
    assert_eq!(observe(&backend, &queue, || proxy.cut()).await, fake);
}

/// A worker's view of one job, whose ack comes just after `before_ack`.
async fn work(backend: &impl Backend, queue: &Queue, before_ack: impl Future) -> Vec<String> {
    backend.declare(&[queue.config()]).await.unwrap();
    backend.publish(&queue.job("a"), None).await.unwrap();
    let mut stream = backend.consume(&queue.config()).await.unwrap();
    let job = next(&mut stream).await;
    before_ack.await;
    let mut seen = vec![format!("{:?}", job.ack().await)];
    seen.extend([shown(stream.next().await), shown(stream.next().await)]);
    let again = next(&mut backend.consume(&queue.config()).await.unwrap()).await;
    seen.extend([label(&*again), format!("{:?}", again.ack().await)]);
    seen
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn the_explorers_cut_looks_like_a_real_one_at_a_call_a_step_and_an_arrival() {
    let queue = std::sync::Arc::new(Queue::undeclared());
    let (backend, proxy) = connect_through_proxy("").await;
    let real = work(&backend, &queue, async { proxy.cut() }).await;

    let name = &queue.0;
    for point in [
        format!("ack:{name}"),
        format!("receive:{name}"),
        "step:work".into(),
    ] {
        let scenario = async |run: Run| {
            let (queue, real) = (queue.clone(), real.clone());
            let exit = run.spawn("p", move |process| {
                let (queue, real) = (queue.clone(), real.clone());
                async move {
                    assert_eq!(work(&process, &queue, process.step("work")).await, real);
                    Result::<()>::Ok(())
                }
            });
            exit.await;
            Ok(())
        };
        let explorer = Explorer::thorough().replay(&format!("p:{point}:1:cut"));
        explorer.check(scenario).await.unwrap();
    }
}
