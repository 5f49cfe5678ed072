//! The flaws that are in a stream.

use std::cmp::Reverse;
use std::future::ready;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures::stream::{iter, poll_fn};
use futures::{FutureExt, StreamExt, TryStreamExt};
use membroker::{Backend, Delivery, DeliveryStream, Envelope, QueueConfig, Result};

use super::delivery::FlawedDelivery;
use super::{Flaw, Flawed};

type Job = Box<dyn Delivery>;

/// A fetch that has read the head of the queue, and not yet removed it.
pub struct Fetch {
    client: Arc<dyn Backend>,
    head: Envelope,
}

impl Flawed {
    pub(super) async fn open_stream(&self, queue: QueueConfig) -> Result<DeliveryStream> {
        let this = self.clone();
        let stream = if self.flaw == Flaw::DispatchesLazily {
            let client = self.client.clone();
            let open = async move { client.consume(&queue).await };
            open.into_stream().try_flatten().boxed()
        } else {
            self.spoil(self.client.consume(&queue).await?)
        };
        Ok(stream
            .try_filter_map(move |job| this.clone().deliver(job))
            .boxed())
    }

    fn spoil(&self, mut stream: DeliveryStream) -> DeliveryStream {
        let this = self.clone();
        match self.flaw {
            Flaw::IgnoresPrefetchAndYields => stream
                .then(|item| smol::future::yield_now().map(|()| item))
                .boxed(),
            Flaw::NeverWakes | Flaw::WakesOnlyOnPublish => poll_fn(move |cx| {
                if this.flaw == Flaw::WakesOnlyOnPublish {
                    this.notes().waiting = Some(cx.waker().clone());
                }
                stream.poll_next_unpin(&mut Context::from_waker(Waker::noop()))
            })
            .boxed(),
            Flaw::LosesUnreadMessages => {
                let mut stream = DrainOnDrop(stream);
                poll_fn(move |cx| stream.poll(cx)).boxed()
            }
            Flaw::HidesDisconnects => stream.take_while(|item| ready(item.is_ok())).boxed(),
            Flaw::LostConnectionWipesDelays => stream
                .inspect_err(move |_| this.notes().lose_delayed())
                .boxed(),
            Flaw::SortsArrivalsAsText => sorted(stream, move |job| {
                let arrival = this.notes().published.iter().position(|id| *id == job.id);
                (Reverse(job.priority), arrival.unwrap_or(0).to_string())
            }),
            Flaw::SortsPrioritiesAsText => sorted(stream, |job| Reverse(job.priority.to_string())),
            Flaw::PriorityIsSigned => sorted(stream, |job| Reverse(job.priority as i8)),
            _ => stream,
        }
    }

    /// What the consumer gets for `job`, if a flaw has not lost it.
    async fn deliver(self, job: Job) -> Result<Option<Job>> {
        let id = job.envelope().id;
        let was_unread_at_close = job.redelivered() && self.notes().has_a_client_closed;
        if self.notes().lost.contains(&id)
            || self.flaw == Flaw::CloseDeletesUnreadMessages && was_unread_at_close
        {
            return job.ack().await.map(|()| None);
        }

        let mut envelope = self.fetch(job.envelope().clone()).await;
        if self.flaw == Flaw::RequeueCutsPayloads && job.redelivered() {
            envelope.payload.truncate(u16::MAX.into());
        }
        let mut notes = self.notes();
        let redelivered = match self.flaw {
            Flaw::ForgetsRedelivery => false,
            Flaw::MarksOnlyWhatWasYielded => job.redelivered() && notes.yielded.contains(&envelope),
            Flaw::RedeliveryMarkSticks => job.redelivered() || notes.requeued.contains(&id),
            _ => job.redelivered(),
        };
        notes.yielded.push(envelope.clone());
        Ok(Some(Box::new(FlawedDelivery {
            inner: job,
            envelope,
            redelivered,
            backend: self.clone(),
        })))
    }

    /// `head`, unless this fetch races with another and reads the same one.
    async fn fetch(&self, head: Envelope) -> Envelope {
        let can_race = match self.flaw {
            Flaw::FetchRacesForDelayedMessages => self.notes().delayed.contains(&head.id),
            Flaw::FetchRacesAtAnAwait
            | Flaw::FetchRacesBetweenThreads
            | Flaw::FetchRacesBetweenClients => true,
            _ => false,
        };
        if !can_race {
            return head;
        }
        {
            let mut notes = self.notes();
            if let Some(other) = &notes.fetch {
                let is_locked_out = self.flaw == Flaw::FetchRacesBetweenClients
                    && Arc::ptr_eq(&other.client, &self.client);
                return if is_locked_out {
                    head
                } else {
                    other.head.clone()
                };
            }
            let (client, head) = (self.client.clone(), head.clone());
            notes.fetch = Some(Fetch { client, head });
        }
        match self.flaw {
            // Only widens the gap, which each of hundreds of fetches has.
            Flaw::FetchRacesBetweenThreads => std::thread::sleep(Duration::from_millis(1)),
            _ => smol::future::yield_now().await,
        }
        self.notes().fetch = None;
        head
    }
}

/// Yields what is ready in the order of `key`.
fn sorted<K: Ord>(
    stream: DeliveryStream,
    key: impl Fn(&Envelope) -> K + Send + 'static,
) -> DeliveryStream {
    let sort = move |mut items: Vec<Result<Job>>| {
        items.sort_by_cached_key(|item| item.as_ref().ok().map(|job| key(job.envelope())));
        iter(items)
    };
    stream.ready_chunks(1000).flat_map(sort).boxed()
}

struct DrainOnDrop(DeliveryStream);

impl DrainOnDrop {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Job>>> {
        self.0.poll_next_unpin(cx)
    }
}

impl Drop for DrainOnDrop {
    fn drop(&mut self) {
        while let Some(Some(_lost)) = self.0.next().now_or_never() {}
    }
}
