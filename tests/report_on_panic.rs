//! In a binary of its own, because it runs itself to read its standard error.

use std::process::Command;

use membroker::{Backend, Envelope, MemoryBackend, MemoryBackendBuilder};

fn fail_with(builder: MemoryBackendBuilder, payload: &str) {
    let backend = builder.build();
    let job = Envelope::new("emails", payload);
    futures::executor::block_on(backend.publish(&job, None)).unwrap();
    drop(backend.clone());
    let _more_handles = (backend.clone(), backend.connect());
    assert_eq!(backend.pending("emails"), 0);
}

#[test]
#[should_panic = "assertion"]
fn a_failing_test_with_a_report() {
    fail_with(MemoryBackend::builder().report_on_panic(), "reported");
}

#[test]
#[should_panic = "assertion"]
fn a_failing_test_without_one() {
    fail_with(MemoryBackend::builder(), "unreported");
}

#[test]
fn a_panic_prints_the_report_once_and_only_if_asked_to() {
    let mut this_binary = Command::new(std::env::current_exe().unwrap());
    let output = this_binary.args(["a_failing_test", "--nocapture"]).output();
    let printed = String::from_utf8(output.unwrap().stderr).unwrap();
    assert_eq!(
        printed.matches("MemoryBackend, open").count(),
        1,
        "{printed}"
    );
    assert!(printed.contains("#1  reported"), "{printed}");
}
