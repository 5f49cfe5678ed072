//! Reduces a query, or the text that it is looked for in, to what counts in a search.
//!
//! Case does not count, and a run of white space is one space. In JSON, an escape is the character
//! that it stands for, and the layout does not count, since a job's page lays JSON out anew.

use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Plain,
    Json,
    /// A piece of JSON that starts inside a string, as a query can.
    JsonString,
}

/// Gives each character that counts, with the bytes of `text` that it stands for.
pub fn fold(text: &[u8], mut syntax: Syntax, mut visit: impl FnMut(char, Range<usize>)) {
    let (mut at, mut space, mut follows_punctuation) = (0, None, false);
    while let Some(&byte) = text.get(at) {
        // Most of a payload is such bytes.
        if byte.is_ascii_alphanumeric() && space.is_none() {
            visit(char::from(byte.to_ascii_lowercase()), at..at + 1);
            (at, follows_punctuation) = (at + 1, false);
            continue;
        }
        let (character, length) = match byte {
            b'\\' if syntax != Syntax::Plain => escape(&text[at..]).unwrap_or(('\\', 1)),
            0x80.. => utf8(&text[at..]).unwrap_or(('\0', 1)),
            _ => (char::from(byte), 1),
        };
        let source = at..at + length;
        at += length;
        if character.is_whitespace() {
            space = space.or(Some(source));
            continue;
        }
        let punctuation = punctuation(byte, syntax);
        let is_layout = syntax == Syntax::Json && (punctuation.is_some() || follows_punctuation);
        if let Some(space) = space.take().filter(|_| !is_layout) {
            visit(' ', space);
        }
        visit(punctuation.unwrap_or_else(|| caseless(character)), source);
        follows_punctuation = punctuation.is_some();
        syntax = match (syntax, byte) {
            (Syntax::Json, b'"') => Syntax::JsonString,
            (Syntax::JsonString, b'"') => Syntax::Json,
            _ => syntax,
        };
    }
}

/// JSON's own punctuation must not match a comma or a quote inside a string. So it is given as
/// capitals, which nothing else folds to.
fn punctuation(byte: u8, syntax: Syntax) -> Option<char> {
    match (syntax, byte) {
        (Syntax::Json | Syntax::JsonString, b'"') => Some('Q'),
        (Syntax::Json, _) => {
            let index = b"{}[],:".iter().position(|&each| each == byte)?;
            Some(char::from(b'A' + index as u8))
        }
        _ => None,
    }
}

fn caseless(character: char) -> char {
    match character {
        // These share their capital with another small letter.
        'ς' => 'σ',
        'ı' => 'i',
        'ſ' => 's',
        'µ' => 'μ',
        _ if character.is_ascii() => character.to_ascii_lowercase(),
        _ if character.is_uppercase() => character.to_lowercase().next().unwrap_or(character),
        _ => character,
    }
}

/// The character that `text` starts with, and its length.
fn utf8(text: &[u8]) -> Option<(char, usize)> {
    let length = Some(text[0].leading_ones() as usize).filter(|length| (2..=4).contains(length))?;
    let lead = u32::from(text[0]) & (0x7f >> length);
    let code = text.get(1..length)?.iter().try_fold(lead, |code, &byte| {
        (byte & 0xc0 == 0x80).then(|| code << 6 | u32::from(byte & 0x3f))
    })?;
    Some((char::from_u32(code)?, length))
}

/// The character of the JSON escape that `text` starts with, and the escape's length.
fn escape(text: &[u8]) -> Option<(char, usize)> {
    const UNIT_BYTES: usize = r"\u0000".len();
    let unit = |escape: &[u8]| {
        let digits = std::str::from_utf8(escape.strip_prefix(br"\u")?).ok()?;
        u16::from_str_radix(digits, 16).ok()
    };
    match *text.get(1)? {
        quoted @ (b'"' | b'\\' | b'/') => Some((char::from(quoted), 2)),
        b'n' | b'r' | b't' | b'f' => Some((' ', 2)),
        _ => {
            let units = text.chunks_exact(UNIT_BYTES).map_while(unit);
            let character = char::decode_utf16(units).next()?.ok()?;
            Some((character, character.len_utf16() * UNIT_BYTES))
        }
    }
}
