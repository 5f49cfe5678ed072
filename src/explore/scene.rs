//! The words for one mishap's place, from which its sentences are made.

use std::time::Duration;

use super::action::{Action, dependency_of};
use super::site::{Site, Sites};
use super::world::World;
use crate::queue::QueueName as Name;
use crate::support::text::Span;

pub(super) struct Scene<'a> {
    pub sites: &'a Sites,
    pub site: &'a Site,
    /// Which visit to the site it is, from 1.
    pub count: u32,
    pub length: Duration,
    pub world: World,
}

impl Scene<'_> {
    pub fn action(&self) -> Action {
        self.site.action
    }

    pub fn uses_the_broker(&self) -> bool {
        self.sites.uses_the_broker(&self.site.process)
    }

    pub fn process(&self) -> Name<'_> {
        Name(&self.site.process)
    }

    pub fn subject(&self) -> Name<'_> {
        Name(&self.site.subject)
    }

    pub fn dependency(&self) -> Name<'_> {
        Name(dependency_of(&self.site.subject))
    }

    pub fn length(&self) -> Span {
        Span(self.length)
    }

    /// What the process was doing: ``its 2nd ack on `orders` ``.
    pub fn place(&self) -> String {
        format!("its {} {}", ordinal(self.count), self.site.what())
    }

    pub fn before_place(&self) -> String {
        match self.action() {
            Action::Receive => format!("as it got {}", self.place()),
            _ => format!("just before {}", self.place()),
        }
    }

    pub fn made(&self) -> String {
        format!("{} made {}", self.process(), self.place())
    }

    pub fn got_an_error(&self) -> String {
        format!("{} got an error from {}", self.process(), self.place())
    }

    /// What follows a crash.
    pub fn restart(&self) -> &'static str {
        match self.world.is_real() {
            false => "It was started again 1s later. As in a real crash, no destructor ran.",
            true => "Its open transactions were rolled back, and it was started again 1s later.",
        }
    }
}

fn ordinal(number: u32) -> String {
    let suffix = match (number % 10, number % 100) {
        (_, 11..=13) => "th",
        (1, _) => "st",
        (2, _) => "nd",
        (3, _) => "rd",
        _ => "th",
    };
    format!("{number}{suffix}")
}
