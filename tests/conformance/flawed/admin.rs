//! The flaws that are in `Admin`.

use membroker::{Admin, Backend, Depth, Envelope, Error, Result, Select, async_trait};

use super::{Flaw, Flawed};

#[async_trait]
impl Admin for Flawed {
    async fn depth(&self, queue: &str) -> Result<Depth> {
        match (self.flaw, self.broker.depth(queue).await) {
            (Flaw::CountsDelayedAsPending, Ok(mut depth)) => {
                depth.pending += self.broker.stats(queue).delayed;
                Ok(depth)
            }
            (Flaw::UnknownQueuesLookEmpty, Err(Error::UnknownQueue(_)))
            | (Flaw::DepthIgnoresClose, Err(Error::ShutDown)) => Ok(Depth::default()),
            (_, outcome) => outcome,
        }
    }

    async fn list_dead_letters(
        &self,
        queue: &str,
        limit: usize,
    ) -> Result<Vec<(Envelope, String)>> {
        if self.flaw == Flaw::ListsNewestFirst {
            let letters = self.broker.dead_letters(queue).into_iter();
            return Ok(letters.rev().take(limit).collect());
        }
        self.broker.list_dead_letters(queue, limit).await
    }

    async fn redrive(&self, queue: &str, which: Select) -> Result<usize> {
        match self.flaw {
            Flaw::RedriveKeepsTheCounts => {
                for (envelope, _) in self.broker.dead_letters(queue) {
                    self.broker.publish(&envelope, None).await?;
                }
                self.broker.discard(queue, which).await
            }
            Flaw::RedrivesEverything => self.broker.redrive(queue, Select::All).await,
            _ => self.broker.redrive(queue, which).await,
        }
    }

    async fn discard(&self, queue: &str, which: Select) -> Result<usize> {
        let which = match which {
            Select::Id(_) if self.flaw == Flaw::DiscardsOneLetterPerId => Select::Oldest(1),
            _ => which,
        };
        self.broker.discard(queue, which).await
    }

    async fn purge(&self, queue: &str) -> Result<usize> {
        if self.flaw == Flaw::PurgeTakesDeadLetters {
            self.broker.discard(queue, Select::All).await?;
        }
        self.broker.purge(queue).await
    }

    async fn delete_queue(&self, queue: &str) -> Result<()> {
        match self.flaw {
            Flaw::DeleteOnlyPurges => self.broker.purge(queue).await.map(drop),
            _ => self.broker.delete_queue(queue).await,
        }
    }
}
