//! What happens to pools when their thread ends, and calls from thread-local destructors.

use std::cell::Cell;
use std::mem;
use std::sync::mpsc;

use autorelease::{AutoreleasePool, Object, Retained, with_pool};

use crate::common::exit::{TURNS, Turn, at_exit, order_is_fixed, system_thread, take_turn};
use crate::common::{Drops, on_drop, on_leaky_thread, on_thread, quiet_panic, temporary};

#[test]
fn frames_left_open_release_their_autoreleases_newest_first_on_their_own_thread() {
    let drops = Drops::new();
    let thread = on_leaky_thread(|| {
        for id in [0, 2] {
            mem::forget(AutoreleasePool::new());
            temporary(drops.probe(id));
            temporary(drops.probe(id + 1));
        }
        assert_eq!(drops.ids(), [0; 0]);
        system_thread()
    });
    assert_eq!(drops.ids(), [3, 2, 1, 0]);
    assert_eq!(drops.system_threads(), [thread; 4]);
}

#[test]
fn what_a_leaked_guard_lent_outlives_the_thread() {
    let drops = Drops::new();
    let (probe, text) = on_leaky_thread(|| {
        let pool: &'static AutoreleasePool = Box::leak(Box::default());
        temporary(drops.probe(1));
        (pool.alloc(drops.probe(2)), pool.alloc_str("still here"))
    });
    let _same_size =
        on_thread(|| Vec::from_iter((0..100).map(|_| Retained::<str>::from("0123456789"))));
    assert_eq!(
        (probe.id, &*text, text.retain_count()),
        (2, "still here", 1)
    );
    assert_eq!(drops.ids(), [1]);
}

#[test]
fn destructors_at_exit_may_autorelease_and_leave_pools_open() {
    let drops = Drops::new();
    on_leaky_thread(|| {
        let [first, second] = [1, 2].map(|id| drops.probe(id));
        mem::forget(AutoreleasePool::new());
        temporary(on_drop(|| {
            temporary(first);
            mem::forget(AutoreleasePool::new());
            temporary(second);
        }));
    });
    assert_eq!(drops.ids(), [1, 2]);
}

#[test]
fn destructors_that_panic_at_exit_stop_nothing() {
    let drops = Drops::new();
    on_leaky_thread(|| {
        mem::forget(AutoreleasePool::new());
        for id in 0..3 {
            temporary((on_drop(|| quiet_panic("at exit")), drops.probe(id)));
        }
    });
    assert_eq!(drops.ids(), [2, 1, 0]);
}

#[test]
fn a_guard_in_a_thread_local_keeps_what_it_lent_until_it_is_dropped() {
    for turn in TURNS {
        let drops = Drops::new();
        on_thread(|| {
            take_turn(turn);
            let pool = AutoreleasePool::new();
            temporary(drops.probe(1));
            pool.alloc(drops.probe(2));
            let [marker, late] = [0, 3].map(|id| drops.probe(id));
            at_exit(move || {
                drop(marker);
                pool.alloc(late);
                pool.drain();
            });
        });
        let (before, after) = ([0, 3, 2, 1], [1, 0, 3, 2]);
        let came_first = turn == Turn::Before && (order_is_fixed() || drops.ids()[0] == 0);
        assert_eq!(
            drops.ids(),
            if came_first { before } else { after },
            "{turn:?}"
        );
    }
}

#[test]
fn a_guard_in_a_later_thread_local_swallows_its_destructors_panics() {
    let drops = Drops::new();
    on_thread(|| {
        take_turn(Turn::After);
        let pool = AutoreleasePool::new();
        pool.alloc(drops.probe(1));
        pool.alloc(on_drop(|| quiet_panic("at exit")));
        at_exit(|| pool.drain());
    });
    assert_eq!(drops.ids(), [1]);
}

#[test]
fn a_guard_in_a_thread_local_older_than_the_crates_state_swallows_its_destructors_panics() {
    thread_local!(static OLDER: Cell<Option<AutoreleasePool>> = const { Cell::new(None) });
    let drops = Drops::new();
    on_thread(|| {
        OLDER.set(None);
        let pool = AutoreleasePool::new();
        pool.alloc(drops.probe(1));
        pool.alloc(on_drop(|| quiet_panic("at exit")));
        OLDER.set(Some(pool));
    });
    assert_eq!(drops.ids(), [1]);
}

