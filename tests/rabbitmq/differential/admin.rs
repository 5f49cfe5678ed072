//! The same scripts, with `Admin` calls among their steps.

use std::fmt::Debug;

use futures::StreamExt;
use membroker::{Admin, Backend, Result, Select, Uuid};

use super::{Run, Twins, agree, compare_scripts, take};
use crate::support::in_time;

impl Run {
    async fn both_give_the_same<T: Debug + PartialEq>(
        &mut self,
        call: impl AsyncFn(&dyn Admin) -> Result<T>,
    ) {
        if let Some(Twins { fake, real }) = agree(call(&self.fake).await, call(&self.real).await) {
            assert_eq!(fake, real);
            self.compared += 1;
        }
    }

    async fn selection(&mut self, queue: &str) -> Select {
        let letters = self.fake.list_dead_letters(queue, usize::MAX).await;
        let letter = self.rng.choice(letters.unwrap_or_default());
        match self.rng.u8(..5) {
            0 => Select::All,
            1 | 2 => Select::Oldest(self.rng.usize(..3)),
            _ => Select::Id(letter.map_or(Uuid::nil(), |(job, _)| job.id)),
        }
    }

    async fn admin_step(&mut self, step: usize) {
        let queue = &self.queue().0.clone();
        let (choice, limit) = (self.rng.u8(..30), self.rng.usize(..4));
        let which = self.selection(queue).await;
        println!("{step}: admin call {choice} on {queue}, with {limit} or {which:?}");
        match choice {
            0..12 => self.dead_letter(step).await,
            12..17 => {
                self.both_give_the_same(async |admin| admin.depth(queue).await)
                    .await
            }
            17..21 => {
                self.both_give_the_same(async |admin| admin.list_dead_letters(queue, limit).await)
                    .await
            }
            21..26 => {
                self.both_give_the_same(async |admin| admin.redrive(queue, which).await)
                    .await
            }
            26..28 => {
                self.both_give_the_same(async |admin| admin.discard(queue, which).await)
                    .await
            }
            28 => {
                self.both_give_the_same(async |admin| admin.purge(queue).await)
                    .await
            }
            _ => self.delete_and_declare(queue).await,
        }
    }

    /// The other steps make too few dead letters to choose among.
    async fn dead_letter(&mut self, step: usize) {
        let Some(twins) = take(&mut self.rng, &mut self.deliveries) else {
            return;
        };
        if self.has_rival_with_room(&twins.fake.envelope().queue) {
            return self.deliveries.push(twins);
        }
        let (Twins { fake, real }, reason) = (twins, step.to_string());
        agree(
            fake.dead_letter(&reason).await,
            real.dead_letter(&reason).await,
        );
    }

    async fn delete_and_declare(&mut self, queue: &str) {
        let config = Vec::from_iter(self.fake.queue_config(queue));
        self.both_give_the_same(async |admin| admin.delete_queue(queue).await)
            .await;
        while let Some(index) = (self.consumers.iter()).position(|each| each.queue == queue) {
            let Twins { mut fake, mut real } = self.consumers.remove(index).streams;
            let last = in_time(real.next()).await.unwrap();
            assert!(agree(fake.next().await.unwrap(), last).is_none());
        }
        self.both_give_the_same(async |admin| admin.depth(queue).await)
            .await;
        agree(
            self.fake.declare(&config).await,
            self.real.declare(&config).await,
        );
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn the_strict_fake_and_rabbitmq_give_the_same_results_to_admin_calls() {
    compare_scripts(async |run, step| {
        run.step(step).await;
        if run.rng.u8(..3) == 0 {
            run.admin_step(step).await;
        }
    })
    .await;
}
