//! What code may do that its answer does not show.

use super::code::{Source, walk};
use super::lexer::{Kind, Token};

const MOMENTS: [&str; 4] = ["'now'", "'today'", "'tomorrow'", "'yesterday'"];
const TYPES: [&str; 6] = ["date", "time", "timestamp", "timestamptz", "timetz", "zone"];

#[derive(Clone, Copy, Default)]
pub struct Habits {
    /// It has a cast such as `'now'::date`, for which the server reads its own clock.
    pub casts_now: bool,
    pub listens: bool,
    /// It cancels or ends another session, which the server does only after it has answered.
    pub signals: bool,
    /// It changes its session in a way that `DISCARD ALL` does not undo.
    pub leaves_a_trace: bool,
}

impl Habits {
    pub fn of(sql: &str, source: Source) -> Self {
        let mut habits = Self::default();
        walk(sql, source, &|at| at, &mut |tokens, _| {
            for (index, token) in tokens.iter().enumerate() {
                habits.note(&tokens[..index], token, &tokens[index + 1..]);
            }
        });
        habits
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            casts_now: self.casts_now || other.casts_now,
            listens: self.listens || other.listens,
            signals: self.signals || other.signals,
            leaves_a_trace: self.leaves_a_trace || other.leaves_a_trace,
        }
    }

    fn note(&mut self, before: &[Token<'_>], token: &Token<'_>, after: &[Token<'_>]) {
        match token.kind {
            Kind::String => self.casts_now |= token.is_any(&MOMENTS) && is_cast(before, after),
            Kind::Word => {
                self.listens |= token.is("listen");
                self.signals |= token.is_any(&["pg_cancel_backend", "pg_terminate_backend"]);
                self.leaves_a_trace |= leaves_a_trace(token, after);
            }
            _ => {}
        }
    }
}

fn is_cast(before: &[Token<'_>], after: &[Token<'_>]) -> bool {
    let is_typed_or_compared = match before {
        [.., first, last] if first.is_any(&["<", ">"]) => last.is("="),
        [.., last] => last.is_any(&TYPES) || last.is_any(&["<", ">"]),
        [] => false,
    };
    let is_on_the_way = |it: &&Token<'_>| it.is_any(&[":", ")", "as", "text", "pg_catalog", "."]);
    let way = after.iter().take_while(is_on_the_way).count();
    is_typed_or_compared || (way > 0 && after.get(way).is_some_and(|it| it.is_any(&TYPES)))
}

/// A setting with a dot in its name is NULL until it is first set, and only empty after a reset.
fn leaves_a_trace(word: &Token<'_>, after: &[Token<'_>]) -> bool {
    if word.is("set_config") {
        return !matches!(after, [_, name, comma, ..]
            if name.kind == Kind::String && !name.text.contains('.') && comma.is(","));
    }
    if word.is_any(&["set", "reset"]) {
        let scope = after
            .iter()
            .take_while(|it| it.is_any(&["local", "session"]));
        return matches!(&after[scope.count()..], [name, next, ..] if next.is(".") || name.text.contains('.'));
    }
    let is_a_load = word.is("load") && after.first().is_some_and(|it| it.kind == Kind::String);
    is_a_load || word.is_any(&["setseed", "dblink_connect"])
}
