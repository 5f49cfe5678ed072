//! A job's events, in words.

use maud::{Markup, html};

use super::parts::tone;
use super::scene::Scene;
use crate::dashboard::words::roughly;
use crate::state::{Recorded, clock_time};
use crate::support::text::shortened;
use crate::{Event, EventKind};

/// Room for a short backtrace.
const REASON_BYTES: usize = 4_000;

pub fn timeline(scene: &Scene<'_>, events: &[Recorded]) -> Markup {
    use EventKind::*;
    let is_whole = (events.first())
        .is_some_and(|first| matches!(first.event.kind, Published | Held | Faulted));
    html! {
        @if !is_whole { p.aside { "Its earlier events are not shown, or are no longer in the history." } }
        ol.timeline {
            @for (index, Recorded { serial, event }) in events.iter().enumerate() {
                // The events of messages that share an id are interleaved.
                @let before = events[..index].iter().rfind(|before| before.serial == *serial);
                li {
                    span class={ "dot " (tone(event.kind)) } {}
                    div {
                        strong { (headline(event)) }
                        @if let Some(start) = before.filter(|before| before.event.kind == Delivered) {
                            span.hint { " after " (roughly(scene.skips.lived(start.event.at..event.at))) }
                        }
                        @if let Some(reason) = &event.reason {
                            p class={ "reason " (tone(event.kind)) } { (shortened(reason, REASON_BYTES)) }
                        }
                        @if let Some(delay) = event.delay.filter(|delay| !delay.is_zero()) {
                            p.hint { "Set to wait for " (roughly(delay)) }
                        }
                    }
                    span.time title={ (roughly(scene.now.saturating_sub(event.at))) " ago" } {
                        (clock_time(event.at))
                    }
                }
            }
        }
    }
}

fn headline(event: &Event) -> String {
    use EventKind::*;
    let (attempt, queue) = (event.envelope.attempt, &event.envelope.queue);
    match event.kind {
        Published => format!("Enqueued on {queue}"),
        Held => format!("Held for {queue}"),
        Released => "Came due".to_owned(),
        Delivered => format!("Attempt {attempt} was delivered"),
        Succeeded => format!("Attempt {attempt} succeeded"),
        Retried if event.reason.is_some() => format!("Attempt {attempt} failed"),
        Retried => format!("Attempt {attempt} was sent round again"),
        Deferred => format!("Attempt {attempt} was deferred"),
        DeadLettered => format!("Attempt {attempt} ended as a dead letter"),
        Requeued => "Put back in its queue".to_owned(),
        Abandoned => "Abandoned".to_owned(),
        Dropped => "Dropped, since the backend was closed".to_owned(),
        Faulted => "Met an injected fault".to_owned(),
        Purged => "Purged".to_owned(),
        Redriven => "Redriven".to_owned(),
        Discarded => "Discarded".to_owned(),
    }
}