#[test]
fn a_handle_in_a_thread_local_keeps_its_object_whatever_became_of_its_pool() {
    for (turn, pool_stays_open) in TURNS
        .into_iter()
        .flat_map(|turn| [(turn, false), (turn, true)])
    {
        let drops = Drops::new();
        let (sender, seen) = mpsc::channel();
        on_thread(|| {
            take_turn(turn);
            let pool = AutoreleasePool::new();
            let handle = Retained::new(drops.probe(1)).autorelease();
            let pool = pool_stays_open.then_some(pool);
            let drops = drops.clone();
            at_exit(move || {
                drop(pool);
                sender
                    .send((handle.id, handle.retain_count(), drops.ids()))
                    .unwrap();
            });
        });
        assert_eq!(seen.recv(), Ok((1, 1, vec![])), "{turn:?}");
        assert_eq!(drops.ids(), [1], "{turn:?}");
    }
}

/// Returns an object for the caller to keep.
fn use_every_call(drops: &Drops) -> Retained<String> {
    let strong = Retained::new(drops.probe(1));
    let weak = Retained::downgrade(&strong);
    drop((weak.upgrade(), strong.retain(), strong, weak));
    temporary(drops.probe(2));
    drop(Retained::new(drops.probe(3)).try_autorelease());
    let mut pool = AutoreleasePool::new();
    with_pool(|| {
        pool.alloc(drops.probe(5));
        temporary(drops.probe(4));
        (0..5_000).for_each(temporary);
    });
    pool.clear();
    let held = Retained::new(drops.probe(7)).autorelease();
    pool.add(Retained::new(drops.probe(6)));
    let kept = pool
        .alloc(pool.alloc_fmt(format_args!("{}", held.id)).to_string())
        .retain();
    pool.drain();
    kept
}

#[test]
fn every_call_works_from_a_thread_local_destructor_in_either_order() {
    for turn in TURNS {
        let drops = Drops::new();
        let (sender, kept) = mpsc::channel();
        on_thread(|| {
            take_turn(turn);
            let earlier = with_pool(|| Retained::new(drops.probe(0)));
            let drops = drops.clone();
            at_exit(move || {
                drop(earlier);
                sender.send(use_every_call(&drops)).unwrap();
            });
        });
        assert_eq!(drops.ids(), [0, 1, 2, 3, 4, 5, 6, 7], "{turn:?}");
        assert_eq!(*kept.recv().unwrap(), "7");
    }
}

#[test]
fn a_thread_may_first_use_the_crate_in_a_thread_local_destructor() {
    let drops = Drops::new();
    on_leaky_thread(|| {
        let drops = drops.clone();
        at_exit(move || {
            use_every_call(&drops);
            mem::forget(AutoreleasePool::new());
            temporary(drops.probe(8));
        });
    });
    assert_eq!(drops.ids(), [1, 2, 3, 4, 5, 6, 7, 8]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_thread_that_first_uses_the_crate_in_a_c_destructor_drains_and_leaves_nothing() {
    use autorelease::Slot;

    use crate::common::exit::at_exit_from_c;
    use crate::common::{INSTRUMENTED, allocator::live_bytes, alone, resident, scaled};

    let one_thread = || {
        let object = Retained::new(String::from("sent"));
        let sent = object.retain();
        on_thread(|| {
            at_exit_from_c(|| {
                with_pool(|| (temporary([0_u64; 20]), temporary(sent)));
                drop(Slot::new(Retained::new(1)).load());
            });
        });
        assert_eq!(object.retain_count(), 1);
    };
    alone(|| {
        (0..20).for_each(|_| one_thread());
        let before = (live_bytes(), resident::bytes());
        (0..scaled(1_000, 20)).for_each(|_| one_thread());
        assert!(
            live_bytes() <= before.0 + 1_000,
            "{before:?}, {}",
            live_bytes()
        );
        assert!(INSTRUMENTED || resident::bytes() < before.1 + (1 << 20));
    });
}
