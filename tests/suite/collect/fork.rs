//! A forked child can use every tracked object, whatever other threads' collections were doing.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::Duration;

use autorelease::{Retained, collect, with_pool};

use super::last_release::Hook;
use super::ring::{ring, ring_of};
use crate::common::fork::in_forked_child;
use crate::common::{alone, on_drop, scaled};

/// Needs the object's lock, its mark, the nurseries and the turn.
fn use_everything(object: &mut Option<Retained<Mutex<u8>>>) {
    let object = object.take().unwrap();
    assert!(object.try_lock().is_ok());
    assert!(Retained::downgrade(&object).upgrade().is_some());
    assert!(Retained::into_inner(object).is_some());
    let weak = Retained::downgrade(&ring());
    (0..300).for_each(|_| drop(with_pool(ring)));
    collect::now();
    assert_eq!(weak.strong_count(), 0);
}

#[test]
fn a_child_forked_beside_collecting_threads_can_collect() {
    static STOP: AtomicBool = AtomicBool::new(false);
    alone(|| {
        let mut object = Some(Retained::tracked(Mutex::new(0)));
        let works: [fn(); 2] = [|| _ = collect::now(), || drop(with_pool(ring))];
        let threads = works.map(|work| {
            thread::spawn(move || {
                while !STOP.load(Relaxed) {
                    work();
                }
            })
        });
        (0..scaled(50, 5)).for_each(|_| in_forked_child(|| use_everything(&mut object)));
        STOP.store(true, Relaxed);
        threads.into_iter().for_each(|it| it.join().unwrap());
    });
}

#[test]
fn fork_waits_for_a_scan() {
    alone(|| {
        let mut object = Some(Retained::tracked(Mutex::new(0)));
        let (traced, is_traced) = std::sync::mpsc::channel();
        let slow = move || (traced.send(()), thread::sleep(Duration::from_millis(50))).1;
        let _hook = Retained::tracked(Hook::new(slow, || ()));
        let collector = thread::spawn(collect::now);
        is_traced.recv().unwrap();
        in_forked_child(|| use_everything(&mut object));
        collector.join().unwrap();
    });
}

#[test]
fn fork_does_not_wait_for_destructors_and_the_child_keeps_the_survivors() {
    static STEP: Barrier = Barrier::new(2);
    alone(|| {
        let mut object = Some(Retained::tracked(Mutex::new(0)));
        let mut survivor = Some(ring());
        drop(ring_of(
            Retained::tracked,
            on_drop(|| _ = (STEP.wait(), STEP.wait())),
        ));
        let collector = thread::spawn(collect::now);
        STEP.wait();
        in_forked_child(|| {
            let weak = Retained::downgrade(&survivor.take().unwrap());
            use_everything(&mut object);
            assert_eq!(weak.strong_count(), 0);
        });
        STEP.wait();
        collector.join().unwrap();
    });
}

#[test]
fn a_destructor_or_a_trace_may_fork() {
    alone(|| {
        let forks = Arc::new(Mutex::new(0));
        let [dropped, traced, thawed] = [(); 3].map(|()| {
            let forks = forks.clone();
            move || {
                in_forked_child(|| assert_eq!(ring().retain_count(), 2));
                *forks.lock().unwrap() += 1;
            }
        });
        drop(ring_of(Retained::tracked, on_drop(dropped)));
        let _hook = Retained::tracked(Hook::new(traced, thawed));
        assert_eq!((collect::now().freed, *forks.lock().unwrap()), (1, 3));
    });
}

#[test]
fn two_scans_may_fork_at_once() {
    static BOTH_SCANNING: Barrier = Barrier::new(2);
    alone(|| {
        let scan = |mine: Retained<u8>, theirs: std::sync::mpsc::Receiver<Retained<u8>>| {
            let traced = move || {
                BOTH_SCANNING.wait();
                let mut theirs = theirs.recv().ok();
                in_forked_child(|| drop(theirs.take()));
            };
            drop(mine);
            let _hook = Retained::tracked_local(Hook::new(traced, || ()));
            (0..64).for_each(|_| with_pool(|| drop(Retained::tracked_local(0))));
        };
        let (one, other) = (std::sync::mpsc::channel(), std::sync::mpsc::channel());
        let threads = [(one.0, other.1), (other.0, one.1)].map(|(send, theirs)| {
            thread::spawn(move || {
                let mine = Retained::tracked_local(0);
                send.send(mine.retain()).unwrap();
                scan(mine, theirs);
            })
        });
        threads.into_iter().for_each(|it| it.join().unwrap());
    });
}
