//! An outline as a Mermaid sequence diagram.

use std::time::Duration;

use super::outline::Item;
use crate::explore::trace::{Actor, Entry, Remark, verb};
use crate::support::text::{Span, counted, excerpt};
use crate::{Envelope, Event, EventKind, Uuid};

/// See-through, so that it suits a dark page too.
const TROUBLE: &str = "rect rgba(230, 60, 60, 0.2)";
/// Mermaid widens a diagram to fit its longest line.
const LINE_CHARACTERS: usize = 44;
/// Stands for the span of all lanes, which is known only at the end. No escaped text has it.
const ALL_LANES: &str = "<all>";

struct Diagram<'a> {
    lanes: Vec<Actor<'a>>,
    /// In the order in which they appear. Their ids are random, so they are shown by number.
    jobs: Vec<Uuid>,
    now: Duration,
    lines: Vec<String>,
}

pub(super) fn diagram(outline: &[Item<'_>], failure: &str) -> String {
    let broker = outline
        .iter()
        .any(Item::has_an_event)
        .then_some(Actor::Broker);
    let mut diagram = Diagram {
        lanes: [Actor::Test].into_iter().chain(broker).collect(),
        jobs: Vec::new(),
        now: Duration::ZERO,
        lines: Vec::new(),
    };
    diagram.add(outline);
    diagram.trouble(failure);

    let mut text = "sequenceDiagram".to_owned();
    for (number, lane) in diagram.lanes.iter().enumerate() {
        let name = escape(&excerpt(lane.name(), 40));
        text += &format!("\n    participant P{number} as {name}");
    }
    let all_lanes = format!("P0,P{}", diagram.lanes.len() - 1);
    for line in diagram.lines {
        text += &format!("\n    {}", line.replace(ALL_LANES, &all_lanes));
    }
    text
}

impl<'a> Diagram<'a> {
    fn add(&mut self, items: &[Item<'a>]) {
        for item in items {
            match *item {
                Item::Entry(entry) => {
                    self.move_to(entry.at());
                    match entry {
                        Entry::Event(event, actor) => self.event(event, actor),
                        Entry::Remark(_, remark) => self.remark(remark),
                    }
                }
                Item::Repeat {
                    ref block,
                    times,
                    until,
                } => {
                    if let Some(Item::Entry(first)) = block.first() {
                        self.move_to(first.at());
                    }
                    let span = Span(until.saturating_sub(self.now));
                    self.lines.push(format!("loop {times} times in {span}"));
                    self.add(block);
                    self.lines.push("end".to_owned());
                    self.now = until;
                }
                Item::Gap(lines) => self.note(&counted(lines, "more step")),
            }
        }
    }

    fn move_to(&mut self, at: Duration) {
        if at > self.now {
            self.note(&format!("{} later", Span(at - self.now)));
            self.now = at;
        }
    }

    fn event(&mut self, event: &Event, actor: Actor<'a>) {
        let (lane, broker) = (self.lane(actor), self.lane(Actor::Broker));
        let mut text = format!(
            "{} {}",
            verb(event),
            self.describe(&event.envelope, event.kind)
        );
        if !event.note().is_empty() {
            text += &format!(", {}", event.note());
        }
        let text = wrap(&text);
        self.lines.push(match event.kind {
            EventKind::Delivered => format!("{broker}->>{lane}: {text}"),
            EventKind::Faulted => format!("{broker}--x{lane}: {text}"),
            _ => format!("{lane}->>{broker}: {text}"),
        });
    }

    fn remark(&mut self, remark: &'a Remark) {
        let job = remark
            .job
            .map(|job| format!(" (job {})", self.number(job.id)));
        let text = format!("{}{}", remark.text, job.unwrap_or_default());
        let lane = (remark.process.as_ref()).map(|name| self.lane(Actor::Process(name)));
        match (remark.mishap, lane) {
            (Some(number), _) => self.trouble(&format!("Mishap {number}: {text}")),
            (None, Some(lane)) => self.lines.push(format!("{lane}->>{lane}: {}", wrap(&text))),
            (None, None) => self.note(&text),
        }
    }

    fn describe(&mut self, job: &Envelope, kind: EventKind) -> String {
        let number = self.number(job.id);
        match kind {
            EventKind::Published | EventKind::Held => {
                let (payload, queue) = (excerpt(&job.payload, 24), excerpt(&job.queue, 24));
                format!("job {number} to {queue}: {payload}")
            }
            EventKind::Delivered if job.attempt > 1 => {
                format!("job {number}, attempt {}", job.attempt)
            }
            _ => format!("job {number}"),
        }
    }

    fn number(&mut self, job: Uuid) -> usize {
        1 + index_in(&mut self.jobs, job)
    }

    fn lane(&mut self, actor: Actor<'a>) -> String {
        format!("P{}", index_in(&mut self.lanes, actor))
    }

    fn note(&mut self, text: &str) {
        self.lines
            .push(format!("Note over {ALL_LANES}: {}", wrap(text)));
    }

    fn trouble(&mut self, text: &str) {
        self.lines.push(TROUBLE.to_owned());
        self.note(text);
        self.lines.push("end".to_owned());
    }
}

/// Adds `item` if it is new.
fn index_in<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter()
        .position(|each| *each == item)
        .unwrap_or_else(|| {
            list.push(item);
            list.len() - 1
        })
}

fn wrap(text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    // The report puts names in backticks, which only clutter a picture.
    for word in text.replace('`', "").split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < LINE_CHARACTERS => {
                *line += &format!(" {word}");
            }
            _ => lines.push(word.to_owned()),
        }
    }
    Vec::from_iter(lines.iter().map(|line| escape(line))).join("<br/>")
}

/// Writes every character that Mermaid, HTML or Markdown could act on as an entity code.
fn escape(text: &str) -> String {
    let escaped = text.trim().chars().map(|character| match character {
        _ if character.is_alphanumeric() || " ,.()/-_'".contains(character) => {
            character.to_string()
        }
        _ => format!("#{};", u32::from(character)),
    });
    // An empty name would let the parser take the next line for it.
    Some(String::from_iter(escaped))
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| "#160;".to_owned())
}
