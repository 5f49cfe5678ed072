//! `RabbitMqBackend` against real brokers. Tests that need one are ignored.
//!
//! Most use the broker at `AMQP_URL`, or else at 127.0.0.1:5672. Those in `nodes` and `long` kill,
//! block or damage a broker, so they start their own. `docs/contributing/rabbitmq-testing.md` has the commands.

mod admin;
mod behaviour;
mod builder;
mod connection;
mod delays;
mod differential;
mod foreign;
mod format;
mod harness;
mod long;
mod node;
mod nodes;
mod proxy;
mod replicated;
mod strain;
mod support;
mod worker;
mod workload;

mod conformance {
    membroker::conformance::tests!(
        #[tokio::test]
        #[ignore = "needs RabbitMQ"]
        crate::harness::RabbitMq::at_amqp_url().await,
        with_cuts,
        with_second_client,
        with_admin
    );
}
