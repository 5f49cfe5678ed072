//! The program itself, in real time.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use membroker::proxy;
use reqwest::{Client, StatusCode, Url};
use sqlx::{Connection, PgConnection};

use crate::servers::{Outcome, Servers, server_url};

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _may_have_ended = self.0.kill();
    }
}

#[test]
fn it_starts_takes_an_order_and_stops_when_it_is_asked_to() -> Outcome {
    let servers = Servers::start()?;
    let database: String = proxy::block_on(async {
        let mut connection = PgConnection::connect(&servers.db.url()).await?;
        sqlx::query_scalar("select current_database()::text")
            .fetch_one(&mut connection)
            .await
    })?;
    let mut url = Url::parse(&server_url())?;
    url.set_path(&database);
    let mut command = Command::new(env!("CARGO_BIN_EXE_shop"));
    command
        .env("DATABASE_URL", url.as_str())
        .env("LISTEN", "127.0.0.1:0");
    command
        .env("PAYMENTS_URL", "http://127.0.0.1:1")
        .env_remove("RUST_LOG")
        .env_remove("AMQP_URL");
    let mut shop = KillOnDrop(command.stdout(Stdio::piped()).spawn()?);
    let mut log = BufReader::new(shop.0.stdout.take().unwrap())
        .lines()
        .map_while(Result::ok);
    let url = log.find_map(|line| Some(line.split_once("the shop is at ")?.1.to_owned()));
    let url = url.ok_or("it did not start")? + "/orders/1";

    tokio::runtime::Runtime::new()?.block_on(async {
        let place = Client::new()
            .put(&url)
            .header("Content-Type", "application/json");
        assert_eq!(
            place.body(r#"{"amount": 30}"#).send().await?.status(),
            StatusCode::CREATED
        );
        assert_eq!(reqwest::get(&url).await?.text().await?, "placed");
        Outcome::Ok(())
    })?;
    Command::new("sh")
        .args(["-c", &format!("kill -s TERM {}", shop.0.id())])
        .status()?;
    assert!(shop.0.wait()?.success());
    Ok(())
}
