//! A host and a shared library, each with its own copy of the crate.

#[cfg(feature = "diagnostics")]
mod diagnostics;

use std::hint::black_box;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use autorelease::{AutoreleasePool, Retained, Slot};

use super::main_thread::on_main_thread;
use super::status;
use crate::common::plugin::File;
use crate::common::{alone, in_child, on_thread};
use crate::process::exit::CLEAN_EXIT;

/// Checks that `cycle`, which loads and unloads the library, leaves at most 4 KiB behind.
fn assert_frees_its_memory(mut cycle: impl FnMut(usize)) {
    // SAFETY: it has no preconditions.
    let from_malloc = || unsafe { libc::mallinfo2() }.uordblks;
    let sizes = || [from_malloc(), status("VmSize")];
    (0..5).for_each(&mut cycle);
    let before = sizes();
    (5..25).for_each(&mut cycle);
    let after = sizes();
    // Each load leaves the roots of its heap and of its hazard pointers, since objects and slots
    // that outlive it point at them.
    let allowed = 20 * (4 << 10);
    assert!(after[0] <= before[0] + allowed, "{before:?} {after:?}");
    assert!(after[1] <= before[1] + (1 << 20), "{before:?} {after:?}");
}

#[test]
fn objects_made_by_one_copy_are_freed_by_the_other() {
    let (_library, plugin) = File::new("objects").load();
    let mut live = std::collections::VecDeque::new();
    for n in 0..200_000 {
        let object = match n % 3 {
            0 => Retained::new([n; 3]),
            _ => (plugin.make)(n),
        };
        live.push_back((n, object));
        // Bursts empty whole pages, which then change hands.
        while n % 20_000 == 19_999 && live.len() > 100 {
            let (n, object) = live.pop_front().unwrap();
            assert_eq!(*object, [n; 3]);
            if n % 5 < 2 {
                (plugin.release)(object);
            }
        }
    }
}

#[test]
fn a_read_through_either_copy_outlives_writes_through_the_other() {
    let (_library, plugin) = File::new("slots").load();
    for slot in [Slot::new(Retained::new([1; 3])), (plugin.make_slot)(1)] {
        let pool = AutoreleasePool::new();
        let read = slot.get(&pool);
        (2..9).for_each(|n| (plugin.write)(&slot, n));
        assert_eq!(*black_box(read), [1; 3]);

        slot.set(Retained::new([9; 3]));
        (plugin.read)(&slot, &mut |read| {
            (10..19).for_each(|n| slot.set(Retained::new([n; 3])));
            assert_eq!(*black_box(read), [9; 3]);
        });
    }
}

#[test]
fn objects_and_slots_outlive_the_library_that_made_them() {
    let file = File::new("outlive");
    let (library, plugin) = file.load();
    let (objects, slots) = on_thread(|| {
        let slots = [Slot::new(Retained::new([7; 3])), (plugin.make_slot)(7)];
        slots
            .iter()
            .for_each(|slot| (plugin.read)(slot, &mut |_| ()));
        (Vec::from_iter((0..10_000).map(plugin.make)), slots)
    });
    drop(library);
    assert!(!file.is_loaded());
    for (n, object) in objects.into_iter().enumerate() {
        assert_eq!(*object.retain(), [n; 3]);
    }
    for slot in slots {
        assert_eq!(*slot.load(), [7; 3]);
        slot.set(Retained::new([8; 3]));
    }
}

#[test]
fn reloads_from_fresh_paths_free_their_memory_once_their_threads_have_ended() {
    alone(|| {
        assert_frees_its_memory(|round| {
            let file = File::new(&round.to_string());
            let (library, plugin) = file.load();
            on_thread(plugin.work);
            drop(library);
            assert!(!file.is_loaded());
        });
    });
}

pub fn reload_on_the_main_thread() {
    let file = File::new("main");
    assert_frees_its_memory(|round| {
        let (library, plugin) = file.load();
        (plugin.work)();
        if round % 2 == 0 {
            drop(library);
        } else {
            on_thread(|| drop(library));
        }
        assert!(!file.is_loaded());
    });
}

#[test]
fn reloads_free_the_main_threads_state_whichever_thread_unloads() {
    on_main_thread("reloads");
}

#[test]
fn more_reloads_than_there_are_pthread_keys_succeed() {
    let file = File::new("keys");
    for n in 0..600 {
        let (_library, plugin) = file.load();
        on_thread(|| assert_eq!(*(plugin.make)(n), [n; 3]));
    }
    assert!(!file.is_loaded());
}

#[test]
fn a_thread_that_survives_dlclose_runs_its_exit_routine_and_then_unloads_the_library() {
    let file = File::new("survivor");
    let (library, plugin) = file.load();
    let object = Retained::new([1; 3]);
    on_thread(|| {
        (plugin.release_at_thread_exit)(object.retain());
        on_thread(|| drop(library));
        assert!(file.is_loaded());
        assert_eq!(object.retain_count(), 2);
    });
    assert_eq!(object.retain_count(), 1);
    assert!(!file.is_loaded());
}

#[test]
fn dlclose_may_race_with_threads_that_are_ending() {
    let file = File::new("race");
    for _ in 0..200 {
        let (library, plugin) = file.load();
        let used = Barrier::new(4);
        thread::scope(|scope| {
            let threads =
                [(); 3].map(|()| scope.spawn(|| _ = (drop((plugin.make)(0)), used.wait())));
            used.wait();
            drop(library);
            threads.into_iter().for_each(|it| it.join().unwrap());
        });
        assert!(!file.is_loaded());
    }
}

#[test]
fn the_process_may_exit_while_threads_use_the_library() {
    static STARTED: AtomicBool = AtomicBool::new(false);
    let exit_amid_work = || {
        let (_library, plugin) = File::new("exit").load();
        thread::spawn(move || {
            loop {
                (plugin.work)();
                STARTED.store(true, Ordering::Relaxed);
            }
        });
        (plugin.work)();
        while !STARTED.load(Ordering::Relaxed) {
            thread::yield_now();
        }
        std::process::exit(CLEAN_EXIT);
    };
    if let Some(child) = in_child(&[], exit_amid_work) {
        assert_eq!(child.status.code(), Some(CLEAN_EXIT), "{child:?}");
    }
}
