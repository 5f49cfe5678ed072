//! The harness for a flawed backend.

use std::sync::Mutex;
use std::time::Duration;

use futures::executor::block_on;
use futures::future::BoxFuture;
use membroker::conformance::{Case, Cut, Harness, Outcome};
use membroker::{Admin, Backend, Envelope, MemoryBackend, Result, async_trait};

use crate::flawed::{Flaw, Flawed};

/// For a flaw that shows as a wait without end.
pub const SHORT_PATIENCE: Duration = Duration::from_millis(200);

pub struct Rig {
    pub backend: Flawed,
    pub patience: Duration,
    pub has_threads: bool,
    pub cleaned: Mutex<Vec<String>>,
}

impl Rig {
    pub fn new(flaw: Flaw) -> Self {
        let mut builder = MemoryBackend::builder().manual_clock();
        // The other flaws lose messages by dropping them, which a strict backend would undo.
        if matches!(flaw, Flaw::None | Flaw::UnknownQueuesLookEmpty) {
            builder = builder.strict();
        }
        Self {
            backend: Flawed::new(flaw, builder.build()),
            patience: Duration::from_secs(10),
            has_threads: flaw == Flaw::FetchRacesBetweenThreads,
            cleaned: Mutex::default(),
        }
    }

    pub fn run(&self, name: &str) -> Outcome {
        block_on(case(name).run(self))
    }

    #[track_caller]
    pub fn report(&self, name: &str) -> String {
        match self.run(name) {
            Outcome::Failed(report) => report,
            outcome => panic!("{name} gave {outcome:?}"),
        }
    }
}

pub fn every_case() -> impl Iterator<Item = &'static Case> {
    Case::all().iter().chain(Case::opt_in())
}

/// The first case whose name starts with `name`.
pub fn case(name: &str) -> &'static Case {
    every_case()
        .find(|case| case.name().starts_with(name))
        .expect(name)
}

/// The text after `heading` on its line of the report.
pub fn line<'a>(report: &'a str, heading: &str) -> &'a str {
    let mut lines = report.lines().map(str::trim_start);
    lines
        .find_map(|line| line.strip_prefix(heading))
        .expect(report)
}

#[async_trait]
impl Harness for Rig {
    fn backend(&self) -> &dyn Backend {
        &self.backend
    }

    async fn pass_time(&self, duration: Duration) {
        self.backend.broker.advance(duration);
    }

    async fn dead_letters(&self, queue: &str) -> Result<Vec<(Envelope, String)>> {
        Ok(self.backend.broker.dead_letters(queue))
    }

    async fn cut_connection(&self) -> Cut {
        drop(self.backend.broker.outage());
        Cut::Made
    }

    async fn second_client(&self) -> Option<Box<dyn Backend>> {
        Some(Box::new(self.backend.over(self.backend.broker.connect())))
    }

    fn admin(&self) -> Option<&dyn Admin> {
        Some(&self.backend)
    }

    async fn run_in_parallel(&self, consumer: BoxFuture<'static, ()>) {
        match self.has_threads {
            true => smol::unblock(|| block_on(consumer)).await,
            false => consumer.await,
        }
    }

    async fn clean_up(&self, queues: &[String]) {
        self.cleaned.lock().unwrap().extend_from_slice(queues);
    }

    fn patience(&self) -> Duration {
        self.patience
    }
}
