use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;

use crate::runtime::{Lifted, Sleep};

/// The time that a mishap costs. It passes even inside a `hold`, where a sleep would never end.
pub(super) struct Setback {
    sleep: Sleep,
    _holds: Lifted,
}

impl Setback {
    pub fn new(length: Duration) -> Self {
        Self {
            sleep: Sleep::new(length),
            _holds: Lifted::enclosing_holds(),
        }
    }
}

impl Future for Setback {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.sleep.poll_unpin(cx)
    }
}
