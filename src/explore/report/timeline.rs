//! An outline as text.

use std::time::Duration;

use super::outline::Item;
use crate::Event;
use crate::explore::trace::{Actor, Entry, Remark, verb};
use crate::memory::{Row, render_rows};
use crate::queue::QueueName as Name;
use crate::runtime::job::JobMark;
use crate::state::{clock_time, job_label};
use crate::support::text::{counted, excerpt};

/// A longer note would be cut off, so its reason gets a line of its own.
const LONGEST_NOTE: usize = 24;

/// Owns what a [`Row`] borrows.
enum Line<'a> {
    Event(Event, Actor<'a>, &'static str),
    Remark(Duration, String),
    Continued(String),
    Gap(String),
}

/// Empty if nothing has happened. `events` serves to look up a job's payload.
pub(super) fn timeline(outline: &[Item<'_>], events: &[Event]) -> String {
    if outline.is_empty() {
        return String::new();
    }
    let mut lines = Vec::new();
    add(outline, events, &mut lines);
    let rows = lines.iter().map(|line| match line {
        Line::Event(event, actor, verb) => Row::Event {
            event,
            actor: actor.name(),
            verb,
        },
        Line::Remark(at, text) => Row::Remark(*at, text),
        Line::Continued(text) => Row::Continued(text.clone()),
        Line::Gap(text) => Row::Gap(text.clone()),
    });
    let rows = render_rows(&Vec::from_iter(rows));
    match events {
        [] => format!("Timeline:{rows}"),
        _ => format!("Timeline (time, who, what, queue, job id and #attempt, payload):{rows}"),
    }
}

fn add<'a>(items: &[Item<'a>], events: &[Event], lines: &mut Vec<Line<'a>>) {
    for item in items {
        match *item {
            Item::Entry(Entry::Event(event, actor)) => {
                let mut shown = event.clone();
                let long = shown
                    .reason
                    .take_if(|_| event.note().chars().count() > LONGEST_NOTE);
                lines.push(Line::Event(shown, actor, verb(event)));
                lines
                    .extend(long.map(|why| Line::Continued(format!("why: {}", excerpt(why, 160)))));
            }
            Item::Entry(Entry::Remark(at, remark)) => {
                lines.push(Line::Remark(at, word(remark, events)));
            }
            Item::Repeat {
                ref block,
                times,
                until,
            } => {
                let (before, until) = (lines.len(), clock_time(until));
                add(block, events, lines);
                let added = lines.len() - before;
                match lines.last_mut() {
                    Some(Line::Remark(_, text)) if added == 1 => {
                        *text += &format!(" ({times} times, until {until})");
                    }
                    _ => lines.push(Line::Gap(format!(
                        "the {} above: {times} times in all, until {until}",
                        counted(added, "line")
                    ))),
                }
            }
            Item::Gap(count) => lines.push(Line::Gap(counted(count, "more line"))),
        }
    }
}

fn word(remark: &Remark, events: &[Event]) -> String {
    let text = &remark.text;
    let line = match (remark.mishap, &remark.process) {
        (Some(number), _) => format!("!! mishap {number}: {text}"),
        (None, Some(process)) => format!("-- {} {text}", Name(process)),
        (None, None) => format!("-- {text}"),
    };
    let has_company = |job: &JobMark| events.iter().any(|event| event.envelope.id != job.id);
    let Some(job) = remark.job.filter(has_company) else {
        return line;
    };
    let known = events.iter().find(|event| event.envelope.id == job.id);
    let payload = known.map(|event| excerpt(&event.envelope.payload, 24));
    let label = job_label(job.id, job.attempt) + " " + &payload.unwrap_or_default();
    format!("{line}  [{}]", label.trim_end())
}
