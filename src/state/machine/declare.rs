use std::collections::BTreeMap;

use super::core::{Caller, State};
use crate::queue::{QueueName, validate_broker_settings};
use crate::state::fault::Op;
use crate::state::faults::CallKind;
use crate::{Error, QueueConfig, Result};

impl State {
    /// Declares all of `configs` or none.
    pub fn declare(&mut self, caller: Caller, configs: &[QueueConfig]) -> Result<()> {
        self.connections.check(caller.client)?;
        configs.iter().try_for_each(QueueConfig::validate)?;
        if self.settings.strict {
            self.check_no_conflict(configs)?;
        }
        let names = configs.iter().map(|config| config.name.as_str());
        let failure = (self.faults).on_call(Op::Declare, CallKind::Backend, caller.fault, names);
        if !failure.is_some_and(|failure| failure.prevents_effect()) {
            for config in configs {
                let known = self.queues.find(&config.name);
                let queue = known.unwrap_or_else(|| self.create_queue(&config.name));
                let top_rank = if self.settings.strict {
                    config.max_priority
                } else {
                    u8::MAX
                };
                self.queues.declare(queue, config, top_rank);
            }
            self.watches.note_change();
        }
        failure.map_or(Ok(()), |failure| Err(Error::backend(failure)))
    }

    fn check_no_conflict(&self, configs: &[QueueConfig]) -> Result<()> {
        let mut in_this_call = BTreeMap::new();
        for config in configs {
            validate_broker_settings(config)?;
            let first = (self.queues.find(&config.name)).and_then(|id| self.queues.config(id));
            let first = *in_this_call
                .entry(&config.name)
                .or_insert(first.unwrap_or(config));
            let conflict = match (first.replicated, config.replicated) {
                (true, false) => "is replicated, and cannot be declared again without".to_owned(),
                (false, true) => "is not replicated, and cannot be declared again as such".into(),
                _ if first.max_priority == config.max_priority => continue,
                _ => format!(
                    "has max_priority {}, and cannot be declared again with {}",
                    first.max_priority, config.max_priority
                ),
            };
            let name = QueueName(&config.name);
            return Err(Error::Invalid(format!("queue {name} {conflict}")));
        }
        Ok(())
    }
}
