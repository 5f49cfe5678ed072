//! The signal with which a deploy asks a process to stop.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use crate::support::locking::lock;

#[derive(Default)]
enum State {
    /// The process has not asked for the signal, so a deploy would be just a crash.
    #[default]
    Ignored,
    Awaited(Vec<Waker>),
    Sent,
}

/// Ready once the signal has been sent, and then at every poll, so it can be checked in a loop.
#[derive(Clone, Default)]
pub(super) struct StopSignal(Arc<Mutex<State>>);

impl StopSignal {
    pub fn subscribe(&self) -> Self {
        let mut state = lock(&self.0);
        if let State::Ignored = *state {
            *state = State::Awaited(Vec::new());
        }
        self.clone()
    }

    pub fn is_awaited(&self) -> bool {
        matches!(*lock(&self.0), State::Awaited(_))
    }

    pub fn is_sent(&self) -> bool {
        matches!(*lock(&self.0), State::Sent)
    }

    pub fn send(&self) {
        let before = std::mem::replace(&mut *lock(&self.0), State::Sent);
        if let State::Awaited(wakers) = before {
            wakers.into_iter().for_each(Waker::wake);
        }
    }
}

impl Future for StopSignal {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let State::Awaited(wakers) = &mut *lock(&self.0) else {
            return Poll::Ready(());
        };
        if !wakers.iter().any(|waker| waker.will_wake(cx.waker())) {
            wakers.push(cx.waker().clone());
        }
        Poll::Pending
    }
}
