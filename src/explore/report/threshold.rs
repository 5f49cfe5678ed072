use std::time::Duration;

use crate::support::text::Span;

/// Between which lengths of a lasting mishap the failures begin.
#[derive(Clone, Copy)]
pub(in crate::explore) struct Threshold {
    /// Zero if no length was seen to pass.
    pub passes: Duration,
    pub fails: Duration,
    /// A longer one that passes, so that there is no threshold.
    pub but_passes: Option<Duration>,
}

impl Threshold {
    /// The roundest length from the one to the other, since that is what people set.
    pub fn about(self) -> Duration {
        let multiple = |unit| Duration::from_secs(self.passes.as_secs().div_ceil(unit) * unit);
        let multiples = [3_600, 600, 300, 60, 10, 5].map(multiple);
        multiples
            .into_iter()
            .find(|&it| it <= self.fails)
            .unwrap_or(self.passes)
    }

    /// `condition` is what must not go on for so long, as in "`db` is down for".
    pub(super) fn sentence(self, condition: &str) -> String {
        if self.passes.is_zero() {
            let least = Span(self.fails);
            return format!("The scenario fails even if this mishap lasts only {least}.");
        }
        if let Some(longer) = self.but_passes {
            let (fails, longer) = (Span(self.fails), Span(longer));
            return format!(
                "It depends on when this mishap ends: the scenario fails after {fails}, and passes after {longer}."
            );
        }
        let about = Span(self.about());
        format!("The scenario fails if {condition} longer than about {about}.")
    }
}
