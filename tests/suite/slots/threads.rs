//! What readers cost as their threads come and go. A write looks through every hazard record that
//! is linked, and a record is unlinked before it is freed, so these count bytes instead of time.

use std::sync::Barrier;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use autorelease::{AutoreleasePool, Reclaimer, Retained, Slot};

use crate::common::allocator::{calls_during, live_bytes};
use crate::common::{alone, on_drop, on_thread, scaled};

fn slots(count: u32) -> Vec<Slot<u32>> {
    Vec::from_iter((0..count).map(|id| Slot::new(Retained::new(id))))
}

/// Reads all of `slots` at once, with no pool.
fn read_nested(slots: &[Slot<u32>]) {
    if let [first, rest @ ..] = slots {
        first.with(|_| read_nested(rest));
    }
}

/// Has that many threads read all of `slots`, and end once all have.
fn crowd(readers: usize, slots: &[Slot<u32>]) {
    let all_there = Barrier::new(readers);
    let read = || {
        let pool = AutoreleasePool::new();
        slots.iter().for_each(|slot| _ = slot.get(&pool));
        all_there.wait();
    };
    thread::scope(|scope| {
        let readers = Vec::from_iter((0..readers).map(|_| scope.spawn(read)));
        readers.into_iter().for_each(|one| one.join().unwrap());
    });
}

#[test]
fn readers_that_have_gone_leave_nothing_behind() {
    alone(|| {
        for slots in [slots(1), slots(20)] {
            crowd(2, &slots);
            let before = live_bytes();
            crowd(scaled(200, 50), &slots);
            assert!(live_bytes() < before + 2048);
        }
    });
}

#[test]
fn readers_that_went_during_writes_leave_nothing_behind_after_the_next() {
    alone(|| {
        let (slots, done) = (slots(20), AtomicBool::new(false));
        let write = || slots[0].set(slots[1].load());
        write();
        crowd(2, &slots);
        let before = live_bytes();
        thread::scope(|scope| {
            let writer = scope.spawn(|| {
                while !done.load(Relaxed) {
                    write();
                }
            });
            let finish = on_drop(|| done.store(true, Relaxed));
            (0..5).for_each(|_| crowd(20, &slots));
            drop(finish);
            writer.join().unwrap();
        });
        write();
        assert!(live_bytes() < before + 8192);
    });
}

#[test]
fn a_thread_takes_a_table_only_once_it_reads_several_objects_at_once() {
    alone(|| {
        let slots = slots(50);
        on_thread(|| read_nested(&slots));
        on_thread(|| {
            // The rest of the thread's state is not what is being weighed.
            AutoreleasePool::new().drain();
            let before = live_bytes();
            slots.chunks(2).for_each(read_nested);
            assert!(live_bytes() - before <= 256);
            read_nested(&slots);
            assert!((1024..=(32 << 10) + 256).contains(&(live_bytes() - before)));
        });
    });
}

#[test]
fn a_slot_that_is_only_written_and_dropped_sets_nothing_up() {
    alone(|| {
        let [first, second] = [1, 2].map(Retained::new);
        let calls = calls_during(|| Slot::new(first.clone()).set(second.clone()));
        assert_eq!(calls, 0);
    });
}

#[test]
#[cfg_attr(
    any(not(unix), autorelease_asan),
    ignore = "the heap's cached segments would count as live bytes"
)]
fn reclaimer_pools_leave_nothing_for_writers_to_look_through() {
    alone(|| {
        let (reclaimer, slot) = (Reclaimer::spawn().unwrap(), Slot::new(Retained::new(1)));
        let read_in_pools = |count| {
            let pools = Vec::from_iter((0..count).map(|_| reclaimer.pool(0)));
            pools.iter().for_each(|pool| _ = slot.get(pool));
        };
        read_in_pools(1);
        let before = live_bytes();
        read_in_pools(500);
        assert!(live_bytes() < before + 4096);
    });
}

// Sanitizers and emulators do not support `fork` in a process with threads.
#[cfg(all(
    unix,
    not(any(autorelease_asan, autorelease_tsan, autorelease_emulated))
))]
mod fork {
    use std::sync::mpsc;

    use super::*;
    use crate::common::Drops;
    use crate::common::fork::in_forked_child;

    #[test]
    fn what_another_thread_lent_to_the_forking_one_lasts_in_the_child() {
        alone(|| {
            let drops = Drops::new();
            let slot = Slot::new(Retained::new(drops.probe(1)));
            let pool = AutoreleasePool::new();
            let read = slot.get(&pool);
            slot.with(|_| {
                on_thread(|| {
                    in_forked_child(|| {
                        // Both reads have become counts, so no writer need look for them.
                        assert_eq!(read.retain_count(), 3);
                        slot.set(Retained::new(drops.probe(2)));
                        assert_eq!((read.id, read.retain_count()), (1, 2));
                    });
                });
            });
            assert_eq!(read.retain_count(), 1);
        });
    }

    #[test]
    fn the_forking_threads_own_reads_end_with_its_pool() {
        alone(|| {
            let drops = Drops::new();
            let slot = Slot::new(Retained::new(drops.probe(1)));
            let pool = AutoreleasePool::new();
            slot.get(&pool);
            in_forked_child(|| {
                for id in [2, 3] {
                    slot.get(&pool);
                    slot.set(Retained::new(drops.probe(id)));
                }
                assert!(drops.ids().is_empty());
                pool.drain();
                assert_eq!(drops.ids(), [2, 1]);
            });
        });
    }

    #[test]
    fn a_child_reads_and_writes_whatever_other_threads_were_doing() {
        alone(|| {
            let slots = slots(4);
            let reclaimer = Reclaimer::spawn().unwrap();
            let work = || {
                read_nested(&slots);
                slots[0].get(&reclaimer.pool(0));
                slots[0].set(Retained::new(0));
            };
            thread::scope(|scope| {
                let (_running, stopped) = mpsc::channel::<()>();
                scope.spawn(move || {
                    while stopped.try_recv() == Err(mpsc::TryRecvError::Empty) {
                        on_thread(work);
                    }
                });
                (0..scaled(100, 10)).for_each(|_| in_forked_child(|| read_nested(&slots)));
                in_forked_child(|| slots[0].set(Retained::new(1)));
            });
        });
    }
}
