//! What all the lives of one process have in common.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::explore::action::Exposure;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnFailure {
    FailRun,
    StartAgain,
}

pub(super) struct Program {
    pub name: Arc<str>,
    pub on_failure: OnFailure,
    /// Other work leaves each of its consumers one slot.
    pub is_crowded: bool,
    has_awaited_a_stop: AtomicBool,
    has_had_spare_slots: AtomicBool,
}

impl Program {
    pub fn new(name: Arc<str>, on_failure: OnFailure) -> Self {
        Self {
            name,
            on_failure,
            is_crowded: false,
            has_awaited_a_stop: AtomicBool::new(false),
            has_had_spare_slots: AtomicBool::new(false),
        }
    }

    pub fn twin(&self) -> Self {
        Self::new(format!("{}-twin", self.name).into(), self.on_failure)
    }

    pub fn note_that_it_awaits_a_stop(&self) {
        self.has_awaited_a_stop.store(true, Relaxed);
    }

    /// The prefetch that a consumer gets when it asks for `wanted`.
    pub fn prefetch(&self, wanted: u16) -> u16 {
        if wanted <= 1 {
            return wanted;
        }
        self.has_had_spare_slots.store(true, Relaxed);
        if self.is_crowded { 1 } else { wanted }
    }

    /// What its start is open to. That is known only once the run is over.
    pub fn exposure(&self) -> Exposure {
        let is_supervised = self.on_failure == OnFailure::StartAgain;
        Exposure {
            is_a_service: is_supervised || self.has_awaited_a_stop.load(Relaxed),
            has_spare_slots: self.has_had_spare_slots.load(Relaxed),
            ..Exposure::default()
        }
    }
}
