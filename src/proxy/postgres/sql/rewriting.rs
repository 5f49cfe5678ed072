//! Turns each call of the server's clock into one of a function in `clock.sql`.
//!
//! Each function has the name of what it stands for, so a column that is named after it keeps its name.
//! No edit has a quote or a backslash, so any can be made inside a string.

use super::code::{Source, walk};
use super::lexer::{Kind, Token, arguments};

const PREFIX: &str = "membroker.";
const FUNCTIONS: [&str; 5] = [
    "now",
    "transaction_timestamp",
    "statement_timestamp",
    "clock_timestamp",
    "timeofday",
];
/// Each with what follows it in a cast to its type, if it can be given a precision.
const KEYWORDS: [(&str, &str); 5] = [
    ("current_date", ""),
    ("current_time", "() AS timetz"),
    ("current_timestamp", "() AS timestamptz"),
    ("localtime", "() AS time"),
    ("localtimestamp", "() AS timestamp"),
];
/// After one of these, a name and a `(` are no call.
const BEFORE_NO_CALL: [&str; 14] = [
    "as",
    "call",
    "copy",
    "exists",
    "function",
    "index",
    "into",
    "key",
    "procedure",
    "recursive",
    "references",
    "table",
    "view",
    "with",
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Edit {
    at: usize,
    /// In bytes, all of which are ASCII.
    removed: usize,
    inserted: &'static str,
}

pub struct Rewriting(Vec<Edit>);

impl Rewriting {
    /// `None` if `sql` has no call of the clock.
    pub fn of(sql: &str, source: Source) -> Option<Self> {
        let mut edits = Vec::new();
        walk(sql, source, &|at| at, &mut |tokens, place| {
            for edit in (0..tokens.len()).flat_map(|index| edits_at(tokens, index)) {
                let at = place(edit.at);
                let removed = place(edit.at + edit.removed) - at;
                edits.push(Edit {
                    at,
                    removed,
                    ..edit
                });
            }
        });
        edits.sort();
        edits.dedup();
        (!edits.is_empty()).then_some(Self(edits))
    }

    pub fn apply(&self, sql: &[u8]) -> Vec<u8> {
        let (mut rewritten, mut from) = (Vec::new(), 0);
        for edit in &self.0 {
            rewritten.extend([&sql[from..edit.at], edit.inserted.as_bytes()].concat());
            from = edit.at + edit.removed;
        }
        rewritten.extend(&sql[from..]);
        rewritten
    }

    /// Where in `sql` a character of the rewritten text is. Both count from 0.
    pub fn position_in(&self, sql: &str, mut position: usize) -> usize {
        for edit in &self.0 {
            let start = sql[..edit.at].chars().count();
            if position < start + edit.inserted.len() {
                return position.min(start);
            }
            position = position + edit.removed - edit.inserted.len();
        }
        position
    }
}

/// `text` is the server's, and may quote code that was rewritten.
pub fn restored(text: &str) -> String {
    let mut pieces = text.split(PREFIX);
    let mut restored = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_once('(').unwrap_or_default();
        let is_called = |known: &str| known.eq_ignore_ascii_case(name);
        match rest.strip_prefix(')') {
            Some(rest) if KEYWORDS.iter().any(|it| is_called(it.0)) => {
                restored.extend([name, rest])
            }
            _ if FUNCTIONS.into_iter().chain(["age"]).any(is_called) => restored += piece,
            _ => restored.extend([PREFIX, piece]),
        }
    }
    restored
}

