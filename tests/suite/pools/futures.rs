//! A pool for each poll of a future.

use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::thread;

use autorelease::{AutoreleasePool, DetachedPool, Object, PoolFutureExt, Retained, Slot};
use tokio::runtime::{Builder, Runtime};
use tokio::task::{LocalSet, spawn_local, yield_now};

use super::a_pool_is_open;
use crate::common::{Drops, on_drop, on_thread, panic_message, quiet_panic, scaled};

fn poll<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// Ends this poll.
async fn pause() {
    let mut paused = false;
    poll_fn(|_| match std::mem::replace(&mut paused, true) {
        false => Poll::Pending,
        true => Poll::Ready(()),
    })
    .await;
}

/// Panics if no pool is open.
fn temporary(drops: &Drops, id: u32) {
    Retained::new(drops.probe(id)).try_autorelease().unwrap();
}

fn runtimes() -> [Runtime; 2] {
    [
        Builder::new_current_thread().build().unwrap(),
        Builder::new_multi_thread()
            .worker_threads(3)
            .build()
            .unwrap(),
    ]
}

#[test]
fn each_polls_temporaries_die_when_it_ends() {
    let drops = Drops::new();
    let outer = AutoreleasePool::new();
    let task = async {
        temporary(&drops, 1);
        temporary(&drops, 2);
        assert!(drops.ids().is_empty());
        pause().await;
        temporary(&drops, 3);
        "done"
    };
    let mut task = pin!(task.pooled());
    assert_eq!(poll(task.as_mut()), Poll::Pending);
    assert_eq!(drops.ids(), [2, 1]);
    assert_eq!(poll(task.as_mut()), Poll::Ready("done"));
    assert_eq!((drops.ids(), outer.len()), (vec![2, 1, 3], 0));
}

#[test]
fn the_futures_drop_has_a_pool_whether_or_not_it_was_polled() {
    for polls in 0..2 {
        let drops = Drops::new();
        let cleanup = on_drop(|| temporary(&drops, 1));
        let task = async move {
            let _cleanup = cleanup;
            pending::<()>().await;
        };
        let mut task = Box::pin(task.pooled());
        (0..polls).for_each(|_| assert!(poll(task.as_mut()).is_pending()));
        drop(task);
        assert_eq!(drops.ids(), [1]);
    }
}

#[test]
fn a_pooled_future_inside_another_drains_first() {
    let drops = Drops::new();
    let task = async {
        temporary(&drops, 1);
        async { temporary(&drops, 2) }.pooled().await;
        assert_eq!(drops.ids(), [2]);
        temporary(&drops, 3);
    };
    assert!(poll(pin!(task.pooled())).is_ready());
    assert_eq!(drops.ids(), [2, 3, 1]);
}

#[test]
fn a_panicking_poll_drains_and_closes_its_pool() {
    let drops = Drops::new();
    let task = async {
        temporary(&drops, 1);
        quiet_panic("in a poll");
    };
    let mut task = pin!(task.pooled());
    assert_eq!(panic_message(|| _ = poll(task.as_mut())), "in a poll");
    assert_eq!(drops.ids(), [1]);
    assert!(!a_pool_is_open());
}

#[test]
fn an_autoreleased_handle_held_across_an_await_keeps_its_object() {
    let drops = Drops::new();
    let task = async {
        let held = Retained::new(drops.probe(1)).autorelease();
        pause().await;
        assert_eq!((held.id, drops.ids()), (1, vec![]));
        drop(held);
        assert_eq!(drops.ids(), [1]);
    };
    let mut task = pin!(task.pooled());
    assert!(poll(task.as_mut()).is_pending() && poll(task.as_mut()).is_ready());
}

#[test]
fn a_pool_left_open_by_a_poll_keeps_its_own_objects_and_collects_no_others() {
    let drops = Drops::new();
    let slot = Slot::new(Retained::new(drops.probe(1)));
    let holder = async {
        let pool = AutoreleasePool::new();
        let read = slot.get(&pool);
        temporary(&drops, 2);
        let entries = pool.len();
        pause().await;
        temporary(&drops, 3);
        assert_eq!((pool.len(), read.id), (entries, 1));
        pool.alloc(drops.probe(4));
    };
    let mut holder = pin!(holder.pooled());
    assert!(poll(holder.as_mut()).is_pending());
    assert!(!a_pool_is_open());

    slot.set(Retained::new(drops.probe(0)));
    assert!(poll(pin!(async { temporary(&drops, 9) }.pooled())).is_ready());
    assert_eq!(drops.ids(), [9]);
    assert!(poll(holder.as_mut()).is_ready());
    assert_eq!(drops.ids(), [9, 4, 2, 1, 3]);
}

