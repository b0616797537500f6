//! Drains that are handed to another thread. What the submitting thread is spared is in
//! `real_time.rs`.

use std::sync::{Arc, mpsc};
use std::thread;

use autorelease::{DetachedPool, Object, Reclaimer, Retained, Slot};

use super::{flush, stall, submit_when_possible};
use crate::common::allocator::live_bytes;
use crate::common::logger::{all_logged, logged_during};
use crate::common::{Drops, alone, on_drop, quiet_panic, scaled};

#[test]
fn submissions_drain_in_order_and_each_newest_first_on_another_thread() {
    let (drops, reclaimer) = (Drops::new(), Reclaimer::spawn().unwrap());
    let mut pool = reclaimer.pool(3);
    for batch in [0..3, 3..6] {
        batch.for_each(|id| _ = pool.alloc(drops.probe(id)));
        reclaimer.submit(&mut pool).unwrap();
        assert!(pool.is_empty());
    }
    flush(&reclaimer, &mut pool);
    assert_eq!(drops.ids(), [2, 1, 0, 5, 4, 3]);
    assert!(!drops.threads().contains(&thread::current().id()));
}

#[test]
fn a_retained_object_outlives_the_reclaimers_drain() {
    let reclaimer = Reclaimer::spawn().unwrap();
    let mut pool = reclaimer.pool(1);
    let kept = pool.alloc_str("kept").retain();
    reclaimer.submit(&mut pool).unwrap();
    reclaimer.shutdown().unwrap();
    assert_eq!((&*kept, kept.retain_count()), ("kept", 1));
}

#[test]
fn submit_returns_without_touching_any_entry_of_a_huge_pool() {
    let (entries, reclaimer) = (scaled(300_000, 20_000), Reclaimer::spawn().unwrap());
    let (object, mut pool) = (Retained::new(0), reclaimer.pool(entries));
    (0..entries).for_each(|_| _ = pool.try_add(object.retain()).unwrap());
    let stalled = stall(&reclaimer);
    reclaimer.submit(&mut pool).unwrap();
    assert_eq!((pool.len(), object.retain_count()), (0, entries + 1));
    drop(stalled);
    reclaimer.shutdown().unwrap();
    assert_eq!(object.retain_count(), 1);
}

#[test]
fn when_the_reclaimer_is_behind_the_entries_stay_and_can_be_submitted_later() {
    let (drops, reclaimer) = (Drops::new(), Reclaimer::spawn().unwrap());
    let (mut pool, mut other) = (reclaimer.pool(2), reclaimer.pool(1));
    let stalled = stall(&reclaimer);
    for id in 0..4 {
        pool.alloc(drops.probe(id));
        reclaimer.submit(&mut pool).unwrap();
    }
    assert_eq!(
        reclaimer.submit(&mut pool),
        Ok(()),
        "it has nothing to send"
    );
    pool.alloc(drops.probe(4));
    let error = reclaimer.submit(&mut pool).unwrap_err();
    assert!(error.to_string().contains("behind"));
    assert_eq!((pool.len(), drops.ids()), (1, vec![]));

    other.alloc(0);
    assert_eq!(reclaimer.submit(&mut other), Ok(()), "it has its own queue");
    drop(stalled);
    flush(&reclaimer, &mut pool);
    assert_eq!(drops.ids(), [0, 1, 2, 3, 4]);
}

#[test]
fn try_add_takes_exactly_the_capacity_after_every_submission() {
    let reclaimer = Reclaimer::spawn().unwrap();
    for capacity in [0, 1, 100] {
        let mut pool = reclaimer.pool(capacity);
        for _ in 0..10 {
            (0..capacity).for_each(|id| assert_eq!(*pool.try_add(Arc::new(id)).unwrap(), id));
            let refused = pool.try_add(Retained::new("over")).unwrap_err().0;
            assert_eq!((*refused, refused.retain_count()), ("over", 1));
            submit_when_possible(&reclaimer, &mut pool);
        }
    }
}

#[test]
fn add_goes_past_the_capacity_by_growing() {
    let (drops, reclaimer) = (Drops::new(), Reclaimer::spawn().unwrap());
    let mut pool = reclaimer.pool(1);
    (0..500).for_each(|id| _ = pool.alloc(drops.probe(id)));
    flush(&reclaimer, &mut pool);
    assert_eq!(drops.ids(), Vec::from_iter((0..500).rev()));
}

#[test]
fn a_read_after_a_submission_does_not_lean_on_the_one_submitted() {
    let (drops, reclaimer) = (Drops::new(), Reclaimer::spawn().unwrap());
    let slot = Slot::new(Retained::new(drops.probe(1)));
    let mut pool = reclaimer.pool(0);
    // Enough for every buffer to come round again.
    for _ in 0..12 {
        slot.get(&pool);
        submit_when_possible(&reclaimer, &mut pool);
    }
    let read = slot.get(&pool);
    drop(slot);
    reclaimer.shutdown().unwrap();
    assert_eq!((read.retain_count(), drops.ids()), (1, vec![]));
}

