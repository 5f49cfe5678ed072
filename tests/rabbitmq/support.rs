use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use futures::StreamExt;
use futures::executor::block_on;
use lapin::options::{
    BasicGetOptions, ExchangeDeclareOptions, QueueDeclareOptions, QueueDeleteOptions,
};
use lapin::types::{AMQPValue, FieldTable};
use lapin::uri::AMQPUri;
use lapin::{BasicProperties, Channel, Connection, ExchangeKind};
use membroker::{Backend, Delivery, DeliveryStream, Envelope, QueueConfig, RabbitMqBackend, Uuid};

use crate::proxy::Proxy;

/// Longer than any healthy request, even on a busy machine.
pub const IMPATIENT: &str = "connection_timeout=3000";
pub const PATIENCE: Duration = Duration::from_secs(30);

pub fn url() -> String {
    std::env::var("AMQP_URL").unwrap_or_else(|_| "amqp://guest:guest@127.0.0.1:5672".into())
}

pub async fn connect() -> RabbitMqBackend {
    RabbitMqBackend::connect(&url()).await.unwrap()
}

pub fn start_proxy() -> Proxy {
    let uri: AMQPUri = url().parse().unwrap();
    Proxy::start(uri.authority.host, uri.authority.port)
}

/// `AMQP_URL` with the proxy for its host, and `options` for its query.
pub fn url_through(proxy: &Proxy, options: &str) -> String {
    let url = url();
    let host = url.rfind('@').map_or("amqp://".len(), |at| at + 1);
    let rest = url[host..].split('?').next().unwrap();
    let vhost = rest.find('/').map_or("", |slash| &rest[slash..]);
    format!("{}{}{vhost}?{options}", &url[..host], proxy.address)
}

pub async fn connect_through_proxy(options: &str) -> (RabbitMqBackend, Proxy) {
    let proxy = start_proxy();
    let backend = RabbitMqBackend::connect(&url_through(&proxy, options)).await;
    (backend.unwrap(), proxy)
}

/// A channel of a client that is not membroker. It keeps its connection open.
pub async fn other_client() -> Channel {
    other_client_at(&url()).await
}

pub async fn other_client_at(url: &str) -> Channel {
    let runtime = async_rs::Runtime::async_global_executor();
    let connection = Connection::connect_with_runtime(url, Default::default(), runtime);
    connection.await.unwrap().create_channel().await.unwrap()
}

pub async fn delete_queues_at(url: &str, names: &[String]) {
    let channel = other_client_at(url).await;
    for name in names {
        for name in [name.clone(), format!("membroker.dead.{name}")] {
            channel
                .queue_delete(name.into(), QueueDeleteOptions::default())
                .await
                .unwrap();
        }
    }
}

/// A unique queue name. The queue is deleted when this is dropped, after a failure too.
pub struct Queue(pub String);

impl Queue {
    pub fn undeclared() -> Self {
        Self(format!("test-{}", Uuid::new_v4()))
    }

    pub async fn declared(backend: &impl Backend) -> Self {
        let queue = Self::undeclared();
        backend.declare(&[queue.config()]).await.unwrap();
        queue
    }

    pub async fn replicated(backend: &impl Backend) -> Self {
        let queue = Self::undeclared();
        backend
            .declare(&[queue.config().replicated()])
            .await
            .unwrap();
        queue
    }

    pub fn config(&self) -> QueueConfig {
        QueueConfig::new(&self.0)
    }

    pub fn job(&self, payload: &str) -> Envelope {
        Envelope::new(&self.0, payload)
    }

    /// Publishes a job, and takes it with a new consumer.
    pub async fn take_one(&self, backend: &impl Backend) -> (DeliveryStream, Box<dyn Delivery>) {
        backend.publish(&self.job("a"), None).await.unwrap();
        let mut stream = backend.consume(&self.config()).await.unwrap();
        let delivery = next(&mut stream).await;
        (stream, delivery)
    }

    /// Stores `count` dead letters, whose payloads are their numbers, and gives their ids.
    pub async fn fill_dead_letters(&self, backend: &impl Backend, count: usize) -> Vec<Uuid> {
        let mut stream = backend.consume(&self.config()).await.unwrap();
        let mut ids = Vec::new();
        for number in 0..count {
            let job = self.job(&number.to_string());
            backend.publish(&job, None).await.unwrap();
            next(&mut stream).await.dead_letter("no").await.unwrap();
            ids.push(job.id);
        }
        ids
    }

    /// Waits until the broker has no consumer on the queue, and this many messages ready.
    pub async fn comes_to_rest(&self, ready: usize) {
        let channel = other_client().await;
        let (name, passive) = (self.0.as_str(), QueueDeclareOptions::default().passive());
        in_time(async {
            loop {
                let queue = channel
                    .queue_declare(name.into(), passive, Default::default())
                    .await
                    .unwrap();
                if (queue.consumer_count(), queue.message_count() as usize) == (0, ready) {
                    break;
                }
            }
        })
        .await;
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let names = [self.0.clone()];
        // On a thread, since this one may be inside a `block_on` already.
        let _ = std::thread::spawn(move || block_on(delete_queues_at(&url(), &names))).join();
    }
}

