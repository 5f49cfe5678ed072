//! Envelopes as AMQP messages. Messages outlive any release of this crate, so what is written here
//! must stay readable: a change needs a new `FORMAT_VERSION`.

use std::collections::BTreeMap;

use lapin::BasicProperties;
use lapin::message::Delivery as Message;
use lapin::types::{AMQPValue, FieldTable};

use crate::{Envelope, Uuid};

const FORMAT_VERSION: i64 = 1;
const OUR_PREFIX: &str = "membroker-";
const FORMAT: &str = "membroker-format";
const ATTEMPT: &str = "membroker-attempt";
const DEFERRALS: &str = "membroker-deferrals";
/// Names and values in turn, of the headers that cannot go under their own name.
const ESCAPED: &str = "membroker-headers";
const REASON: &str = "membroker-reason";
const MAX_REASON_BYTES: usize = 4 * 1024;
const PERSISTENT: u8 = 2;

/// Whether the broker or this format gives the name a meaning, or AMQP cannot carry it.
fn needs_escape(name: &str) -> bool {
    matches!(name, "CC" | "BCC")
        || name.starts_with("x-")
        || name.starts_with(OUR_PREFIX)
        || name.contains('\0')
}

pub(super) fn string(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

/// Always made afresh: RabbitMQ may drop a message that still carries its last trip down the ladder.
pub(super) fn headers(envelope: &Envelope) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, number) in [
        (FORMAT, FORMAT_VERSION),
        (ATTEMPT, envelope.attempt.into()),
        (DEFERRALS, envelope.deferrals.into()),
    ] {
        table.insert(name.into(), AMQPValue::LongLongInt(number));
    }
    let mut escaped = Vec::new();
    for (name, value) in &envelope.headers {
        if needs_escape(name) {
            escaped.extend([string(name), string(value)]);
        } else {
            table.insert(name.as_str().into(), string(value));
        }
    }
    if !escaped.is_empty() {
        table.insert(ESCAPED.into(), AMQPValue::FieldArray(escaped.into()));
    }
    table
}

pub(super) fn dead_letter_headers(envelope: &Envelope, reason: &str) -> FieldTable {
    let mut end = reason.len().min(MAX_REASON_BYTES);
    while !reason.is_char_boundary(end) {
        end -= 1;
    }
    let mut table = headers(envelope);
    table.insert(REASON.into(), string(&reason[..end]));
    table
}

pub(super) fn properties(envelope: &Envelope, headers: FieldTable) -> BasicProperties {
    BasicProperties::default()
        .with_message_id(envelope.id.to_string().into())
        .with_priority(envelope.priority)
        .with_delivery_mode(PERSISTENT)
        .with_headers(headers)
}

/// At least the encoded size of a table made by this module.
pub(super) fn size(headers: &FieldTable) -> usize {
    fn value_size(value: &AMQPValue) -> usize {
        match value {
            AMQPValue::LongString(text) => 5 + text.as_bytes().len(),
            AMQPValue::FieldArray(items) => {
                5 + items.as_slice().iter().map(value_size).sum::<usize>()
            }
            _ => 9,
        }
    }
    let entries = headers.inner().iter();
    entries
        .map(|(name, value)| 1 + name.as_str().len() + value_size(value))
        .sum()
}

/// Never fails: whatever another client left out, or sent in another form, gets its default.
pub(super) fn envelope(queue: &str, message: Message) -> Envelope {
    let properties = &message.properties;
    let id = properties
        .message_id()
        .as_ref()
        .map_or_else(Uuid::new_v4, |id| {
            // Derived, so that redeliveries of another client's message agree on it.
            let derive = |_| Uuid::new_v5(&Uuid::NAMESPACE_OID, id.as_str().as_bytes());
            Uuid::try_parse(id.as_str()).unwrap_or_else(derive)
        });
    let count = |name| header(properties, name).and_then(text)?.parse().ok();
    Envelope {
        id,
        queue: queue.to_owned(),
        attempt: count(ATTEMPT).unwrap_or(1),
        deferrals: count(DEFERRALS).unwrap_or(0),
        priority: properties.priority().unwrap_or(0),
        headers: user_headers(properties),
        payload: message.data.into(),
    }
}

pub(super) fn reason(message: &Message) -> String {
    header(&message.properties, REASON)
        .and_then(text)
        .unwrap_or_default()
}

fn header<'a>(properties: &'a BasicProperties, name: &str) -> Option<&'a AMQPValue> {
    properties.headers().as_ref()?.inner().get(name)
}

fn user_headers(properties: &BasicProperties) -> BTreeMap<String, String> {
    // In a message of ours, any name that would have been escaped was added on the way.
    let is_ours = header(properties, FORMAT).is_some();
    let belongs = |name: &str| match is_ours {
        true => !needs_escape(name),
        false => !name.is_empty() && !name.starts_with(OUR_PREFIX),
    };
    let mut headers: BTreeMap<_, _> = (properties.headers().iter())
        .flat_map(FieldTable::inner)
        .filter(|(name, _)| belongs(name.as_str()))
        .filter_map(|(name, value)| Some((name.to_string(), text(value)?)))
        .collect();
    if let Some(AMQPValue::FieldArray(escaped)) = header(properties, ESCAPED) {
        let pairs = escaped.as_slice().chunks_exact(2);
        headers.extend(pairs.filter_map(|pair| text(&pair[0]).zip(text(&pair[1]))));
    }
    headers
}

/// A string, number or boolean as text.
fn text(value: &AMQPValue) -> Option<String> {
    Some(match value {
        AMQPValue::LongString(bytes) => String::from_utf8_lossy(bytes.as_bytes()).into_owned(),
        AMQPValue::ByteArray(bytes) => String::from_utf8_lossy(bytes.as_slice()).into_owned(),
        AMQPValue::ShortString(value) => value.to_string(),
        AMQPValue::Boolean(value) => value.to_string(),
        AMQPValue::ShortShortInt(value) => value.to_string(),
        AMQPValue::ShortShortUInt(value) => value.to_string(),
        AMQPValue::ShortInt(value) => value.to_string(),
        AMQPValue::ShortUInt(value) => value.to_string(),
        AMQPValue::LongInt(value) => value.to_string(),
        AMQPValue::LongUInt(value) => value.to_string(),
        AMQPValue::LongLongInt(value) => value.to_string(),
        AMQPValue::Timestamp(value) => value.to_string(),
        AMQPValue::Float(value) => value.to_string(),
        AMQPValue::Double(value) => value.to_string(),
        AMQPValue::DecimalValue(decimal) => format!("{}e-{}", decimal.value, decimal.scale),
        AMQPValue::FieldArray(_) | AMQPValue::FieldTable(_) | AMQPValue::Void => return None,
    })
}
