//! Finds the SQL within SQL: the bodies of functions, and the strings that those `EXECUTE`.

use std::collections::BTreeSet;

use super::lexer::{Kind, Token, arguments, tokens};

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Statements,
    /// Of a function, a procedure or a `DO`.
    Body,
}

/// Gives the place in the outermost text of a place in a piece of code.
pub(super) type Place<'a> = &'a dyn Fn(usize) -> usize;

/// Calls `visit` with the tokens of `sql`, and then with those of each piece of code within it.
pub(super) fn walk(
    sql: &str,
    source: Source,
    place: Place<'_>,
    visit: &mut dyn FnMut(&[Token<'_>], Place<'_>),
) {
    let tokens = Vec::from_iter(tokens(sql).filter(|token| token.kind != Kind::Space));
    visit(&tokens, place);
    for body in statements(&tokens).filter_map(body_in).map(Token::content) {
        walk(
            &body.text,
            Source::Body,
            &|at| place(body.places[at]),
            visit,
        );
    }
    if source == Source::Statements {
        return;
    }
    for strings in executed_strings(&tokens) {
        // A statement that is put together can have a string that spans two of its parts.
        let mut is_in_a_string = false;
        for part in strings.iter().map(Token::content) {
            let from = match is_in_a_string {
                true => part.text.find('\'').map_or(part.text.len(), |at| at + 1),
                false => 0,
            };
            is_in_a_string ^= part.text.matches('\'').count() % 2 == 1;
            walk(
                &part.text[from..],
                Source::Statements,
                &|at| place(part.places[from + at]),
                visit,
            );
        }
    }
}

fn statements<'a, 'b>(tokens: &'b [Token<'a>]) -> impl Iterator<Item = &'b [Token<'a>]> {
    tokens.split(|token| token.text == ";")
}

/// `None` also for a body in another language.
fn body_in<'a, 'b>(statement: &'b [Token<'a>]) -> Option<&'b Token<'a>> {
    let is_a_routine = || {
        statement
            .iter()
            .any(|it| it.is_any(&["function", "procedure"]))
    };
    let body = (0..statement.len()).find(|&at| {
        statement[at].kind == Kind::String
            && match &statement[..at] {
                [.., first, second, _] if first.is("do") && second.is("language") => true,
                [.., last] => last.is("do") || (last.is("as") && is_a_routine()),
                [] => false,
            }
    })?;
    // The last, since an argument may have that name too.
    let language = statement.windows(2).rfind(|pair| pair[0].is("language"));
    let language = language.map_or("plpgsql", |pair| pair[1].text.trim_matches(['\'', '"']));
    let is_sql = ["sql", "plpgsql"]
        .iter()
        .any(|it| it.eq_ignore_ascii_case(language));
    is_sql.then(|| &statement[body])
}

/// For each expression that ends up in an `EXECUTE`, directly or through variables, its strings.
fn executed_strings<'a>(body: &[Token<'a>]) -> Vec<Vec<Token<'a>>> {
    let mut expressions = Vec::from_iter(statements(body).filter_map(|statement| {
        let rest = &statement[statement.iter().position(|it| it.is("execute"))? + 1..];
        let is_a_command = !rest.first()?.is_any(&["function", "procedure", "on"]);
        is_a_command.then(|| up_to(rest, &["into", "using", "loop"]))
    }));
    let (mut found, mut variables) = (Vec::new(), BTreeSet::new());
    while let Some(expression) = expressions.pop() {
        let mut parts = Vec::new();
        add_code_parts(expression, &mut parts);
        for variable in parts.iter().filter_map(Token::name) {
            if variables.insert(variable.clone()) {
                expressions.extend(statements(body).filter_map(|it| value_given_to(&variable, it)));
            }
        }
        parts.retain(|part| part.kind == Kind::String);
        found.push(parts);
    }
    found
}

fn up_to<'a, 'b>(tokens: &'b [Token<'a>], ends: &[&str]) -> &'b [Token<'a>] {
    &tokens[..tokens
        .iter()
        .position(|it| it.is_any(ends))
        .unwrap_or(tokens.len())]
}

/// Leaves out what is quoted on its way into the statement, since that is data.
fn add_code_parts<'a>(mut expression: &[Token<'a>], parts: &mut Vec<Token<'a>>) {
    while let [first, rest @ ..] = expression {
        expression = rest;
        let Some(call) = rest.split_first().filter(|(next, _)| next.is("(")) else {
            parts.push(*first);
            continue;
        };
        let (arguments, length) = arguments(call.1);
        if first.is_any(&["quote_ident", "quote_literal", "quote_nullable"]) {
            expression = &call.1[length..];
        } else if let ([template], true) = (arguments[0], first.is("format")) {
            parts.push(*template);
            for number in unquoted_arguments(template.text) {
                add_code_parts(arguments.get(number).copied().unwrap_or_default(), parts);
            }
            expression = &call.1[length..];
        }
    }
}

/// The numbers of the arguments that a template of `format` takes with `%s`.
fn unquoted_arguments(template: &str) -> BTreeSet<usize> {
    let (mut numbers, mut number) = (BTreeSet::new(), 0);
    for specifier in template.replace("%%", "").split('%').skip(1) {
        let end = specifier.find(char::is_alphabetic).unwrap_or(0);
        let position = specifier[..end]
            .split_once('$')
            .and_then(|it| it.0.parse().ok());
        number = position.unwrap_or(number + 1);
        numbers.extend((specifier[end..].starts_with('s') && number > 0).then_some(number));
    }
    numbers
}

/// In a declaration, an assignment or a `SELECT INTO`.
fn value_given_to<'a, 'b>(variable: &str, statement: &'b [Token<'a>]) -> Option<&'b [Token<'a>]> {
    let mut mentions =
        (0..statement.len()).filter(|&at| statement[at].name().as_deref() == Some(variable));
    mentions.find_map(|at| match &statement[..at] {
        [.., last] if last.is("into") => {
            let select = statement.iter().position(|it| it.is("select"))?;
            Some(up_to(&statement[select + 1..], &["from"]))
        }
        [.., last] if !last.is_any(&["begin", "declare", "else", "loop", "then"]) => None,
        _ => {
            let sign = statement[at..]
                .iter()
                .position(|it| it.is_any(&["=", "default"]))?;
            Some(&statement[at + sign + 1..])
        }
    })
}
