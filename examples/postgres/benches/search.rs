//! How many runs of the shop a search makes in a second, and what the process holds as it goes on.
//!
//! `RUNS` sets how many are made. The figures on memory, files and ports need Linux.

#[path = "../tests/service/scenarios.rs"]
#[expect(dead_code, reason = "it needs only some of it")]
mod scenarios;
#[path = "../tests/service/servers.rs"]
#[expect(dead_code, reason = "it needs only some of it")]
mod servers;

use std::fs;
use std::time::Instant;

use membroker::explore::{Explorer, Run};
use sqlx::{Connection, PgConnection};

use crate::scenarios::{Code, THE_SHOP, a_late_cancellation, one_payment};
use crate::servers::{Outcome, Servers};

const REPORTS: usize = 10;

fn main() -> Outcome {
    let servers = Servers::start()?;
    search("one order", &servers, one_payment)?;
    search(
        "two orders and a cancellation",
        &servers,
        a_late_cancellation,
    )
}

fn search(
    name: &str,
    servers: &Servers,
    scenario: impl AsyncFn(Run, &Servers, Code) -> Outcome,
) -> Outcome {
    let wanted = std::env::var("RUNS").map_or(Ok(1_200), |runs| runs.parse())?;
    let (start, mut lap, mut runs) = (Instant::now(), Instant::now(), 0);
    println!("{name}\n runs a second  resident kB  open files  TCP sockets  sessions");
    Explorer::thorough()
        .max_runs(wanted)
        .check_with_proxies(async |run| {
            runs += 1;
            if runs % (wanted / REPORTS) == 0 {
                let rate = (wanted / REPORTS) as f64 / lap.elapsed().as_secs_f64();
                println!("{runs:5} {rate:8.0} {}", holdings(servers).await?);
                lap = Instant::now();
            }
            scenario(run, servers, THE_SHOP).await
        })?;
    println!(
        "{:.0} runs a second\n",
        runs as f64 / start.elapsed().as_secs_f64()
    );
    Ok(())
}

async fn holdings(servers: &Servers) -> Outcome<String> {
    let status = fs::read_to_string("/proc/self/status")?;
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    let resident = resident.and_then(|line| line.split_whitespace().next());
    let files = fs::read_dir("/proc/self/fd")?.count();
    // Of the whole machine, so that those which wait out their close count too.
    let sockets = fs::read_to_string("/proc/net/tcp")?.lines().count() - 1;
    let mut db = PgConnection::connect(&servers.db.url()).await?;
    let sql = "select count(*) from pg_stat_activity where backend_type = 'client backend'";
    let sessions: i64 = sqlx::query_scalar(sql).fetch_one(&mut db).await?;
    db.close().await?;
    Ok(format!(
        "{:>12} {files:11} {sockets:12} {sessions:9}",
        resident.unwrap_or("?")
    ))
}
