//! Cuts SQL into tokens. The names of points are made from them and are a stored format, so where a
//! token ends must not change. That is why no parser from elsewhere does this.

use std::borrow::Cow;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Word,
    QuotedName,
    String,
    Number,
    Parameter,
    Symbol,
    /// Or a comment.
    Space,
}

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
}

/// What a string says, with the place in the outer text of each of its bytes, and of its end.
pub(super) struct Content {
    pub text: String,
    pub places: Vec<usize>,
}

impl<'a> Token<'a> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Whether it is this keyword or symbol.
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    /// As the server would store it, if it is a name.
    pub fn name(&self) -> Option<Cow<'a, str>> {
        match self.kind {
            Kind::Word => Some(self.text.to_ascii_lowercase().into()),
            Kind::QuotedName => Some(self.text.trim_matches('"').into()),
            _ => None,
        }
    }

    /// For a string. Of the escapes that start with a backslash, it knows those that SQL is written with.
    pub fn content(&self) -> Content {
        let (mut text, mut places) = (String::new(), Vec::new());
        let is_in_dollars = self.text.starts_with('$');
        let (open, close) = match is_in_dollars {
            true => self.text[1..].find('$').map(|at| (at + 2, at + 2)),
            false => self.text.find('\'').map(|at| (at + 1, 1)),
        }
        .expect("a string has its quote");
        let inside = self
            .text
            .get(open..self.text.len() - close)
            .unwrap_or_default();
        let mut characters = inside.char_indices();
        while let Some((at, mut character)) = characters.next() {
            if character == '\\' && self.text.starts_with(['e', 'E']) {
                character = match characters.next() {
                    Some((_, 'n' | 'r')) | None => '\n',
                    Some((_, 't')) => '\t',
                    Some((_, escaped)) => escaped,
                };
            } else if character == '\'' && !is_in_dollars {
                characters.next();
            }
            text.push(character);
            places.resize(text.len(), self.start + open + at);
        }
        places.push(self.start + open + inside.len());
        Content { text, places }
    }
}

pub(super) fn tokens(sql: &str) -> impl Iterator<Item = Token<'_>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = Some(&sql[start..]).filter(|rest| !rest.is_empty())?;
        let (length, kind) = first_token(rest);
        let token = Token {
            kind,
            text: &rest[..length],
            start,
        };
        start += length;
        Some(token)
    })
}

/// The arguments of a call. `tokens` start just after its `(`. Also gives how many they and the `)` are.
pub(super) fn arguments<'a, 'b>(tokens: &'b [Token<'a>]) -> (Vec<&'b [Token<'a>]>, usize) {
    let (mut arguments, mut from, mut depth) = (Vec::new(), 0, 0);
    for (index, token) in tokens.iter().enumerate() {
        match (token.text, depth) {
            ("(" | "[", _) => depth += 1,
            (")" | "]", 1..) => depth -= 1,
            ("," | ")", 0) => {
                arguments.push(&tokens[from..index]);
                from = index + 1;
                if token.text == ")" {
                    return (arguments, from);
                }
            }
            _ => {}
        }
    }
    arguments.push(&tokens[from..]);
    (arguments, tokens.len())
}

/// Its length in bytes, and its kind. One that is not closed takes all the rest.
fn first_token(sql: &str) -> (usize, Kind) {
    let bytes = sql.as_bytes();
    let run = |from: usize, fits: fn(u8) -> bool| {
        from + bytes[from..].iter().take_while(|&&byte| fits(byte)).count()
    };
    match bytes {
        [b'-', b'-', ..] => (run(0, |byte| byte != b'\n'), Kind::Space),
        [b'/', b'*', ..] => (comment_length(bytes), Kind::Space),
        [first, ..] if first.is_ascii_whitespace() => (1, Kind::Space),
        [b'\'', ..] => (quote_end(bytes, 0, None), Kind::String),
        [b'e' | b'E', b'\'', ..] => (quote_end(bytes, 1, Some(b'\\')), Kind::String),
        [b'b' | b'B' | b'n' | b'N' | b'x' | b'X', b'\'', ..] => {
            (quote_end(bytes, 1, None), Kind::String)
        }
        [b'"', ..] => (quote_end(bytes, 0, None), Kind::QuotedName),
        [b'$', b'0'..=b'9', ..] => (run(1, |byte| byte.is_ascii_digit()), Kind::Parameter),
        [b'$', ..] => {
            let tag_end = run(1, is_in_a_word);
            let Some(tag) = sql.get(..=tag_end).filter(|tag| tag.ends_with('$')) else {
                return (1, Kind::Symbol);
            };
            let close = sql[tag.len()..].find(tag);
            (
                close.map_or(sql.len(), |at| at + 2 * tag.len()),
                Kind::String,
            )
        }
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let end = run(0, |byte| {
                byte.is_ascii_alphanumeric() || b"._".contains(&byte)
            });
            match &bytes[end - 1..] {
                [b'e' | b'E', b'+' | b'-', ..] => {
                    (run(end + 1, |byte| byte.is_ascii_digit()), Kind::Number)
                }
                _ => (end, Kind::Number),
            }
        }
        [first, ..] if is_in_a_word(*first) => (
            run(0, |byte| is_in_a_word(byte) || byte == b'$'),
            Kind::Word,
        ),
        _ => (1, Kind::Symbol),
    }
}

fn is_in_a_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// The quote opens at `start`. Doubled, it stands for itself.
fn quote_end(bytes: &[u8], start: usize, escape: Option<u8>) -> usize {
    let (quote, mut at) = (bytes[start], start + 1);
    while let Some(&byte) = bytes.get(at) {
        if byte == quote && bytes.get(at + 1) != Some(&quote) {
            return at + 1;
        }
        at += if byte == quote || Some(byte) == escape {
            2
        } else {
            1
        };
    }
    bytes.len()
}

/// These comments nest.
fn comment_length(bytes: &[u8]) -> usize {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 && at < bytes.len() {
        (depth, at) = match bytes[at..] {
            [b'/', b'*', ..] => (depth + 1, at + 2),
            [b'*', b'/', ..] => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    at
}
