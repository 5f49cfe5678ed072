//! Tokio puts off some wake-ups until its scheduler next has a turn. A task that waits for one is
//! not idle, though nothing has woken it yet.
//!
//! Its task budget is simply lifted. For `yield_now` there is no such switch, so a probe finds out
//! after each poll whether a wake-up was put off, and the runtime then waits for it. Tasks thus run
//! in the same order as outside tokio.

pub(super) use imp::Deferrals;
pub(in crate::runtime) use imp::without_budget;

#[cfg(feature = "tokio")]
mod imp {
    use std::future::poll_fn;
    use std::pin::pin;
    use std::sync::Arc;
    use std::task::{Context, Poll, Wake, Waker, ready};

    use futures::FutureExt;
    use futures::channel::oneshot;

    pub(in crate::runtime) fn without_budget<T>(
        cx: &mut Context<'_>,
        poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        pin!(tokio::task::coop::unconstrained(poll_fn(poll))).poll(cx)
    }

    /// A waker for tokio to put off. Once tokio has let go of every copy, it has also woken all
    /// that it put off between the first and the last.
    struct Probe {
        _tells_when_dropped: oneshot::Sender<()>,
    }

    impl Wake for Probe {
        fn wake(self: Arc<Self>) {}
    }

    struct Sent {
        probe: Arc<Probe>,
        waker: Waker,
        dropped: oneshot::Receiver<()>,
    }

    impl Sent {
        /// Whether tokio took a copy. It takes none if the last waker that it put off was the
        /// probe, or if it puts off nothing on this thread. Were it ever to take one each time,
        /// the runtime would be slower, but still right.
        fn offer(&self) -> bool {
            let copies = Arc::strong_count(&self.probe);
            let _ = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(&self.waker));
            Arc::strong_count(&self.probe) > copies
        }
    }

    #[derive(Default)]
    pub(in super::super) struct Deferrals {
        sent: Option<Sent>,
        awaited: Option<oneshot::Receiver<()>>,
    }

    impl Deferrals {
        /// At the start of each poll of the runtime, which may be on another thread than the last.
        pub fn poll_begin(&mut self, cx: &mut Context<'_>) -> Poll<()> {
            if let Some(awaited) = &mut self.awaited {
                let _ = ready!(awaited.poll_unpin(cx));
                self.awaited = None;
            }
            self.sent = tokio::runtime::Handle::try_current().ok().and_then(|_| {
                let (_tells_when_dropped, dropped) = oneshot::channel();
                let probe = Arc::new(Probe {
                    _tells_when_dropped,
                });
                let waker = Arc::clone(&probe).into();
                Some(Sent {
                    probe,
                    waker,
                    dropped,
                })
                .filter(Sent::offer)
            });
            Poll::Ready(())
        }

        /// After each poll of a task. Ready if it has had no wake-up put off.
        pub fn poll_none(&mut self, cx: &mut Context<'_>) -> Poll<()> {
            let Some(Sent { dropped, .. }) = self.sent.take_if(|sent| sent.offer()) else {
                return Poll::Ready(());
            };
            self.awaited = Some(dropped);
            self.poll_begin(cx)
        }
    }
}

#[cfg(not(feature = "tokio"))]
mod imp {
    use std::task::{Context, Poll};

    pub(in crate::runtime) fn without_budget<T>(
        cx: &mut Context<'_>,
        mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        poll(cx)
    }

    #[derive(Default)]
    pub(in super::super) struct Deferrals {}

    impl Deferrals {
        pub fn poll_begin(&mut self, _: &mut Context<'_>) -> Poll<()> {
            Poll::Ready(())
        }

        pub fn poll_none(&mut self, _: &mut Context<'_>) -> Poll<()> {
            Poll::Ready(())
        }
    }
}
