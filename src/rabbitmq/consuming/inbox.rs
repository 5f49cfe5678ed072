//! What the broker has sent to a consumer, and its stream has not yet yielded.
//!
//! Lapin reports a cancelled consumer only behind all its messages. A settle must know of it at
//! once, so this reads ahead.

use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use futures::StreamExt;
use lapin::Consumer;
use lapin::message::Delivery as Message;
use lapin::types::ShortString;

pub(super) struct Inbox {
    consumer: Consumer,
    unread: VecDeque<Message>,
    end: Option<End>,
    /// Whether this side has asked for the end.
    cancelling: bool,
    /// The stream's, whoever reads ahead, since lapin keeps only the latest.
    waker: Waker,
    /// How many of the messages that have come are not settled, read or not.
    unsettled: usize,
    /// When the consumer began, or last settled a message.
    made_room: Instant,
}

#[derive(Clone)]
pub(super) enum End {
    Cancelled,
    Failed(lapin::Error),
}

impl Inbox {
    pub fn new(consumer: Consumer) -> Self {
        Self {
            consumer,
            unread: VecDeque::new(),
            end: None,
            cancelling: false,
            waker: Waker::noop().clone(),
            unsettled: 0,
            made_room: Instant::now(),
        }
    }

    fn read_ahead(&mut self) {
        let mut cx = Context::from_waker(&self.waker);
        while self.end.is_none() {
            match self.consumer.poll_next_unpin(&mut cx) {
                Poll::Ready(Some(Ok(message))) => {
                    self.unsettled += 1;
                    self.unread.push_back(message);
                }
                Poll::Ready(Some(Err(error))) => self.end = Some(End::Failed(error)),
                Poll::Ready(None) => self.end = Some(End::Cancelled),
                Poll::Pending => return,
            }
        }
    }

    /// An end that this side has not asked for goes before unread messages, which are then no longer
    /// this consumer's to run.
    pub fn poll_next(&mut self, cx: &Context<'_>) -> Poll<Result<Message, End>> {
        self.waker.clone_from(cx.waker());
        self.read_ahead();
        match &self.end {
            Some(End::Cancelled) if self.cancelling => {
                Poll::Ready(self.unread.pop_front().ok_or(End::Cancelled))
            }
            Some(end) => Poll::Ready(Err(end.clone())),
            None => (self.unread.pop_front().map(Ok)).map_or(Poll::Pending, Poll::Ready),
        }
    }

    pub fn note_settled(&mut self, messages: usize) {
        self.unsettled -= messages;
        self.made_room = Instant::now();
    }

    /// When it last made room, if the broker has not filled that.
    pub fn has_room_since(&mut self, prefetch: u16) -> Option<Instant> {
        self.read_ahead();
        (prefetch == 0 || self.unsettled < prefetch.into()).then_some(self.made_room)
    }

    pub fn is_cancelled_by_broker(&mut self) -> bool {
        self.read_ahead();
        !self.cancelling && matches!(self.end, Some(End::Cancelled))
    }

    /// Gives the tag to cancel, unless the consumer has ended or is about to.
    pub fn begin_cancel(&mut self) -> Option<ShortString> {
        self.read_ahead();
        if self.cancelling || self.end.is_some() {
            return None;
        }
        self.cancelling = true;
        Some(self.consumer.tag())
    }

    pub fn take_unread(&mut self) -> Vec<Message> {
        self.read_ahead();
        std::mem::take(&mut self.unread).into()
    }
}
