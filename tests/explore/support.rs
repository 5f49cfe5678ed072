use std::collections::BTreeSet;
use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use membroker::explore::{Counterexample, Explorer, Mishap, Process, Run, Summary};
use membroker::{
    Backend, Delivery, Envelope, MemoryBackend, MemoryBackendBuilder, QueueConfig, Result,
};

pub type Outcome = Result<(), Box<dyn Error>>;

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);

/// How far the search of a mended twin goes. `TWIN_RUNS=10000` takes it to its end.
pub fn twin_runs() -> usize {
    std::env::var("TWIN_RUNS").map_or(400, |runs| runs.parse().unwrap())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Code {
    Faulty,
    Mended,
}

pub fn text(job: &Envelope) -> String {
    String::from_utf8_lossy(&job.payload).into_owned()
}

/// What outlives a crash, as a database does.
#[derive(Clone, Default)]
pub struct Db {
    effects: Arc<Mutex<Vec<String>>>,
    keys: Arc<Mutex<BTreeSet<String>>>,
}

impl Db {
    pub async fn write(&self, process: &Process, effect: &str) {
        process.step(effect).await;
        self.note(effect);
    }

    pub fn note(&self, effect: &str) {
        self.effects.lock().unwrap().push(effect.to_owned());
    }

    /// The key and the effect are written together, unless the key is there.
    pub async fn write_once(&self, process: &Process, effect: &str, key: impl ToString) {
        process.step(effect).await;
        if self.insert(&key.to_string()) {
            self.note(effect);
        }
    }

    pub fn insert(&self, key: &str) -> bool {
        self.keys.lock().unwrap().insert(key.to_owned())
    }

    pub fn remove(&self, key: &str) {
        self.keys.lock().unwrap().remove(key);
    }

    pub fn count(&self, effect: &str) -> usize {
        let effects = self.effects.lock().unwrap();
        effects.iter().filter(|each| *each == effect).count()
    }

    pub fn expect_once(&self, effect: &str) -> Outcome {
        match self.count(effect) {
            1 => Ok(()),
            count => {
                Err(format!("`{effect}` happened {count} times, and should happen once").into())
            }
        }
    }
}

/// Declares the queues, and publishes one job to the first.
pub async fn set_up(run: &Run, queues: &[&str]) -> Result<Db> {
    let configs = Vec::from_iter(queues.iter().copied().map(QueueConfig::new));
    run.backend().declare(&configs).await?;
    run.backend()
        .publish(&Envelope::new(queues[0], "order 42"), None)
        .await?;
    Ok(Db::default())
}

/// A supervised process that handles the jobs of `queue` one by one, and exits at any error.
pub fn serve<F>(
    run: &Run,
    name: &str,
    queue: &'static str,
    db: &Db,
    handle: impl Fn(Process, Db, Box<dyn Delivery>) -> F + Copy + Send + 'static,
) where
    F: Future<Output = Result<()>> + Send,
{
    let db = db.clone();
    run.supervise(name, move |process| {
        let db = db.clone();
        async move {
            let mut jobs = process.consume(&QueueConfig::new(queue)).await?;
            while let Some(job) = jobs.next().await {
                handle(process.clone(), db.clone(), job?).await?;
            }
            Ok::<_, membroker::Error>(())
        }
    });
}

/// Gives up on a stuck run sooner than the default.
pub fn impatient_backend() -> MemoryBackendBuilder {
    MemoryBackend::builder().strict().wait_timeout(SECOND / 5)
}

/// A search with only the mishaps that are over within a second, of which many more fit in a test.
pub fn brief() -> Explorer {
    use Mishap::*;
    let mishaps = [
        Refused,
        Unconfirmed,
        HalfDone,
        Cut,
        CrashBefore,
        CrashAfter,
        Stall,
        Fails,
    ];
    Explorer::thorough().only(mishaps)
}

pub fn impatient() -> Explorer {
    Explorer::thorough().backend(impatient_backend())
}

pub fn check(
    explorer: Explorer,
    scenario: impl AsyncFnMut(Run) -> Outcome,
) -> Result<Summary, Counterexample> {
    futures::executor::block_on(explorer.check(scenario))
}

pub fn check_on_paused_tokio(
    explorer: Explorer,
    scenario: impl AsyncFnMut(Run) -> Outcome,
) -> Result<Summary, Counterexample> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(explorer.check(scenario))
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    let missing = Vec::from_iter(parts.iter().filter(|part| !text.contains(**part)));
    assert!(missing.is_empty(), "{missing:?} missing from:\n{text}");
}

/// The report with each job's id replaced by `________`, since ids are random.
pub fn without_ids(report: &Counterexample) -> String {
    let mut text = report.to_string();
    for (end, _) in text.clone().match_indices(" #") {
        if text[end - 8..end].chars().all(|c| c.is_ascii_hexdigit()) {
            text.replace_range(end - 8..end, "________");
        }
    }
    text
}

/// What a test of this binary writes to standard error, with the runner's capture on.
pub fn standard_error_of(test: &str, replay: &str) -> String {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", test])
        .env_remove("RUST_TEST_NOCAPTURE");
    let output = command.env("MEMBROKER_REPLAY", replay).output().unwrap();
    String::from_utf8(output.stderr).unwrap()
}
