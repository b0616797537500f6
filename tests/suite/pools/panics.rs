//! Panics in a pool's scope and in the destructors that a drain runs.

use std::panic;

use autorelease::{AutoreleasePool, Object, Retained, with_pool};

use crate::common::allocator::live_bytes;
use crate::common::{Drops, alone, on_drop, panic_message, quiet_panic};

/// Panics with its id when dropped, and records the drop.
fn bomb(drops: &Drops, id: u32) -> impl Sized + use<> {
    (
        on_drop(move || quiet_panic(id.to_string())),
        drops.probe(id),
    )
}

#[test]
fn unwinding_drains_every_pool_that_it_leaves() {
    let drops = Drops::new();
    let message = panic_message(|| {
        let outer = AutoreleasePool::new();
        outer.alloc(drops.probe(2));
        with_pool(|| {
            Retained::new(drops.probe(1)).autorelease();
            quiet_panic("body")
        })
    });
    assert_eq!((&*message, drops.ids()), ("body", vec![1, 2]));
    assert!(Retained::new(()).try_autorelease().is_err());
}

#[test]
fn however_many_entries_panic_the_rest_are_released_and_the_first_panic_resumes() {
    for panicking in 1..32_u32 {
        let drops = Drops::new();
        let plain = Retained::new(0);
        let outer = AutoreleasePool::new();
        let pool = AutoreleasePool::new();
        for id in 0..5 {
            pool.add(plain.retain());
            if panicking >> id & 1 == 1 {
                Retained::new(bomb(&drops, id)).autorelease();
            } else {
                pool.alloc(drops.probe(id));
            }
        }
        assert_eq!(
            panic_message(|| pool.drain()),
            panicking.ilog2().to_string()
        );
        assert_eq!(
            (drops.ids(), plain.retain_count()),
            (vec![4, 3, 2, 1, 0], 1)
        );
        plain.autorelease();
        assert_eq!(outer.len(), 1, "the frame has closed");
    }
}

#[test]
fn a_pool_whose_clear_panics_is_empty_and_still_open() {
    let drops = Drops::new();
    let mut pool = AutoreleasePool::new();
    pool.alloc(bomb(&drops, 1));
    pool.alloc(bomb(&drops, 2));
    assert_eq!(panic_message(|| pool.clear()), "2");
    assert_eq!((drops.ids(), pool.len()), (vec![2, 1], 0));
    Retained::new(()).autorelease();
    assert_eq!(pool.len(), 1);
}

#[test]
fn destructors_that_panic_during_unwinding_neither_abort_nor_replace_the_panic() {
    let drops = Drops::new();
    let message = panic_message(|| {
        AutoreleasePool::scope(|pool| {
            (1..4).for_each(|id| _ = pool.alloc(bomb(&drops, id)));
            quiet_panic("body")
        })
    });
    assert_eq!((&*message, drops.ids()), ("body", vec![3, 2, 1]));
}

#[test]
fn a_panic_passes_out_through_a_pool_that_a_destructor_opened() {
    let drops = Drops::new();
    let pool = AutoreleasePool::new();
    pool.alloc(bomb(&drops, 3));
    let [later, nested] = [2, 1].map(|id| Retained::new(bomb(&drops, id)));
    pool.alloc(on_drop(|| {
        later.autorelease();
        with_pool(|| drop(nested.autorelease()));
    }));
    assert_eq!(panic_message(|| pool.drain()), "1");
    assert_eq!(drops.ids(), [1, 2, 3]);
}

#[test]
fn a_discarded_panic_whose_payload_panics_does_not_stop_the_drain() {
    crate::common::on_leaky_thread(|| {
        let drops = Drops::new();
        let pool = AutoreleasePool::new();
        pool.alloc(drops.probe(2));
        pool.alloc(on_drop(|| {
            panic::resume_unwind(Box::new(on_drop(|| quiet_panic("payload"))))
        }));
        pool.alloc(bomb(&drops, 1));
        assert_eq!(panic_message(|| pool.drain()), "1");
        assert_eq!(drops.ids(), [1, 2]);
    });
}

#[test]
fn what_a_discarded_panics_payload_autoreleases_is_released_too() {
    for unwinding in [false, true] {
        let drops = Drops::new();
        let outer = AutoreleasePool::new();
        panic_message(|| {
            let pool = AutoreleasePool::new();
            let probe = Retained::new(drops.probe(1));
            let payload = on_drop(|| drop(probe.autorelease()));
            pool.alloc(on_drop(|| panic::resume_unwind(Box::new(payload))));
            if unwinding {
                quiet_panic("body");
            }
            pool.alloc(on_drop(|| quiet_panic("first")));
        });
        outer.drain();
        assert_eq!(drops.ids(), [1]);
    }
}

#[test]
fn a_handle_held_past_the_drain_panics_where_it_is_dropped() {
    let drops = Drops::new();
    let handle = with_pool(|| Retained::new(bomb(&drops, 1)).autorelease());
    assert_eq!(panic_message(|| drop(handle)), "1");
}

#[test]
fn an_object_whose_destructor_panics_is_dead_to_weak_handles() {
    let strong = Retained::new(bomb(&Drops::new(), 1));
    let weak = Retained::downgrade(&strong);
    panic_message(|| drop(strong));
    assert!(weak.upgrade().is_none());
}

#[test]
fn the_memory_of_an_object_whose_destructor_panics_is_freed() {
    /// Enough rounds that leaked blocks would need more memory than the heap has in hand.
    fn rounds<const BYTES: usize>() {
        let make = || Retained::new((on_drop(|| quiet_panic("")), [0_u8; BYTES]));
        let round = || {
            panic_message(|| drop(make()));
            let watched = make();
            let _weak = Retained::downgrade(&watched);
            panic_message(|| drop(watched));
            let pool = AutoreleasePool::new();
            pool.add(make());
            make().autorelease();
            panic_message(|| pool.drain());
        };
        round();
        let before = live_bytes();
        (0..1_000).for_each(|_| round());
        let grown = live_bytes().saturating_sub(before);
        assert!(grown < 100_000, "{grown} bytes");
    }
    alone(|| {
        rounds::<4_000>();
        rounds::<10_000>();
    });
}
