//! Ordinary tests, in which hours pass at once beside the real database.

use std::future::pending;
use std::time::Duration;

use axum::http::{Method, StatusCode};
use chrono::{Days, Utc};
use membroker::{Job, MemoryBackend, proxy};
use shop::nightly::Nightly;
use shop::{Shop, front_page, jobs, orders, web};
use tokio::time::sleep;
use wiremock::ResponseTemplate;

use crate::scenarios::{DAY, request};
use crate::servers::{Outcome, Servers};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3_600);

async fn open(servers: &Servers, cooling_off: Duration) -> Outcome<(Shop, MemoryBackend)> {
    let broker = MemoryBackend::builder().strict().build();
    let shop = Shop::connect(servers.config(cooling_off)).await?;
    tokio::spawn(jobs::run(shop.clone(), broker.clone(), pending()));
    Ok((shop, broker))
}

#[test]
fn an_order_is_charged_an_hour_later_in_spite_of_a_429() -> Outcome {
    let servers = Servers::start()?;
    let too_many = ResponseTemplate::new(429).insert_header("Retry-After", "600");
    servers.bank().refusals.push_back(too_many);
    proxy::block_on(async {
        let (shop, _) = open(&servers, HOUR).await?;
        let web = web::router(shop.clone());
        assert_eq!(request(&web, Method::PUT, 1).await, StatusCode::CREATED);

        sleep(HOUR - MINUTE).await;
        assert_eq!(orders::state(&shop.db, 1).await?, "placed");
        sleep(10 * MINUTE).await;
        assert_eq!(orders::state(&shop.db, 1).await?, "charging");
        sleep(3 * MINUTE).await;
        assert_eq!(orders::state(&shop.db, 1).await?, "paid");
        assert_eq!(front_page::takings(&shop.db).await?, 10);
        assert_eq!(servers.bank().charges.len(), 1);
        Ok(())
    })
}

#[test]
fn an_order_can_be_cancelled_in_time_and_a_declined_card_is_not_tried_again() -> Outcome {
    let servers = Servers::start()?;
    servers
        .bank()
        .refusals
        .push_back(ResponseTemplate::new(402));
    proxy::block_on(async {
        let (shop, broker) = open(&servers, MINUTE).await?;
        let web = web::router(shop.clone());
        assert_eq!(
            request(&web, Method::DELETE, 1).await,
            StatusCode::NOT_FOUND
        );
        for order in [1, 2] {
            request(&web, Method::PUT, order).await;
        }
        assert_eq!(
            request(&web, Method::DELETE, 1).await,
            StatusCode::NO_CONTENT
        );

        sleep(5 * MINUTE).await;
        assert_eq!(request(&web, Method::DELETE, 2).await, StatusCode::CONFLICT);
        assert_eq!(orders::state(&shop.db, 2).await?, "declined");
        assert!(servers.bank().charges.is_empty());
        assert_eq!(broker.stats("jobs").succeeded, 2);
        Ok(())
    })
}

#[test]
fn a_burst_of_payments_refreshes_the_front_page_once() -> Outcome {
    let servers = Servers::start()?;
    proxy::block_on(async {
        let (shop, broker) = open(&servers, MINUTE / 2).await?;
        sleep(MINUTE / 4).await;
        for order in 1..=20 {
            orders::place(&shop, order, 5)
                .await
                .map_err(|error| error.to_string())?;
        }
        sleep(5 * MINUTE).await;
        assert_eq!(front_page::takings(&shop.db).await?, 100);
        assert_eq!(broker.stats("jobs").succeeded, 20 + 1);
        Ok(())
    })
}

#[test]
fn a_night_that_is_queued_twice_has_one_successor() -> Outcome {
    let servers = Servers::start()?;
    proxy::block_on(async {
        let (_, broker) = open(&servers, HOUR).await?;
        sleep(MINUTE).await;
        // Tomorrow's, so that midnight cannot bring the next one early.
        let day = Utc::now().date_naive() + Days::new(1);
        for _ in 0..2 {
            Nightly { day }.enqueue(&broker).await?;
        }
        sleep(MINUTE).await;
        broker.advance(2 * DAY);
        sleep(MINUTE).await;
        let days = broker
            .enqueued::<Nightly>()
            .into_iter()
            .map(|night| (night.day - day).num_days());
        assert_eq!(Vec::from_iter(days), [0, 0, 1, 2]);
        Ok(())
    })
}
