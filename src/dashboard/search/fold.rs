//! Reduces a query, or the text that it is looked for in, to what counts in a search.
//!
//! Case does not count, and a run of white space is one space. In JSON, an escape is the character
//! that it stands for, and the layout does not count, since a job's page lays JSON out anew.

use std::ops::Range;

/// JSON's punctuation moves to this private-use plane, so that it cannot match a comma or a quote
/// inside a string.
const PUNCTUATION_PLANE: u32 = 0xf_0000;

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
    while at < text.len() {
        let escaped = (text[at] == b'\\' && syntax != Syntax::Plain).then(|| escape(&text[at..]));
        let (character, length) = escaped
            .flatten()
            .unwrap_or_else(|| first_character(&text[at..]));
        let source = at..at + length;
        at += length;
        let is_punctuation = match syntax {
            Syntax::Plain => false,
            Syntax::Json => matches!(character, '{' | '}' | '[' | ']' | ',' | ':' | '"'),
            Syntax::JsonString => character == '"' && escaped.is_none(),
        };
        if character.is_whitespace() {
            space = space.or(Some(source));
            continue;
        }
        let is_layout = syntax == Syntax::Json && (is_punctuation || follows_punctuation);
        if let Some(space) = space.take().filter(|_| !is_layout) {
            visit(' ', space);
        }
        let moved = char::from_u32(PUNCTUATION_PLANE + u32::from(character));
        visit(
            moved
                .filter(|_| is_punctuation)
                .unwrap_or_else(|| caseless(character)),
            source,
        );
        follows_punctuation = is_punctuation;
        syntax = match syntax {
            Syntax::Json if character == '"' => Syntax::JsonString,
            Syntax::JsonString if is_punctuation => Syntax::Json,
            unchanged => unchanged,
        };
    }
}

fn caseless(character: char) -> char {
    if character.is_ascii() {
        return character.to_ascii_lowercase();
    }
    // The way through upper case joins the letters that have two lower forms, such as `σ` and `ς`.
    let capital = Some(character.to_uppercase()).filter(|capitals| capitals.len() == 1);
    let capital = capital.and_then(|mut one| one.next()).unwrap_or(character);
    capital.to_lowercase().next().unwrap_or(capital)
}

/// With its length. A byte that is not UTF-8 is read as a NUL.
fn first_character(text: &[u8]) -> (char, usize) {
    if text[0].is_ascii() {
        return (char::from(text[0]), 1);
    }
    let bytes = text.get(..text[0].leading_ones() as usize);
    let character = bytes.and_then(|bytes| std::str::from_utf8(bytes).ok()?.chars().next());
    character.map_or(('\0', 1), |character| (character, character.len_utf8()))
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
