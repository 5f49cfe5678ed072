//! Numbers and times as the pages write them.

use std::time::Duration;

use crate::Uuid;
use crate::state::clock_time;
use crate::support::text::Span;
use crate::support::time::ENDLESS;

/// `1,000,000`.
pub fn number(count: usize) -> String {
    match count {
        0..1_000 => count.to_string(),
        _ => format!("{},{:03}", number(count / 1_000), count % 1_000),
    }
}

/// `1 job`, `1,000 jobs`.
pub fn counted(count: usize, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", number(count))
}

/// No more exactly than anyone cares: `250ms`, `4.2s`, `5m10s`, `3h20m`, `2d4h`.
pub fn roughly(time: Duration) -> String {
    if time >= ENDLESS {
        return "ever".to_owned();
    }
    let step = match time.as_secs() {
        0 => 1,
        1..10 => 100,
        10..3_600 => 1_000,
        3_600..86_400 => 60_000,
        _ => 3_600_000,
    };
    let millis = (time.as_millis() as u64 + step / 2) / step * step;
    Span(Duration::from_millis(millis)).to_string()
}

/// `01:30:00`.
pub fn clock(at: Duration) -> String {
    let exact = clock_time(at);
    exact[..exact.len() - ".000".len()].to_owned()
}

pub fn size(bytes: usize) -> String {
    const KIB: f64 = 1024.0;
    match bytes as f64 {
        ..KIB => counted(bytes, "byte"),
        bytes if bytes < KIB * KIB => format!("{:.1} KiB", bytes / KIB),
        bytes => format!("{:.1} MiB", bytes / KIB / KIB),
    }
}

/// The same digits as in reports.
pub fn short_id(id: Uuid) -> String {
    format!("{:08x}", id.as_fields().0)
}
