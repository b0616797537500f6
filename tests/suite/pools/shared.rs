//! Pools that threads and tasks share by reference.

use std::fmt::Write;
use std::sync::{Barrier, mpsc};
use std::thread;

use autorelease::{Pooled, Retained, SharedPool, Slot};
use parking_lot::Mutex;
use rayon::prelude::*;

use crate::common::allocator::calls_during;
use crate::common::{Drops, on_drop, on_thread, panic_message, quiet_panic, scaled};

/// Runs `step(n)` for each `n` in turn, on the thread that `order[n]` names. The threads are all
/// alive throughout.
fn in_turn(order: &[usize], step: impl Fn(u32) + Sync) {
    let (done, finished) = mpsc::channel();
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..=*order.iter().max().unwrap()).map(|_| {
            let (sender, steps) = mpsc::channel();
            let (step, done) = (&step, done.clone());
            scope.spawn(move || {
                for n in steps {
                    let _done = on_drop(|| done.send(()).unwrap());
                    step(n);
                }
            });
            sender
        }));
        for (&thread, n) in order.iter().zip(0..) {
            threads[thread].send(n).unwrap();
            finished.recv().unwrap();
        }
    });
}

#[test]
fn an_unused_pool_allocates_nothing() {
    assert_eq!(calls_during(|| drop(SharedPool::new())), 0);
}

#[test]
fn releases_go_newest_first_across_threads_after_every_clear() {
    let mut pool = SharedPool::new();
    for (threads, steps) in [(1, 30), (2, 50), (3, 400), (20, 400), (1, 30)] {
        let drops = Drops::new();
        let order = Vec::from_iter((0..steps).map(|n: usize| (n * n / 7 + n / 3) % threads));
        in_turn(&order, |n| {
            pool.alloc(n);
            match n % 3 {
                0 => _ = pool.alloc(drops.probe(n)),
                1 => _ = pool.add(Retained::new(drops.probe(n))),
                _ => _ = Slot::new(Retained::new(drops.probe(n))).get(&pool),
            }
            assert_eq!(pool.len(), 2 * (n as usize + 1));
        });
        pool.clear();
        assert!(
            drops.ids().into_iter().eq((0..steps as u32).rev()),
            "{:?}",
            drops.ids()
        );
        assert!(pool.is_empty() && drops.threads() == vec![thread::current().id(); steps]);
    }
}

#[test]
fn a_repeated_read_that_adds_nothing_leaves_the_order_alone() {
    let (drops, slot, pool) = (Drops::new(), Slot::new(Retained::new(7)), SharedPool::new());
    in_turn(&Vec::from_iter((0..300).map(|n| n % 3)), |n| match n % 4 {
        0 => _ = pool.alloc(drops.probe(n)),
        _ => assert_eq!(*slot.get(&pool), 7),
    });
    pool.drain();
    assert!(drops.ids().into_iter().eq((0..300).step_by(4).rev()));
    assert_eq!(slot.into_inner().retain_count(), 1);
}

#[test]
fn racing_threads_keep_the_order_that_a_lock_gives_them() {
    let (drops, pool, next) = (Drops::new(), SharedPool::new(), Mutex::new(0));
    let (start, each) = (Barrier::new(4), scaled(3_000, 300));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                start.wait();
                for n in 0..each {
                    pool.alloc(n.to_string());
                    let mut next = next.lock();
                    pool.alloc(drops.probe(*next));
                    *next += 1;
                }
            });
        }
    });
    assert_eq!(pool.len(), 8 * each);
    pool.drain();
    assert!(drops.ids().into_iter().eq((0..4 * each as u32).rev()));
}

#[test]
fn what_a_thread_made_outlives_the_thread() {
    let pool = SharedPool::new();
    let make = |id| on_thread(|| Vec::from_iter((0..30).map(|n| pool.alloc([id, n]))));
    let made = Vec::from_iter((0..40).flat_map(make));
    assert!(made.iter().map(|pair| pair[0] * 30 + pair[1]).eq(0..1_200));
    assert_eq!(pool.len(), 1_200);
}