#[test]
fn shutdown_and_drop_finish_everything_queued_even_by_pools_that_are_gone() {
    let ends: [fn(Reclaimer); 2] = [|reclaimer| reclaimer.shutdown().unwrap(), drop];
    for end in ends {
        let (drops, reclaimer) = (Drops::new(), Reclaimer::spawn().unwrap());
        let stalled = stall(&reclaimer);
        let mut pools = vec![reclaimer.pool(1), reclaimer.pool(1), DetachedPool::new()];
        for id in 0..12 {
            let pool = &mut pools[id as usize % 3];
            pool.alloc(drops.probe(id));
            reclaimer.submit(pool).unwrap();
        }
        pools.truncate(1);
        assert!(drops.ids().is_empty());
        drop(stalled);
        end(reclaimer);
        assert_eq!(drops.ids().len(), 12);
        assert!(!drops.threads().contains(&thread::current().id()));
    }
}

#[test]
fn what_is_never_submitted_drains_with_the_pool() {
    let (drops, reclaimer) = (Drops::new(), Reclaimer::spawn().unwrap());
    let mut pool = reclaimer.pool(1);
    pool.alloc(drops.probe(1));
    pool.clear();
    pool.try_add(Retained::new(drops.probe(2))).unwrap();
    reclaimer.shutdown().unwrap();
    assert_eq!(drops.ids(), [1]);
    drop(pool);
    assert_eq!(drops.threads(), [thread::current().id(); 2]);
}

#[test]
fn a_pool_may_go_from_one_reclaimer_to_another() {
    let drops = Drops::new();
    let [first, second] = [(); 2].map(|()| Reclaimer::spawn().unwrap());
    let mut pool = first.pool(1);
    let stalled = stall(&first);
    pool.alloc(drops.probe(1));
    first.submit(&mut pool).unwrap();
    pool.alloc(drops.probe(2));
    flush(&second, &mut pool);
    assert_eq!(drops.ids(), [2]);
    drop(stalled);
    first.shutdown().unwrap();
    assert_eq!(drops.ids(), [2, 1]);
}

#[test]
fn many_threads_share_one_reclaimer() {
    let (drops, reclaimer) = (Drops::new(), Reclaimer::spawn().unwrap());
    thread::scope(|scope| {
        for first in [0, 100, 200, 300] {
            let (drops, reclaimer) = (&drops, &reclaimer);
            scope.spawn(move || {
                let mut pool = reclaimer.pool(1);
                for id in first..first + 100 {
                    pool.try_add(Retained::new(drops.probe(id))).unwrap();
                    submit_when_possible(reclaimer, &mut pool);
                }
            });
        }
    });
    reclaimer.shutdown().unwrap();
    let mut ids = drops.ids();
    // The sort is stable, so this checks each thread's order too.
    ids.sort_by_key(|id| id / 100);
    assert_eq!(ids, Vec::from_iter(0..400));
}

#[test]
fn a_panicking_destructor_stops_nothing_and_is_logged_and_returned() {
    logged_during(|| ());
    let (drops, reclaimer) = (Drops::new(), Reclaimer::spawn().unwrap());
    let mut pool = reclaimer.pool(4);
    for id in 0..4 {
        pool.alloc(drops.probe(id));
        pool.alloc(on_drop(move || quiet_panic(format!("bomb {id}"))));
        if id % 2 == 1 {
            reclaimer.submit(&mut pool).unwrap();
        }
    }
    let panics = reclaimer.shutdown().unwrap_err();
    assert_eq!((panics.count, &*panics.first), (4, "bomb 1"));
    assert_eq!(drops.ids(), [1, 0, 3, 2]);
    let logged = all_logged().into_iter();
    assert_eq!(logged.filter(|line| line.contains("bomb")).count(), 4);
}

#[test]
fn a_panic_whose_payload_panics_when_dropped_stops_nothing() {
    let (drops, reclaimer) = (Drops::new(), Reclaimer::spawn().unwrap());
    let mut pool = reclaimer.pool(2);
    pool.alloc(drops.probe(1));
    pool.alloc(on_drop(|| {
        // The second payload has no size, since it is leaked.
        let payload = on_drop(|| std::panic::resume_unwind(Box::new(())));
        std::panic::resume_unwind(Box::new(payload));
    }));
    flush(&reclaimer, &mut pool);
    assert_eq!(drops.ids(), [1]);
    assert_eq!(reclaimer.shutdown().unwrap_err().count, 1);
}

