//! What the proxy reads in SQL, and what it changes there.

mod code;
mod habits;
mod lexer;
mod names;
mod rewriting;

use std::hash::{DefaultHasher, Hasher};

pub(super) use self::code::Source;
pub(super) use self::habits::Habits;
use self::lexer::{Kind, Token, tokens};
pub(super) use self::names::shortened;
pub(super) use self::rewriting::{Rewriting, restored};

/// One text that a client has sent, with all that is worked out from it.
pub(super) struct Sql {
    pub text: String,
    pub without_literals: String,
    /// The name of a point at which only this is executed.
    pub name: String,
    /// The same for texts that differ only in their times.
    pub digest: u64,
    pub rewriting: Option<Rewriting>,
    pub habits: Habits,
}

/// A name in a statement or a body.
pub(super) struct Mention {
    pub schema: Option<String>,
    pub name: String,
}

impl Mention {
    pub fn all_in(sql: &str, source: Source) -> Vec<Self> {
        let mut mentions = Vec::new();
        code::walk(sql, source, &|at| at, &mut |tokens, _| {
            let mention = |(index, token): (usize, &Token<'_>)| {
                let schema = match &tokens[..index] {
                    [.., schema, dot] if dot.is(".") => schema.name().map(String::from),
                    _ => None,
                };
                let name = token.name()?.into();
                Some(Self { schema, name })
            };
            mentions.extend(tokens.iter().enumerate().filter_map(mention));
        });
        mentions
    }
}

impl Sql {
    pub fn new(bytes: &[u8]) -> Self {
        let lossy = String::from_utf8_lossy(bytes);
        let without_literals = names::without_literals(&lossy);
        // In another encoding each byte must keep its place, so that the edits fit.
        let ascii = |&byte: &u8| if byte.is_ascii() { byte as char } else { '_' };
        let text = std::str::from_utf8(bytes)
            .map_or_else(|_| bytes.iter().map(ascii).collect(), String::from);
        let mut hasher = DefaultHasher::new();
        for token in tokens(&text).filter(|it| it.kind != Kind::Space) {
            if !token
                .text
                .strip_prefix('\'')
                .is_some_and(|it| is_a_timestamp(it.as_bytes()))
            {
                hasher.write(token.text.as_bytes());
            }
        }
        Self {
            name: shortened(without_literals.clone()),
            without_literals,
            digest: hasher.finish(),
            rewriting: Rewriting::of(&text, Source::Statements),
            habits: Habits::of(&text, Source::Statements),
            text,
        }
    }

    pub fn has_the_word(&self, word: &str) -> bool {
        tokens(&self.text).any(|token| token.is(word))
    }
}

/// For a value whose type is not known: whether it starts like `2030-01-01 00:00`.
pub(super) fn is_a_timestamp(text: &[u8]) -> bool {
    const SHAPE: &[u8] = b"0000-00-00 00:00";
    let fits = |(&wanted, &byte): (&u8, &u8)| match wanted {
        b'0' => byte.is_ascii_digit(),
        b' ' => matches!(byte, b' ' | b'T'),
        _ => byte == wanted,
    };
    text.len() >= SHAPE.len() && SHAPE.iter().zip(text).all(fits)
}
