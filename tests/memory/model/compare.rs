//! Checks all that can be inspected against the model.

use std::time::Duration;

use membroker::{Envelope, MemoryBackend, QueueStats};

use super::naive::{Broker, Message, Place};

pub const NAMES: [&str; 4] = ["a", "b", "c", "amq.invalid"];

pub fn tag(envelope: &Envelope) -> usize {
    std::str::from_utf8(&envelope.payload)
        .unwrap()
        .parse()
        .unwrap()
}

fn tags(envelopes: Vec<Envelope>) -> Vec<usize> {
    envelopes.iter().map(tag).collect()
}

pub fn stats(model: &Broker, queue: usize) -> QueueStats {
    let mut stats = QueueStats::default();
    stats.consumers = model.consumers_of(queue).len();
    for message in model.messages.iter().filter(|m| m.job.queue == queue) {
        stats.succeeded += usize::from(message.place == Place::Succeeded);
        *match message.place {
            Place::Scheduled { .. } if message.job.hold => &mut stats.deferred,
            Place::Scheduled { .. } => &mut stats.delayed,
            Place::Pending => &mut stats.pending,
            Place::Unread { .. } | Place::Yielded { .. } => &mut stats.in_flight,
            Place::Succeeded | Place::Replaced => &mut stats.acked,
            Place::Dead => &mut stats.dead_lettered,
            Place::Abandoned => &mut stats.abandoned,
            Place::Dropped => &mut stats.dropped,
            Place::Purged => &mut stats.purged,
        } += 1;
    }
    stats
}

pub fn everything(backend: &MemoryBackend, model: &Broker, history_limit: Option<usize>) {
    let existing: Vec<_> = (0..NAMES.len()).filter(|&q| model.exists[q]).collect();
    assert_eq!(
        backend.queue_names(),
        Vec::from_iter(existing.iter().map(|&q| NAMES[q]))
    );
    assert_eq!(backend.elapsed().as_secs(), model.now);
    assert_eq!(backend.is_closed(), model.closed);
    for queue in existing {
        let name = NAMES[queue];
        assert_eq!(backend.stats(name), stats(model, queue), "on {name}");
        let max_priority = backend.queue_config(name).map(|config| config.max_priority);
        assert_eq!(max_priority, model.max_priority[queue]);
        let pending = model
            .pending(queue)
            .into_iter()
            .map(|m| model.messages[m].job.tag);
        assert_eq!(tags(backend.peek(name)), Vec::from_iter(pending));

        let messages: Vec<_> = model
            .messages
            .iter()
            .filter(|m| m.job.queue == queue)
            .collect();
        scheduled(backend, name, &messages, model.now);
        lists(backend, name, messages, history_limit.unwrap_or(usize::MAX));
    }
}

fn scheduled(backend: &MemoryBackend, name: &str, messages: &[&Message], now: u64) {
    let mut expected = Vec::new();
    for message in messages {
        let due_in = match message.place {
            Place::Scheduled { due: u64::MAX } => Duration::MAX,
            Place::Scheduled { due } => Duration::from_secs(due - now),
            _ => continue,
        };
        expected.push((due_in, message.job.tag, message.job.hold));
    }
    expected.sort();
    let actual = backend.scheduled(name);
    let actual = actual
        .iter()
        .map(|s| (s.due_in, tag(&s.envelope), s.deferred));
    assert_eq!(Vec::from_iter(actual), expected);
}

fn lists(backend: &MemoryBackend, name: &str, mut messages: Vec<&Message>, limit: usize) {
    let latest = |mut all: Vec<usize>| all.split_off(all.len().saturating_sub(limit));
    let published = messages.iter().filter(|m| m.published).map(|m| m.job.tag);
    assert_eq!(tags(backend.published(name)), latest(published.collect()));

    messages.sort_by_key(|message| message.stamp);
    let ended = |places: &[Place]| -> Vec<usize> {
        let there = messages.iter().filter(|m| places.contains(&m.place));
        there.map(|message| message.job.tag).collect()
    };
    assert_eq!(
        tags(backend.acked(name)),
        latest(ended(&[Place::Succeeded, Place::Replaced]))
    );
    assert_eq!(
        tags(backend.succeeded(name)),
        latest(ended(&[Place::Succeeded]))
    );
    assert_eq!(
        tags(backend.abandoned(name)),
        latest(ended(&[Place::Abandoned]))
    );
    let dead = backend
        .dead_letters(name)
        .into_iter()
        .map(|(envelope, _)| envelope);
    assert_eq!(tags(dead.collect()), ended(&[Place::Dead]));
}
