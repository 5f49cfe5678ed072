//! The timeline of a run that is to be reported: the backend's events, with who caused each, and
//! remarks on what the backend cannot see.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::memory::{Row, render_rows};
use crate::text::counted;
use crate::{Event, EventKind, MemoryBackend};

/// A run that loops until it is given up on has millions of entries, and its start explains it.
const ENTRIES_AFTER_LAST_MISHAP: usize = 2_000;
/// A long timeline keeps this many rows at each end, and on each side of a mishap.
const CONTEXT_ROWS: usize = 15;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Weight {
    Ordinary,
    Mishap,
}

struct Remark {
    after_events: usize,
    at: Duration,
    text: String,
    weight: Weight,
}

#[derive(Default)]
pub(super) struct Story {
    remarks: Vec<Remark>,
    /// By the event's number.
    causes: BTreeMap<usize, Arc<str>>,
    entries_after_last_mishap: usize,
    /// `Some` once the story has ended.
    events: Option<Events>,
}

struct Events {
    /// The number of the first, which is 0 unless the history is limited.
    first: usize,
    list: Vec<Event>,
}

impl Story {
    pub fn remark(&mut self, backend: &MemoryBackend, text: String, weight: Weight) {
        if self.events.is_none() {
            let (after_events, at) = (backend.total_events(), backend.elapsed_so_far());
            self.remarks.push(Remark {
                after_events,
                at,
                text,
                weight,
            });
        }
    }

    pub fn attribute(&mut self, events: Range<usize>, process: &Arc<str>) {
        if self.events.is_none() {
            (self.causes).extend(events.map(|event| (event, Arc::clone(process))));
        }
    }

    /// Counts a point that comes after the last mishap.
    pub fn count_entry(&mut self, backend: &MemoryBackend) {
        self.entries_after_last_mishap += 1;
        if self.entries_after_last_mishap == ENTRIES_AFTER_LAST_MISHAP {
            self.remark(backend, "-- and so on".to_owned(), Weight::Ordinary);
            self.end(backend);
        }
    }

    pub fn end(&mut self, backend: &MemoryBackend) {
        self.events.get_or_insert_with(|| {
            let mut list = backend.history_so_far();
            // The mishap's own line says this more plainly.
            let faults = list
                .iter_mut()
                .filter(|event| event.kind == EventKind::Faulted);
            faults.for_each(|event| event.reason = None);
            Events {
                first: backend.total_events() - list.len(),
                list,
            }
        });
    }

    /// Each row is on a new line.
    pub fn timeline(&self) -> String {
        let Some(Events { first, list }) = &self.events else {
            return String::new();
        };
        let (mut rows, mut mishaps) = (Vec::new(), Vec::new());
        let mut remarks = self.remarks.iter().peekable();
        for (number, event) in (*first..).zip(list.iter().map(Some).chain([None])) {
            while let Some(remark) = remarks.next_if(|remark| remark.after_events <= number) {
                mishaps.extend((remark.weight == Weight::Mishap).then_some(rows.len()));
                rows.push(Row::Remark(remark.at, &remark.text));
            }
            rows.extend(event.map(|event| self.row(number, event)));
        }

        let last = rows.len().saturating_sub(1);
        let anchors = Vec::from_iter(mishaps.into_iter().chain([0, last]));
        let is_shown = |index: usize| anchors.iter().any(|a| a.abs_diff(index) <= CONTEXT_ROWS);
        let (mut shown, mut skipped) = (Vec::new(), 0);
        for (index, row) in rows.into_iter().enumerate() {
            if !is_shown(index) {
                skipped += 1;
                continue;
            }
            if skipped > 0 {
                shown.push(Row::Gap(counted(std::mem::take(&mut skipped), "more line")));
            }
            shown.push(row);
        }
        render_rows(&shown)
    }

    fn row<'a>(&'a self, number: usize, event: &'a Event) -> Row<'a> {
        let actor = match (event.kind, self.causes.get(&number)) {
            (EventKind::Released | EventKind::Dropped | EventKind::Abandoned, _) => "broker",
            (EventKind::Requeued, _) if event.reason.is_some() => "broker",
            (_, Some(process)) => process,
            (_, None) => "test",
        };
        // Worded from the process's side. An ack does not show that the work succeeded.
        let verb = match event.kind {
            EventKind::Delivered => "received",
            EventKind::Succeeded => "acked",
            EventKind::Faulted => "got an error",
            EventKind::Requeued => "put back",
            kind => kind.label(),
        };
        Row::Event { event, actor, verb }
    }
}
