//! The conformance suite: `MemoryBackend` passes it, and broken backends do not.

mod broken;
mod flawed;
mod options;
mod pull_based;
mod reports;
mod rig;

use std::time::Duration;

use futures::future::BoxFuture;
use membroker::conformance::{Case, Cut, Harness, Outcome};
use membroker::{
    Admin, Backend, Envelope, MemoryBackend, MemoryBackendBuilder, Result, async_trait,
};

struct Memory {
    backend: MemoryBackend,
    pass_time: PassTime,
}

enum PassTime {
    Advance,
    TokioSleep,
    AsyncStdSleep,
}

fn memory(builder: MemoryBackendBuilder, pass_time: PassTime) -> Memory {
    let backend = builder.build();
    Memory { backend, pass_time }
}

#[async_trait]
impl Harness for Memory {
    fn backend(&self) -> &dyn Backend {
        &self.backend
    }

    async fn pass_time(&self, duration: Duration) {
        match self.pass_time {
            PassTime::Advance => self.backend.advance(duration),
            PassTime::TokioSleep => tokio::time::sleep(duration).await,
            PassTime::AsyncStdSleep => async_std::task::sleep(duration).await,
        }
    }

    async fn dead_letters(&self, queue: &str) -> Result<Vec<(Envelope, String)>> {
        Ok(self.backend.dead_letters(queue))
    }

    async fn cut_connection(&self) -> Cut {
        drop(self.backend.outage());
        Cut::Made
    }

    async fn second_client(&self) -> Option<Box<dyn Backend>> {
        Some(Box::new(self.backend.connect()))
    }

    fn admin(&self) -> Option<&dyn Admin> {
        Some(&self.backend)
    }

    async fn run_in_parallel(&self, consumer: BoxFuture<'static, ()>) {
        match tokio::runtime::Handle::try_current() {
            Ok(tokio) => tokio.spawn(consumer).await.unwrap(),
            Err(_) => async_std::task::spawn(consumer).await,
        }
    }
}

macro_rules! suite {
    ($name:ident, $builder:expr, $pass_time:ident, $($test:tt)*) => {
        mod $name {
            use super::*;
            membroker::conformance::tests!(
                $($test)* memory($builder, PassTime::$pass_time),
                with_cuts, with_second_client, with_admin
            );
        }
    };
}

fn default() -> MemoryBackendBuilder {
    MemoryBackend::builder()
}

#[cfg(feature = "tokio")]
suite!(default_on_tokio, default(), TokioSleep, #[tokio::test(start_paused = true)]);
#[cfg(feature = "tokio")]
suite!(strict_on_tokio, default().strict(), TokioSleep, #[tokio::test(start_paused = true)]);
suite!(default_on_async_std, default(), Advance, #[async_std::test]);
suite!(strict_on_async_std, default().strict().manual_clock(), Advance, #[async_std::test]);

/// All cases at once, so that their real sleeps overlap.
async fn passes_in_real_time(pass_time: fn() -> PassTime) {
    let run = async |case: &Case| case.run(&memory(default().strict(), pass_time())).await;
    for outcome in futures::future::join_all(rig::every_case().map(run)).await {
        assert_eq!(outcome, Outcome::Passed);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_case_passes_in_real_time_on_tokio() {
    passes_in_real_time(|| PassTime::TokioSleep).await;
}

#[async_std::test]
async fn every_case_passes_in_real_time_on_async_std() {
    passes_in_real_time(|| PassTime::AsyncStdSleep).await;
}
