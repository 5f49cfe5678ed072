//! Tokio gives a task a budget of operations for each poll, and all that a worker runs shares one.

#[cfg(feature = "tokio")]
mod imp {
    use std::future::poll_fn;
    use std::pin::pin;
    use std::task::{Context, Poll};

    use tokio::task::coop;

    pub fn is_used_up() -> bool {
        !coop::has_budget_remaining()
    }

    /// Not for a handler or a hook, which may count on the budget to make it yield.
    pub fn exempt<T>(
        cx: &mut Context<'_>,
        poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        pin!(coop::unconstrained(poll_fn(poll))).poll(cx)
    }
}

#[cfg(not(feature = "tokio"))]
mod imp {
    use std::task::{Context, Poll};

    pub fn is_used_up() -> bool {
        false
    }

    pub fn exempt<T>(
        cx: &mut Context<'_>,
        mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        poll(cx)
    }
}

pub(super) use imp::{exempt, is_used_up};
