use std::fmt;
use std::sync::Arc;

use super::{MemoryBackend, Shared, report};
use crate::Fault;
use crate::state::State;

/// # Faults and outages
impl MemoryBackend {
    /// Arms a [`Fault`].
    ///
    /// Several can be armed at once. Each counts every call that it matches; if more than one
    /// would fail a call, the first injected does, and the others are not used up. A call that
    /// fails for another reason counts for none.
    pub fn inject(&self, fault: Fault) {
        self.shared.call(|state| state.inject(fault));
    }

    /// Disarms every fault. An [`Outage`] is not affected.
    pub fn clear_faults(&self) {
        self.shared.call(State::clear_faults);
    }

    /// Checks that every armed fault has fired at least once. One that never fires has tested
    /// nothing.
    ///
    /// Call it before [`clear_faults`](Self::clear_faults), which forgets the faults.
    ///
    /// ```should_panic
    /// use membroker::{Fault, MemoryBackend, Op};
    ///
    /// let backend = MemoryBackend::builder().strict().build();
    /// backend.inject(Fault::on(Op::Ack).queue("chrage"));
    /// backend.assert_faults_fired();
    /// ```
    ///
    /// # Panics
    ///
    /// If any has not. The message names each of them.
    #[track_caller]
    pub fn assert_faults_fired(&self) {
        if !self.shared.call(|state| state.unfired_faults()).is_empty() {
            panic!("{}", report::unfired_faults(self.snapshot()));
        }
    }

    /// Cuts every connection, until the returned guard is dropped.
    ///
    /// Each stream yields one [`Disconnected`](crate::Error::Disconnected) and ends. All that was
    /// in flight is put back, and settling it gives `Disconnected`, even afterwards. Meanwhile
    /// every call but `close` fails in the same way, delays keep running, and inspection works.
    /// Outages nest: the broker is back when the last guard is gone.
    ///
    /// ```
    /// use membroker::{Backend, Envelope, Error, MemoryBackend, QueueConfig};
    ///
    /// # futures::executor::block_on(async {
    /// let backend = MemoryBackend::builder().strict().build();
    /// backend.declare(&[QueueConfig::new("emails")]).await.unwrap();
    /// let job = Envelope::new("emails", "welcome");
    ///
    /// let outage = backend.outage();
    /// assert!(matches!(backend.publish(&job, None).await, Err(Error::Disconnected)));
    /// drop(outage);
    /// assert!(backend.publish(&job, None).await.is_ok());
    /// # });
    /// ```
    pub fn outage(&self) -> Outage {
        self.shared.call(State::begin_outage);
        Outage {
            shared: Arc::clone(&self.shared),
        }
    }

    /// An [`outage`](Self::outage) that also marks every pending message as
    /// [`redelivered`](crate::Delivery::redelivered), as a crash of RabbitMQ does to a classic queue.
    ///
    /// The messages keep their places. One that is still delayed at the crash is not marked.
    ///
    /// ```
    /// use futures::StreamExt;
    /// use membroker::{Backend, Envelope, MemoryBackend, QueueConfig};
    ///
    /// # futures::executor::block_on(async {
    /// let backend = MemoryBackend::builder().strict().build();
    /// backend.declare(&[QueueConfig::new("emails")]).await?;
    /// backend.publish(&Envelope::new("emails", "welcome"), None).await?;
    /// drop(backend.crash());
    ///
    /// let job = backend.consume(&QueueConfig::new("emails")).await?.next().await.unwrap()?;
    /// assert!(job.redelivered());
    /// # Ok::<(), membroker::Error>(()) }).unwrap();
    /// ```
    pub fn crash(&self) -> Outage {
        self.shared.call(State::crash);
        Outage {
            shared: Arc::clone(&self.shared),
        }
    }
}

/// Keeps the broker out of reach until it is dropped. Made by [`MemoryBackend::outage`] and
/// [`MemoryBackend::crash`].
#[must_use = "the outage ends when this is dropped: keep it with `let outage = ...`"]
pub struct Outage {
    shared: Arc<Shared>,
}

impl Drop for Outage {
    fn drop(&mut self) {
        self.shared.housekeep(|core| core.state.end_outage());
    }
}

impl fmt::Debug for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outage").finish_non_exhaustive()
    }
}