#[test]
fn rayon_fills_one_pool() {
    let threads = rayon::ThreadPoolBuilder::new()
        .num_threads(4)
        .build()
        .unwrap();
    let (mut pool, len) = (SharedPool::new(), scaled(10_000, 1_000));
    let mut kept = Vec::new();
    for _ in 0..3 {
        let label = |n| pool.alloc_fmt(format_args!("item {n}"));
        let labels: Vec<_> = threads.install(|| (0..len).into_par_iter().map(label).collect());
        assert!((0..len).all(|n| *labels[n] == format!("item {n}")) && pool.len() == len);
        threads.install(|| kept.par_extend(labels.par_iter().step_by(100).map(Pooled::retain)));
        pool.clear();
    }
    for (label, n) in kept.iter().zip((0..len).step_by(100).cycle()) {
        assert_eq!((&**label, label.retain_count()), (&*format!("item {n}"), 1));
    }
}

#[test]
fn a_spawned_task_lends_its_pool_across_awaits() {
    async fn read(id: usize) -> String {
        tokio::task::yield_now().await;
        format!("user {id}")
    }
    async fn helper(pool: &SharedPool, id: usize) -> Pooled<'_, str> {
        let mut text = pool.string();
        for _ in 0..20 {
            text.push_str(&pool.alloc_str(&read(id).await));
        }
        text.finish()
    }
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(3)
        .build()
        .unwrap();
    let tasks = Vec::from_iter((0..100).map(|id| {
        runtime.spawn(async move {
            let pool = SharedPool::new();
            let name = pool.alloc_str(&read(id).await);
            let long = helper(&pool, id).await;
            assert_eq!((&*long, pool.len()), (&*name.repeat(20), 22));
            name.retain()
        })
    }));
    for (id, task) in tasks.into_iter().enumerate() {
        let name = runtime.block_on(task).unwrap();
        assert_eq!((&*name, name.retain_count()), (&*format!("user {id}"), 1));
    }
}

#[test]
fn a_string_moves_between_threads_as_it_grows() {
    let pool = SharedPool::new();
    let (text, expected) = (Mutex::new(pool.string()), Mutex::new(String::new()));
    in_turn(&[0, 1, 1, 2, 0, 2, 1].repeat(40), |n| {
        let mut own = pool.string();
        write!(own, "<{n}>").unwrap();
        text.lock().push_str(&own);
        expected.lock().push_str(&own);
    });
    assert_eq!(
        *on_thread(|| text.into_inner().finish()),
        *expected.into_inner()
    );
}

#[test]
fn what_any_thread_read_from_a_slot_lives_until_the_drain() {
    let (drops, pool) = (Drops::new(), SharedPool::new());
    let slot = Slot::new(Retained::new(drops.probe(0)));
    let reads = Vec::from_iter((1..5).map(|id| {
        let read = on_thread(|| slot.get(&pool));
        slot.set(Retained::new(drops.probe(id)));
        read
    }));
    assert!(reads.iter().map(|read| read.id).eq(0..4) && drops.ids().is_empty());
    pool.drain();
    assert_eq!(drops.ids(), [3, 2, 1, 0]);
}

#[test]
fn an_iterator_may_wait_for_another_thread_that_uses_the_pool() {
    let pool = SharedPool::new();
    let rows = pool.alloc_iter((0..20).map(|n| on_thread(|| pool.alloc_iter(0..n))));
    assert!(rows.iter().map(|row| row.len()).eq(0..20));
    assert_eq!(pool.len(), 21);
}

#[test]
fn panicking_destructors_stop_no_threads_releases() {
    let (drops, mut pool) = (Drops::new(), SharedPool::new());
    in_turn(&[0, 1, 2, 0, 1], |n| {
        pool.alloc(drops.probe(n));
        pool.alloc(on_drop(move || quiet_panic(format!("bomb {n}"))));
    });
    assert_eq!(panic_message(|| pool.clear()), "bomb 4");
    assert_eq!((drops.ids(), pool.len()), (vec![4, 3, 2, 1, 0], 0));
}
