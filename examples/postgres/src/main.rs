//! Runs the shop on RabbitMQ if `AMQP_URL` is set, and else on the fake, with its dashboard.
//!
//! ```sh
//! DATABASE_URL=postgres://app@localhost/shop PAYMENTS_URL=http://localhost:9000 cargo run
//! curl -X PUT localhost:3000/orders/1 --json '{"amount": 30}'
//! ```

use std::env;
use std::time::Duration;

use anyhow::Context;
use chrono::Utc;
use membroker::{Backend, Job, MemoryBackend, RabbitMqBackend};
use shop::nightly::Nightly;
use shop::{Config, SCHEMA, Shop, jobs, web};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt::init();
    let seconds = env::var("COOLING_OFF_SECONDS").map_or(Ok(3_600), |text| text.parse());
    let shop = Shop::connect(Config {
        database_url: env::var("DATABASE_URL").context("set DATABASE_URL")?,
        payments_url: env::var("PAYMENTS_URL").context("set PAYMENTS_URL")?,
        cooling_off: Duration::from_secs(seconds.context("COOLING_OFF_SECONDS is no number")?),
    })
    .await?;
    sqlx::raw_sql(SCHEMA).execute(&shop.db).await?;

    if let Ok(url) = env::var("AMQP_URL") {
        return serve(shop, RabbitMqBackend::connect(&url).await?).await;
    }
    let broker = MemoryBackend::builder()
        .strict()
        .history_limit(10_000)
        .build();
    let dashboard = broker.dashboard(0)?;
    tracing::info!("the queues are at {}", dashboard.url());
    serve(shop, broker).await
}

async fn serve(shop: Shop, broker: impl Backend + Clone) -> anyhow::Result<()> {
    let day = Utc::now().date_naive();
    broker.declare(&[Nightly::queue()]).await?;
    Nightly { day }.enqueue(&broker).await?;

    let address = env::var("LISTEN").unwrap_or_else(|_| "127.0.0.1:3000".to_owned());
    let listener = TcpListener::bind(&address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!("the shop is at http://{}", listener.local_addr()?);
    let web = axum::serve(listener, web::router(shop.clone())).with_graceful_shutdown(stop()?);
    tokio::try_join!(
        async { Ok(web.await?) },
        jobs::run(shop, broker.clone(), stop()?)
    )?;
    Ok(broker.close().await?)
}

/// Ready at Ctrl-C, or at the SIGTERM that a deploy sends.
fn stop() -> std::io::Result<impl Future<Output = ()> + Send + 'static> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
