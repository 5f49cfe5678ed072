use std::io;
use std::sync::{Arc, Mutex};

use membroker::explore::try_effect;

use crate::support::Outcome;

/// A service that outlives crashes. It knows nothing of any bug: each call is just a `try_effect`.
#[derive(Default)]
pub struct Remote<T>(Arc<Mutex<T>>);

impl<T> Clone for Remote<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Remote<T> {
    pub async fn call<R>(&self, name: &str, act: impl FnOnce(&mut T) -> R) -> io::Result<R> {
        let call = async { Ok(act(&mut self.0.lock().unwrap())) };
        try_effect(name, call).await
    }

    pub fn check(&self, is_right: impl FnOnce(&T) -> Result<(), String>) -> Outcome {
        Ok(is_right(&self.0.lock().unwrap())?)
    }
}
