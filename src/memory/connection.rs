use std::fmt;
use std::sync::Arc;

use super::MemoryBackend;
use super::calls::{Calls, implement_backend};
use super::shared::Shared;
use crate::state::{ClientId, State};

/// One client of a [`MemoryBackend`], as one process is of a real broker. Made by
/// [`connect`](MemoryBackend::connect), and its clones are the same client.
///
/// Give each worker one, so that it can close or lose its connection while the others, and the
/// test, carry on. Its [`close`](crate::Backend::close) ends its own streams, refuses its own
/// calls, and puts back all that it had in flight. Delays belong to the broker, and outlive it.
/// An [outage](MemoryBackend::outage), or closing the backend, reaches every connection.
///
/// ```
/// use futures::StreamExt;
/// use membroker::{Backend, Envelope, Error, MemoryBackend, QueueConfig};
///
/// # futures::executor::block_on(async {
/// let backend = MemoryBackend::builder().strict().build();
/// backend.declare(&[QueueConfig::new("emails")]).await?;
/// backend.publish(&Envelope::new("emails", "welcome"), None).await?;
///
/// let worker = backend.connect();
/// let job = worker.consume(&QueueConfig::new("emails")).await?.next().await.unwrap()?;
/// worker.cut();
/// assert!(matches!(job.ack().await, Err(Error::Disconnected)));
/// assert_eq!(backend.pending("emails"), 1);
/// # Ok::<(), Error>(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct Connection {
    /// Each clone has a handle of its own, for the sake of `report_on_panic`.
    backend: MemoryBackend,
    client: Arc<Client>,
}

struct Client {
    shared: Arc<Shared>,
    id: ClientId,
}

impl MemoryBackend {
    /// Opens a [`Connection`]. This always works: during an outage it is the calls that fail.
    /// Reports number the connections from 1, in the order in which they were opened.
    pub fn connect(&self) -> Connection {
        Connection {
            backend: self.clone(),
            client: Arc::new(Client {
                id: self.shared.call(State::connect),
                shared: Arc::clone(&self.shared),
            }),
        }
    }
}

impl Connection {
    /// Loses the connection, as when its socket is reset.
    ///
    /// Each of its streams yields one [`Disconnected`](crate::Error::Disconnected) and ends. All
    /// that it had in flight is put back, and settling it gives `Disconnected`. The next call on
    /// this handle works again.
    pub fn cut(&self) {
        self.backend.shared.call(|state| state.cut(self.client.id));
    }

    pub(crate) fn calls(&self) -> Calls<'_> {
        Calls {
            shared: &self.backend.shared,
            caller: self.client.id.into(),
        }
    }
}

implement_backend!(Connection);

impl Drop for Client {
    fn drop(&mut self) {
        self.shared.lock().state.forget(self.id);
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection")
            .field("number", &self.client.id.number())
            .finish_non_exhaustive()
    }
}
