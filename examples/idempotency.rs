//! The explorer finds a double charge in a pipeline of two stages, and then passes its fix.
//!
//! Run it with `cargo run --example idempotency`.

use std::collections::HashSet;
use std::error::Error;
use std::sync::{Arc, Mutex};

use membroker::explore::{Explorer, Process, Run, try_effect};
use membroker::{Backend, Envelope, QueueConfig, Uuid, Worker};

/// Stands in for a payment provider, which ignores a charge whose key it has seen.
#[derive(Clone, Default)]
struct Bank(Arc<Mutex<HashSet<Uuid>>>);

impl Bank {
    async fn charge(&self, key: Uuid) -> std::io::Result<()> {
        self.0.lock().unwrap().insert(key);
        Ok(())
    }
}

type MakeInvoice = fn(&Envelope) -> Envelope;

/// The bug: an order that is handled twice makes two invoices, each with a new id.
fn invoice_with_a_new_id(order: &Envelope) -> Envelope {
    Envelope::new("invoices", &order.payload)
}

/// The fix: both have the same id. An order number in the payload would be as good a key.
fn invoice_with_a_derived_id(order: &Envelope) -> Envelope {
    invoice_with_a_new_id(order).with_id(order.derive_id("invoice"))
}

async fn take_orders(process: Process, make_invoice: MakeInvoice) -> membroker::Result<()> {
    let worker = Worker::new(process.clone(), QueueConfig::new("orders"));
    let process = &process;
    let handler = |order| async move { Ok(process.publish(&make_invoice(&order), None).await?) };
    worker.run(handler).await
}

async fn bill(process: Process, bank: Bank) -> membroker::Result<()> {
    let (worker, bank) = (Worker::new(process, QueueConfig::new("invoices")), &bank);
    let handler = |invoice: Envelope| async move {
        Ok(try_effect("bank/charge", bank.charge(invoice.id)).await?)
    };
    worker.run(handler).await
}

async fn one_order_is_charged_once(
    run: Run,
    make_invoice: MakeInvoice,
) -> Result<(), Box<dyn Error>> {
    run.backend()
        .declare(&["orders", "invoices"].map(QueueConfig::new))
        .await?;
    run.backend()
        .publish(&Envelope::new("orders", "order 42"), None)
        .await?;

    let bank = Bank::default();
    let theirs = bank.clone();
    run.spawn("shop", move |process| take_orders(process, make_invoice));
    run.spawn("billing", move |process| bill(process, theirs.clone()));
    run.finish().await?;

    match bank.0.lock().unwrap().len() {
        1 => Ok(()),
        charges => Err(format!("the card was charged {charges} times").into()),
    }
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), Box<dyn Error>> {
    let faulty = async |run| one_order_is_charged_once(run, invoice_with_a_new_id).await;
    let found = Explorer::thorough().check(faulty).await;
    println!("{}\n", found.expect_err("the explorer finds the bug"));

    let mended = async |run| one_order_is_charged_once(run, invoice_with_a_derived_id).await;
    println!(
        "With `derive_id`: {}",
        Explorer::thorough().check(mended).await?
    );
    Ok(())
}
