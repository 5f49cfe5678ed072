//! Reduces text to what counts in a search: its letters in one case, with no white space.
//!
//! White space cannot count, since a job's page lays JSON out anew.

use std::ops::Range;
use std::sync::LazyLock;

/// Above this, characters are rare enough to be looked up each time.
const TABULATED: u32 = 0x1_0000;

/// Whether `\u00eb` stands for those six characters, or for `ë` as in JSON.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Escapes {
    Kept,
    Decoded,
}

/// What counts of `text`, as UTF-8. It is written to `room`, which a caller can use again.
pub fn fold<'a>(text: &[u8], escapes: Escapes, room: &'a mut Vec<u8>) -> &'a [u8] {
    // A few letters are longer than their capitals.
    room.resize(room.len().max(2 * text.len()), 0);
    let (room, mut length) = (&mut room[..], 0);
    for_each_letter(text, escapes, |letter, _| {
        length += letter.encode_utf8(&mut room[length..]).len();
    });
    &room[..length]
}

/// The part of `text` that gave these bytes of its folded form.
pub fn source_of(text: &[u8], escapes: Escapes, folded: Range<usize>) -> Range<usize> {
    let (mut source, mut at) = (0..0, 0);
    for_each_letter(text, escapes, |letter, bytes| {
        if at == folded.start {
            source.start = bytes.start;
        }
        at += letter.len_utf8();
        if at == folded.end {
            source.end = bytes.end;
        }
    });
    source
}

/// Gives each character that counts, with the bytes that it came from.
fn for_each_letter(text: &[u8], escapes: Escapes, mut visit: impl FnMut(char, Range<usize>)) {
    static LETTERS: LazyLock<Vec<Option<char>>> =
        LazyLock::new(|| Vec::from_iter((0..TABULATED).map(|code| letter(char::from_u32(code)?))));
    let letters = &**LETTERS;
    let mut at = 0;
    while let Some(&byte) = text.get(at) {
        // Most of a payload is such bytes.
        if byte.is_ascii_graphic() && byte != b'\\' {
            visit(char::from(byte.to_ascii_lowercase()), at..at + 1);
            at += 1;
            continue;
        }
        let decoded = match byte {
            b'\\' if escapes == Escapes::Decoded => escape(&text[at..]),
            0x80.. => utf8(&text[at..]).or(Some(('\0', 1))),
            _ => None,
        };
        let (character, length) = decoded.unwrap_or((char::from(byte), 1));
        let tabulated = letters.get(character as usize).copied();
        if let Some(letter) = tabulated.unwrap_or_else(|| letter(character)) {
            visit(letter, at..at + length);
        }
        at += length;
    }
}

/// `None` for white space.
///
/// The way through upper case joins the letters that have two lower forms, such as `σ` and `ς`.
pub fn letter(character: char) -> Option<char> {
    let mut capitals = character.to_uppercase();
    let capital = match capitals.len() {
        1 => capitals.next()?,
        _ => character,
    };
    (capital.to_lowercase().next()).filter(|letter| !letter.is_whitespace())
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
        let mut digits = escape.strip_prefix(br"\u")?.iter();
        digits.try_fold(0, |unit, &digit| {
            Some(unit << 4 | char::from(digit).to_digit(16)? as u16)
        })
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
