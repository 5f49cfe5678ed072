//! `RabbitMqBackend` against the broker at `AMQP_URL`, or else at 127.0.0.1:5672.
//!
//! Tests that need it are ignored: run them with `-- --include-ignored`.

mod behaviour;
mod connection;
mod differential;
mod format;
mod proxy;
mod support;

mod conformance {
    use std::time::Duration;

    use membroker::conformance::{Cut, Harness};
    use membroker::{Backend, Envelope, RabbitMqBackend, Result, async_trait};

    use crate::proxy::Proxy;
    use crate::support::{connect_through_proxy, delete_queues};

    struct RabbitMq {
        backend: RabbitMqBackend,
        proxy: Proxy,
    }

    async fn harness() -> RabbitMq {
        let (backend, proxy) = connect_through_proxy("").await;
        RabbitMq { backend, proxy }
    }

    #[async_trait]
    impl Harness for RabbitMq {
        fn backend(&self) -> &dyn Backend {
            &self.backend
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

        async fn clean_up(&self, queues: &[String]) {
            delete_queues(queues).await;
        }
    }

    membroker::conformance::tests!(
        #[tokio::test]
        #[ignore = "needs RabbitMQ"]
        harness().await,
        with_cuts
    );
}
