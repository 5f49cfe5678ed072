//! Causes of a failure that lie in how the test is set up.

use crate::explore::mishap::Mishap;
use crate::explore::schedule::Planned;
use crate::explore::sim::{Clues, Rules};
use crate::explore::world::World;
use crate::queue::QueueName as Name;
use crate::runtime::ambient::{is_paused_tokio, is_tokio};
use crate::support::text::quoted;

const TOKIO_IS_NOT_PAUSED: &str = "Tokio is not paused here, so the run's clock does not wait for \
    tokio's timers or tasks.\nIf the code uses those, add `start_paused = true`. For a real database, \
    use `check_with_proxies` or `real_io()` instead.";

const HOLD_IS_NOT_ENOUGH: &str = "This run waited for real I/O in a `hold`, so its order can vary, and \
    a crashed process keeps its locks.\nFor a database, use `real_io()` and wrap each query in \
    `try_effect` instead.";

const FOREIGN_SLEEP: &str = "A handler timed out, though no mishap had made it late. Likely cause: it \
    waits for a timer, a task or I/O\nof another executor, such as async-std's own `sleep`, and the \
    paused clock jumped past that.\nUse `runtime::sleep` and `runtime::spawn`, or `real_io()` for real \
    I/O.";

const ENDED_EARLY: &str = "No request came through a `url_for` address before the run ended. Unless the \
    test failed while it set up,\nsee that the service has `proxy.url_for(&process)`, and that no pool \
    or URL is kept from before the run.";

pub(super) fn hints(clues: &Clues, schedule: &[Planned], rules: Rules) -> String {
    let mut hints = Vec::new();
    if rules.world == World::RealIo {
        hints.extend(clues.unreturned_effects.iter().map(|name| {
            format!(
                "The effect {} never returned. Its query may be endless or waiting for a lock, or \
                 the database may be\nout of reach.",
                Name(name)
            )
        }));
        let error = clues.effect_error.as_deref().map(quoted);
        hints.extend(error.map(|error| format!("The last real error of an effect was:{error}")));
    } else if rules.world == World::Proxied {
        hints.extend(clues.waits.values().cloned());
        if !clues.has_connected && schedule.is_empty() {
            hints.push(ENDED_EARLY.to_owned());
        }
    } else if clues.used_a_hold {
        hints.push(HOLD_IS_NOT_ENOUGH.to_owned());
    } else if is_tokio() && !is_paused_tokio() {
        hints.push(TOKIO_IS_NOT_PAUSED.to_owned());
    } else if clues.a_handler_timed_out && !schedule.iter().any(makes_late) {
        hints.push(FOREIGN_SLEEP.to_owned());
    }
    hints.join("\n\n")
}

fn makes_late(planned: &Planned) -> bool {
    matches!(planned.mishap, Mishap::Stall | Mishap::Cut) || planned.mishap.lasts()
}
