//! Cuts a trace down to what a person will read: repeats are folded, and long stretches left out.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use crate::Uuid;
use crate::explore::trace::{Entry, Trace};

/// The most items that can repeat as one block.
const LONGEST_BLOCK: usize = 16;
/// Two of a kind are often the very bug, so they are both shown.
const FEWEST_REPEATS: usize = 3;
/// A long outline keeps this many items at each end, and on each side of a mishap. The harm often
/// comes dozens of queries after the mishap.
const CONTEXT: usize = 50;

pub(super) enum Item<'a> {
    Entry(Entry<'a>),
    /// `block` is the first time round.
    Repeat {
        block: Vec<Item<'a>>,
        times: usize,
        until: Duration,
    },
    /// Stands for this many lines.
    Gap(usize),
}

impl Item<'_> {
    pub fn lines(&self) -> usize {
        match self {
            Self::Repeat { block, .. } => block.iter().map(Self::lines).sum(),
            Self::Entry(_) | Self::Gap(_) => 1,
        }
    }

    pub fn has_an_event(&self) -> bool {
        match self {
            Self::Repeat { block, .. } => block.iter().any(Self::has_an_event),
            item => matches!(item, Self::Entry(Entry::Event(..))),
        }
    }

    fn until(&self) -> Duration {
        match self {
            Self::Entry(entry) => entry.at(),
            Self::Repeat { until, .. } => *until,
            Self::Gap(_) => Duration::ZERO,
        }
    }

    /// The same for items that differ only in their times, attempts, delays and counts, and in which
    /// of the `background` jobs they concern.
    fn likeness(&self, background: &BTreeSet<Uuid>) -> u64 {
        let identity = |id: Uuid| Some(id).filter(|id| !background.contains(id));
        let mut hasher = DefaultHasher::new();
        match self {
            Self::Entry(Entry::Event(event, actor)) => {
                let job = &event.envelope;
                (
                    actor,
                    event.kind,
                    &event.reason,
                    &job.queue,
                    identity(job.id),
                )
                    .hash(&mut hasher);
            }
            Self::Entry(Entry::Remark(_, remark)) => {
                let job = remark.job.map(|job| identity(job.id));
                (&remark.process, &remark.text, remark.mishap, job).hash(&mut hasher);
            }
            Self::Repeat { block, .. } => {
                Vec::from_iter(block.iter().map(|item| item.likeness(background)))
                    .hash(&mut hasher);
            }
            Self::Gap(_) => {}
        }
        hasher.finish()
    }
}

pub(super) fn outline(trace: &Trace) -> Vec<Item<'_>> {
    let items = trace.entries().into_iter().map(Item::Entry).collect();
    let background = trace.background_jobs();
    // Twice, since a poller's ticks lie between the retries of a job.
    abridge(fold(fold(items, &background), &background))
}

fn fold<'a>(items: Vec<Item<'a>>, background: &BTreeSet<Uuid>) -> Vec<Item<'a>> {
    let likenesses = Vec::from_iter(items.iter().map(|item| item.likeness(background)));
    let (mut rest, mut items, mut folded) = (&likenesses[..], items.into_iter(), Vec::new());
    while !rest.is_empty() {
        let repeats = |length: usize| {
            let blocks = rest.chunks_exact(length);
            let times = blocks.take_while(|block| rest.starts_with(block)).count();
            (times >= FEWEST_REPEATS).then_some((length, times))
        };
        let Some((length, times)) = (1..=LONGEST_BLOCK).find_map(repeats) else {
            folded.extend(items.next());
            rest = &rest[1..];
            continue;
        };
        let block = items.by_ref().take(length).collect();
        let last = items.nth(length * (times - 1) - 1);
        folded.push(Item::Repeat {
            block,
            times,
            until: last.expect("it was counted").until(),
        });
        rest = &rest[length * times..];
    }
    folded
}

fn abridge(items: Vec<Item<'_>>) -> Vec<Item<'_>> {
    let is_mishap = |&index: &usize| matches!(items[index], Item::Entry(it) if it.is_mishap());
    let ends = [0, items.len().saturating_sub(1)];
    let anchors = Vec::from_iter((0..items.len()).filter(is_mishap).chain(ends));
    let mut kept = Vec::new();
    for (index, item) in items.into_iter().enumerate() {
        match kept.last_mut() {
            _ if anchors.iter().any(|at| at.abs_diff(index) <= CONTEXT) => kept.push(item),
            Some(Item::Gap(lines)) => *lines += item.lines(),
            _ => kept.push(Item::Gap(item.lines())),
        }
    }
    kept
}
