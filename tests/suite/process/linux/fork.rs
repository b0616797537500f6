//! A forked child can use the crate, whatever the parent's other threads were doing.

#[cfg(feature = "diagnostics")]
mod diagnostics;

use std::hint::black_box;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use autorelease::{AutoreleasePool, Retained, SharedPool, Slot, with_pool};

use crate::common::allocator::BEFORE_NEXT;
use crate::common::fork::{fork, join};
use crate::common::{Drops, alone, on_drop, on_thread, temporary};

/// Each takes some of the crate's locks, and the thread that made the slot's value keeps changing.
const JOBS: &[fn(&Slot<[u64; 4]>)] = &[
    |_| {
        drop(black_box(Vec::from_iter(
            (0..300).map(|n| Retained::new([n; 1000])),
        )))
    },
    |_| AutoreleasePool::scope(|pool| (0..300).for_each(|n| _ = pool.alloc([n; 500]))),
    |slot| {
        let pool = AutoreleasePool::new();
        let read = slot.get(&pool);
        let (before, counted) = (*read, slot.load());
        slot.set(Retained::new([before[0] + 1; 4]));
        assert_eq!((*read, counted[0]), (before, counted[3]));
    },
    #[cfg(feature = "collect")]
    |_| {
        (0..20).for_each(|_| cycles::make_garbage(()));
        autorelease::collect::now();
    },
    #[cfg(feature = "diagnostics")]
    |_| {
        use autorelease::diagnostics::{assert_no_leaks, live_objects};
        assert_no_leaks(|| temporary(live_objects()));
    },
];

/// Runs `body` while other threads do every job, and threads that do them start and end.
fn amid_busy_threads(body: impl FnOnce(&dyn Fn())) {
    #[cfg(feature = "diagnostics")]
    {
        autorelease::diagnostics::set_zombie_limit(1 << 20);
        autorelease::diagnostics::set_zombies(true);
    }
    let (slot, done) = (Slot::new(Retained::new([0; 4])), AtomicBool::new(false));
    let every_job = || JOBS.iter().for_each(|job| job(&slot));
    let repeat = |work: &dyn Fn()| {
        while !done.load(Ordering::Relaxed) {
            work();
        }
    };
    thread::scope(|scope| {
        let _stop = on_drop(|| done.store(true, Ordering::Relaxed));
        for job in JOBS {
            scope.spawn(|| repeat(&|| job(&slot)));
        }
        scope.spawn(|| repeat(&|| on_thread(|| slot.set(slot.load()))));
        body(&every_job);
    });
}

#[test]
fn a_child_may_use_a_shared_pool_that_another_thread_was_joining() {
    static MEET: Barrier = Barrier::new(2);
    alone(|| {
        let pool = SharedPool::new();
        pool.alloc(1);
        thread::scope(|scope| {
            scope.spawn(|| {
                // With the thread's state made, its next allocation is for its part of the pool.
                drop(AutoreleasePool::new());
                BEFORE_NEXT.set(Some(|| _ = (MEET.wait(), MEET.wait())));
                pool.alloc(2);
            });
            MEET.wait();
            let _resume = on_drop(|| _ = MEET.wait());
            on_thread(|| join(fork(), || assert_eq!((*pool.alloc(3), pool.len()), (3, 2))));
        });
        assert_eq!(pool.len(), 2);
    });
}

#[test]
fn a_child_uses_every_part_of_the_crate_that_other_threads_were_using() {
    alone(|| amid_busy_threads(|every_job| (0..150).for_each(|_| join(fork(), every_job))));
}

#[test]
fn a_destructor_may_fork_and_both_processes_finish_the_drain() {
    alone(|| {
        amid_busy_threads(|every_job| {
            for _ in 0..20 {
                let drops = Drops::new();
                let (sender, receiver) = std::sync::mpsc::channel();
                with_pool(|| {
                    temporary(drops.probe(2));
                    temporary(on_drop(move || sender.send(fork()).unwrap()));
                    temporary(drops.probe(1));
                });
                join(receiver.recv().unwrap(), || {
                    assert_eq!(drops.ids(), [1, 2]);
                    every_job();
                });
                assert_eq!(drops.ids(), [1, 2]);
            }
        });
    });
}

#[cfg(feature = "collect")]
mod cycles {
    use std::sync::mpsc;

    use autorelease::{OptionSlot, Retained, collect, trace_fields};

    use super::{alone, fork, join, on_drop, thread};

    struct Node {
        next: OptionSlot<Node>,
        _payload: Box<dyn Send + Sync>,
    }
    trace_fields!(Node { next });

    pub fn make_garbage(payload: impl Send + Sync + 'static) {
        let (next, _payload) = (OptionSlot::empty(), Box::new(payload));
        let node = Retained::tracked(Node { next, _payload });
        node.next.set(Some(node.retain()));
    }

    fn collects_a_new_cycle() {
        make_garbage(());
        assert_eq!(collect::now().freed, 1);
    }

    #[test]
    fn a_destructor_that_the_collector_runs_may_fork() {
        alone(|| {
            let (sender, receiver) = mpsc::channel();
            make_garbage(on_drop(move || sender.send(fork()).unwrap()));
            collect::now();
            join(receiver.recv().unwrap(), collects_a_new_cycle);
            collects_a_new_cycle();
        });
    }

    #[test]
    fn fork_does_not_wait_for_the_destructors_of_another_threads_collection() {
        alone(|| {
            let barrier = std::sync::Arc::new(std::sync::Barrier::new(2));
            let theirs = barrier.clone();
            make_garbage(on_drop(move || _ = [theirs.wait(), theirs.wait()]));
            let collector = thread::spawn(collect::now);
            barrier.wait();
            join(fork(), collects_a_new_cycle);
            barrier.wait();
            assert_eq!(collector.join().unwrap().freed, 1);
        });
    }
}
