//! A worker's subscription, from its declare to its end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};

use super::log;
use crate::cooperation::draining::{Drained, drain};
use crate::cooperation::progress::{Progress, WorkerStatus};
use crate::runtime::Sleep;
use crate::{Backend, Delivery, DeliveryStream, Error, QueueConfig, Result};

pub(super) enum News {
    Job(Box<dyn Delivery>),
    /// `ShutDown` stands for a clean end too.
    Lost(Error),
    Closed,
}

enum Stage<'a> {
    Closed,
    Declaring {
        call: BoxFuture<'a, Result<()>>,
        prefetch: u16,
    },
    Consuming(BoxFuture<'a, Result<DeliveryStream>>),
    Open(DeliveryStream),
}

struct Closing {
    /// How long it waits for the jobs that are on their way.
    patience: Duration,
    /// Begun once there is something to wait for.
    timer: Option<Sleep>,
}

pub(super) struct Intake<'a> {
    backend: &'a dyn Backend,
    config: &'a QueueConfig,
    stage: Stage<'a>,
    closing: Option<Closing>,
    status: WorkerStatus,
}

impl<'a> Intake<'a> {
    pub fn new(backend: &'a dyn Backend, config: &'a QueueConfig) -> Self {
        Self {
            backend,
            config,
            stage: Stage::Closed,
            closing: None,
            status: WorkerStatus::default(),
        }
    }

    /// It declares each time, since the broker that comes back may be another.
    pub fn open(&mut self, prefetch: u16) {
        let (backend, queues) = (self.backend, std::slice::from_ref(self.config));
        let call = Box::pin(async move { backend.declare(queues).await });
        self.stage = Stage::Declaring { call, prefetch };
        self.status.set_unsubscribed(false);
    }

    /// It then yields the jobs that are on their way, and ends with [`News::Closed`].
    pub fn close(&mut self, patience: Duration) {
        let timer = None;
        self.closing = Some(Closing { patience, timer });
        self.status.set_unsubscribed(true);
    }

    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<News> {
        let mut news = ready!(match self.closing {
            None => self.poll_stage(cx),
            Some(_) => self.poll_closing(cx),
        });
        if let News::Job(delivery) = &mut news {
            delivery.note_progress(Progress::Received(&self.status));
        }
        if matches!(news, News::Lost(_) | News::Closed) {
            (self.stage, self.closing) = (Stage::Closed, None);
        }
        Poll::Ready(news)
    }

    fn poll_stage(&mut self, cx: &mut Context<'_>) -> Poll<News> {
        let news = match &mut self.stage {
            Stage::Closed => return Poll::Pending,
            Stage::Declaring { call, prefetch } => match ready!(call.poll_unpin(cx)) {
                Ok(()) => {
                    let (backend, queue) = (self.backend, self.config.clone());
                    let queue = queue.with_prefetch(*prefetch);
                    let call = async move { backend.consume(&queue).await };
                    self.stage = Stage::Consuming(Box::pin(call));
                    return self.poll_stage(cx);
                }
                Err(error) => Err(error),
            },
            Stage::Consuming(call) => match ready!(call.poll_unpin(cx)) {
                Ok(stream) => {
                    log::subscribed(&self.config.name);
                    self.stage = Stage::Open(stream);
                    return self.poll_stage(cx);
                }
                Err(error) => Err(error),
            },
            Stage::Open(stream) => match ready!(stream.poll_next_unpin(cx)) {
                Some(job) => job.map(News::Job),
                None => Err(Error::ShutDown),
            },
        };
        Poll::Ready(news.unwrap_or_else(News::Lost))
    }

    fn poll_closing(&mut self, cx: &mut Context<'_>) -> Poll<News> {
        if matches!(self.stage, Stage::Closed | Stage::Declaring { .. }) {
            return Poll::Ready(News::Closed);
        }
        let probe = Arc::new(Probe {
            was_woken: AtomicBool::new(false),
            task: cx.waker().clone(),
        });
        let waker = Waker::from(Arc::clone(&probe));
        let drained = drain(|| self.poll_stage(&mut Context::from_waker(&waker)));
        // A stream that wakes itself is only yielding, and may have more. So may a `consume` that
        // has not yet been answered.
        let may_have_more = probe.was_woken.load(SeqCst) || !matches!(self.stage, Stage::Open(_));
        match drained {
            Drained::Item(news) => Poll::Ready(news),
            Drained::Empty if !may_have_more => Poll::Ready(News::Closed),
            Drained::Empty | Drained::NotYet => {
                let Closing { patience, timer } = self.closing.as_mut().expect("it is closing");
                let timer = timer.get_or_insert_with(|| Sleep::new(*patience));
                timer.poll_unpin(cx).map(|()| News::Closed)
            }
        }
    }
}

/// Wakes the task, and remembers that it has.
struct Probe {
    was_woken: AtomicBool,
    task: Waker,
}

impl Wake for Probe {
    fn wake(self: Arc<Self>) {
        self.was_woken.store(true, SeqCst);
        self.task.wake_by_ref();
    }
}
