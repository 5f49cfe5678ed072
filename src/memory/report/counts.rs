//! The table of counts.

use crate::QueueStats;
use crate::state::QueueSnapshot;
use crate::support::text::{LINE_WIDTH, counted, excerpt, widest};

const QUEUES_SHOWN: usize = 20;

struct Count {
    heading: &'static str,
    read: fn(&QueueStats) -> usize,
    /// The column is left out unless this holds for some queue.
    matters: fn(&QueueStats) -> bool,
}

const COUNTS: [Count; 11] = {
    const fn always(heading: &'static str, read: fn(&QueueStats) -> usize) -> Count {
        Count {
            heading,
            read,
            matters: |_| true,
        }
    }
    [
        always("consumers", |stats| stats.consumers),
        always("pending", |stats| stats.pending),
        always("in flight", |stats| stats.in_flight),
        always("delayed", |stats| stats.delayed),
        always("deferred", |stats| stats.deferred),
        always("acked", |stats| stats.acked),
        Count {
            heading: "succeeded",
            read: |stats| stats.succeeded,
            matters: |stats| stats.succeeded != stats.acked,
        },
        always("dead", |stats| stats.dead_lettered),
        Count {
            heading: "abandoned",
            read: |stats| stats.abandoned,
            matters: |stats| stats.abandoned > 0,
        },
        Count {
            heading: "dropped",
            read: |stats| stats.dropped,
            matters: |stats| stats.dropped > 0,
        },
        Count {
            heading: "purged",
            read: |stats| stats.purged,
            matters: |stats| stats.purged > 0,
        },
    ]
};

pub(super) fn table(queues: &[QueueSnapshot]) -> String {
    if queues.is_empty() {
        return "There are no queues.".to_owned();
    }
    let mut shown: Vec<_> = queues.iter().collect();
    if shown.len() > QUEUES_SHOWN {
        shown.sort_by_key(|queue| {
            let stats = queue.stats;
            (
                stats.pending + stats.in_flight == 0,
                stats.delayed + stats.deferred == 0,
            )
        });
        shown.truncate(QUEUES_SHOWN);
    }

    let mut numbers = vec![String::new(); shown.len() + 1];
    for count in &COUNTS {
        if !shown.iter().any(|queue| (count.matters)(&queue.stats)) {
            continue;
        }
        let values = shown
            .iter()
            .map(|queue| (count.read)(&queue.stats).to_string());
        let cells = column(count.heading, values);
        let width = widest(&cells);
        for (line, cell) in numbers.iter_mut().zip(cells) {
            *line += &format!("  {cell:>width$}");
        }
    }

    let room = LINE_WIDTH.saturating_sub(2 + numbers[0].len()).max(8);
    let names = column(
        "queue",
        shown.iter().map(|queue| excerpt(&queue.name, room)),
    );
    let width = widest(&names);
    let mut lines: Vec<_> = (names.iter().zip(numbers))
        .map(|(name, numbers)| format!("  {name:width$}{numbers}"))
        .collect();
    if queues.len() > shown.len() {
        lines.push(format!(
            "  and {}",
            counted(queues.len() - shown.len(), "more queue")
        ));
    }
    lines.join("\n")
}

fn column(heading: &str, cells: impl Iterator<Item = String>) -> Vec<String> {
    std::iter::once(heading.to_owned()).chain(cells).collect()
}
