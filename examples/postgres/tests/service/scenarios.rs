//! What the explorer runs. Each takes the code to run, so that `planted.rs` can put a bug in.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::{Method, Request, StatusCode};
use chrono::{Days, NaiveDate, Utc};
use membroker::explore::{Process, Run};
use membroker::{Backend, Envelope, Job};
use shop::jobs::{self, Task};
use shop::nightly::Nightly;
use shop::{Shop, web};
use tokio::time::{Instant, sleep, sleep_until};
use tower::ServiceExt;

use crate::servers::{Outcome, Servers};

const SECOND: Duration = Duration::from_secs(1);
pub const DAY: Duration = Duration::from_secs(86_400);
/// Each round of the relay is a real query, so an hour would make each run slow.
const COOLING_OFF: Duration = Duration::from_secs(29);
/// An order is placed after a second.
const JUST_BEFORE_THE_CHARGE: Duration = Duration::from_millis(29_500);

pub type Running = Pin<Box<dyn Future<Output = anyhow::Result<()>> + Send>>;

#[derive(Clone, Copy)]
pub struct Code {
    pub routes: fn(Shop, Process) -> Router,
    pub jobs: fn(Shop, Process) -> Running,
}

pub const THE_SHOP: Code = Code {
    routes: |shop, _| web::router(shop),
    jobs: |shop, process| Box::pin(jobs::run(shop, process.clone(), process.stopping())),
};

/// An order's amount is ten times its number.
pub async fn request(web: &Router, method: Method, order: i32) -> StatusCode {
    let request = Request::builder()
        .method(method)
        .uri(format!("/orders/{order}"));
    let body = Body::from(format!(r#"{{"amount": {}}}"#, 10 * order));
    let request = request
        .header("Content-Type", "application/json")
        .body(body);
    web.clone()
        .oneshot(request.unwrap())
        .await
        .unwrap()
        .status()
}

/// What a customer does with a request that fails.
async fn insist(web: &Router, method: Method, order: i32) -> StatusCode {
    loop {
        match request(web, method.clone(), order).await {
            StatusCode::INTERNAL_SERVER_ERROR => sleep(30 * SECOND).await,
            status => return status,
        }
    }
}

async fn start_the_jobs(run: &Run, servers: &Servers, code: Code) -> Outcome {
    run.backend()
        .declare(&[Task::queue(), Nightly::queue()])
        .await?;
    let servers = servers.clone();
    // Supervised, since it exits if it cannot connect.
    run.supervise("jobs", move |process| {
        let config = servers.config_for(&process, COOLING_OFF);
        async move { (code.jobs)(Shop::connect(config).await?, process).await }
    });
    Ok(())
}

/// What a customer does.
#[derive(Clone, Copy)]
struct Visit {
    orders: i32,
    /// At the last moment.
    cancels_the_first: bool,
}

async fn shopping(run: Run, servers: &Servers, code: Code, visit: Visit) -> Outcome {
    let mut db = servers.reset().await?;
    let start = Instant::now();
    start_the_jobs(&run, servers, code).await?;
    sleep(SECOND).await;

    let was_in_time = Arc::new(AtomicBool::new(false));
    let (theirs, answer) = (servers.clone(), Arc::clone(&was_in_time));
    let customer = run.supervise("web", move |process| {
        let (config, answer) = (
            theirs.config_for(&process, COOLING_OFF),
            Arc::clone(&answer),
        );
        async move {
            let web = (code.routes)(Shop::connect(config).await?, process);
            for order in 1..=visit.orders {
                insist(&web, Method::PUT, order).await;
            }
            if visit.cancels_the_first {
                sleep_until(start + JUST_BEFORE_THE_CHARGE).await;
                let status = insist(&web, Method::DELETE, 1).await;
                answer.fetch_or(status == StatusCode::NO_CONTENT, SeqCst);
            }
            anyhow::Ok(())
        }
    });
    customer.await;
    run.finish().await?;

    let first_owed = if was_in_time.load(SeqCst) { 2 } else { 1 };
    let owed: i32 = (first_owed..=visit.orders).map(|order| 10 * order).sum();
    let charged: i32 = servers.bank().charges.values().sum();
    let till = sqlx::query_as("select balance, shown from till");
    let (balance, shown): (i32, i32) = till.fetch_one(&mut db).await?;
    if [charged, balance, shown] != [owed; 3] {
        let found =
            format!("the bank took {charged}, the till has {balance}, the page shows {shown}");
        return Err(format!("The customer owes {owed}, but {found}.").into());
    }
    Ok(())
}

pub async fn one_payment(run: Run, servers: &Servers, code: Code) -> Outcome {
    let visit = Visit {
        orders: 1,
        cancels_the_first: false,
    };
    shopping(run, servers, code, visit).await
}

pub async fn two_payments(run: Run, servers: &Servers, code: Code) -> Outcome {
    let visit = Visit {
        orders: 2,
        cancels_the_first: false,
    };
    shopping(run, servers, code, visit).await
}

pub async fn a_late_cancellation(run: Run, servers: &Servers, code: Code) -> Outcome {
    let visit = Visit {
        orders: 2,
        cancels_the_first: true,
    };
    shopping(run, servers, code, visit).await
}

/// Two nights pass. Each must have one report, and must queue the next.
pub async fn two_nights(run: Run, servers: &Servers, code: Code) -> Outcome {
    let mut db = servers.reset().await?;
    start_the_jobs(&run, servers, code).await?;
    let broker = run.backend();
    // From tomorrow, so that midnight cannot bring the next one early.
    let both = [1, 2].map(|days| Utc::now().date_naive() + Days::new(days));
    Nightly { day: both[0] }.enqueue(broker).await?;
    for day in both {
        let is_today = |job: &Envelope| job.decode::<Nightly>().is_ok_and(|it| it.day == day);
        broker
            .wait_until(|it| it.succeeded("nightly").iter().any(is_today))
            .await?;
        run.finish_on(&["jobs"]).await?;
        if !broker.enqueued::<Nightly>().iter().any(|it| it.day > day) {
            return Err(format!("The chain ends with {day}.").into());
        }
        if day == both[0] {
            // Only the broker's clock moves, which spares the relay a day of rounds.
            broker.advance(2 * DAY);
        }
    }
    let days = sqlx::query_scalar::<_, NaiveDate>("select day from nightly_reports order by day");
    match &days.fetch_all(&mut db).await?[..] {
        days if days == both => Ok(()),
        days => Err(format!("There are reports for the days {days:?}.").into()),
    }
}
