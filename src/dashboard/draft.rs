//! Reads the form that enqueues a job.

use std::time::Duration;

use serde::de::IgnoredAny;

use super::bytes::from_hex;
use super::links::Params;
use super::reply::Refusal;
use crate::Envelope;
use crate::queue::validate_name;

/// Far more than anyone types into a form.
pub(super) const MAX_FIELD_BYTES: usize = 1024 * 1024;
pub(super) const TOO_LONG: &str = "This is over the limit of 1 MiB.";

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
    /// Refuses the first bad field, in the order of the form.
    pub fn parse(form: &Params, is_queue: impl Fn(&str) -> bool) -> Result<Self, Refusal> {
        let typed = form.get("queue");
        let queue = if is_queue(typed) { typed } else { typed.trim() };
        if queue.is_empty() {
            return Err(Refusal::bad("queue", "Name a queue."));
        }
        validate_name(queue).map_err(|error| Refusal::of("queue", error))?;
        let payload = payload(form.get("payload"), form.get("format"))
            .map_err(|message| Refusal::bad("payload", message))?;
        let priority = priority(form.get("priority").trim())
            .ok_or_else(|| Refusal::bad("priority", "Give a whole number from 0 to 255."))?;
        let delay = delay(form.get("delay").trim())
            .ok_or_else(|| Refusal::bad("delay", "Give a time such as 30s, 5m or 1h30m."))?;

        let mut envelope = Envelope::new(queue, payload).with_priority(priority);
        let lines = (1..).zip(form.get("headers").lines());
        for (number, line) in lines.filter(|(_, line)| !line.trim().is_empty()) {
            let refuse = |fault| Refusal::bad("headers", format!("Line {number} {fault}."));
            let (name, value) = header(line).map_err(refuse)?;
            let earlier = envelope.headers.insert(name.into(), value.into());
            if earlier.is_some() {
                return Err(refuse("repeats a name"));
            }
        }
        (envelope.validate()).map_err(|error| Refusal::of("headers", error))?;
        let delay = Some(delay).filter(|delay| !delay.is_zero());
        Ok(Self { envelope, delay })
    }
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
    match format {
        _ if text.len() > MAX_FIELD_BYTES => Err(TOO_LONG.to_owned()),
        "hex" => from_hex(text).ok_or("Give pairs of hex digits, such as 00 ff 1a.".to_owned()),
        "json" => match serde_json::from_str::<IgnoredAny>(text) {
            Ok(_) => Ok(text.into()),
            Err(error) => Err(format!(
                "This is not JSON: {error}. Choose Text to send it as it is."
            )),
        },
        _ => Ok(text.into()),
    }
}

fn priority(text: &str) -> Option<u8> {
    if text.is_empty() {
        Some(0)
    } else {
        text.parse().ok()
    }
}

/// Numbers with their units, as the page writes them: `1.5s`, `1h 30m`.
fn delay(text: &str) -> Option<Duration> {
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
