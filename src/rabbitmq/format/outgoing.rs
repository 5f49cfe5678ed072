//! Writes an envelope as the properties of an AMQP message, which must fit one frame.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use lapin::BasicProperties;
use lapin::protocol::basic::gen_properties;
use lapin::types::generation::gen_value;
use lapin::types::{AMQPValue, FieldTable, ShortString};

use super::incoming::Incoming;
use super::wire::{self, string};
use crate::support::text::{counted, excerpt, prefix};
use crate::{Envelope, Error, Result};

const PERSISTENT: u8 = 2;
const MAX_REASON_BYTES: usize = 4 * 1024;
/// A reason is cut this short before any header is left out for its sake.
const MIN_REASON_BYTES: usize = 256;
/// Room for the frame's own fields, and for what a queue or an operator's policy adds. A message
/// that outgrows its frame ends the connection of every consumer that it is sent to.
const FRAME_RESERVE_BYTES: usize = 1024;
/// The most that the note about omitted headers takes: once as a header, and once in a reason.
const NOTE_BYTES: usize = 512;
/// AMQP's type and length before each string.
const STRING_OVERHEAD_BYTES: usize = 5;

pub(crate) struct Outgoing<'a> {
    envelope: &'a Envelope,
    /// The delivery that this message follows from, if any.
    delivered: Option<&'a Incoming>,
    plain: BTreeMap<&'a str, AMQPValue>,
    escaped: BTreeMap<&'a str, &'a str>,
    sorted_as: u8,
    reason: Option<&'a str>,
    omitted: Option<String>,
}

impl<'a> Outgoing<'a> {
    pub fn new(envelope: &'a Envelope, delivered: Option<&'a Incoming>) -> Self {
        let mut message = Self {
            envelope,
            delivered,
            plain: BTreeMap::new(),
            escaped: BTreeMap::new(),
            sorted_as: envelope.priority,
            reason: None,
            omitted: None,
        };
        for (name, value) in &envelope.headers {
            match wire::needs_escape(name) {
                true => drop(message.escaped.insert(name, value)),
                false => drop(message.plain.insert(name, string(value))),
            }
        }
        if let Some(original) = message.same_job() {
            let headers = wire::headers(&original.properties);
            let kept = headers.filter(|(name, value)| is_kept(name, value, envelope));
            (message.plain).extend(kept.map(|(name, value)| (name, value.clone())));
            message.omitted = original.text_header(wire::OMITTED);
        }
        message
    }

    pub fn with_reason(mut self, reason: &'a str) -> Self {
        self.reason = Some(prefix(reason, MAX_REASON_BYTES));
        self
    }

    /// Has the broker see `priority`. The envelope's own then travels in a header.
    pub fn sorted_as(mut self, priority: u8) -> Self {
        self.sorted_as = priority;
        self
    }

