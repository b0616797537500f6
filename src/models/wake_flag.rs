#![forbid(unsafe_code)]

use std::rc::Rc;

use loom::sync::atomic::{AtomicU32, Ordering};
use loom::thread;

use super::{model, spawn};
use crate::reclaimer::wake_flag::WakeFlag;

/// A missed wake-up leaves the worker parked, which loom reports as a deadlock.
#[test]
fn the_worker_never_sleeps_through_work() {
    model(5, || {
        let shared = Rc::new((WakeFlag::default(), AtomicU32::new(0)));
        let worker = spawn({
            let shared = Rc::clone(&shared);
            move || loop {
                shared.0.lower();
                let queued = shared.1.load(Ordering::Relaxed);
                if queued == 2 {
                    return queued;
                }
                shared.0.sleep_unless_raised(thread::park);
            }
        });
        for queued in 1..=2 {
            shared.1.store(queued, Ordering::Relaxed);
            if shared.0.raise() {
                worker.thread().unpark();
            }
        }
        assert_eq!(worker.join().unwrap(), 2);
    });
}
