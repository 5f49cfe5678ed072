//! What is looked for, and where a job has it.

use std::collections::BTreeMap;
use std::ops::Range;

use memchr::memchr;
use memchr::memmem::Finder;

use super::fold::{Escapes, fold, source_of};
use super::sieve::Sieve;
use crate::Uuid;
use crate::dashboard::bytes::{HEX_LINE_BYTES, from_hex, is_binary};

/// A shorter text would match the start of too many ids by chance.
const LEAST_ID_DIGITS: usize = 4;

/// All that a job is searched by.
#[derive(Clone, Copy)]
pub struct Haystack<'a> {
    pub id: Uuid,
    pub payload: &'a [u8],
    pub headers: &'a BTreeMap<String, String>,
    pub reason: Option<&'a str>,
}

pub enum Field {
    Payload,
    /// With its name.
    Header(String),
    Reason(String),
    Id,
}

#[derive(Clone)]
pub struct Needle {
    sieve: Sieve,
    text: Finder<'static>,
    /// What the query means as hex, which is how a binary payload is shown.
    bytes: Option<Finder<'static>>,
    id_start: Option<IdStart>,
    /// Kept so that a million jobs need no allocation each.
    room: Vec<u8>,
    header: String,
}

#[derive(Clone, Copy)]
struct IdStart {
    value: u128,
    digits: usize,
}

impl IdStart {
    fn parse(query: &str) -> Option<Self> {
        let digits = query.replace('-', "");
        let is_id = (LEAST_ID_DIGITS..=32).contains(&digits.len())
            && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        Some(Self {
            value: u128::from_str_radix(&digits, 16).ok().filter(|_| is_id)?,
            digits: digits.len(),
        })
    }

    fn starts(self, id: Uuid) -> bool {
        id.as_u128() >> (128 - 4 * self.digits) == self.value
    }
}

/// A match in the folded form of a text.
struct Folded {
    escapes: Escapes,
    at: usize,
}

impl Needle {
    pub fn new(query: &str) -> Self {
        let mut room = Vec::new();
        let text = Finder::new(fold(query.as_bytes(), Escapes::Kept, &mut room)).into_owned();
        let bytes = (line_of_hex_dump(query).or_else(|| from_hex(query))).filter(|b| !b.is_empty());
        Self {
            sieve: Sieve::new(query),
            text,
            bytes: bytes.map(|bytes| Finder::new(&bytes).into_owned()),
            id_start: IdStart::parse(query),
            room,
            header: String::new(),
        }
    }

    /// The first field that has it.
    pub fn field_of(&mut self, job: Haystack<'_>) -> Option<Field> {
        if self.is_in(job.payload) || self.span_as_hex(job.payload).is_some() {
            return Some(Field::Payload);
        }
        if let Some(header) = self.header_of(job.headers) {
            return Some(Field::Header(header));
        }
        (self.reason_of(job.reason))
            .or_else(|| (self.id_start?.starts(job.id)).then_some(Field::Id))
    }

    pub fn reason_of(&mut self, reason: Option<&str>) -> Option<Field> {
        let reason = reason.filter(|reason| self.is_in(reason.as_bytes()))?;
        Some(Field::Reason(reason.to_owned()))
    }

    /// A header that is copied from a job's page has no colon, and one that is typed has.
    fn header_of(&mut self, headers: &BTreeMap<String, String>) -> Option<String> {
        if headers.is_empty() {
            return None;
        }
        let has_colon = self.text.needle().contains(&b':');
        let separators: &[_] = if has_colon { &[": ", " "] } else { &[" "] };
        let mut line = std::mem::take(&mut self.header);
        for (name, value) in headers {
            for &separator in separators {
                line.clear();
                line.extend([name, separator, value]);
                if self.is_in(line.as_bytes()) {
                    return Some(line);
                }
            }
        }
        self.header = line;
        None
    }

    pub fn is_in(&mut self, text: &[u8]) -> bool {
        self.find(text).is_some()
    }

    /// The bytes of `text` that match.
    pub fn span_in(&mut self, text: &[u8]) -> Option<Range<usize>> {
        let Some(Folded { escapes, at }) = self.find(text) else {
            return self.span_as_hex(text);
        };
        Some(source_of(text, escapes, at..at + self.text.needle().len()))
    }

    /// The bytes that match of an id that is written with its hyphens.
    pub fn span_in_id(&self, id: &str) -> Option<Range<usize>> {
        let mut digits = id.match_indices(|each| each != '-');
        let (last, _) = digits.nth(self.id_start?.digits - 1)?;
        Some(0..last + 1)
    }

    /// As the page shows it, and else as it is meant.
    fn find(&mut self, text: &[u8]) -> Option<Folded> {
        if !self.sieve.lets_through(text) {
            return None;
        }
        self.find_with(text, Escapes::Kept).or_else(|| {
            memchr(b'\\', text)?;
            self.find_with(text, Escapes::Decoded)
        })
    }

    fn find_with(&mut self, text: &[u8], escapes: Escapes) -> Option<Folded> {
        let at = self.text.find(fold(text, escapes, &mut self.room))?;
        Some(Folded { escapes, at })
    }

    fn span_as_hex(&self, payload: &[u8]) -> Option<Range<usize>> {
        let bytes = self.bytes.as_ref()?;
        let at = bytes.find(payload).filter(|_| is_binary(payload))?;
        Some(at..at + bytes.needle().len())
    }
}

/// The bytes of `0010  00 00 04  ...`, without the offset and the letters.
fn line_of_hex_dump(query: &str) -> Option<Vec<u8>> {
    let (offset, rest) = query.split_once("  ")?;
    usize::from_str_radix(offset, 16)
        .ok()
        .filter(|_| offset.len() == 4)?;
    let (bytes, _letters) = rest.split_once("  ").unwrap_or((rest, ""));
    from_hex(bytes).filter(|bytes| bytes.len() <= HEX_LINE_BYTES)
}
