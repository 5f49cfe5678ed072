//! A queue's last minute: a bar for what was settled in each second, and a line for what was pending.
//! Each has a scale of its own.

use maud::{Markup, html};

use crate::dashboard::activity::{Activity, SAMPLES_KEPT, Sample};
use crate::dashboard::words::number;

/// The drawing is one unit wide for each sample and this high, and is stretched to fit.
const HEIGHT: f64 = 100.0;
/// So that a single job does not look like a peak.
const LEAST_SCALE: usize = 3;

struct Layer {
    class: &'static str,
    label: &'static str,
    count: fn(&Sample) -> usize,
}

/// From the bottom up.
const LAYERS: [Layer; 3] = [
    Layer {
        class: "succeeded",
        label: "succeeded",
        count: |sample| sample.succeeded,
    },
    Layer {
        class: "scheduled",
        label: "retried or deferred",
        count: |sample| sample.put_off,
    },
    Layer {
        class: "dead",
        label: "dead-lettered",
        count: |sample| sample.dead_lettered,
    },
];

fn stacked(layers: &[Layer], sample: &Sample) -> usize {
    layers.iter().map(|layer| (layer.count)(sample)).sum()
}

pub fn plot(activity: &Activity, queue: &str) -> Markup {
    let samples = (0..SAMPLES_KEPT).rev().zip(activity.of(queue));
    let peak = |of: fn(&Sample) -> usize| activity.of(queue).map(of).max().unwrap_or(0);
    let (most_settled, most_pending) = (peak(|s| stacked(&LAYERS, s)), peak(|s| s.pending));
    let y =
        |count: usize, peak: usize| HEIGHT * (1.0 - count as f64 / peak.max(LEAST_SCALE) as f64);

    let bars = |layer: usize| -> String {
        let bar = |(x, sample): (usize, &Sample)| {
            let (below, with) = (
                stacked(&LAYERS[..layer], sample),
                stacked(&LAYERS[..=layer], sample),
            );
            let (bottom, top) = (y(below, most_settled), y(with, most_settled));
            (with > below).then(|| format!("M{x} {bottom:.0}V{top:.0}h.75V{bottom:.0}z"))
        };
        samples.clone().filter_map(bar).collect()
    };
    let point =
        |(x, sample): (usize, &Sample)| format!("{x}.4,{:.0} ", y(sample.pending, most_pending));
    let totals = LAYERS.map(|layer| {
        let total = activity.of(queue).map(layer.count).sum();
        format!("{} {}", number(total), layer.label)
    });
    html! {
        .chart {
            svg.plot viewBox={ "0 0 " (SAMPLES_KEPT) " " (HEIGHT) } preserveAspectRatio="none" role="img" {
                title { "Last minute: " (totals.join(", ")) ", at most " (number(most_pending)) " pending" }
                @for (index, layer) in LAYERS.iter().enumerate() { path class=(layer.class) d=(bars(index)) {} }
                @if most_pending > 0 {
                    polyline.pending points=(String::from_iter(samples.clone().map(point))) {}
                }
            }
            .scale title="The scales of the bars and of the line" {
                @if most_settled > 0 { span { "0–" (number(most_settled.max(LEAST_SCALE))) "/s" } }
                @if most_pending > 0 { span.pending { "0–" (number(most_pending.max(LEAST_SCALE))) } }
            }
        }
    }
}

pub fn legend() -> Markup {
    html! {
        ul.legend aria-hidden="true" {
            @for layer in LAYERS { li { span class={ "swatch " (layer.class) } {} (layer.label) } }
            li { span.swatch.line.pending {} "pending" }
        }
    }
}
