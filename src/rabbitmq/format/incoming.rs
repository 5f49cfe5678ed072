//! Reads an AMQP message as an envelope.

use std::collections::BTreeMap;

use lapin::BasicProperties;
use lapin::types::AMQPValue;

use super::wire::{self, header, text};
use crate::{Envelope, Uuid};

/// A message as it was delivered.
pub(crate) struct Incoming {
    pub envelope: Envelope,
    /// They hold what an envelope cannot, for when the job is sent on.
    pub properties: BasicProperties,
    pub tag: u64,
    pub redelivered: bool,
}

impl Incoming {
    /// Never fails: whatever another client left out, or sent in another form, gets its default.
    pub fn new(queue: &str, message: lapin::message::Delivery) -> Self {
        let properties = message.properties;
        let count = |name| {
            header(&properties, name)
                .and_then(text)?
                .parse::<u32>()
                .ok()
        };
        let priority = count(wire::PRIORITY).and_then(|priority| u8::try_from(priority).ok());
        let envelope = Envelope {
            id: id(&properties),
            queue: queue.to_owned(),
            attempt: count(wire::ATTEMPT).unwrap_or(1),
            deferrals: count(wire::DEFERRALS).unwrap_or(0),
            priority: priority.or(*properties.priority()).unwrap_or(0),
            headers: user_headers(&properties),
            payload: message.data.into(),
        };
        Self {
            envelope,
            properties,
            tag: message.delivery_tag,
            redelivered: message.redelivered,
        }
    }

    pub fn text_header(&self, name: &str) -> Option<String> {
        header(&self.properties, name).and_then(text)
    }
}

fn id(properties: &BasicProperties) -> Uuid {
    let Some(id) = properties.message_id() else {
        return Uuid::new_v4();
    };
    // Derived, so that redeliveries of another client's message agree on it.
    let derive = |_| Uuid::new_v5(&Uuid::NAMESPACE_OID, id.as_str().as_bytes());
    Uuid::try_parse(id.as_str()).unwrap_or_else(derive)
}

fn user_headers(properties: &BasicProperties) -> BTreeMap<String, String> {
    // In a message of ours, any name that would have been escaped was added on the way.
    let is_ours = header(properties, wire::FORMAT).is_some();
    let belongs = |name: &str| match is_ours {
        true => !wire::needs_escape(name),
        false => !name.starts_with(wire::OUR_PREFIX) && !wire::is_broker_record(name),
    };
    let mut headers: BTreeMap<_, _> = wire::headers(properties)
        .filter(|(name, _)| !name.is_empty() && belongs(name))
        .filter_map(|(name, value)| Some((name.to_owned(), text(value)?)))
        .collect();
    if let Some(AMQPValue::FieldArray(escaped)) = header(properties, wire::ESCAPED) {
        let pairs = escaped.as_slice().chunks_exact(2);
        headers.extend(pairs.filter_map(|pair| text(&pair[0]).zip(text(&pair[1]))));
    }
    headers
}