#[test]
fn cancelling_a_task_drains_the_pool_that_it_held() {
    let drops = Drops::new();
    let task = async {
        let pool = AutoreleasePool::new();
        pool.alloc(drops.probe(1));
        pending::<()>().await;
    };
    let mut task = Box::pin(task.pooled());
    assert!(poll(task.as_mut()).is_pending() && drops.ids().is_empty());
    drop(task);
    assert_eq!(drops.ids(), [1]);
    assert!(!a_pool_is_open());
}

#[test]
fn a_result_made_on_one_thread_is_alive_when_the_task_resumes_on_another() {
    let drops = Drops::new();
    let slot = Slot::new(Retained::new(drops.probe(3)));
    let task = async {
        let retained = Retained::new(drops.probe(1)).autorelease().retain();
        let pool = DetachedPool::new();
        let (owned, read) = (pool.alloc(drops.probe(2)), slot.get(&pool));
        let first = thread::current().id();
        pause().await;
        assert_ne!(thread::current().id(), first);
        assert!(drops.ids().is_empty());
        [retained.id, owned.id, read.id]
    };
    let mut task = pin!(task.pooled());
    let mut poll_elsewhere = || on_thread(|| poll(task.as_mut()));
    assert!(poll_elsewhere().is_pending());
    slot.set(Retained::new(drops.probe(4)));
    assert_eq!(poll_elsewhere(), Poll::Ready([1, 2, 3]));
    assert_eq!(drops.ids(), [3, 2, 1]);
}

#[test]
fn tokio_tasks_each_drain_at_every_await_and_keep_what_they_own() {
    async fn work(id: u32, motto: Arc<Slot<str>>) -> Retained<str> {
        let (drops, pool) = (Drops::new(), DetachedPool::new());
        let name = pool.alloc_fmt(format_args!("task {id}"));
        for step in 0..20 {
            temporary(&drops, step);
            assert_eq!(drops.ids().len(), step as usize);
            let read = motto.get(&pool);
            motto.set(format!("motto of {name}").into());
            yield_now().await;
            assert!(read.starts_with("motto"));
            assert_eq!(drops.ids().len(), step as usize + 1);
        }
        name.retain()
    }
    for runtime in runtimes() {
        let motto = Arc::new(Slot::<str>::new("motto".into()));
        let spawn = |id| runtime.spawn(work(id, Arc::clone(&motto)).pooled());
        let tasks = Vec::from_iter((0..scaled(200, 40) as u32).map(spawn));
        for (id, task) in tasks.into_iter().enumerate() {
            let name = runtime.block_on(task).unwrap();
            assert_eq!((&*name, name.retain_count()), (&*format!("task {id}"), 1));
        }
    }
}

#[test]
fn local_tasks_that_hold_pools_across_awaits_never_collect_each_others_objects() {
    async fn work(steps: u32) {
        let (drops, pool) = (Drops::new(), AutoreleasePool::new());
        let mine = pool.alloc(steps);
        for step in 0..steps {
            yield_now().await;
            assert_eq!(drops.ids().len(), step as usize);
            temporary(&drops, step);
            assert_eq!((pool.len(), *mine), (1, steps));
        }
    }
    let [runtime, _] = runtimes();
    LocalSet::new().block_on(&runtime, async {
        for task in [3, 9, 1, 6].map(|steps| spawn_local(work(steps).pooled())) {
            task.await.unwrap();
        }
    });
    assert!(!a_pool_is_open());
}

#[test]
fn an_aborted_task_and_one_left_at_shutdown_are_dropped_in_a_pool() {
    for runtime in runtimes() {
        let drops = Drops::new();
        let [aborted, _left] = [1, 2].map(|id| {
            let drops = drops.clone();
            let cleanup = on_drop(move || temporary(&drops, id));
            let task = async move {
                let _cleanup = cleanup;
                pending::<()>().await;
            };
            runtime.spawn(task.pooled())
        });
        runtime.block_on(yield_now());
        aborted.abort();
        assert!(runtime.block_on(aborted).unwrap_err().is_cancelled());
        assert_eq!(drops.ids(), [1]);
        drop(runtime);
        assert_eq!(drops.ids(), [1, 2]);
    }
}
