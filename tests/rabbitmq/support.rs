use std::time::Duration;

use futures::StreamExt;
use futures::executor::block_on;
use lapin::options::{QueueDeclareOptions, QueueDeleteOptions};
use lapin::uri::AMQPUri;
use lapin::{Channel, Connection};
use membroker::{Backend, Delivery, DeliveryStream, Envelope, QueueConfig, RabbitMqBackend, Uuid};

use crate::proxy::Proxy;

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
    let (url, runtime) = (url(), async_rs::Runtime::async_global_executor());
    let connection = Connection::connect_with_runtime(&url, Default::default(), runtime);
    connection.await.unwrap().create_channel().await.unwrap()
}

pub async fn delete_queues(names: &[String]) {
    let channel = other_client().await;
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
        let _ = std::thread::spawn(move || block_on(delete_queues(&names))).join();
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
