//! In a binary of its own, because it replaces the process's panic hook.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;

use membroker::{Fault, MemoryBackend, Op};

#[test]
fn panics_point_at_the_callers_file() {
    static FILES: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let misuses: [fn(&MemoryBackend); 18] = [
        |backend| _ = backend.pending("typo"),
        |backend| _ = backend.deferred("typo"),
        |backend| _ = backend.stats("typo"),
        |backend| _ = backend.published("typo"),
        |backend| _ = backend.acked("typo"),
        |backend| _ = backend.succeeded("typo"),
        |backend| _ = backend.dead_letters("typo"),
        |backend| _ = backend.abandoned("typo"),
        |backend| _ = backend.peek("typo"),
        |backend| _ = backend.scheduled("typo"),
        |backend| _ = backend.wait_idle_on(&["typo"]),
        |backend| _ = backend.wait_drained_on(&["typo"]),
        |backend| backend.assert_faults_fired(),
        |_| _ = Fault::on(Op::Publish).before_ack(),
        |_| _ = Fault::on(Op::Retry).before_ack().after_effect(),
        |_| _ = Fault::on(Op::Ack).randomly(2.0, 0),
        |_| _ = Fault::on(Op::Ack).times(0),
        |_| _ = Fault::on(Op::Ack).queue(""),
    ];

    panic::set_hook(Box::new(|info| {
        let file = info.location().unwrap().file();
        FILES.lock().unwrap().push(file.to_owned());
    }));
    let backend = MemoryBackend::builder().strict().build();
    backend.inject(Fault::on(Op::Ack));
    for misuse in misuses {
        let _ = panic::catch_unwind(AssertUnwindSafe(|| misuse(&backend)));
    }
    drop(panic::take_hook());
    assert_eq!(*FILES.lock().unwrap(), [file!(); 18]);
}
