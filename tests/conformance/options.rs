//! Which tests the macro makes, and what becomes of a case that the harness cannot run.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use futures::executor::block_on;
use membroker::conformance::{Case, Harness, Outcome};
use membroker::{Backend, Envelope, MemoryBackend, Result, async_trait};

use crate::rig::every_case;

/// Has only the required methods.
struct Plain(MemoryBackend);

fn plain() -> Plain {
    Plain(MemoryBackend::builder().manual_clock().build())
}

#[async_trait]
impl Harness for Plain {
    fn backend(&self) -> &dyn Backend {
        &self.0
    }

    async fn pass_time(&self, duration: Duration) {
        self.0.advance(duration);
    }

    async fn dead_letters(&self, queue: &str) -> Result<Vec<(Envelope, String)>> {
        Ok(self.0.dead_letters(queue))
    }
}

mod none {
    membroker::conformance::tests!(
        #[async_std::test]
        {
            super::plain()
        },
    );

    // Inside the other, where the macros that each one defines are both in scope.
    mod some {
        membroker::conformance::tests!(
            #[async_std::test]
            crate::rig::Rig::new(crate::flawed::Flaw::None),
            skip = [close_ends_every_stream, consumers_take_turns,],
            pull_based,
            with_cuts,
        );
    }
}

/// The tests of this executable that are directly in `module`, as its test runner lists them.
fn listed(module: &str, flags: &[&str]) -> BTreeSet<String> {
    let mut runner = Command::new(std::env::current_exe().unwrap());
    let list = runner.arg("--list").args(flags).output().unwrap().stdout;
    let prefix = format!("options::{module}::");
    (String::from_utf8(list).unwrap().lines())
        .filter_map(|line| line.strip_prefix(&prefix)?.strip_suffix(": test"))
        .filter(|name| !name.contains("::"))
        .map(String::from)
        .collect()
}

fn names(keep: impl Fn(&Case) -> bool) -> BTreeSet<String> {
    let cases = Case::all().iter().filter(|case| keep(case));
    cases.map(|case| case.name().into()).collect()
}

fn cuts(case: &Case) -> bool {
    case.name().contains("a_lost_connection")
}

#[test]
fn without_options_cuts_are_ignored_and_opt_in_cases_are_absent() {
    assert_eq!(listed("none", &[]), names(|_| true));
    assert_eq!(listed("none", &["--ignored"]), names(cuts));
}

#[test]
fn pull_based_leaves_out_the_eager_cases_and_skip_marks_cases_as_ignored() {
    assert_eq!(
        listed("none::some", &[]),
        names(|case| !case.needs_eager_dispatch())
    );
    let ignored = listed("none::some", &["--ignored"]);
    assert_eq!(Vec::from_iter(ignored), ["close_ends_every_stream"]);
}

#[test]
fn a_case_is_skipped_if_the_harness_lacks_what_it_needs() {
    let opt_in = Vec::from_iter(Case::opt_in().iter().map(Case::name));
    for case in every_case().filter(|case| cuts(case) || opt_in.contains(&case.name())) {
        let outcome = block_on(case.run(&plain()));
        assert!(matches!(outcome, Outcome::Skipped(_)), "{outcome:?}");
    }
}

#[test]
#[should_panic = "was skipped, which is not a pass"]
fn a_generated_test_never_passes_a_skipped_case() {
    let name = "a_lost_connection_ends_each_stream_with_one_error";
    block_on(membroker::conformance::run_as_test(name, &plain()));
}
