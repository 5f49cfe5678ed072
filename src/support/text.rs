//! Renders users' bytes and durations for people, on one line and at a bounded length.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::time::Duration;

/// Tables and timelines are cut to this many characters.
pub(crate) const LINE_WIDTH: usize = 100;
const ELLIPSIS: &str = "...";

/// Escapes `bytes` so they cannot disturb a terminal, and cuts them to `width` characters.
pub(crate) fn excerpt(bytes: impl AsRef<[u8]>, width: usize) -> String {
    let bytes = bytes.as_ref();
    // No character takes more than four bytes, so the rest of a large payload is never read.
    let head = &bytes[..bytes.len().min(4 * (width + 1))];
    let pieces = head.utf8_chunks().flat_map(|chunk| {
        let text = chunk.valid().chars().map(escape);
        text.chain(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")))
    });

    let mut shown = String::new();
    let mut used = 0;
    let mut cut_at = 0;
    for piece in pieces {
        used += piece.chars().count();
        if used > width {
            shown.truncate(cut_at);
            return shown + ELLIPSIS;
        }
        shown.push_str(&piece);
        if used + ELLIPSIS.len() <= width {
            cut_at = shown.len();
        }
    }
    shown
}

/// At most `bytes` of `text`, cut between characters.
pub(crate) fn prefix(text: &str, bytes: usize) -> &str {
    let end = (0..=bytes.min(text.len())).rfind(|&at| text.is_char_boundary(at));
    &text[..end.unwrap_or_default()]
}

/// Cuts the middle out of a reason, so that it takes at most `most_bytes` with its ellipsis. A chain
/// of errors starts with what failed, and ends with the root cause.
pub(crate) fn shortened(reason: &str, most_bytes: usize) -> Cow<'_, str> {
    if reason.len() <= most_bytes {
        return reason.into();
    }
    let room = most_bytes.saturating_sub(ELLIPSIS.len());
    let start = prefix(reason, room / 2);
    let cut_to = reason.len() - (room - start.len());
    let end = (cut_to..).find_map(|at| reason.get(at..));
    format!("{start}{ELLIPSIS}{}", end.unwrap_or_default()).into()
}

/// A user's text, on new and indented lines, with nothing that could disturb a terminal.
pub(crate) fn quoted(text: &str) -> String {
    const LINES_QUOTED: usize = 60;
    const CHARACTERS_QUOTED: usize = 1_000;
    let line = |line: &str| match line.contains(char::is_control) || line.len() > CHARACTERS_QUOTED
    {
        true => format!("\n  {}", excerpt(line, CHARACTERS_QUOTED)),
        false => format!("\n  {line}"),
    };
    let more = (text.lines().count() > LINES_QUOTED).then_some("...");
    text.lines()
        .take(LINES_QUOTED)
        .chain(more)
        .map(line)
        .collect()
}

fn escape(character: char) -> String {
    match character {
        // Left alone so that JSON stays readable.
        '"' | '\'' => character.to_string(),
        // After a letter, `escape_debug` lets combining marks through, which many scripts need.
        _ => format!("a{character}").escape_debug().skip(1).collect(),
    }
}

/// A length of time as people say it: `250ms`, `1.5s`, `1h30m`, `2d`.
pub(crate) struct Span(pub Duration);

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_zero() {
            return f.write_str("0s");
        }
        if self.0 < Duration::from_millis(1) {
            return write!(f, "{:?}", self.0);
        }
        if self.0 < Duration::from_secs(1) {
            return write!(f, "{}ms", self.0.as_millis());
        }
        let mut seconds = self.0.as_secs();
        for (unit, length) in [('d', 86_400), ('h', 3_600), ('m', 60)] {
            if seconds >= length {
                write!(f, "{}", seconds / length)?;
                f.write_char(unit)?;
                seconds %= length;
            }
        }
        let millis = seconds as u32 * 1_000 + self.0.subsec_millis();
        if millis > 0 {
            write!(f, "{}s", f64::from(millis) / 1_000.0)?;
        }
        Ok(())
    }
}

pub(crate) fn widest<'a>(cells: impl IntoIterator<Item = &'a String>) -> usize {
    let widths = cells.into_iter().map(|cell| cell.chars().count());
    widths.max().unwrap_or(0)
}

/// What a caught panic said, if that was text.
pub(crate) fn panic_text(payload: &(dyn std::any::Any + Send)) -> Option<&str> {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| payload.downcast_ref::<&str>().copied())
}

pub(crate) fn panic_message(payload: &(dyn std::any::Any + Send)) -> String {
    let text = panic_text(payload);
    text.unwrap_or("a value that is not text").to_owned()
}

/// `1 consumer`, `2 consumers`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{plural}")
}

/// The error, followed by each of its sources that it does not quote itself.
pub(crate) fn with_sources(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |error| error.source()) {
        let source = source.to_string();
        if !text.contains(&source) {
            text = format!("{text}: {source}");
        }
    }
    text
}
