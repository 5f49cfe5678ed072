use std::collections::BTreeMap;

use bytes::Bytes;
use uuid::Uuid;

use crate::support::text::excerpt;
use crate::{Error, Result, queue};

const MAX_PAYLOAD_BYTES: usize = 16 * 1024 * 1024;
const MAX_HEADER_NAME_BYTES: usize = 255;
const MAX_HEADERS_BYTES: usize = 64 * 1024;
/// What AMQP spends on each header besides its name and value.
const HEADER_OVERHEAD_BYTES: usize = 6;
pub(crate) const NO_HEADERS: &BTreeMap<String, String> = &BTreeMap::new();

/// A job: its payload, its destination, and how often it has been tried.
///
/// Clones share the payload.
///
/// ```
/// use membroker::Envelope;
///
/// let job = Envelope::new("emails", "welcome").with_priority(5).with_header("tenant", "7");
/// let again = job.next_attempt();
/// assert_eq!((again.id, again.attempt), (job.id, 2));
/// ```
///
/// # Stored form
///
/// With the `serde` feature, a backend can keep an envelope and a [`QueueConfig`](crate::QueueConfig) in any
/// serde format. The feature is independent of `json`, which is about payloads.
///
/// ```
/// # #[cfg(feature = "serde")] {
/// use membroker::{Envelope, Uuid};
///
/// let job = Envelope::new("emails", "welcome").with_id(Uuid::nil());
/// let stored = serde_json::to_value(&job)?;
/// assert_eq!(stored, serde_json::json!({ "v1": {
///     "id": "00000000-0000-0000-0000-000000000000", "queue": "emails", "payload": "welcome",
///     "attempt": 1, "deferrals": 0, "priority": 0, "headers": {},
/// }}));
/// assert_eq!(serde_json::from_value::<Envelope>(stored)?, job);
/// assert_eq!(postcard::to_allocvec(&job)?.len(), 37);
/// # }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Each value is an enum whose variant is the version: `v1`, or index 0 in a format that numbers its
/// variants. A release writes its latest version and reads all earlier ones. It gives an error for a
/// version that it does not know, so upgrade the readers before the writers.
///
/// Reading does not check the limits. Call [`validate`](Self::validate) on data that your backend did not write.
///
/// | Type | The fields of version 1, in order |
/// |---|---|
/// | `Envelope` | `id`, `queue`, `payload`, `attempt` (u32), `deferrals` (u32), `priority` (u8), `headers` (a map of strings) |
/// | `QueueConfig` | `name`, `prefetch` (u16), `max_priority` (u8), `replicated` (bool) |
///
/// | Field | In a binary format | In a text format |
/// |---|---|---|
/// | `id` | 16 bytes | A hyphenated string |
/// | `payload` | Its bytes | A string if it is UTF-8, and otherwise a list of numbers |
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Envelope {
    /// Names the job. Retries and deferrals keep it, but [`new`](Self::new) makes another each
    /// time: a follow-up job should get its id from [`derive_id`](Self::derive_id).
    pub id: Uuid,
    /// The queue it goes to.
    pub queue: String,
    /// The body, which no backend reads.
    pub payload: Bytes,
    /// Which try this is, counting from 1. A redelivery does not raise it.
    pub attempt: u32,
    /// How many times it has been put off without spending an attempt.
    pub deferrals: u32,
    /// Higher goes first. The default is 0.
    pub priority: u8,
    /// The application's own metadata.
    pub headers: BTreeMap<String, String>,
}

impl Envelope {
    /// A first attempt with a random id, holding a copy of `payload`.
    pub fn new(queue: impl Into<String>, payload: impl AsRef<[u8]>) -> Self {
        Self {
            id: Uuid::new_v4(),
            queue: queue.into(),
            payload: Bytes::copy_from_slice(payload.as_ref()),
            attempt: 1,
            deferrals: 0,
            priority: 0,
            headers: BTreeMap::new(),
        }
    }

    /// Sets [`id`](Self::id).
    ///
    /// ```
    /// use membroker::{Envelope, Uuid};
    ///
    /// let order = Uuid::from_u128(42);
    /// assert_eq!(Envelope::new("orders", "pay").with_id(order).id, order);
    /// ```
    #[must_use]
    pub fn with_id(mut self, id: Uuid) -> Self {
        self.id = id;
        self
    }

