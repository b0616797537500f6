//! How much garbage there can be in a program that drains.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use autorelease::{Retained, collect, with_pool};

use super::ring::{ALIVE, BOTH_KINDS, TRACED, Track, growth_during, ring, ring_of};
use crate::common::allocator::live_bytes;
use crate::common::{alone, on_drop, scaled};

/// Makes rings, with a drain after each, and keeps the last `window` of them.
fn churn(track: Track, rings: usize, window: usize) {
    let mut kept = VecDeque::new();
    for _ in 0..rings {
        with_pool(|| {
            kept.push_back(ring_of(track, ()));
            if kept.len() > window {
                kept.pop_front();
            }
        });
    }
}

fn live_heap(track: Track) -> impl Sized {
    let live = Vec::from_iter((0..scaled(50_000, 10_000)).map(|_| ring_of(track, ())));
    collect::now();
    live
}

#[test]
fn a_thread_leaves_at_most_64_young_cycles_whatever_else_is_alive() {
    alone(|| {
        for track in BOTH_KINDS {
            collect::now();
            assert_eq!(growth_during(|| churn(track, 3_000, 0)), 64);
            let _live = live_heap(track);
            assert_eq!(growth_during(|| churn(track, 3_000, 0)), 64);
        }
    });
}

#[test]
fn garbage_that_lived_for_a_while_stays_in_proportion_to_its_lifetime() {
    alone(|| {
        for track in BOTH_KINDS {
            let _live = live_heap(track);
            for (window, most) in [(1, 70), (8, 100), (100, 500), (1_000, 8_000)] {
                let growth = growth_during(|| churn(track, 20 * window + 3_000, window));
                assert!(growth <= most, "{growth} with a window of {window}");
            }
        }
    });
}

#[test]
fn few_collections_trace_a_live_heap() {
    alone(|| {
        let _live = live_heap(Retained::tracked);
        let is_long = |_: &_| {
            let before = TRACED.load(Relaxed);
            churn(Retained::tracked, 64, 0);
            TRACED.load(Relaxed) - before > 5_000
        };
        let long = (0..1_000).filter(is_long).count();
        assert!(long < 10, "{long}");
    });
}

#[test]
fn drains_alone_free_a_heap_that_died_old() {
    alone(|| {
        for track in BOTH_KINDS {
            let old = Vec::from_iter((0..5_000).map(|_| ring_of(track, ())));
            (0..3).for_each(|_| _ = collect::now());
            drop(old);
            churn(track, 12_000, 0);
            assert!(ALIVE.load(Relaxed) < 64);
            collect::now();
        }
    });
}

#[test]
#[cfg_attr(
    any(not(unix), autorelease_asan),
    ignore = "the heap's cached pages would be counted"
)]
fn a_thread_that_has_collected_keeps_no_buffers() {
    alone(|| {
        let burst = |track| {
            drop(live_heap(track));
            collect::now();
        };
        BOTH_KINDS
            .into_iter()
            .for_each(|track| churn(track, 100, 0));
        let before = live_bytes();
        BOTH_KINDS.into_iter().for_each(burst);
        assert!(live_bytes() < before + 4096);
    });
}

fn on_threads(threads: usize, work: impl Fn() + Sync) {
    let start = Barrier::new(threads);
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| (start.wait(), work()));
        }
    });
    collect::now();
}

#[test]
fn garbage_stays_bounded_on_many_threads() {
    alone(|| {
        for threads in [2, 8, 64] {
            for window in [0, 20] {
                let each = scaled(256_000, 32_000) / threads;
                let work = || churn(Retained::tracked, each, window);
                let growth = growth_during(|| on_threads(threads, work));
                // With a window, a ring's lifetime is counted in the objects of all the threads.
                let most = threads * (200 + 30 * window) + 1_000;
                assert!(growth <= most, "{growth} on {threads} threads");
                assert_eq!(ALIVE.load(Relaxed), 0);
            }
        }
    });
}

/// Each ring keeps the next alive, so only a collection that has the oldest frees any.
#[test]
fn a_queue_of_garbage_stays_bounded() {
    let queue = || {
        (0..scaled(40_000, 10_000)).fold(ring(), |last, _| {
            let next = with_pool(ring);
            last.other.set(Some(next.retain()));
            next
        });
    };
    alone(|| {
        let _live = live_heap(Retained::tracked);
        let growth = growth_during(queue);
        assert!(growth < 1_100, "{growth}");
    });
}

#[test]
fn a_destructor_that_waits_for_another_thread_delays_it_until_it_takes_over() {
    alone(|| {
        let ((entered, has_entered), (done, is_done)) = (mpsc::channel(), mpsc::channel());
        let is_done = std::sync::Mutex::new(is_done);
        let blocker = on_drop(move || {
            entered.send(()).unwrap();
            let waited = is_done
                .lock()
                .unwrap()
                .recv_timeout(Duration::from_secs(60));
            waited.expect("the other thread is stuck");
        });
        drop(ring_of(Retained::tracked, blocker));
        let collector = thread::spawn(collect::now);
        has_entered.recv().unwrap();
        // Enough survivors to make it wait, and so few that nothing else takes as long.
        let start = Instant::now();
        churn(Retained::tracked, 400, 100);
        assert!(start.elapsed() >= Duration::from_millis(10));
        let growth = growth_during(|| churn(Retained::tracked, 20_000, 100));
        done.send(()).unwrap();
        assert_eq!(collector.join().unwrap().freed, 1);
        assert!(growth < 1_000, "{growth}");
    });
}

#[test]
fn a_thread_that_never_drains_has_its_garbage_collected_by_one_that_does() {
    alone(|| {
        let step = Barrier::new(2);
        let growth = growth_during(|| {
            thread::scope(|scope| {
                let make = || (0..50).for_each(|_| drop(ring()));
                let turns = |work: &dyn Fn()| (0..100).for_each(|_| (step.wait(), work()).1);
                scope.spawn(move || turns(&make));
                turns(&|| with_pool(|| ()));
            });
        });
        assert!(growth < 300, "{growth}");
    });
}

#[test]
fn now_finds_a_cycle_of_which_another_threads_collection_had_a_part() {
    alone(|| {
        let (entered, has_entered) = mpsc::channel();
        let first = ring();
        let (send, receive) = mpsc::channel();
        let other = thread::spawn(move || {
            send.send(ring()).unwrap();
            let slow = move || (entered.send(()), thread::sleep(Duration::from_millis(50))).1;
            drop(ring_of(Retained::tracked, on_drop(slow)));
            churn(Retained::tracked, 62, 0);
        });
        has_entered.recv().unwrap();
        let second = receive.recv().unwrap();
        first.other.set(Some(second.retain()));
        second.other.set(Some(first));
        drop(second);
        assert_eq!((collect::now().freed, ALIVE.load(Relaxed)), (2, 0));
        other.join().unwrap();
    });
}
