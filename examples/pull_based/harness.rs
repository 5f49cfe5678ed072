//! What the conformance suite needs of the backend, besides `Backend`.

use std::time::Duration;

use membroker::conformance::{Cut, Harness};
use membroker::{Backend, Envelope, Result, async_trait};

use super::backend::TableBackend;

#[derive(Default)]
pub struct TableHarness(TableBackend);

#[async_trait]
impl Harness for TableHarness {
    fn backend(&self) -> &dyn Backend {
        &self.0
    }

    async fn pass_time(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    async fn dead_letters(&self, queue: &str) -> Result<Vec<(Envelope, String)>> {
        Ok(self.0.dead_letters(queue))
    }

    async fn cut_connection(&self) -> Cut {
        self.0.lose_connection();
        Cut::Made
    }
}