    /// A successor with another id is another job, which inherits nothing.
    fn same_job(&self) -> Option<&'a Incoming> {
        (self.delivered).filter(|original| original.envelope.id == self.envelope.id)
    }

    /// The properties, with `extra` among the headers, and with room left for `growth` bytes.
    pub fn fit(
        mut self,
        frame_max: usize,
        extra: &FieldTable,
        growth: usize,
    ) -> Result<BasicProperties> {
        let limit = frame_max.saturating_sub(FRAME_RESERVE_BYTES + growth);
        let properties = self.properties(extra);
        let size = encoded_size(&properties)?;
        if size <= limit {
            return Ok(properties);
        }
        self.shrink(size - limit);
        let properties = self.properties(extra);
        if encoded_size(&properties)? <= limit {
            return Ok(properties);
        }
        Err(Error::Invalid(format!(
            "the headers take {size} bytes on the wire; this connection's frame_max of \
             {frame_max} leaves a limit of {limit}"
        )))
    }

    /// Gives up the least that saves `excess` bytes, and never a header that the caller has added.
    fn shrink(&mut self, mut excess: usize) {
        // Another client's `x-` header is there twice: as it came, and escaped.
        let twice = Vec::from_iter(self.escaped.keys().copied());
        for name in twice {
            if excess > 0 {
                excess = excess.saturating_sub(self.remove_plain(name));
            }
        }
        let reason = self.reason.unwrap_or_default();
        if excess <= reason.len().saturating_sub(MIN_REASON_BYTES) {
            self.reason = (self.reason).map(|reason| prefix(reason, reason.len() - excess));
            return;
        }
        let mut largest_first = self.delivered_headers();
        largest_first.sort_by_key(|header| Reverse(header.size));
        let (mut saved, mut names) = (0, Vec::new());
        for SizedHeader { name, size } in largest_first {
            if saved >= excess + NOTE_BYTES {
                break;
            }
            self.plain.remove(name);
            self.escaped.remove(name);
            saved += size;
            names.push(name);
        }
        let shortfall = (excess + NOTE_BYTES).saturating_sub(saved);
        let length = reason.len().saturating_sub(shortfall).max(MIN_REASON_BYTES);
        self.reason = self.reason.map(|reason| prefix(reason, length));
        if !names.is_empty() {
            self.note_omission(&names);
        }
    }

    fn remove_plain(&mut self, name: &str) -> usize {
        let size = self.plain.remove(name).as_ref().and_then(value_size);
        size.map_or(0, |size| name.len() + size)
    }

    fn delivered_headers(&self) -> Vec<SizedHeader<'a>> {
        let Some(delivered) = self.delivered else {
            return Vec::new();
        };
        let plain = self.plain.iter().map(|(&name, value)| SizedHeader {
            name,
            size: name.len() + value_size(value).unwrap_or(0),
        });
        let escaped = self.escaped.iter().map(|(&name, value)| SizedHeader {
            name,
            size: name.len() + value.len() + 2 * STRING_OVERHEAD_BYTES,
        });
        let (now, before) = (&self.envelope.headers, &delivered.envelope.headers);
        let is_unchanged = |header: &SizedHeader| {
            (now.get(header.name)).is_none_or(|value| before.get(header.name) == Some(value))
        };
        plain.chain(escaped).filter(is_unchanged).collect()
    }

    fn note_omission(&mut self, names: &[&str]) {
        let count = counted(names.len(), "header");
        let names = excerpt(names.join(", "), 120);
        let note = format!("{count} left out, too large for a frame: {names}");
        tracing::warn!(target: "membroker", job = %self.envelope.id, "{note}");
        self.omitted = Some(match self.omitted.take() {
            Some(earlier) => format!("{note}; {earlier}"),
            None => note,
        });
    }

    fn properties(&self, extra: &FieldTable) -> BasicProperties {
        let mut headers = extra.clone();
        let mut set = |name: &str, value| _ = headers.insert(name.into(), value);
        for (name, value) in &self.plain {
            set(name, value.clone());
        }
        for (name, number) in [
            (wire::FORMAT, wire::FORMAT_VERSION),
            (wire::ATTEMPT, self.envelope.attempt.into()),
            (wire::DEFERRALS, self.envelope.deferrals.into()),
        ] {
            set(name, AMQPValue::LongLongInt(number));
        }
        if self.sorted_as != self.envelope.priority {
            set(
                wire::PRIORITY,
                AMQPValue::LongLongInt(self.envelope.priority.into()),
            );
        }
        if !self.escaped.is_empty() {
            let pairs = self.escaped.iter();
            let pairs =
                Vec::from_iter(pairs.flat_map(|(name, value)| [name, value].map(|s| string(s))));
            set(wire::ESCAPED, AMQPValue::FieldArray(pairs.into()));
        }
        let note = (self.omitted.as_deref()).map(|note| prefix(note, NOTE_BYTES / 2 - 32));
        if let Some(note) = note {
            set(wire::OMITTED, string(note));
        }
        match (self.reason, note) {
            (Some(reason), Some(note)) => set(wire::REASON, string(&format!("{reason} ({note})"))),
            (Some(reason), None) => set(wire::REASON, string(reason)),
            (None, _) => {}
        }
        let own = BasicProperties::default().with_message_id(self.envelope.id.to_string().into());
        let properties = match self.same_job() {
            Some(original) => inherit(own, &original.properties),
            None => own,
        };
        properties
            .with_priority(self.sorted_as)
            .with_delivery_mode(PERSISTENT)
            .with_headers(headers)
    }
}

struct SizedHeader<'a> {
    name: &'a str,
    size: usize,
}

/// Whether a delivered header goes on in the form it came in. The broker's records must not: it
/// drops a message that still carries its last trip down the ladder.
fn is_kept(name: &str, value: &AMQPValue, envelope: &Envelope) -> bool {
    let is_the_jobs = wire::is_short_string(name)
        && !name.starts_with(wire::OUR_PREFIX)
        && !wire::is_routing_instruction(name)
        && !wire::is_broker_record(name);
    is_the_jobs
        && match wire::text(value) {
            Some(text) => envelope.headers.get(name) == Some(&text),
            // The envelope could not show it, so its user cannot have meant to remove it.
            None => !envelope.headers.contains_key(name) && value_size(value).is_some(),
        }
}

/// All but `expiration`, which would cut a delay short and destroy a dead letter, and `user_id`,
/// which the broker refuses from any other user.
fn inherit(mut properties: BasicProperties, original: &BasicProperties) -> BasicProperties {
    type Setter = fn(BasicProperties, ShortString) -> BasicProperties;
    let texts: [(_, Setter); 8] = [
        (original.message_id(), BasicProperties::with_message_id),
        (original.content_type(), BasicProperties::with_content_type),
        (
            original.content_encoding(),
            BasicProperties::with_content_encoding,
        ),
        (
            original.correlation_id(),
            BasicProperties::with_correlation_id,
        ),
        (original.reply_to(), BasicProperties::with_reply_to),
        (original.kind(), BasicProperties::with_type),
        (original.app_id(), BasicProperties::with_app_id),
        (original.cluster_id(), BasicProperties::with_cluster_id),
    ];
    for (text, set) in texts {
        if let Some(text) = (text.as_ref()).filter(|text| wire::is_short_string(text.as_str())) {
            properties = set(properties, text.clone());
        }
    }
    match *original.timestamp() {
        Some(timestamp) => properties.with_timestamp(timestamp),
        None => properties,
    }
}

/// `None` if lapin can read such a value, and cannot write it.
fn value_size(value: &AMQPValue) -> Option<usize> {
    let encoded = gen_value(value)(Vec::new().into()).ok()?;
    Some(encoded.write.len())
}

fn encoded_size(properties: &BasicProperties) -> Result<usize> {
    let encoded = gen_properties(properties)(Vec::with_capacity(256).into());
    Ok(encoded.map_err(Error::backend)?.write.len())
}
