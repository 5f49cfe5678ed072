//! The conformance suite's view of a broker behind the proxy.

use std::time::Duration;

use futures::StreamExt;
use membroker::conformance::{Case, Cut, Harness, Outcome};
use membroker::{Admin, Backend, Envelope, RabbitMqBackend, Result, async_trait};

use crate::proxy::Proxy;
use crate::support::{PATIENCE, connect_through_proxy, delete_queues_at, url};

type Wrap = fn(RabbitMqBackend) -> Box<dyn Backend>;

pub struct RabbitMq {
    backend: RabbitMqBackend,
    /// What the cases call: `backend`, wrapped.
    under_test: Box<dyn Backend>,
    wrap: Wrap,
    proxy: Proxy,
    /// The same broker, with no proxy and no TLS.
    direct_url: String,
}

impl RabbitMq {
    pub fn new(backend: RabbitMqBackend, proxy: Proxy, direct_url: String) -> Self {
        Self {
            under_test: Box::new(backend.clone()),
            wrap: |backend| Box::new(backend),
            backend,
            proxy,
            direct_url,
        }
    }

    pub fn wrapped(self, wrap: Wrap) -> Self {
        Self {
            under_test: wrap(self.backend.clone()),
            wrap,
            ..self
        }
    }

    pub async fn at_amqp_url() -> Self {
        let (backend, proxy) = connect_through_proxy("").await;
        Self::new(backend, proxy, url())
    }
}

#[async_trait]
impl Harness for RabbitMq {
    fn backend(&self) -> &dyn Backend {
        &*self.under_test
    }

    async fn pass_time(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    async fn dead_letters(&self, queue: &str) -> Result<Vec<(Envelope, String)>> {
        self.backend.dead_letters(queue).await
    }

    async fn cut_connection(&self) -> Cut {
        self.proxy.cut();
        Cut::Made
    }

    async fn second_client(&self) -> Option<Box<dyn Backend>> {
        let backend = RabbitMqBackend::connect(&self.direct_url).await;
        Some((self.wrap)(backend.unwrap()))
    }

    fn admin(&self) -> Option<&dyn Admin> {
        Some(&self.backend)
    }

    async fn clean_up(&self, queues: &[String]) {
        delete_queues_at(&self.direct_url, queues).await;
    }

    fn patience(&self) -> Duration {
        PATIENCE
    }
}

/// Runs every case but those named, each on a fresh harness, and reports all that do not pass.
pub async fn assert_conforms(fresh: impl AsyncFn() -> RabbitMq, apart_from: &[&str]) {
    let (left_out, cases): (Vec<_>, Vec<_>) =
        (Case::all().iter()).partition(|case| apart_from.contains(&case.name()));
    assert_eq!(left_out.len(), apart_from.len(), "a name is no case");
    let run = async |case: &Case| match case.run(&fresh().await).await {
        Outcome::Passed => None,
        Outcome::Failed(text) => Some(text),
        other => Some(format!("{}: {other:?}", case.name())),
    };
    let outcomes = futures::stream::iter(cases).map(run).buffer_unordered(2);
    let failures = Vec::from_iter(outcomes.collect::<Vec<_>>().await.into_iter().flatten());
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}
