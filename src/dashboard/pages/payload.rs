//! Payloads: JSON laid out, text as it is, and anything else as hex.

use std::ops::Range;

use maud::{Markup, html};

use crate::dashboard::bytes::{
    HEX_LINE_BYTES, TEXT_BYTES, head, hex, is_binary, is_json, text_start,
};

const PREVIEW_BYTES: usize = 200;
const HEX_BYTES: usize = 4 * 1024;
/// How much is shown on either side of a match, as text and as hex.
const CONTEXT_BYTES: usize = 40;
const HEX_CONTEXT_BYTES: usize = 8;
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

/// Its start, for one line.
pub fn preview(payload: &[u8]) -> Markup {
    html! {
        code {
            @match text_start(payload, PREVIEW_BYTES) {
                Some("") => span.zero { "empty" },
                Some(text) => (text),
                None => span.hint { (hex(head(payload, PREVIEW_BYTES))) },
            }
            @if payload.len() > PREVIEW_BYTES { "…" }
        }
    }
}

/// The bytes of `span`, marked, with a little of what is around them.
pub fn around_match(bytes: &[u8], span: Range<usize>) -> Markup {
    if span.is_empty() {
        return html! { p.clipped { (preview(bytes)) } };
    }
    let is_binary = is_binary(bytes);
    let context = if is_binary {
        HEX_CONTEXT_BYTES
    } else {
        CONTEXT_BYTES
    };
    let boundary = |at: usize| {
        let at = at.min(bytes.len());
        let continues = |byte: &&u8| !is_binary && **byte & 0xc0 == 0x80;
        // No character has more than three such bytes.
        at + bytes[at..].iter().take(3).take_while(continues).count()
    };
    let marked = span.start..span.end.min(boundary(span.start + PREVIEW_BYTES));
    let start = boundary(marked.start.saturating_sub(context)).min(marked.start);
    let end = boundary(marked.end + context);
    let write = |part: Range<usize>| match is_binary {
        true => hex(&bytes[part]),
        false => String::from_utf8_lossy(&bytes[part]).into_owned(),
    };
    let gap = if is_binary { " " } else { "" };
    html! {
        code {
            @if start > 0 { "…" }
            (write(start..marked.start)) (gap)
            mark { (write(marked.clone())) }
            (gap) (write(marked.end..end))
            @if end < bytes.len() { "…" }
        }
    }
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