    /// An id for a job that follows from this one. It depends on this job's id and on `name`
    /// alone, so a handler that runs twice sends two copies of one job, and not two jobs.
    ///
    /// It is a version 5 UUID, with this job's id as the namespace.
    ///
    /// ```
    /// use membroker::Envelope;
    ///
    /// let order = Envelope::new("orders", "42");
    /// let receipt = Envelope::new("emails", "receipt").with_id(order.derive_id("receipt"));
    /// assert_eq!(receipt.id, order.next_attempt().derive_id("receipt"));
    /// ```
    pub fn derive_id(&self, name: &str) -> Uuid {
        Uuid::new_v5(&self.id, name.as_bytes())
    }

    /// Sets [`priority`](Self::priority).
    #[must_use]
    pub fn with_priority(mut self, priority: u8) -> Self {
        self.priority = priority;
        self
    }

    /// Adds a header, replacing one of the same name.
    #[must_use]
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    /// Replaces the payload without copying it.
    #[must_use]
    pub fn with_payload(mut self, payload: impl Into<Bytes>) -> Self {
        self.payload = payload.into();
        self
    }

    /// A copy for [`retry`](crate::Delivery::retry): `attempt` is one higher, up to `u32::MAX`.
    #[must_use]
    pub fn next_attempt(&self) -> Self {
        Self {
            attempt: self.attempt.saturating_add(1),
            ..self.clone()
        }
    }

    /// A copy for [`defer`](crate::Delivery::defer), at `priority`: `deferrals` is one higher, up
    /// to `u32::MAX`, and `attempt` is unchanged.
    #[must_use]
    pub fn next_deferral(&self, priority: u8) -> Self {
        Self {
            deferrals: self.deferrals.saturating_add(1),
            priority,
            ..self.clone()
        }
    }

    /// Checks the limits that all backends share. A backend calls this before it accepts a job.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if the [queue name](crate::QueueConfig::validate) is not allowed, the
    /// payload is over 16 MiB, a header name is not 1 to 255 bytes long, or the headers are over
    /// 64 KiB, counting name + value + 6 bytes for each.
    pub fn validate(&self) -> Result<()> {
        self.validate_apart_from(NO_HEADERS)
    }

    /// [`validate`](Self::validate) for a retry or a deferral. Headers that the job was `delivered`
    /// with do not count, or a job that is at the limit could be neither marked nor retried.
    pub(crate) fn validate_apart_from(&self, delivered: &BTreeMap<String, String>) -> Result<()> {
        queue::validate_name(&self.queue)?;
        self.validate_contents(delivered)
    }

    /// All but the queue's name.
    pub(crate) fn validate_contents(&self, delivered: &BTreeMap<String, String>) -> Result<()> {
        if self.payload.len() > MAX_PAYLOAD_BYTES {
            return Err(Error::Invalid(format!(
                "the payload is {} bytes long; the limit is {MAX_PAYLOAD_BYTES} bytes (16 MiB)",
                self.payload.len()
            )));
        }
        let mut total = 0;
        for (name, value) in &self.headers {
            if delivered.get(name) == Some(value) {
                continue;
            }
            if name.is_empty() || name.len() > MAX_HEADER_NAME_BYTES {
                return Err(Error::Invalid(format!(
                    "header name `{}` is {} bytes long; the limit is 1 to {MAX_HEADER_NAME_BYTES} bytes",
                    excerpt(name, 60),
                    name.len()
                )));
            }
            total += name.len() + value.len() + HEADER_OVERHEAD_BYTES;
        }
        if total > MAX_HEADERS_BYTES {
            return Err(Error::Invalid(format!(
                "the headers take {total} bytes, counting name + value + {HEADER_OVERHEAD_BYTES} \
                 for each; the limit is {MAX_HEADERS_BYTES} bytes (64 KiB)"
            )));
        }
        Ok(())
    }
}

#[cfg(feature = "json")]
#[cfg_attr(docsrs, doc(cfg(feature = "json")))]
impl Envelope {
    /// A first attempt whose payload is `value` as JSON.
    ///
    /// ```
    /// let job = membroker::Envelope::json("sums", &[1, 2])?;
    /// assert_eq!(job.payload, "[1,2]");
    /// assert_eq!(job.decode::<Vec<u8>>()?, [1, 2]);
    /// # Ok::<(), membroker::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Codec`] if `value` has no JSON form.
    pub fn json<T: serde::Serialize + ?Sized>(queue: impl Into<String>, value: &T) -> Result<Self> {
        let payload = serde_json::to_vec(value).map_err(|error| Error::Codec(error.into()))?;
        Ok(Self::new(queue, []).with_payload(payload))
    }

    /// Reads the payload as JSON.
    ///
    /// # Errors
    ///
    /// [`Error::Codec`] if the payload is not the JSON form of a `T`.
    pub fn decode<'a, T: serde::Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_slice(&self.payload).map_err(|error| Error::Codec(error.into()))
    }
}
