//! Users who may do only some things.

use lapin::ExchangeKind;
use lapin::types::AMQPValue::{LongInt, LongLongInt};
use membroker::{Admin, Backend, DelayLadder, Envelope, QueueConfig, RabbitMqBackend, Select};

use crate::node::Node;
use crate::support::*;

const DOCUMENTED: &str = r"^(jobs|membroker\..*)$";
const DOCUMENTED_WRITE: &str = r"^(jobs|membroker\..*|amq\.default)$";
const ONLY_VERSION_1: &str = r"^(jobs|membroker\.(dead|delay\.v1)\..*|amq\.default)$";
const NOT_THE_QUEUE: &str = r"^(membroker\..*|amq\.default)$";

struct User {
    name: &'static str,
    configure: &'static str,
    write: &'static str,
    gets: DelayLadder,
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn each_user_gets_the_best_ladder_that_their_permissions_allow() {
    let node = Node::start("");
    for user in [
        User {
            name: "documented",
            configure: DOCUMENTED,
            write: DOCUMENTED_WRITE,
            gets: DelayLadder::Quorum,
        },
        User {
            name: "narrow",
            configure: ONLY_VERSION_1,
            write: ONLY_VERSION_1,
            gets: DelayLadder::Classic,
        },
        User {
            name: "unbinding",
            configure: DOCUMENTED,
            write: NOT_THE_QUEUE,
            gets: DelayLadder::Classic,
        },
    ] {
        node.control(&["add_user", user.name, user.name]);
        node.control(&[
            "set_permissions",
            user.name,
            user.configure,
            user.write,
            DOCUMENTED,
        ]);
        let log = Log::default();
        let writer = log.clone();
        let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone());
        let _logging = tracing::subscriber::set_default(subscriber.finish());

        let backend = RabbitMqBackend::connect(&node.url_for(user.name))
            .await
            .unwrap();
        let queue = QueueConfig::new("jobs");
        backend.declare(std::slice::from_ref(&queue)).await.unwrap();
        assert_delay_holds(&backend, "jobs", 100).await;
        assert_eq!(backend.delay_ladder("jobs").await.unwrap(), user.gets);
        let warnings = log.text().matches("delays use the classic one").count();
        assert_eq!(warnings, usize::from(user.gets == DelayLadder::Classic));

        backend
            .publish(&Envelope::new("jobs", ""), None)
            .await
            .unwrap();
        let delivery = next(&mut backend.consume(&queue).await.unwrap()).await;
        delivery.dead_letter("no").await.unwrap();
        assert_eq!(backend.redrive("jobs", Select::All).await.unwrap(), 1);
        backend.delete_queue("jobs").await.unwrap();
    }
    assert_ladder_is_version_1(&node).await;
}

/// What users have left in a broker depends on these values: change none.
async fn assert_ladder_is_version_1(node: &Node) {
    let channel = other_client_at(&node.url()).await;
    let mut below = "membroker.delay.v1.exit".to_owned();
    let exit = [
        ("x-message-ttl", LongInt(0)),
        ("x-dead-letter-exchange", text("")),
    ];
    assert_queue(&channel, &below, &exit).await;
    for n in 0..35 {
        let name = format!("membroker.delay.v1.{n:02}");
        let arguments = [
            ("x-message-ttl", LongLongInt(1 << n)),
            ("x-dead-letter-exchange", text(&below)),
        ];
        assert_queue(&channel, &name, &arguments).await;
        assert_exchange(&channel, &name, ExchangeKind::Headers, &below).await;
        below = name;
    }
}
