//! Revocations that land while the owner is counting.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use autorelease::Retained;
use autorelease::biased::{self, is_biased};

use crate::common::{on_drop, scaled};
use crate::new_biased;

/// Runs that many rounds, or fewer on a busy machine, where each waits for a time slice.
fn rounds(most: usize) -> impl Iterator<Item = usize> {
    let start = Instant::now();
    (0..most).take_while(move |&round| round < 20 || start.elapsed() < Duration::from_secs(2))
}

/// Starts two threads that each run `work` on what they are sent.
fn with_two_workers<T: Send>(work: impl Fn(T) + Sync, owner: impl FnOnce(&[mpsc::Sender<T>; 2])) {
    thread::scope(|scope| {
        owner(&[(); 2].map(|()| {
            let (send, receive) = mpsc::channel();
            scope.spawn(|| receive.into_iter().for_each(&work));
            send
        }));
    });
}

#[test]
fn no_count_is_lost_while_the_owner_clones() {
    let (done, results) = mpsc::channel();
    let work = |object: Retained<usize>| done.send([object.clone(), object]).unwrap();
    with_two_workers(work, |workers| {
        for round in rounds(scaled(20_000, 2_000)) {
            let object = new_biased(round);
            for (worker, handle) in workers.iter().zip([object.clone(), object.clone()]) {
                worker.send(handle).unwrap();
            }
            // If a revoker did not wait, a store of this loop's undoes a worker's retain.
            let mut own = Vec::new();
            while is_biased(&object) {
                own.resize(32, object.clone());
                black_box(&mut own).clear();
            }
            let _others = [(); 2].map(|()| results.recv().unwrap());
            assert_eq!(object.retain_count(), 5);
        }
    });
}

/// TSan checks that the destructor's write comes after every other thread's read.
#[test]
fn a_value_is_dropped_once_and_after_every_use() {
    struct Value<D>(Box<u64>, D);

    let (mut made, dropped) = (0, AtomicUsize::new(0));
    let were_biased = AtomicUsize::new(0);
    let new_value = || {
        let count = || _ = dropped.fetch_add(1, Ordering::Relaxed);
        Value(Box::new(7), on_drop(count))
    };
    let work = |objects: Vec<Retained<Value<_>>>| {
        for object in objects {
            assert_eq!(*object.clone().0, 7);
        }
    };
    with_two_workers(work, |workers| {
        for round in rounds(scaled(10_000, 1_000)) {
            let owner = || {
                // The last round's workers may still revoke the tag, so not all of these are biased.
                biased::enable().unwrap();
                let objects = Vec::from_iter((0..8).map(|_| Retained::new(new_value())));
                were_biased.fetch_add(is_biased(&objects[0]).into(), Ordering::Relaxed);
                for worker in workers {
                    worker.send(objects.clone()).unwrap();
                }
                (0..round % 8).for_each(|_| work(objects.clone()));
                work(objects);
            };
            // Some owners end while their tag is being revoked.
            if round % 4 == 0 {
                thread::scope(|scope| _ = scope.spawn(owner));
            } else {
                owner();
            }
            made += 8;
        }
    });
    assert_eq!(dropped.into_inner(), made);
    assert!(were_biased.into_inner() * 4 >= made / 8);
}

/// Lends an object to `work` while its owner clones and drops it without a break.
pub fn while_the_owner_counts(work: impl FnOnce(&Retained<u32>)) {
    let stop = AtomicBool::new(false);
    let (send, receive) = mpsc::channel();
    thread::scope(|scope| {
        let _stop = on_drop(|| stop.store(true, Ordering::Relaxed));
        scope.spawn(|| {
            let object = new_biased(7);
            send.send(object.clone()).unwrap();
            while !stop.load(Ordering::Relaxed) {
                black_box(object.clone());
            }
        });
        work(&receive.recv().unwrap());
    });
}
