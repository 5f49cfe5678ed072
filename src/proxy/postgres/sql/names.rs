//! The name of a statement's point. Schedules hold it, so it is a stored format and must not change.

use super::lexer::{Kind, tokens};
use crate::Uuid;

/// A longer name keeps this many characters, and gains a hash of the whole.
const LONGEST_NAME: usize = 100;

/// `sql` with `?` for each string and number, one space for each stretch of white space and comments,
/// and no `;` at its ends. It is empty if there is nothing to execute.
pub fn without_literals(sql: &str) -> String {
    let mut name = String::with_capacity(sql.len());
    for token in tokens(sql) {
        match token.kind {
            Kind::String | Kind::Number => name.push('?'),
            Kind::Space if name.ends_with(' ') => {}
            Kind::Space => name.push(' '),
            _ => name.push_str(token.text),
        }
    }
    name.trim_matches([' ', ';']).to_owned()
}

pub fn shortened(name: String) -> String {
    let Some((end, _)) = name.char_indices().nth(LONGEST_NAME) else {
        return name;
    };
    let (hash, ..) = Uuid::new_v5(&Uuid::nil(), name.as_bytes()).as_fields();
    format!("{}...{hash:08x}", &name[..end])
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