fn edits_at(tokens: &[Token<'_>], index: usize) -> Vec<Edit> {
    let (before, token, after) = (&tokens[..index], &tokens[index], &tokens[index + 1..]);
    let insert = |at, inserted| Edit {
        at,
        removed: 0,
        inserted,
    };
    if let Some(&(_, cast)) = KEYWORDS.iter().find(|(keyword, _)| token.is(keyword)) {
        let is_a_label = before.last().is_some_and(|last| {
            last.is_any(&[".", "as"]) || !matches!(last.kind, Kind::Word | Kind::Symbol)
        });
        return match after {
            _ if is_a_label => Vec::new(),
            // A function's result cannot have a precision in its type.
            [open, _, close, ..] if open.is("(") && close.is(")") && !cast.is_empty() => vec![
                insert(token.start, "CAST(membroker."),
                insert(token.end(), cast),
                insert(close.end(), ")"),
            ],
            _ => vec![insert(token.start, PREFIX), insert(token.end(), "()")],
        };
    }
    let [open, inside @ ..] = after else {
        return Vec::new();
    };
    let is_a_call = open.is("(")
        && token.name().is_some_and(|name| match &*name {
            // With one argument it counts from today.
            "age" => matches!(arguments(inside).0[..], [[_, ..]]),
            name => FUNCTIONS.contains(&name) && inside.first().is_some_and(|it| it.is(")")),
        });
    let (before, edit) = match before {
        _ if !is_a_call => return Vec::new(),
        [before @ .., schema, dot]
            if dot.is(".") && schema.name().as_deref() == Some("pg_catalog") =>
        {
            (
                before,
                Edit {
                    at: schema.start,
                    removed: schema.text.len(),
                    inserted: "membroker",
                },
            )
        }
        _ => (before, insert(token.start, PREFIX)),
    };
    let is_another = before
        .last()
        .is_some_and(|last| last.is(".") || last.is_any(&BEFORE_NO_CALL));
    Vec::from_iter((!is_another).then_some(edit))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rewritten(sql: &str) -> String {
        let bytes = Rewriting::of(sql, Source::Statements).map(|it| it.apply(sql.as_bytes()));
        bytes.map_or(sql.to_owned(), |bytes| String::from_utf8(bytes).unwrap())
    }

    /// In each, `@` stands for what is put in front of a call.
    #[test]
    fn calls_change_in_statements_bodies_and_what_those_execute_and_nothing_else_does() {
        for marked in [
            "select @NOW (), @\"now\"(), t.now(), now, now(1), 'now()', \"now()\" -- now()",
            "select @age(f(a, b)), age(a, b); insert into age (n) values (1)",
            "create function now() returns text as 'select ''now()'', @now()' language sql",
            r"create procedure p() language 'sql' as E'select\n@now(), \'é now()\''",
            "create function f() returns text as $$ return now() $$ language plv8",
            "do language plpgsql $$ begin raise notice 'now() %', @now(); end $$",
            "do $$ begin execute 'select @now() where a = ''' || b || ' now()'' or @now() > c' using 'now()'; end $$",
            "do $$ declare q text := $q$ select @now() $q$; r text = 'now()'; begin q := q || ', @now()'; execute q; end $$",
            "do $$ begin execute format('select %L, %s, %1$I', 'now()', '@now()') || quote_literal('now()'); end $$",
            "do $$ begin select 'select @now()' into q from t where a = 'now()'; return query execute q; end $$",
            "do $a$ begin create function f() returns date as $b$ select @now() $b$ language sql; end $a$",
        ] {
            let expected = marked.replace('@', PREFIX);
            assert_eq!(rewritten(&marked.replace('@', "")), expected);
            assert_eq!(rewritten(&expected), expected);
        }
    }

    #[test]
    fn a_keyword_becomes_a_call_unless_it_is_a_label() {
        assert_eq!(
            rewritten(
                "select current_date, localtime(3), pg_catalog.now(), 1 localtime, t.localtime as current_time"
            ),
            "select membroker.current_date(), CAST(membroker.localtime() AS time(3)), membroker.now(), 1 localtime, \
             t.localtime as current_time"
        );
    }

    /// Those that have a clock's name have it where it is no call.
    const HARMLESS: [&str; 24] = [
        "select",
        "do",
        "as",
        "create function f()",
        "execute",
        "format(",
        "q :=",
        "into q",
        "language sql",
        "(",
        ")",
        ",",
        ";",
        "||",
        "é",
        "$1",
        "now,",
        "t.now()",
        "nowhere()",
        "age(a, b)",
        "t.current_date",
        "\"now()\"",
        "/* now() */",
        "-- now()\n",
    ];

    fn harmless_text() -> impl Strategy<Value = String> {
        let joined = |parts: Vec<String>| parts.join(" ");
        let word = prop::sample::select(&HARMLESS[..]).prop_map(String::from);
        word.prop_recursive(4, 60, 8, move |inner| {
            let text = prop::collection::vec(inner, 0..8).prop_map(joined);
            (text, 0..4).prop_map(|(text, quoting)| match quoting {
                0 => format!("'{}'", text.replace('\'', "''")),
                1 => format!("$t{0}${text}$t{0}$", text.len()),
                _ => text,
            })
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            cases: 1_000,
            ..Default::default()
        })]

        #[test]
        fn text_with_no_call_of_the_clock_comes_out_unchanged(sql in harmless_text()) {
            prop_assert_eq!(&rewritten(&sql), &sql, "the seed is 1");
        }

        #[test]
        fn any_text_can_be_rewritten_and_restored(
            sql in r#"(do |as |execute |format\(|%s|now\(\)|localtime |\$\$|[ 'eé"\\;()]){0,14}"#
        ) {
            prop_assert_eq!(&restored(&rewritten(&sql)), &sql, "the seed is 1");
        }
    }
}
