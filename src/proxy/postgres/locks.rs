//! Whether sessions that wait for each other can ever go on.

use std::collections::BTreeMap;

/// For each session that waits, those that it waits for.
pub(super) type Waits = BTreeMap<usize, Vec<usize>>;

pub(super) fn has_a_deadlock(mut waits: Waits) -> bool {
    loop {
        let can_go_on = |(_, blockers): &(&usize, &Vec<usize>)| {
            !blockers.iter().any(|blocker| waits.contains_key(blocker))
        };
        match waits.iter().find(can_go_on) {
            Some((&session, _)) => drop(waits.remove(&session)),
            None => return !waits.is_empty(),
        }
    }
}
