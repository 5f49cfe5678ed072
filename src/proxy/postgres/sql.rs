//! The name of a statement's point. Schedules hold it, so it is a stored format and must not change.
//! That is why no parser from elsewhere makes it.

use crate::Uuid;

/// A longer name keeps this many characters, and gains a hash of the whole.
const LONGEST_NAME: usize = 100;

/// `sql` with `?` for each string and number, one space for each stretch of white space and comments,
/// and no `;` at its ends. It is empty if there is nothing to execute.
pub(super) fn without_literals(sql: &str) -> String {
    let (mut name, mut rest) = (String::with_capacity(sql.len()), sql);
    while !rest.is_empty() {
        let (length, token) = first_token(rest);
        match token {
            Token::Kept => name.push_str(&rest[..length]),
            Token::Literal => name.push('?'),
            Token::Space if name.ends_with(' ') => {}
            Token::Space => name.push(' '),
        }
        rest = &rest[length..];
    }
    name.trim_matches([' ', ';']).to_owned()
}

pub(super) fn shortened(name: String) -> String {
    let Some((end, _)) = name.char_indices().nth(LONGEST_NAME) else {
        return name;
    };
    let (hash, ..) = Uuid::new_v5(&Uuid::nil(), name.as_bytes()).as_fields();
    format!("{}...{hash:08x}", &name[..end])
}

enum Token {
    Kept,
    Literal,
    Space,
}

/// Its length in bytes, and its kind. One that is not closed takes all the rest.
fn first_token(sql: &str) -> (usize, Token) {
    let bytes = sql.as_bytes();
    let run = |from: usize, fits: fn(u8) -> bool| {
        from + bytes[from..].iter().take_while(|&&byte| fits(byte)).count()
    };
    match bytes {
        [b'-', b'-', ..] => (run(0, |byte| byte != b'\n'), Token::Space),
        [b'/', b'*', ..] => (comment_length(bytes), Token::Space),
        [first, ..] if first.is_ascii_whitespace() => (1, Token::Space),
        [b'\'', ..] => (quote_end(bytes, 0, None), Token::Literal),
        [b'e' | b'E', b'\'', ..] => (quote_end(bytes, 1, Some(b'\\')), Token::Literal),
        [b'b' | b'B' | b'n' | b'N' | b'x' | b'X', b'\'', ..] => {
            (quote_end(bytes, 1, None), Token::Literal)
        }
        [b'"', ..] => (quote_end(bytes, 0, None), Token::Kept),
        [b'$', b'0'..=b'9', ..] => (run(1, |byte| byte.is_ascii_digit()), Token::Kept),
        [b'$', ..] => {
            let tag_end = run(1, is_in_a_word);
            let Some(tag) = sql.get(..=tag_end).filter(|tag| tag.ends_with('$')) else {
                return (1, Token::Kept);
            };
            let close = sql[tag.len()..].find(tag);
            (
                close.map_or(sql.len(), |at| at + 2 * tag.len()),
                Token::Literal,
            )
        }
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let end = run(0, |byte| {
                byte.is_ascii_alphanumeric() || b"._".contains(&byte)
            });
            match &bytes[end - 1..] {
                [b'e' | b'E', b'+' | b'-', ..] => {
                    (run(end + 1, |byte| byte.is_ascii_digit()), Token::Literal)
                }
                _ => (end, Token::Literal),
            }
        }
        [first, ..] if is_in_a_word(*first) => (
            run(0, |byte| is_in_a_word(byte) || byte == b'$'),
            Token::Kept,
        ),
        _ => (1, Token::Kept),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_no_literal_and_no_comment_and_keeps_all_else() {
        for (sql, name) in [
            (
                "SELECT a1, $12 FROM t$2\n\tWHERE b = 'it''s' ;",
                "SELECT a1, $12 FROM t$2 WHERE b = ?",
            ),
            (
                "select 1, -2.5e-3, .5, 0x1F, 1_000, t.c",
                "select ?, -?, ?, ?, ?, t.c",
            ),
            (
                r"select E'a\'b', 'c\', x'1f', date'2030-01-01'",
                "select ?, ?, ?, date?",
            ),
            (
                "select $$a'b$$, $é$ $$ $é$, \"1 '\"\"2\"",
                "select ?, ?, \"1 '\"\"2\"",
            ),
            (
                "/* a /* 'b */ */ select żółć -- trace=1\n+ 1",
                "select żółć + ?",
            ),
            ("begin; select 1", "begin; select ?"),
            (" ; -- ping", ""),
            ("select 'never closed", "select ?"),
        ] {
            assert_eq!(without_literals(sql), name);
        }
    }

    #[test]
    fn a_long_name_ends_in_a_hash_of_the_whole() {
        let start = "é".repeat(LONGEST_NAME);
        assert_eq!(shortened(start.clone()), start);
        assert_eq!(
            shortened(start.clone() + "a"),
            start.clone() + "...5113d063"
        );
        assert_eq!(shortened(start.clone() + "b"), start + "...edcc16e9");
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]
        #[test]
        fn any_text_has_a_name_that_is_no_longer(sql in r#"[$'"eé1.\\*/ \n+-]{0,12}"#) {
            assert!(without_literals(&sql).len() <= sql.len());
        }
    }
}
