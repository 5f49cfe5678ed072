//! The terms in which the model is asked, and answers.

/// Times are in seconds. A delay this long never ends.
pub const ENDLESS: u64 = 30 * 365 * 86_400;
pub const LONGEST_STRICT_DELAY: u64 = 365 * 86_400;
/// The queue whose name is not allowed.
pub const INVALID_QUEUE: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    ShutDown,
    Disconnected,
    Invalid,
    UnknownQueue,
    Injected,
}

pub type Outcome = Result<(), Failure>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Declare,
    Publish,
    Defer,
    Consume,
    Ack,
    Retry,
    DeadLetter,
    Requeue,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    None,
    BeforeAck,
    Full,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub call: Call,
    pub queue: Option<usize>,
    pub skip: usize,
    /// `None` is for ever.
    pub times: Option<usize>,
    pub effect: Effect,
}

/// A message to send. Its `tag` is its payload, and is unique.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub tag: usize,
    pub queue: usize,
    pub priority: u8,
    pub delay: u64,
    pub hold: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Settle {
    Ack,
    Replace(Job),
    DeadLetter,
    Requeue,
}

#[derive(Debug, PartialEq)]
pub enum Polled {
    Message { tag: usize, redelivered: bool },
    Nothing,
    Disconnected,
    Ended,
}
