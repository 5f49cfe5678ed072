//! Reads the form that enqueues a job.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::IgnoredAny;

use super::bytes::from_hex;
use super::links::Params;
use super::reply::{FieldError, Refusal, explain};
use crate::queue::{validate_broker_delay, validate_name};
use crate::state::Summary;
use crate::{Envelope, Error};

/// Far more than anyone types into a form.
pub(super) const MAX_FIELD_BYTES: usize = 1024 * 1024;
const TOO_LONG: &str = "This is over the limit of 1 MiB.";

const DELAY_UNITS: [(&str, f64); 5] = [
    ("ms", 0.001),
    ("s", 1.0),
    ("m", 60.0),
    ("h", 3_600.0),
    ("d", 86_400.0),
];

pub(super) struct Draft {
    pub envelope: Envelope,
    pub delay: Option<Duration>,
}

impl Draft {
    /// Refuses every bad field at once.
    pub fn parse(params: &Params, backend: &Summary) -> Result<Self, Refusal> {
        let errors = Vec::new();
        let mut form = Form { params, errors };
        let queue = form.read("queue", |text| queue(text, backend));
        let payload = form.read("payload", |text| payload(text, params.get("format")));
        let priority = form.read("priority", priority);
        let delay = form.read("delay", |text| delay(text, backend));
        let headers = form.read("headers", headers);
        if !form.errors.is_empty() {
            return Err(Refusal::bad(form.errors));
        }
        let mut envelope = Envelope::new(queue, payload).with_priority(priority);
        envelope.headers = headers;
        Ok(Self { envelope, delay })
    }
}

struct Form<'a> {
    params: &'a Params,
    errors: Vec<FieldError>,
}

impl Form<'_> {
    /// A bad field is noted, and gives the default.
    fn read<T: Default>(
        &mut self,
        field: &'static str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> T {
        // The page only names a field that it would be no use to send.
        let parsed = match self
            .params
            .get("oversized")
            .split(',')
            .any(|name| name == field)
        {
            true => Err(TOO_LONG.to_owned()),
            false => parse(self.params.get(field)),
        };
        parsed.unwrap_or_else(|message| {
            self.errors.push(FieldError { field, message });
            T::default()
        })
    }
}

fn queue(typed: &str, backend: &Summary) -> Result<String, String> {
    let name = if backend.has_queue(typed) {
        typed
    } else {
        typed.trim()
    };
    if name.is_empty() {
        return Err("Name a queue.".to_owned());
    }
    validate_name(name).map_err(explain)?;
    if backend.strict && !backend.has_queue(name) {
        return Err(explain(Error::UnknownQueue(name.to_owned())));
    }
    Ok(name.to_owned())
}

fn headers(text: &str) -> Result<BTreeMap<String, String>, String> {
    let mut job = Envelope::new("any", "");
    let lines = (1..).zip(text.lines());
    for (number, line) in lines.filter(|(_, line)| !line.trim().is_empty()) {
        let refuse = |fault| format!("Line {number} {fault}.");
        let (name, value) = header(line).map_err(refuse)?;
        if job.headers.insert(name.into(), value.into()).is_some() {
            return Err(refuse("repeats a name"));
        }
    }
    job.validate().map_err(explain)?;
    Ok(job.headers)
}

/// Its name and its value, or what is wrong with the line.
fn header(line: &str) -> Result<(&str, &str), &'static str> {
    let (name, value) =
        (line.split_once(':')).ok_or("needs a colon between the name and the value")?;
    // JSON, `url=http://x` and a bare address all have a colon, but not one that ends a name.
    let is_syntax = |each: char| each.is_whitespace() || "{}[]\"'=".contains(each);
    if name.trim().contains(is_syntax) || value.starts_with("//") {
        return Err("must read name: value, with no quotes, brackets, spaces or = in the name");
    }
    Ok((name.trim(), value.trim()))
}

fn payload(text: &str, format: &str) -> Result<Vec<u8>, String> {
    let bytes = match format {
        "hex" => from_hex(text).ok_or("Give pairs of hex digits, such as 00 ff 1a.")?,
        _ => text.into(),
    };
    if bytes.len() > MAX_FIELD_BYTES {
        return Err(TOO_LONG.to_owned());
    }
    if format == "json" {
        serde_json::from_str::<IgnoredAny>(text).map_err(|error| {
            format!("This is not JSON: {error}. Choose Text to send it as it is.")
        })?;
    }
    Ok(bytes)
}

fn priority(text: &str) -> Result<u8, String> {
    match text.trim() {
        "" => Ok(0),
        text => (text.parse()).map_err(|_| "Give a whole number from 0 to 255.".to_owned()),
    }
}

fn delay(text: &str, backend: &Summary) -> Result<Option<Duration>, String> {
    let delay = duration(text.trim()).ok_or("Give a time such as 30s, 5m or 1h30m.")?;
    if backend.strict {
        validate_broker_delay(delay).map_err(explain)?;
    }
    Ok(Some(delay).filter(|delay| !delay.is_zero()))
}

/// Numbers with their units, as the page writes them: `1.5s`, `1h 30m`.
fn duration(text: &str) -> Option<Duration> {
    let mut rest = if text == "0" { "" } else { text };
    let mut total = Duration::ZERO;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(char::is_alphabetic)?);
        let (unit, seconds) = (DELAY_UNITS.into_iter()).find(|(unit, _)| tail.starts_with(unit))?;
        let number: f64 = number.trim().parse().ok()?;
        total = total.checked_add(Duration::try_from_secs_f64(number * seconds).ok()?)?;
        rest = &tail[unit.len()..];
    }
    Some(total)
}
