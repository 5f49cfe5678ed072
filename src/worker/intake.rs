//! A subscription that renews itself, and pauses after each failure.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};

use super::log;
use crate::runtime::{self, Sleep};
use crate::{Backend, Delivery, DeliveryStream, Error, QueueConfig, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A failure this long after the last is a new spell of trouble, and gets the first pause again.
const CALM: Duration = Duration::from_secs(60);

enum Subscription {
    None,
    Opening(BoxFuture<'static, Result<DeliveryStream>>),
    Open(DeliveryStream),
}

struct Trouble {
    latest: Instant,
    pause: Duration,
}

pub(super) struct Intake {
    backend: Arc<dyn Backend>,
    pub config: QueueConfig,
    subscription: Subscription,
    pause: Option<Sleep>,
    trouble: Option<Trouble>,
}

impl Intake {
    pub fn new(backend: Arc<dyn Backend>, config: QueueConfig) -> Self {
        Self {
            backend,
            config,
            subscription: Subscription::None,
            pause: None,
            trouble: None,
        }
    }

    /// `ShutDown` stands for a clean end too. After an error, the next poll subscribes again.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Box<dyn Delivery>>> {
        if let Some(pause) = &mut self.pause {
            ready!(pause.poll_unpin(cx));
            self.pause = None;
        }
        let error = loop {
            match &mut self.subscription {
                Subscription::None => self.subscription = Subscription::Opening(self.subscribe()),
                Subscription::Opening(opening) => match ready!(opening.poll_unpin(cx)) {
                    Ok(stream) => {
                        log::subscribed(&self.config.name);
                        self.subscription = Subscription::Open(stream);
                    }
                    Err(error) => break error,
                },
                Subscription::Open(stream) => match ready!(stream.poll_next_unpin(cx)) {
                    Some(Ok(delivery)) => return Poll::Ready(Ok(delivery)),
                    Some(Err(error)) => break error,
                    None => break Error::ShutDown,
                },
            }
        };
        self.unsubscribe();
        Poll::Ready(Err(error))
    }

    /// It declares each time, since the broker that comes back may be another.
    fn subscribe(&self) -> BoxFuture<'static, Result<DeliveryStream>> {
        let (backend, config) = (Arc::clone(&self.backend), self.config.clone());
        Box::pin(async move {
            backend.declare(std::slice::from_ref(&config)).await?;
            backend.consume(&config).await
        })
    }

    /// Unsubscribes, and gives the jobs that had arrived unread.
    pub fn drain(&mut self) -> Vec<Box<dyn Delivery>> {
        let Subscription::Open(mut stream) =
            std::mem::replace(&mut self.subscription, Subscription::None)
        else {
            return Vec::new();
        };
        std::iter::from_fn(|| stream.next().now_or_never()??.ok()).collect()
    }

    pub fn unsubscribe(&mut self) {
        self.subscription = Subscription::None;
    }

    /// Failures that come during a pause are of one event, and do not lengthen it.
    pub fn pause_after(&mut self, error: &Error) {
        let latest = runtime::now();
        let earlier = self.trouble.take();
        let pause = match earlier.filter(|trouble| latest.duration_since(trouble.latest) < CALM) {
            Some(trouble) if self.pause.is_some() => trouble.pause,
            Some(trouble) => (2 * trouble.pause).min(LONGEST_PAUSE),
            None => FIRST_PAUSE,
        };
        log::pausing(&self.config.name, error, pause);
        self.pause.get_or_insert_with(|| Sleep::new(pause));
        self.trouble = Some(Trouble { latest, pause });
    }

    pub fn note_success(&mut self) {
        self.trouble = None;
    }
}
