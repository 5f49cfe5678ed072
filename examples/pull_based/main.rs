//! For authors of backends: one to start from, and two ways to run the conformance suite on it.
//!
//! As tests: `cargo test --example pull_based --features conformance`.
//! With a runner of its own: `cargo run --example pull_based --features conformance`.

mod backend;
mod harness;

use std::process::ExitCode;

use membroker::conformance::{Case, Outcome};

use crate::harness::TableHarness;

membroker::conformance::tests!(
    #[tokio::test(start_paused = true)]
    TableHarness::default(),
    with_cuts,
    pull_based,
);

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> ExitCode {
    let mut code = ExitCode::SUCCESS;
    for case in Case::all()
        .iter()
        .filter(|case| !case.needs_eager_dispatch())
    {
        match case.run(&TableHarness::default()).await {
            Outcome::Passed => println!("{} passed", case.name()),
            Outcome::Failed(report) => {
                println!("{report}");
                code = ExitCode::FAILURE;
            }
            other => println!("{}: {other:?}", case.name()),
        }
    }
    code
}
