//! The names and values of the message format. Messages outlive any release of this crate, so what
//! is written must stay readable: a change needs a new `FORMAT_VERSION`.

use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};

pub(crate) const FORMAT_VERSION: i64 = 1;
pub(crate) const OUR_PREFIX: &str = "membroker-";
pub(crate) const FORMAT: &str = "membroker-format";
pub(crate) const ATTEMPT: &str = "membroker-attempt";
pub(crate) const DEFERRALS: &str = "membroker-deferrals";
/// Names and values in turn, of the headers that cannot go under their own name.
pub(crate) const ESCAPED: &str = "membroker-headers";
pub(crate) const REASON: &str = "membroker-reason";
/// Holds the priority where the property must not, since a queue would sort by it.
pub(crate) const PRIORITY: &str = "membroker-priority";
/// Names the headers that no frame could hold, until a dead letter's reason can.
pub(crate) const OMITTED: &str = "membroker-omitted";

/// Whether the broker or this format gives the name a meaning, or AMQP cannot carry it.
pub(crate) fn needs_escape(name: &str) -> bool {
    is_routing_instruction(name)
        || name.starts_with("x-")
        || name.starts_with(OUR_PREFIX)
        || !is_short_string(name)
}

pub(crate) fn is_routing_instruction(name: &str) -> bool {
    matches!(name, "CC" | "BCC")
}

/// Whether the broker writes this header, to record a message's way through its queues.
pub(crate) fn is_broker_record(name: &str) -> bool {
    matches!(name, "x-death" | "x-delivery-count" | "x-acquired-count")
        || name.starts_with("x-first-death-")
        || name.starts_with("x-last-death-")
}

pub(crate) fn is_short_string(text: &str) -> bool {
    text.len() <= u8::MAX.into() && !text.contains('\0')
}

pub(crate) fn string(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

pub(crate) fn table<'a>(entries: impl IntoIterator<Item = (&'a str, AMQPValue)>) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert(name.into(), value);
    }
    table
}

pub(crate) fn headers(properties: &BasicProperties) -> impl Iterator<Item = (&str, &AMQPValue)> {
    let entries = properties.headers().iter().flat_map(FieldTable::inner);
    entries.map(|(name, value)| (name.as_str(), value))
}

pub(crate) fn header<'a>(properties: &'a BasicProperties, name: &str) -> Option<&'a AMQPValue> {
    properties.headers().as_ref()?.inner().get(name)
}

/// A string, number or boolean as text.
pub(crate) fn text(value: &AMQPValue) -> Option<String> {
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
