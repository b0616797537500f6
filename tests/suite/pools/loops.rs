//! A pool for each step of a loop.

use std::sync::mpsc;
use std::thread;

use autorelease::{AutoreleasePool, Object, PoolIteratorExt, Retained, Slot, with_pool};
use rayon::prelude::*;

use crate::common::allocator::live_bytes;
use crate::common::{Drops, alone, on_drop, panic_message, quiet_panic};

#[test]
fn each_items_temporaries_die_before_the_next() {
    let drops = Drops::new();
    (0..3).for_each_pooled(1, |pool, item| {
        assert_eq!(drops.ids().len(), 2 * item as usize);
        pool.alloc(drops.probe(item));
        Retained::new(drops.probe(10 + item)).autorelease();
    });
    assert_eq!(drops.ids(), [10, 0, 11, 1, 12, 2]);
}

#[test]
fn every_so_many_items_share_a_pool_and_the_last_few_drain_too() {
    for (items, every) in [(0, 1), (7, 3), (6, 3), (2, 5), (4, usize::MAX)] {
        let drops = Drops::new();
        (0..items).for_each_pooled(every, |pool, item| {
            assert_eq!(pool.len(), item % every);
            assert_eq!(drops.ids().len(), item - item % every);
            pool.alloc(drops.probe(0));
        });
        assert_eq!(drops.ids().len(), items);
    }
}

#[test]
fn a_batch_of_zero_is_refused_before_any_item_is_taken() {
    let mut items = 0..3;
    let messages = [
        panic_message(|| items.by_ref().for_each_pooled(0, |_, _| ())),
        panic_message(|| _ = items.try_for_each_pooled(0, |_, _| Ok::<_, ()>(()))),
    ];
    assert!(messages.iter().all(|text| text.contains("at least 1")));
    assert_eq!(items, 0..3);
}

#[test]
fn an_error_drains_the_pool_and_leaves_the_rest_in_the_iterator() {
    let drops = Drops::new();
    let mut items = 0..10;
    let result = items.try_for_each_pooled(3, |pool, item| {
        let probe = pool.alloc(drops.probe(item));
        if item < 4 {
            Ok(())
        } else {
            Err(probe.retain())
        }
    });
    let culprit = result.unwrap_err();
    assert_eq!((culprit.id, culprit.retain_count()), (4, 1));
    assert_eq!((drops.ids(), &items), (vec![2, 1, 0, 3], &(5..10)));
    assert_eq!(items.try_for_each_pooled(3, |_, _| Ok::<_, ()>(())), Ok(()));
    assert!(items.is_empty());
}

#[test]
fn the_loop_ends_at_the_first_none() {
    let mut script = [Some(1), Some(2), None, Some(3)].into_iter();
    let mut seen = Vec::new();
    std::iter::from_fn(|| script.next().unwrap()).for_each_pooled(2, |_, item| seen.push(item));
    assert_eq!((seen, script.len()), (vec![1, 2], 1));
}

#[test]
fn what_the_iterator_autoreleases_goes_in_the_items_pool() {
    let drops = Drops::new();
    let outer = AutoreleasePool::new();
    let items = (0..3).map(|id| Retained::new(drops.probe(id)).autorelease());
    items.for_each_pooled(1, |pool, item| {
        assert_eq!((pool.len(), drops.ids().len()), (1, item.id as usize));
    });
    assert_eq!((outer.len(), drops.ids()), (0, vec![0, 1, 2]));
}

#[test]
fn an_inner_loop_leaves_the_outer_items_objects_alone() {
    let drops = Drops::new();
    [10, 20].into_iter().for_each_pooled(1, |outer, row| {
        outer.alloc(drops.probe(row));
        (1..3).for_each_pooled(1, |inner, cell| _ = inner.alloc(drops.probe(row + cell)));
    });
    assert_eq!(drops.ids(), [11, 12, 10, 21, 22, 20]);
}

