//! Events in aligned columns, with remarks among them.

use std::time::Duration;

use crate::Event;
use crate::state::{Snapshot, clock_time, job_label};
use crate::support::text::{LINE_WIDTH, counted, excerpt, widest};

/// A payload gets at least this much of a line, and a note this much if it needs it.
const LEAST_PAYLOAD_WIDTH: usize = 20;
const LEAST_NOTE_WIDTH: usize = 24;
const QUEUE_WIDTH: usize = 16;

pub(crate) enum Row<'a> {
    Event {
        event: &'a Event,
        /// Who brought it about. The column is left out if no row says.
        actor: &'a str,
        verb: &'a str,
    },
    Remark(Duration, &'a str),
    /// Goes on from the row above.
    Continued(String),
    /// Stands for rows that are left out.
    Gap(String),
}

pub(super) fn of(snapshot: &Snapshot) -> String {
    let (events, total) = (&snapshot.latest_events, snapshot.total_events);
    let heading = match events.len() {
        0 if total == 0 => return "No events.".to_owned(),
        shown if shown == total => "Events:".to_owned(),
        shown => format!("Latest {shown} of {}:", counted(total, "event")),
    };
    let first = total - events.len();
    let shown = snapshot
        .milestones
        .iter()
        .filter(|m| m.after_events >= first);
    let remarks = Vec::from_iter(shown.map(|m| (m, format!("-- {}", m.text))));
    let mut milestones = remarks.iter().peekable();
    let mut rows = Vec::new();
    for (number, event) in (first..).zip(events.iter().map(Some).chain([None])) {
        while let Some((milestone, text)) = milestones.next_if(|(m, _)| m.after_events == number) {
            rows.push(Row::Remark(milestone.at, text));
        }
        rows.extend(event.map(|event| Row::Event {
            event,
            actor: "",
            verb: event.kind.label(),
        }));
    }
    heading + &render_rows(&rows)
}

/// Each row is indented, on a new line.
pub(crate) fn render_rows(rows: &[Row<'_>]) -> String {
    let events = Vec::from_iter(rows.iter().filter_map(|row| match *row {
        Row::Event { event, actor, verb } => Some((event, [actor, verb])),
        Row::Remark(..) | Row::Continued(_) | Row::Gap(_) => None,
    }));
    let column = |cell: &dyn Fn(&Event, [&str; 2]) -> String| {
        Vec::from_iter(events.iter().map(|&(event, words)| cell(event, words)))
    };
    let mut columns = vec![
        column(&|event, _| clock_time(event.at)),
        column(&|_, [actor, _]| excerpt(actor, QUEUE_WIDTH)),
        column(&|_, [_, verb]| verb.to_owned()),
        column(&|event, _| excerpt(&event.envelope.queue, QUEUE_WIDTH)),
        column(&|event, _| job_label(event.envelope.id, event.envelope.attempt)),
    ];
    columns.retain(|cells| widest(cells) > 0);
    let notes = column(&|event, _| event.note());
    let note_width = match widest(&notes) {
        0 => 0,
        width => 2 + width.min(LEAST_NOTE_WIDTH),
    };
    let used = columns.iter().map(|cells| 2 + widest(cells)).sum::<usize>() + 2 + note_width;
    let room = LINE_WIDTH.saturating_sub(used).max(LEAST_PAYLOAD_WIDTH);
    let payloads = Vec::from_iter(events.iter().map(|(event, _)| &event.envelope.payload[..]));
    columns.push(column(&|event, _| {
        tell_apart(&event.envelope.payload, &payloads, room)
    }));
    columns.push(notes);

    let widths = Vec::from_iter(columns.iter().map(widest));
    let mut next_event = 0..;
    let line = |row: &Row<'_>| match row {
        Row::Remark(at, text) => format!("\n  {}  {text}", clock_time(*at)),
        Row::Continued(text) => format!("\n{:18}{text}", ""),
        Row::Gap(text) => format!("\n  ... {text} ..."),
        Row::Event { .. } => {
            let index = next_event.next().expect("the range has no end");
            let cells = columns.iter().zip(&widths);
            let line: String =
                (cells.map(|(cells, &width)| format!("  {:width$}", cells[index]))).collect();
            format!("\n{}", fit(line.trim_end()))
        }
    };
    rows.iter().map(line).collect()
}

/// The start of `payload`; or, if another looks the same that far, the place where they differ.
fn tell_apart(payload: &[u8], others: &[&[u8]], width: usize) -> String {
    let start = excerpt(payload, width);
    let lookalikes =
        (others.iter()).filter(|&&other| other != payload && excerpt(other, width) == start);
    let shared = |other: &&[u8]| {
        payload
            .iter()
            .zip(*other)
            .take_while(|(a, b)| a == b)
            .count()
    };
    let Some(differs_at) = lookalikes.map(shared).max() else {
        return start;
    };
    // Some of what leads up to the difference is shown too, since that tends to name the field.
    let mut from = differs_at.saturating_sub(width / 3);
    let is_inside_character = |at: usize| payload.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);
    while from < differs_at && is_inside_character(from) {
        from += 1;
    }
    format!("...{}", excerpt(&payload[from..], width - 3))
}

fn fit(line: &str) -> String {
    if line.chars().count() <= LINE_WIDTH {
        return line.to_owned();
    }
    let kept = line.chars().take(LINE_WIDTH - 3);
    kept.chain("...".chars()).collect()
}
