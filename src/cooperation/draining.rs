//! Lets a worker ask a stream to stop its flow, and to yield what is already on its way.
//!
//! A dropped stream would put those jobs back as `redelivered`. The request goes with the poll,
//! since a stream has no other method, and so it also passes through a type that wraps the stream.

use std::cell::Cell;
use std::task::Poll;

#[derive(Clone, Copy, PartialEq)]
enum Request {
    None,
    Made,
    Unfinished,
}

thread_local! {
    static REQUEST: Cell<Request> = const { Cell::new(Request::None) };
}

pub(crate) enum Drained<T> {
    Item(T),
    /// The stream will wake its task once the flow has stopped.
    NotYet,
    /// It has nothing more, or cannot tell.
    Empty,
}

/// Makes the request of whichever stream `poll` polls.
pub(crate) fn drain<T>(poll: impl FnOnce() -> Poll<T>) -> Drained<T> {
    struct Restore(Request);

    impl Drop for Restore {
        fn drop(&mut self) {
            REQUEST.set(self.0);
        }
    }

    let _even_in_a_panic = Restore(REQUEST.replace(Request::Made));
    match poll() {
        Poll::Ready(item) => Drained::Item(item),
        Poll::Pending if REQUEST.get() == Request::Unfinished => Drained::NotYet,
        Poll::Pending => Drained::Empty,
    }
}

#[cfg(feature = "rabbitmq")]
pub(crate) fn is_requested() -> bool {
    REQUEST.get() != Request::None
}

/// For a stream that is about to give `Pending`, and has not yet stopped its flow.
#[cfg(feature = "rabbitmq")]
pub(crate) fn note_unfinished() {
    if is_requested() {
        REQUEST.set(Request::Unfinished);
    }
}
