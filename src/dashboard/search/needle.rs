//! What is looked for, and where a job has it.

use std::ops::Range;

use memchr::memmem::{self, Finder};

use super::fold::{Syntax, fold};
use crate::dashboard::bytes::{TEXT_BYTES, from_hex, is_binary, is_json, text_start};
use crate::{Envelope, Uuid};

/// A shorter text would match the start of too many ids by chance.
const LEAST_ID_DIGITS: usize = 4;

/// Where a job has what is looked for.
#[derive(Clone)]
pub struct Match {
    pub field: Field,
    /// The bytes of that field that match.
    pub span: Range<usize>,
}

#[derive(Clone)]
pub enum Field {
    Payload,
    /// With its name.
    Header(String),
    Reason(String),
    Id(String),
}

pub struct Needle {
    /// The query, folded in each syntax that it may be in.
    readings: Vec<Finder<'static>>,
    has_backslash: bool,
    /// A header that is copied from a job's page has no colon, and one that is typed has.
    separators: &'static [&'static str],
    bytes: Option<Vec<u8>>,
    id_digits: Option<String>,
}

impl Needle {
    pub fn new(query: &str) -> Self {
        let syntaxes = [Syntax::Plain, Syntax::Json, Syntax::JsonString];
        let mut readings = Vec::from(syntaxes.map(|syntax| folded(query.as_bytes(), syntax)));
        readings.retain(|reading| reading.is_empty() == query.is_empty());
        readings.dedup();
        Self {
            readings: Vec::from_iter(readings.iter().map(|each| Finder::new(each).into_owned())),
            has_backslash: query.contains('\\'),
            separators: if query.contains(':') {
                &[": ", " "]
            } else {
                &[" "]
            },
            bytes: dumped_bytes(query),
            id_digits: id_digits(query),
        }
    }

    /// In the first field that has it.
    pub fn find(&self, job: &Envelope, reason: Option<&str>) -> Option<Match> {
        let found = |field, span| Match { field, span };
        let in_text = |text: String, field: fn(String) -> Field| {
            self.in_text(text.as_bytes())
                .map(|span| found(field(text), span))
        };
        let mut headers = job.headers.iter().flat_map(|(name, value)| {
            (self.separators.iter()).map(move |separator| [name, *separator, value].concat())
        });
        (self
            .in_payload(&job.payload)
            .map(|span| found(Field::Payload, span)))
        .or_else(|| headers.find_map(|line| in_text(line, Field::Header)))
        .or_else(|| in_text(reason?.to_owned(), Field::Reason))
        .or_else(|| self.in_id(job))
    }

    /// Text with a backslash may quote some JSON.
    pub fn in_text(&self, text: &[u8]) -> Option<Range<usize>> {
        (self.span(text, Syntax::Plain)).or_else(|| {
            text.contains(&b'\\')
                .then(|| self.span(text, Syntax::Json))?
        })
    }

    fn in_payload(&self, payload: &[u8]) -> Option<Range<usize>> {
        if text_start(payload, TEXT_BYTES).is_some_and(|start| is_json(start, payload.len())) {
            // Half an escape matches only as it is written.
            let as_written = || {
                self.has_backslash
                    .then(|| self.span(payload, Syntax::Plain))?
            };
            return self.span(payload, Syntax::Json).or_else(as_written);
        }
        self.in_text(payload).or_else(|| {
            let bytes = self.bytes.as_ref().filter(|_| is_binary(payload))?;
            memmem::find(payload, bytes).map(|at| at..at + bytes.len())
        })
    }

    fn in_id(&self, job: &Envelope) -> Option<Match> {
        let digits = self.id_digits.as_ref()?;
        let mut room = Uuid::encode_buffer();
        job.id
            .simple()
            .encode_lower(&mut room)
            .strip_prefix(digits)?;
        let id = job.id.to_string();
        let (last, _) = id.match_indices(|each| each != '-').nth(digits.len() - 1)?;
        let (field, span) = (Field::Id(id), 0..last + 1);
        Some(Match { field, span })
    }

    fn span(&self, text: &[u8], syntax: Syntax) -> Option<Range<usize>> {
        let haystack = folded(text, syntax);
        let wanted = self.readings.iter().find_map(|reading| {
            let start = reading.find(haystack.as_bytes())?;
            Some(start..start + reading.needle().len())
        })?;
        // Few texts match, so where each character came from is worked out only now.
        let (mut span, mut at) = (None::<Range<usize>>, 0);
        fold(text, syntax, |character, source| {
            if wanted.contains(&at) {
                span.get_or_insert(source.clone()).end = source.end;
            }
            at += character.len_utf8();
        });
        Some(span.unwrap_or_default())
    }
}

fn folded(text: &[u8], syntax: Syntax) -> String {
    let mut folded = String::with_capacity(2 * text.len());
    fold(text, syntax, |character, _| folded.push(character));
    folded
}

/// The bytes of `10 42`, or of a whole line of a hex dump: `0010  10 42  .B`.
fn dumped_bytes(query: &str) -> Option<Vec<u8>> {
    let pairs = match Vec::from_iter(query.split("  "))[..] {
        [offset, pairs, ..] if offset.len() == 4 && from_hex(offset).is_some() => pairs,
        _ if query.contains(' ') => query,
        _ => return None,
    };
    let is_spaced = pairs.split_whitespace().all(|pair| pair.len() == 2);
    from_hex(pairs).filter(|bytes| is_spaced && !bytes.is_empty())
}

/// The digits of an id or of its start, which may be in quotes, or be followed by ` #1` as in reports.
fn id_digits(query: &str) -> Option<String> {
    let query = query.trim_matches(['"', '\'', '`', ',']);
    let id = match query.split_once(" #") {
        Some((id, attempt)) if attempt.parse::<u32>().is_ok() => id,
        _ => query,
    };
    let digits = id.replace('-', "").to_ascii_lowercase();
    let is_hex = digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    (is_hex && digits.len() >= LEAST_ID_DIGITS).then_some(digits)
}
