//! Comparisons that point at what differs, however large the values are.

use std::collections::BTreeSet;
use std::fmt::Debug;

use super::stop::{Checked, Stop};
use crate::Envelope;
use crate::support::text::{counted, excerpt};

const MOST_FIELDS_SHOWN: usize = 8;
const TEXT_WIDTH: usize = 40;

/// For values that are short enough to show whole.
pub(super) fn same<T: PartialEq + Debug>(what: &str, expected: T, came: T) -> Checked {
    if expected == came {
        return Ok(());
    }
    let expected = format!("{what} {expected:?}");
    Err(Stop::mismatch(expected, format!("{came:?}")))
}

pub(super) fn same_envelope(expected: &Envelope, came: &Envelope) -> Checked {
    Differences::between(expected, came).check("an envelope")
}

pub(super) fn same_dead_letters(
    expected: &[(Envelope, String)],
    came: &[(Envelope, String)],
) -> Checked {
    let payloads = |letters: &[(Envelope, String)]| {
        Vec::from_iter(letters.iter().map(|(job, _)| excerpt(&job.payload, 20)))
    };
    same("the dead letters", payloads(expected), payloads(came))?;
    for (index, (expected, came)) in expected.iter().zip(came).enumerate() {
        let mut differences = Differences::between(&expected.0, &came.0);
        differences.bytes("reason", expected.1.as_bytes(), came.1.as_bytes());
        differences.check(&format!("dead letter {}", index + 1))?;
    }
    Ok(())
}

/// The fields that differ, as `name: value`.
#[derive(Default)]
struct Differences {
    expected: Vec<String>,
    came: Vec<String>,
}

impl Differences {
    fn between(expected: &Envelope, came: &Envelope) -> Self {
        // Without `..`, so that a new field cannot be forgotten.
        let Envelope {
            id,
            queue,
            payload,
            attempt,
            deferrals,
            priority,
            headers,
        } = expected;
        let mut found = Self::default();
        found.value("id", id, &came.id);
        found.bytes("queue", queue.as_bytes(), came.queue.as_bytes());
        found.bytes("payload", payload, &came.payload);
        found.value("attempt", attempt, &came.attempt);
        found.value("deferrals", deferrals, &came.deferrals);
        found.value("priority", priority, &came.priority);
        for name in BTreeSet::from_iter(headers.keys().chain(came.headers.keys())) {
            let field = format!("headers[\"{}\"]", excerpt(name, TEXT_WIDTH));
            match [headers, &came.headers].map(|headers| headers.get(name).map(String::as_bytes)) {
                [Some(expected), Some(came)] => found.bytes(&field, expected, came),
                values => {
                    let show = |value| shown_from(0, value);
                    found.add(
                        &field,
                        values.map(|value| value.map_or("absent".into(), show)),
                    );
                }
            }
        }
        found
    }

    fn add(&mut self, field: &str, [expected, came]: [String; 2]) {
        self.expected.push(format!("{field}: {expected}"));
        self.came.push(format!("{field}: {came}"));
    }

    fn value<T: PartialEq + Debug>(&mut self, field: &str, expected: T, came: T) {
        if expected != came {
            self.add(field, [expected, came].map(|value| format!("{value:?}")));
        }
    }

    fn bytes(&mut self, field: &str, expected: &[u8], came: &[u8]) {
        if expected != came {
            let shared = expected
                .iter()
                .zip(came)
                .take_while(|(a, b)| a == b)
                .count();
            // An escaped byte takes up to six characters, and the difference must be in view.
            let is_in_view = shared < TEXT_WIDTH / 8;
            let start = if is_in_view { 0 } else { shared };
            self.add(
                field,
                [expected, came].map(|bytes| shown_from(start, bytes)),
            );
        }
    }

    fn check(self, what: &str) -> Checked {
        if self.came.is_empty() {
            return Ok(());
        }
        let [expected, came] = [self.expected, self.came].map(|mut fields| {
            if fields.len() > MOST_FIELDS_SHOWN {
                let hidden = fields.split_off(MOST_FIELDS_SHOWN).len();
                fields.push(format!("and {}", counted(hidden, "other field")));
            }
            fields.join(", ")
        });
        Err(Stop::mismatch(
            format!("{what} with {expected}"),
            format!("{what} with {came}"),
        ))
    }
}

fn shown_from(start: usize, bytes: &[u8]) -> String {
    let (text, length) = (excerpt(&bytes[start..], TEXT_WIDTH), bytes.len());
    match start {
        0 => format!("`{text}` ({})", counted(length, "byte")),
        _ => format!("`{text}` from byte {start} of {length}"),
    }
}