#[test]
fn a_panic_in_the_body_or_a_destructor_drains_and_ends_the_loop() {
    for in_destructor in [false, true] {
        let drops = Drops::new();
        let message = panic_message(|| {
            (0..5).for_each_pooled(1, |pool, item| {
                pool.alloc(drops.probe(item));
                match (item, in_destructor) {
                    (1, true) => _ = pool.alloc(on_drop(|| quiet_panic("boom"))),
                    (1, false) => quiet_panic("boom"),
                    _ => {}
                }
            });
        });
        assert_eq!((&*message, drops.ids()), ("boom", vec![0, 1]));
        assert!(Retained::new(0).try_autorelease().is_err());
    }
}

#[test]
fn an_event_loop_drains_before_it_waits_and_only_what_is_retained_goes_on() {
    let (send, events) = mpsc::channel();
    let (report, died) = mpsc::channel();
    let event_loop = thread::spawn(move || {
        let mut selected = None;
        events.iter().for_each_pooled(1, |pool, event: u32| {
            let report = report.clone();
            pool.alloc(on_drop(move || report.send(event).unwrap()));
            let label = pool.alloc_fmt(format_args!("event {event}"));
            if event == 1 {
                selected = Some(label.retain());
            }
        });
        selected.unwrap()
    });
    for event in 0..3 {
        send.send(event).unwrap();
        assert_eq!(died.recv().unwrap(), event);
    }
    drop(send);
    let selected = event_loop.join().unwrap();
    assert_eq!((&*selected, selected.retain_count()), ("event 1", 1));
}

#[test]
fn five_thousand_queued_jobs_under_one_pool_take_the_memory_of_one() {
    const JOB: usize = 64 << 10;
    alone(|| {
        let (send, jobs) = mpsc::channel();
        (0..5_000).for_each(|job| send.send(job).unwrap());
        drop(send);
        let outer = AutoreleasePool::new();
        // The heap's first page is not the jobs' doing.
        with_pool(|| _ = Retained::new(Vec::<u8>::new()).autorelease());
        let (before, mut peak) = (live_bytes(), 0);
        jobs.iter().for_each_pooled(1, |_, _: u32| {
            Retained::new(Vec::<u8>::with_capacity(JOB)).autorelease();
            peak = peak.max(live_bytes().saturating_sub(before));
        });
        assert!((JOB / 2..2 * JOB).contains(&peak), "{peak} bytes");
        assert!(outer.is_empty());
    });
}

fn rayon_threads() -> rayon::ThreadPool {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(3);
    builder.build().unwrap()
}

#[test]
fn rayon_jobs_drain_their_own_pools_and_return_what_they_retain() {
    let (drops, scale) = (Drops::new(), Slot::new(Retained::new(2)));
    let job = |item: u32| {
        AutoreleasePool::scope(|pool| {
            Retained::new(drops.probe(item)).autorelease();
            scale.set(Retained::new(2));
            pool.alloc(item * *scale.get(pool)).retain()
        })
    };
    let results: Vec<_> = rayon_threads().install(|| (0..2_000).into_par_iter().map(job).collect());
    assert_eq!(drops.ids().len(), 2_000);
    assert!(results.iter().map(|item| **item).eq((0..4_000).step_by(2)));
    assert!(results.iter().all(|item| item.retain_count() == 1));
}

#[test]
fn a_job_stolen_during_a_join_leaves_the_waiting_pool_alone() {
    fn sum(range: std::ops::Range<u32>) -> u32 {
        let pool = AutoreleasePool::new();
        let middle = pool.alloc(range.start.midpoint(range.end));
        if range.len() == 1 {
            return *Retained::new(range.start).autorelease();
        }
        // Both halves borrow from this pool, on whichever threads they run.
        let (left, right) = rayon::join(|| sum(range.start..*middle), || sum(*middle..range.end));
        assert_eq!(pool.len(), 1);
        left + right
    }
    assert_eq!(
        rayon_threads().install(|| sum(0..4_000)),
        (0..4_000).sum::<u32>()
    );
}
