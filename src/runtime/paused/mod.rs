//! An executor within one future, with a clock that jumps whenever nothing can run.

mod context;
mod deferrals;
mod executor;
mod holds;
mod scheduler;

use std::future::poll_fn;
use std::pin::pin;

pub(super) use self::context::current;
pub(super) use self::deferrals::without_budget;
use self::executor::Executor;
pub(crate) use self::holds::{Hold, Lifted};
pub(super) use self::scheduler::PausedSleep;
use super::group;

/// Runs `future` on a paused clock, under any executor: what `start_paused` gives tokio.
///
/// The future, and all that it [`spawn`](super::spawn)s, run within the one future that this
/// returns, in the order in which they were woken. When none can run, the clock jumps to the
/// earliest [`sleep`](super::sleep) or backend delay. Ties end one at a time, in call order, and
/// nothing is rounded. So hours pass in microseconds, and the same way in every run.
///
/// Real I/O, a thread, or another executor's task or timer looks idle, and the clock jumps past
/// it. Wrap the wait for one in [`hold`].
///
/// When `future` ends or this is dropped, the tasks are dropped. A panic in one comes out of here.
///
/// ```
/// use std::time::Duration;
/// use futures::StreamExt;
/// use membroker::{Backend, Envelope, MemoryBackend, QueueConfig, runtime};
///
/// async_std::task::block_on(runtime::paused(async {
///     let backend = MemoryBackend::builder().strict().build();
///     let day = Duration::from_secs(86_400);
///     backend.declare(&[QueueConfig::new("emails")]).await?;
///     backend.publish(&Envelope::new("emails", "reminder"), Some(day)).await?;
///     backend.consume(&QueueConfig::new("emails")).await?.next().await;
///     assert_eq!(backend.elapsed(), day);
///     Ok::<_, membroker::Error>(())
/// }))?;
/// # Ok::<_, membroker::Error>(())
/// ```
pub async fn paused<F: Future>(future: F) -> F::Output {
    // Declared first, so that it drops the tasks after the future has been dropped.
    let mut executor = Executor::new();
    let mut future = pin!(future);
    poll_fn(|cx| executor.poll(future.as_mut(), cx)).await
}

/// Keeps a [`paused`] clock still until `future` is done, so that real work takes no paused time.
/// Anywhere else it just awaits `future`, so production code can call it.
///
/// A sleep or a delay within `future` never ends, since the clock cannot reach it. It is as cancel
/// safe as `future`.
///
/// ```
/// use std::time::Duration;
/// use membroker::runtime::{hold, paused, timeout};
///
/// # futures::executor::block_on(paused(async {
/// let query = async_std::task::spawn_blocking(|| "a row");
/// assert_eq!(timeout(Duration::from_secs(1), hold(query)).await, Ok("a row"));
/// # }));
/// ```
pub async fn hold<F: Future>(future: F) -> F::Output {
    let Some(hold) = current().map(Hold::new) else {
        return future.await;
    };
    if let Some(group) = group::current() {
        group.own(&hold);
    }
    let mut future = pin!(future);
    poll_fn(|cx| {
        let _enclosed = hold.enclose();
        future.as_mut().poll(cx)
    })
    .await
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::task::Poll;
    use std::time::Duration;

    use crate::runtime::{now, paused, sleep, spawn};
    use crate::support::sync::interleave;

    #[test]
    fn the_clock_never_jumps_past_a_task_that_another_thread_is_waking() {
        interleave(|| {
            paused(async {
                let (start, second) = (now(), Duration::from_secs(1));
                spawn(sleep(3_600 * second));
                let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
                shuttle::thread::spawn(move || (0..3).for_each(|_| waker.wake_by_ref()));
                sleep(second).await;
                assert_eq!(now() - start, second);
            })
        });
    }
}
