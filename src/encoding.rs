//! `Serialize` and `Deserialize` for [`Envelope`] and [`QueueConfig`].
//!
//! Backends store what is written here, so a version never changes. A new field needs a new
//! variant, after the others: binary formats tell variants apart by position.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use uuid::Uuid;

use crate::{Envelope, QueueConfig};

#[derive(Serialize, Deserialize)]
#[serde(rename = "Envelope", rename_all = "lowercase")]
enum StoredEnvelope<'a> {
    V1 {
        id: Uuid,
        queue: Cow<'a, str>,
        payload: Payload,
        attempt: u32,
        deferrals: u32,
        priority: u8,
        headers: Cow<'a, BTreeMap<String, String>>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "QueueConfig", rename_all = "lowercase")]
enum StoredQueueConfig<'a> {
    V1 {
        name: Cow<'a, str>,
        prefetch: u16,
        max_priority: u8,
        replicated: bool,
    },
}

/// Writes the latest version of the encoding.
///
/// ```
/// use membroker::Envelope;
///
/// let job = Envelope::new("emails", "welcome");
/// let stored = postcard::to_allocvec(&job)?;
/// assert_eq!(postcard::from_bytes::<Envelope>(&stored)?, job);
/// # Ok::<(), postcard::Error>(())
/// ```
impl Serialize for Envelope {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = StoredEnvelope::V1 {
            id: self.id,
            queue: Cow::Borrowed(&self.queue),
            payload: Payload(self.payload.clone()),
            attempt: self.attempt,
            deferrals: self.deferrals,
            priority: self.priority,
            headers: Cow::Borrowed(&self.headers),
        };
        stored.serialize(serializer)
    }
}

/// Reads every version up to the latest. It does not [validate](Envelope::validate).
impl<'de> Deserialize<'de> for Envelope {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let StoredEnvelope::V1 {
            id,
            queue,
            payload,
            attempt,
            deferrals,
            priority,
            headers,
        } = StoredEnvelope::deserialize(deserializer)?;
        Ok(Self {
            id,
            queue: queue.into_owned(),
            payload: payload.0,
            attempt,
            deferrals,
            priority,
            headers: headers.into_owned(),
        })
    }
}

/// Writes the latest version of the encoding.
impl Serialize for QueueConfig {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = StoredQueueConfig::V1 {
            name: Cow::Borrowed(&self.name),
            prefetch: self.prefetch,
            max_priority: self.max_priority,
            replicated: self.replicated,
        };
        stored.serialize(serializer)
    }
}

/// Reads every version up to the latest. It does not [validate](QueueConfig::validate).
impl<'de> Deserialize<'de> for QueueConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let StoredQueueConfig::V1 {
            name,
            prefetch,
            max_priority,
            replicated,
        } = StoredQueueConfig::deserialize(deserializer)?;
        Ok(Self {
            name: name.into_owned(),
            prefetch,
            max_priority,
            replicated,
        })
    }
}

/// Raw bytes in a binary format. In a text format, a string if it is UTF-8 and else numbers.
struct Payload(Bytes);

impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return serializer.serialize_bytes(&self.0);
        }
        match std::str::from_utf8(&self.0) {
            Ok(text) => serializer.serialize_str(text),
            // Not `serialize_bytes`, which some text formats refuse.
            Err(_) => serializer.collect_seq(&self.0),
        }
    }
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = match deserializer.is_human_readable() {
            true => deserializer.deserialize_any(PayloadVisitor),
            false => deserializer.deserialize_byte_buf(PayloadVisitor),
        };
        Ok(Self(bytes?.into()))
    }
}

/// Takes every form in any format: inside a tagged enum, serde calls even binary ones readable.
struct PayloadVisitor;

impl<'de> Visitor<'de> for PayloadVisitor {
    type Value = Vec<u8>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a payload: a string, bytes, or a list of numbers from 0 to 255")
    }

    fn visit_str<E>(self, text: &str) -> Result<Vec<u8>, E> {
        Ok(text.into())
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
        Ok(bytes.into())
    }

    fn visit_byte_buf<E>(self, bytes: Vec<u8>) -> Result<Vec<u8>, E> {
        Ok(bytes)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut numbers: A) -> Result<Vec<u8>, A::Error> {
        std::iter::from_fn(|| numbers.next_element::<u8>().transpose()).collect()
    }
}
