//! `pull_based` leaves out no more than it must.

#[path = "../../examples/pull_based/backend.rs"]
mod backend;
#[path = "../../examples/pull_based/harness.rs"]
mod harness;

use std::time::Duration;

use membroker::conformance::{Case, Cut, Harness, Outcome};
use membroker::{Backend, Envelope, MemoryBackend, Result, async_trait};

use self::harness::TableHarness;
use crate::flawed::{Flaw, Flawed};

#[tokio::test(start_paused = true)]
async fn a_correct_pull_based_backend_fails_just_the_cases_that_are_left_out() {
    for case in Case::all() {
        let outcome = case.run(&TableHarness::default()).await;
        let fails = outcome != Outcome::Passed;
        assert_eq!(fails, case.needs_eager_dispatch(), "{case:?}: {outcome:?}");
    }
}

struct FlawedTable {
    flawed: Flawed,
    table: backend::TableBackend,
}

#[async_trait]
impl Harness for FlawedTable {
    fn backend(&self) -> &dyn Backend {
        &self.flawed
    }

    async fn pass_time(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    async fn dead_letters(&self, queue: &str) -> Result<Vec<(Envelope, String)>> {
        Ok(self.table.dead_letters(queue))
    }

    async fn cut_connection(&self) -> Cut {
        self.table.lose_connection();
        Cut::Made
    }
}

#[tokio::test(start_paused = true)]
async fn it_is_still_checked_for_put_backs_redeliveries_and_lost_connections() {
    for (flaw, name) in [
        (Flaw::RequeuesAtTheBack, "requeued_messages"),
        (Flaw::ForgetsRedelivery, "requeued_messages"),
        (Flaw::ForgetsRedelivery, "a_lost_connection_puts"),
        (Flaw::StaleAckSucceeds, "a_lost_connection_puts"),
        (Flaw::HidesDisconnects, "a_lost_connection_ends"),
        (Flaw::AckRemovesNothing, "a_lost_connection_brings"),
        (Flaw::FetchRacesAtAnAwait, "competing_consumers"),
    ] {
        let case = crate::rig::case(name);
        assert!(!case.needs_eager_dispatch());
        for (flaw, passes) in [(Flaw::None, true), (flaw, false)] {
            let table = backend::TableBackend::default();
            let flawed = Flawed::new(flaw, MemoryBackend::new()).over(table.clone());
            let outcome = case.run(&FlawedTable { flawed, table }).await;
            assert_eq!(outcome == Outcome::Passed, passes, "{flaw:?}: {outcome:?}");
        }
    }
}
