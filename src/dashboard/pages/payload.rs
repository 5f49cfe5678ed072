//! Payloads: JSON laid out, text as it is, and anything else as hex.

use maud::{Markup, html};
use serde::de::IgnoredAny;

const PREVIEW_BYTES: usize = 200;
/// More would make the browser slow, and nobody reads it.
const TEXT_BYTES: usize = 32 * 1024;
const HEX_BYTES: usize = 4 * 1024;
const HEX_LINE_BYTES: usize = 16;
/// Without a bound, the layout of `[[[[...` would grow with the square of its length.
const DEEPEST_INDENT: usize = 16;

pub struct Shown {
    pub format: &'static str,
    pub markup: Markup,
    pub is_cut: bool,
}

pub fn show(payload: &[u8]) -> Shown {
    let (format, markup, limit) = match text_start(payload, TEXT_BYTES) {
        Some(start) if is_json(start, payload.len()) => ("JSON", laid_out(start), TEXT_BYTES),
        // The parser drops a line break that directly follows `<pre>`.
        Some(start) => ("Text", html! { span { (start) } }, TEXT_BYTES),
        None => ("Binary", hex_dump(head(payload, HEX_BYTES)), HEX_BYTES),
    };
    Shown {
        format,
        markup,
        is_cut: payload.len() > limit,
    }
}

/// One line of it, beginning at the byte `from` or at the next character.
pub fn preview(payload: &[u8], from: usize) -> Markup {
    let is_inside_character = |byte: &&u8| from > 0 && **byte & 0xc0 == 0x80;
    let rest = &payload[from
        + payload[from..]
            .iter()
            .take_while(is_inside_character)
            .count()..];
    html! {
        code {
            @if from > 0 { "…" }
            @match text_start(rest, PREVIEW_BYTES) {
                Some("") => span.zero { "empty" },
                Some(text) => (text),
                None => span.hint { (hex(head(rest, PREVIEW_BYTES))) },
            }
            @if rest.len() > PREVIEW_BYTES { "…" }
        }
    }
}

fn head(bytes: &[u8], most: usize) -> &[u8] {
    &bytes[..bytes.len().min(most)]
}

/// The whole characters among the first `most` bytes, if those are text.
fn text_start(bytes: &[u8], most: usize) -> Option<&str> {
    let text = match std::str::from_utf8(head(bytes, most)) {
        Ok(text) => text,
        Err(cut) if cut.error_len().is_none() && bytes.len() > most => {
            std::str::from_utf8(&bytes[..cut.valid_up_to()]).ok()?
        }
        Err(_) => return None,
    };
    let is_unprintable = |each: char| each < ' ' && !matches!(each, '\n' | '\r' | '\t');
    (!text.contains(is_unprintable)).then_some(text)
}

/// A payload that is cut is judged by what is shown, since the page is made anew each second.
fn is_json(start: &str, whole_length: usize) -> bool {
    if start.len() == whole_length {
        return serde_json::from_str::<IgnoredAny>(start).is_ok();
    }
    // Half a number would count as a mistake, and not as an early end.
    let start = start.trim_end_matches(['-', '+', '.', 'e', 'E']);
    serde_json::from_str::<IgnoredAny>(start).is_err_and(|error| error.is_eof())
}

/// Only adds white space. A trip through a `Value` would sort the keys and round large numbers.
fn laid_out(json: &str) -> Markup {
    let tokens = Vec::from_iter(tokens(json));
    let opens = |token: &str| matches!(token, "{" | "[");
    let closes = |token: &str| matches!(token, "}" | "]");
    let mut depth = 0;
    let mut gap_between = |token: &str, next: &str| {
        depth = depth + usize::from(opens(token)) - usize::from(closes(next));
        match token {
            ":" => " ".to_owned(),
            _ if token == "," || opens(token) != closes(next) => {
                format!("\n{}", "  ".repeat(depth.min(DEEPEST_INDENT)))
            }
            _ => String::new(),
        }
    };
    html! {
        @for (index, &token) in tokens.iter().enumerate() {
            @let next = tokens.get(index + 1).copied().unwrap_or_default();
            @if token.starts_with(PUNCTUATION) { (token) }
            @else if next == ":" { span.key { (token) } }
            @else if token.starts_with('"') { span.string { (token) } }
            @else { span.literal { (token) } }
            (gap_between(token, next))
        }
    }
}

const PUNCTUATION: [char; 6] = ['{', '}', '[', ']', ',', ':'];

/// The tokens of valid JSON, which may be cut off anywhere.
fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let length = match rest.chars().next()? {
            first if PUNCTUATION.contains(&first) => Some(1),
            '"' => {
                let mut is_escaped = false;
                let closing = rest[1..].find(|each| {
                    let closes = each == '"' && !is_escaped;
                    is_escaped = each == '\\' && !is_escaped;
                    closes
                });
                closing.map(|at| at + 2)
            }
            _ => rest.find(|each: char| PUNCTUATION.contains(&each) || each.is_whitespace()),
        };
        let (token, tail) = rest.split_at(length.unwrap_or(rest.len()));
        rest = tail;
        Some(token)
    })
}

fn hex(bytes: &[u8]) -> String {
    Vec::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))).join(" ")
}

fn hex_dump(bytes: &[u8]) -> Markup {
    let letter = |&byte: &u8| {
        if matches!(byte, b' '..=b'~') {
            char::from(byte)
        } else {
            '.'
        }
    };
    html! {
        span.hex {
            @for (number, line) in bytes.chunks(HEX_LINE_BYTES).enumerate() {
                span.hint { (format!("{:04x}  ", number * HEX_LINE_BYTES)) }
                (format!("{:width$} ", hex(line), width = 3 * HEX_LINE_BYTES))
                span.string { (String::from_iter(line.iter().map(letter))) }
                "\n"
            }
        }
    }
}
