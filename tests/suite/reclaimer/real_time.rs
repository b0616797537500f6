//! The real-time promise: with a pool from `Reclaimer::pool`, adding within capacity, reading
//! slots and submitting never allocate, free, run a destructor or block.
//!
//! Each pool is made on the test's thread and used on one that has never touched the crate.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Barrier};
use std::thread::{self, ThreadId};

use autorelease::{DetachedPool, Object, OptionSlot, Reclaimer, Retained, Slot, unsize};

use super::submit_when_possible;
use crate::common::allocator::calls_during;
use crate::common::{Drops, Probe, alone, on_drop, on_thread, scaled};

/// How many reads a pool takes beside its capacity.
const READS: u32 = 64;

trait Patch: Send + Sync {
    fn id(&self) -> u32;
}

impl Patch for Probe {
    fn id(&self) -> u32 {
        self.id
    }
}

fn thin(drops: &Drops, id: u32) -> Retained<Probe> {
    Retained::new(drops.probe(id))
}

fn wide(drops: &Drops, id: u32) -> Retained<dyn Patch> {
    unsize!(thin(drops, id) => dyn Patch)
}

/// Runs `work` on a new thread, checks that it never calls the allocator, and returns its id.
#[track_caller]
fn in_real_time(work: impl FnOnce() + Send) -> ThreadId {
    let run = || (calls_during(work), thread::current().id());
    let (calls, id) = on_thread(run);
    assert_eq!(calls, 0, "calls to the allocator");
    id
}

#[track_caller]
fn assert_all_died_elsewhere(drops: &Drops, count: u32, hot: ThreadId) {
    assert_eq!(drops.ids().len(), count as usize);
    assert!(!drops.threads().contains(&hot));
}

/// Hands over the last handles of 1,000 objects, in enough batches to reuse every buffer.
#[track_caller]
fn hand_over<O: Object + Send + 'static>(make: impl FnMut(u32) -> O) -> ThreadId {
    let reclaimer = Reclaimer::spawn().unwrap();
    let mut pool = reclaimer.pool(50);
    let mut objects = Vec::from_iter((0..1_000).map(make));
    let hot = in_real_time(|| {
        while !objects.is_empty() {
            for _ in 0..25 {
                pool.add(objects.pop().unwrap());
                pool.try_add(objects.pop().unwrap()).unwrap();
            }
            submit_when_possible(&reclaimer, &mut pool);
        }
    });
    reclaimer.shutdown().unwrap();
    hot
}

#[test]
fn the_checks_notice_an_ordinary_pool() {
    let (drops, pool) = (Drops::new(), DetachedPool::new());
    let object = thin(&drops, 1);
    // Its first buffers come from the crate's own heap.
    let fill = || (0..2_000).for_each(|_| _ = pool.add(object.retain()));
    assert_ne!(calls_during(fill), 0);
    drop(object);
    pool.drain();
    assert_eq!(drops.threads(), [thread::current().id()]);
}

#[test]
fn last_thin_handles_are_freed_elsewhere() {
    let drops = Drops::new();
    assert_all_died_elsewhere(&drops, 1_000, hand_over(|id| thin(&drops, id)));
}

#[test]
fn last_wide_handles_are_freed_elsewhere() {
    let drops = Drops::new();
    hand_over(|id| Retained::<str>::from(id.to_string()));
    let slice = |id| Retained::<[Probe]>::from(vec![drops.probe(id)]);
    assert_all_died_elsewhere(&drops, 1_000, hand_over(slice));
    assert_all_died_elsewhere(&drops, 2_000, hand_over(|id| wide(&drops, id)));
}

#[test]
fn last_arcs_are_freed_elsewhere() {
    let drops = Drops::new();
    let arc = |id| Arc::new(drops.probe(id));
    assert_all_died_elsewhere(&drops, 1_000, hand_over(arc));
    assert_all_died_elsewhere(&drops, 2_000, hand_over(|id| arc(id) as Arc<dyn Patch>));
}

#[test]
fn last_handles_of_values_without_destructors_are_freed_elsewhere() {
    hand_over(Retained::new);
    hand_over(|id| Retained::new([id; 2_000]));
}

#[test]
fn sixty_four_reads_fit_beside_the_capacity_in_either_order() {
    for reads_first in [false, true] {
        let (drops, reclaimer) = (Drops::new(), Reclaimer::spawn().unwrap());
        let mut pool = reclaimer.pool(10);
        let sized = Vec::from_iter((0..READS / 2).map(|id| Slot::new(thin(&drops, id))));
        let boxed = Vec::from_iter((0..READS / 2).map(|id| Slot::new(wide(&drops, id))));
        let empty = OptionSlot::<str>::empty();
        let mut objects = Vec::from_iter((0..101).map(|id| thin(&drops, id)));
        let read_all = |pool: &DetachedPool| {
            for (sized, boxed) in sized.iter().zip(&boxed) {
                assert_eq!(sized.get(pool).id, boxed.get(pool).id());
                assert!(empty.get(pool).is_none());
            }
        };
        let hot = in_real_time(|| {
            for _ in 0..10 {
                if reads_first {
                    read_all(&pool);
                }
                (0..10).for_each(|_| _ = pool.try_add(objects.pop().unwrap()).unwrap());
                for _ in 0..3 {
                    let refused = pool.try_add(objects.pop().unwrap()).unwrap_err();
                    objects.push(refused.into_inner());
                    read_all(&pool);
                }
                submit_when_possible(&reclaimer, &mut pool);
            }
        });
        drop((sized, boxed, objects, reclaimer));
        assert_all_died_elsewhere(&drops, READS + 101, hot);
    }
}

