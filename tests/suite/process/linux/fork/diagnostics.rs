//! The locks that only the `diagnostics` feature meets.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use autorelease::Retained;
use autorelease::diagnostics::{LeakCheck, live_objects, set_zombies};

use super::{fork, join};
use crate::common::{alone, on_drop};

/// Forks while another thread is inside the closure that `locked` is given.
fn a_child_makes_a_zombie_while(locked: fn(&dyn Fn())) {
    alone(|| {
        let barrier = Barrier::new(2);
        thread::scope(|scope| {
            scope.spawn(|| locked(&|| _ = [barrier.wait(), barrier.wait()]));
            barrier.wait();
            let _unlock = on_drop(|| _ = barrier.wait());
            join(fork(), || {
                set_zombies(true);
                drop(Retained::new(1));
                assert_eq!(live_objects().zombies.unwrap().objects, 1);
            });
        });
    });
}

#[test]
fn a_child_announces_zombies_although_stderr_was_locked() {
    a_child_makes_a_zombie_while(|pause| {
        let _locked = std::io::stderr().lock();
        pause();
    });
}

#[test]
fn a_child_records_a_death_although_the_program_was_taking_a_backtrace() {
    a_child_makes_a_zombie_while(|pause| {
        backtrace::trace(|_| {
            pause();
            false
        });
    });
}

#[test]
fn a_child_uses_a_leak_check_that_other_threads_were_using() {
    alone(|| {
        let (check, done) = (LeakCheck::new(), AtomicBool::new(false));
        let make = || check.watch(|| (0..100).for_each(|n| drop(Retained::new(n))));
        thread::scope(|scope| {
            let _stop = on_drop(|| done.store(true, Ordering::Relaxed));
            for _ in 0..3 {
                scope.spawn(|| {
                    while !done.load(Ordering::Relaxed) {
                        make();
                    }
                });
            }
            (0..100).for_each(|_| join(fork(), make));
        });
        check.finish().unwrap();
    });
}
