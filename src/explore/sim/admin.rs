//! `Admin` for a process.

use std::future::poll_fn;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::process::Process;
use crate::explore::action::Action;
use crate::{Admin, Depth, Envelope, Error, Result, Select};

impl Process {
    async fn administer<T>(&self, what: &str, mut call: BoxFuture<'_, Result<T>>) -> Result<T> {
        let instance = &self.0;
        // What stops a declare stops these calls.
        let outcome = match instance.is_refused(Action::Declare, "").await {
            true => Err(Error::Disconnected),
            false => poll_fn(|cx| instance.attribute(|| call.poll_unpin(cx))).await,
        };
        instance.if_alive().await;
        outcome.inspect_err(|error| instance.tell_failure(None, what, error))
    }
}

/// These calls are no points, so no mishap strikes at one. They fail during an
/// [`Outage`](crate::explore::Mishap::Outage), and once the process has died they never return.
#[async_trait]
impl Admin for Process {
    async fn depth(&self, queue: &str) -> Result<Depth> {
        self.administer("depth", self.0.connection.depth(queue))
            .await
    }

    async fn list_dead_letters(
        &self,
        queue: &str,
        limit: usize,
    ) -> Result<Vec<(Envelope, String)>> {
        let list = self.0.connection.list_dead_letters(queue, limit);
        self.administer("list of dead letters", list).await
    }

    async fn redrive(&self, queue: &str, which: Select) -> Result<usize> {
        self.administer("redrive", self.0.connection.redrive(queue, which))
            .await
    }

    async fn discard(&self, queue: &str, which: Select) -> Result<usize> {
        self.administer("discard", self.0.connection.discard(queue, which))
            .await
    }

    async fn purge(&self, queue: &str) -> Result<usize> {
        self.administer("purge", self.0.connection.purge(queue))
            .await
    }

    async fn delete_queue(&self, queue: &str) -> Result<()> {
        self.administer("delete", self.0.connection.delete_queue(queue))
            .await
    }
}