pub async fn in_time<T>(work: impl Future<Output = T>) -> T {
    async_std::future::timeout(PATIENCE, work)
        .await
        .expect("no answer in time")
}

pub async fn next(stream: &mut DeliveryStream) -> Box<dyn Delivery> {
    in_time(stream.next())
        .await
        .expect("the stream ended")
        .unwrap()
}

pub fn text(value: &str) -> AMQPValue {
    AMQPValue::LongString(value.into())
}

pub fn table(entries: &[(&str, AMQPValue)]) -> FieldTable {
    let entries = entries
        .iter()
        .map(|(name, value)| ((*name).into(), value.clone()));
    BTreeMap::from_iter(entries).into()
}

/// Publishes as another client.
pub async fn send(exchange: &str, queue: &str, properties: BasicProperties) {
    let channel = other_client().await;
    channel.confirm_select(Default::default()).await.unwrap();
    let sent = channel.basic_publish(
        exchange.into(),
        queue.into(),
        Default::default(),
        b"body",
        properties,
    );
    assert!(sent.await.unwrap().await.unwrap().is_ack());
}

pub async fn get(queue: &str) -> lapin::message::Delivery {
    let channel = other_client().await;
    let message = channel
        .basic_get(queue.into(), BasicGetOptions { no_ack: true })
        .await;
    message.unwrap().unwrap().delivery
}

/// Polls `call` at most `polls` times, each time that it is woken, and then drops it.
pub async fn cancel_after<T>(polls: usize, call: impl Future<Output = T>) -> Option<T> {
    let (mut call, mut left) = (std::pin::pin!(call), polls);
    std::future::poll_fn(|cx| {
        left -= 1;
        match call.as_mut().poll(cx) {
            Poll::Pending if left > 0 => Poll::Pending,
            Poll::Pending => Poll::Ready(None),
            Poll::Ready(output) => Poll::Ready(Some(output)),
        }
    })
    .await
}

/// Asks until the answer is yes.
pub async fn eventually(mut is_so: impl AsyncFnMut() -> bool) {
    in_time(async {
        while !is_so().await {
            async_std::task::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

pub fn payload(job: &Envelope) -> &str {
    std::str::from_utf8(&job.payload).unwrap()
}

/// A count from the environment, for a longer or a shorter run.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// The broker refuses a declaration that differs from what it has.
pub async fn assert_queue(channel: &Channel, name: &str, arguments: &[(&str, AMQPValue)]) {
    let durable = QueueDeclareOptions::durable();
    for options in [durable.passive(), durable] {
        let declare = channel.queue_declare(name.into(), options, table(arguments));
        declare.await.unwrap();
    }
}

pub async fn assert_exchange(channel: &Channel, name: &str, kind: ExchangeKind, alternate: &str) {
    for passive in [true, false] {
        let options = ExchangeDeclareOptions {
            durable: true,
            passive,
            ..Default::default()
        };
        let arguments = table(&[("alternate-exchange", text(alternate))]);
        let declare = channel.exchange_declare(name.into(), kind.clone(), options, arguments);
        declare.await.unwrap();
    }
}

/// Makes a durable queue as an operator would.
pub async fn make_queue(channel: &Channel, name: &str, arguments: &[(&str, AMQPValue)]) {
    let declare = channel.queue_declare(
        name.into(),
        QueueDeclareOptions::durable(),
        table(arguments),
    );
    declare.await.unwrap();
}

/// Defers a job, and checks that it is the next to come, and not early.
pub async fn assert_delay_holds(backend: &impl Backend, queue: &str, millis: u64) {
    let mut stream = backend.consume(&QueueConfig::new(queue)).await.unwrap();
    let (job, delay) = (
        Envelope::new(queue, "delayed"),
        Duration::from_millis(millis),
    );
    let start = std::time::Instant::now();
    backend.defer(&job, delay).await.unwrap();
    let delivery = next(&mut stream).await;
    assert!(start.elapsed() >= delay, "came after {:?}", start.elapsed());
    assert_eq!(delivery.envelope(), &job);
    delivery.ack().await.unwrap();
}

/// Collects what a `tracing` subscriber writes.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    pub fn text(&self) -> String {
        String::from_utf8(self.0.lock().unwrap().clone()).unwrap()
    }
}

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// A command that runs the calling test once more, in a process of its own.
pub fn this_test_again() -> std::process::Command {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let thread = std::thread::current();
    command.args([thread.name().unwrap(), "--exact", "--ignored"]);
    command
}