#[test]
fn what_destructors_autorelease_dies_with_their_submission() {
    let (drops, reclaimer) = (Drops::new(), Reclaimer::spawn().unwrap());
    let (mut pool, late) = (reclaimer.pool(2), drops.probe(2));
    pool.alloc(drops.probe(1));
    pool.alloc(on_drop(|| {
        Retained::new((late, on_drop(|| quiet_panic("late")))).autorelease();
    }));
    flush(&reclaimer, &mut pool);
    assert_eq!(drops.ids(), [1, 2]);
    assert_eq!(reclaimer.shutdown().unwrap_err().first, "late");
}

#[test]
fn a_destructor_may_submit_more_and_drop_the_last_handle_to_the_reclaimer() {
    let reclaimer = Arc::new(Reclaimer::spawn().unwrap());
    let (done, wait) = mpsc::channel::<()>();
    let stalled = stall(&reclaimer);
    let (mut pool, last) = (reclaimer.pool(1), Arc::clone(&reclaimer));
    pool.alloc(on_drop(move || {
        let mut pool = last.pool(1);
        pool.alloc(on_drop(move || done.send(()).unwrap()));
        last.submit(&mut pool).unwrap();
    }));
    reclaimer.submit(&mut pool).unwrap();
    drop((reclaimer, stalled));
    wait.recv().unwrap();
}

#[test]
fn a_dropped_pools_buffers_are_freed_while_the_reclaimer_runs() {
    alone(|| {
        let reclaimer = Reclaimer::spawn().unwrap();
        let mut witness = reclaimer.pool(1);
        flush(&reclaimer, &mut witness);
        let before = live_bytes();
        let pool = reclaimer.pool(50_000);
        let buffers = live_bytes() - before;
        drop(pool);
        // A whole pass over the queues lies between the first of these and the last.
        (0..3).for_each(|_| flush(&reclaimer, &mut witness));
        assert!(live_bytes() < before + buffers / 10);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn an_idle_reclaimer_sleeps() {
    let reclaimer = Reclaimer::spawn().unwrap();
    let (report, task) = mpsc::channel();
    let mut pool = reclaimer.pool(1);
    let find_task = || std::fs::read_link("/proc/thread-self").unwrap();
    pool.alloc(on_drop(move || report.send(find_task()).unwrap()));
    reclaimer.submit(&mut pool).unwrap();
    let path = format!("/proc/{}/status", task.recv().unwrap().display());
    // A thread that spins is never asleep, and one that polls keeps adding to its switches.
    let activity = || {
        thread::sleep(std::time::Duration::from_millis(20));
        let status = std::fs::read_to_string(&path).unwrap();
        let telling = |line: &&str| line.starts_with("State") || line.contains("ctxt_switches");
        String::from_iter(status.lines().filter(telling))
    };
    let at_rest = |first: String| first.contains("sleeping") && activity() == first;
    assert!((0..500).any(|_| at_rest(activity())));
}

#[test]
fn a_logger_that_panics_does_not_cut_a_drain_short() {
    alone(|| {
        crate::common::logger::on_each_message(|| quiet_panic("logger"));
        let (reclaimer, drops) = (Reclaimer::spawn().unwrap(), Drops::new());
        let mut pool = reclaimer.pool(2);
        pool.alloc(drops.probe(1));
        pool.alloc(on_drop(|| quiet_panic("destructor")));
        reclaimer.submit(&mut pool).unwrap();
        assert_eq!(reclaimer.shutdown().unwrap_err().first, "destructor");
        assert_eq!(drops.ids(), [1]);
    });
}

#[test]
#[cfg_attr(
    any(not(unix), autorelease_asan),
    ignore = "the heap's cached segments would count as live bytes"
)]
fn the_reclaimer_keeps_nothing_of_idle_pools() {
    alone(|| {
        let reclaimer = Reclaimer::spawn().unwrap();
        flush(&reclaimer, &mut reclaimer.pool(1));
        let _stalled = stall(&reclaimer);
        let before = live_bytes();
        // They go without its help, so it has no list of them to walk.
        drop(Vec::from_iter((0..1_000).map(|_| reclaimer.pool(1))));
        assert!(live_bytes() < before + 4096);
    });
}

#[test]
fn submissions_from_different_pools_drain_in_the_order_made() {
    let (drops, reclaimer) = (Drops::new(), Reclaimer::spawn().unwrap());
    let mut pools = Vec::from_iter((0..50).map(|_| reclaimer.pool(1)));
    let stalled = stall(&reclaimer);
    for id in 0..200 {
        let pool = &mut pools[id as usize * 7 % 50];
        pool.alloc(drops.probe(id));
        reclaimer.submit(pool).unwrap();
    }
    drop((stalled, reclaimer));
    assert_eq!(drops.ids(), Vec::from_iter(0..200));
}
