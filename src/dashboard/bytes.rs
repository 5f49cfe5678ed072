//! Telling text from other bytes, and writing those as hex.

use serde::de::IgnoredAny;

/// How much of a payload its page shows, and judges it by. More would make the browser slow, and
/// nobody reads it.
pub const TEXT_BYTES: usize = 32 * 1024;
pub const HEX_LINE_BYTES: usize = 16;

pub fn head(bytes: &[u8], most: usize) -> &[u8] {
    &bytes[..bytes.len().min(most)]
}

/// The whole characters among the first `most` bytes, if those are text.
pub fn text_start(bytes: &[u8], most: usize) -> Option<&str> {
    let text = match std::str::from_utf8(head(bytes, most)) {
        Ok(text) => text,
        Err(cut) if cut.error_len().is_none() && bytes.len() > most => {
            std::str::from_utf8(&bytes[..cut.valid_up_to()]).ok()?
        }
        Err(_) => return None,
    };
    let is_unprintable = |byte: u8| byte < b' ' && !matches!(byte, b'\n' | b'\r' | b'\t');
    (!text.bytes().any(is_unprintable)).then_some(text)
}

pub fn is_binary(payload: &[u8]) -> bool {
    text_start(payload, TEXT_BYTES).is_none()
}

/// A payload that is cut is judged by what is shown, since the page is made anew each second.
pub fn is_json(start: &str, whole_length: usize) -> bool {
    if start.len() == whole_length {
        return serde_json::from_str::<IgnoredAny>(start).is_ok();
    }
    // Half a number would count as a mistake, and not as an early end.
    let start = start.trim_end_matches(['-', '+', '.', 'e', 'E']);
    serde_json::from_str::<IgnoredAny>(start).is_err_and(|error| error.is_eof())
}

pub fn hex(bytes: &[u8]) -> String {
    Vec::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))).join(" ")
}

/// White space may stand between bytes, but not inside one.
pub fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digit = |digit: &u8| char::from(*digit).to_digit(16);
    let byte = |pair: &[u8]| u8::try_from(digit(&pair[0])? * 16 + digit(pair.get(1)?)?).ok();
    let groups = text.split_whitespace();
    groups
        .flat_map(|group| group.as_bytes().chunks(2))
        .map(byte)
        .collect()
}