#[test]
fn further_reads_take_from_the_capacity() {
    let reclaimer = Reclaimer::spawn().unwrap();
    let mut pool = reclaimer.pool(3_000);
    let slots = Vec::from_iter((0..3_000 + READS).map(|id| Slot::new(Retained::new(id))));
    in_real_time(|| {
        // Small batches between the full ones must not shrink the buffers.
        for count in [slots.len(), 1].into_iter().cycle().take(16) {
            slots[..count].iter().for_each(|slot| _ = slot.get(&pool));
            submit_when_possible(&reclaimer, &mut pool);
        }
    });
}

#[test]
fn a_read_that_turns_out_to_be_the_last_handle_is_freed_elsewhere() {
    let (drops, reclaimer) = (Drops::new(), Reclaimer::spawn().unwrap());
    let mut pool = reclaimer.pool(0);
    let sized = OptionSlot::new(Some(thin(&drops, 1)));
    let boxed = OptionSlot::new(Some(wide(&drops, 2)));
    let step = Barrier::new(2);
    let hot = thread::scope(|scope| {
        scope.spawn(|| {
            step.wait();
            sized.set(None);
            boxed.set(None);
            step.wait();
        });
        in_real_time(|| {
            let reads = (sized.get(&pool).unwrap(), boxed.get(&pool).unwrap());
            step.wait();
            step.wait();
            assert_eq!((reads.0.retain_count(), reads.1.retain_count()), (1, 1));
            reclaimer.submit(&mut pool).unwrap();
        })
    });
    reclaimer.shutdown().unwrap();
    assert_all_died_elsewhere(&drops, 2, hot);
}

#[test]
fn a_racing_writer_never_leaves_the_reader_anything_to_free() {
    let (drops, reclaimer) = (Drops::new(), Reclaimer::spawn().unwrap());
    let mut pool = reclaimer.pool(600);
    let (sized, boxed) = (Slot::new(thin(&drops, 0)), Slot::new(wide(&drops, 0)));
    let text = Slot::<str>::new("0".into());
    let writes = scaled(20_000, 2_000) as u32;
    let (started, finished) = (Barrier::new(2), AtomicBool::new(false));
    let newest = AtomicU32::new(0);
    let hot = thread::scope(|scope| {
        scope.spawn(|| {
            let _finish = on_drop(|| finished.store(true, Relaxed));
            started.wait();
            for id in 1..=writes {
                sized.set(thin(&drops, id));
                boxed.set(wide(&drops, id));
                text.set(id.to_string().into());
            }
        });
        in_real_time(|| {
            started.wait();
            while !finished.load(Relaxed) {
                for _ in 0..200 {
                    let ids = [boxed.get(&pool).id(), sized.get(&pool).id];
                    assert!(ids[0] <= ids[1] && newest.swap(ids[1], Relaxed) <= ids[1]);
                    assert!(text.get(&pool).parse::<u32>().is_ok());
                }
                submit_when_possible(&reclaimer, &mut pool);
            }
        })
    });
    drop((sized, boxed, reclaimer));
    assert_all_died_elsewhere(&drops, 2 * (writes + 1), hot);
}

#[test]
fn nothing_waits_for_a_reclaimer_or_a_writer_that_is_stuck_in_a_destructor() {
    let (drops, reclaimer) = (Drops::new(), Reclaimer::spawn().unwrap());
    let step = Arc::new(Barrier::new(3));
    let stuck = || {
        let step = Arc::clone(&step);
        let wait = on_drop(move || _ = [step.wait(), step.wait()]);
        unsize!(Retained::new(wait) => dyn Send + Sync)
    };
    let (mut pool, slot) = (reclaimer.pool(2), Slot::new(stuck()));
    pool.add(stuck());
    reclaimer.submit(&mut pool).unwrap();
    let mut objects = Vec::from_iter((0..10).map(|id| thin(&drops, id)));

    let hot = thread::scope(|scope| {
        scope.spawn(|| slot.set(unsize!(Retained::new(()) => dyn Send + Sync)));
        step.wait();
        let _resume = on_drop(|| _ = step.wait());
        in_real_time(|| {
            let mut accepted = 0;
            for _ in 0..100 {
                slot.get(&pool);
                if let Err(full) = pool.try_add(objects.pop().unwrap()) {
                    objects.push(full.into_inner());
                }
                accepted += u32::from(reclaimer.submit(&mut pool).is_ok());
            }
            assert_eq!((accepted, objects.len()), (3, 5));
        })
    });
    drop((objects, pool, reclaimer));
    assert_all_died_elsewhere(&drops, 10, hot);
}

#[test]
fn a_capacity_past_the_growth_threshold_logs_nothing() {
    alone(|| {
        // This logger allocates, so a warning would show.
        crate::common::logger::logged_during(|| ());
        autorelease::set_growth_warning(10);
        hand_over(Retained::new);
    });
}
