//! A billing worker that charges twice when an ack is lost, the test that shows it, and the fix.
//!
//! Run it with `cargo run --example idempotency`.

use std::collections::HashSet;
use std::error::Error;

use futures::StreamExt;
use membroker::{Backend, DeliveryStream, Envelope, Fault, MemoryBackend, Op, QueueConfig, Uuid};

/// Stands in for a payment provider.
#[derive(Default)]
struct Bank {
    charges: usize,
    keys_seen: HashSet<Uuid>,
}

type Handler = fn(&mut Bank, &Envelope);

fn charge(bank: &mut Bank, _invoice: &Envelope) {
    bank.charges += 1;
}

/// The id is the same on every delivery and every retry, so it makes a good idempotency key.
fn charge_once(bank: &mut Bank, invoice: &Envelope) {
    if bank.keys_seen.insert(invoice.id) {
        charge(bank, invoice);
    }
}

async fn bill(mut invoices: DeliveryStream, handler: Handler) -> Bank {
    let mut bank = Bank::default();
    while let Some(Ok(delivery)) = invoices.next().await {
        handler(&mut bank, delivery.envelope());
        if let Err(error) = delivery.ack().await {
            println!("  worker: {error}");
        }
    }
    bank
}

/// The test: one invoice, one lost ack. It should give 1.
async fn charges_when_an_ack_is_lost(handler: Handler) -> Result<usize, Box<dyn Error>> {
    let backend = MemoryBackend::new();
    backend.inject(Fault::on(Op::Ack));
    let invoices = backend.consume(&QueueConfig::new("invoices")).await?;
    let worker = tokio::spawn(bill(invoices, handler));

    backend
        .publish(&Envelope::new("invoices", "49.00"), None)
        .await?;
    backend.wait_idle().await?;
    backend.close().await?;
    Ok(worker.await?.charges)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    println!("The worker that trusts its ack:");
    let charges = charges_when_an_ack_is_lost(charge).await?;
    println!("  charges: {charges}");
    assert_eq!(charges, 2, "the test exposes the bug");

    println!("The worker that uses the id as an idempotency key:");
    let charges = charges_when_an_ack_is_lost(charge_once).await?;
    println!("  charges: {charges}");
    assert_eq!(charges, 1, "the corrected worker passes");
    Ok(())
}
