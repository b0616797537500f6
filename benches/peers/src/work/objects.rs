//! Making, sharing and dropping single objects.

use std::hint::black_box;
use std::sync::mpsc;
use std::time::Instant;

use super::{Payload, Record};
use crate::pointers::Family;
use crate::timers::time;
use crate::{Timer, on_threads, repeat};

pub fn new_and_drop<F: Family>() -> Timer<'static> {
    new_and_drop_of::<F, Record>()
}

pub fn new_and_drop_of<F: Family, T: Payload>() -> Timer<'static> {
    Box::new(|times| {
        let mut seed = 0;
        time(times, || {
            seed += 1;
            F::new(T::make(seed))
        })
    })
}

pub fn clone_and_drop<F: Family>() -> Timer<'static> {
    let object = F::new(Record::make(0));
    repeat(move || object.clone())
}

pub fn contended_clone_and_drop<F: Family<Ptr<Record>: Sync>>() -> Timer<'static> {
    let object = F::new(Record::make(0));
    on_threads(2, move || object.clone())
}

struct Tree<F: Family> {
    _children: Option<[F::Ptr<Self>; 2]>,
    _weight: u64,
}

impl<F: Family> Tree<F> {
    fn grow(depth: u32) -> F::Ptr<Self> {
        F::new(Self {
            _children: (depth > 1).then(|| [Self::grow(depth - 1), Self::grow(depth - 1)]),
            _weight: depth.into(),
        })
    }
}

/// Builds and drops a binary tree of 2^`depth` - 1 nodes.
pub fn tree<F: Family>(depth: u32) -> Timer<'static> {
    repeat(move || Tree::<F>::grow(black_box(depth)))
}

/// Sends batches of new objects to a thread that drops them, and first clones each if `clones`.
/// The vectors are sent back, so that the objects are the only allocations.
pub fn pipeline<F: Family<Ptr<Record>: Send>>(batch_size: usize, clones: bool) -> Timer<'static> {
    Box::new(move |times| {
        let (send_full, full) = mpsc::sync_channel::<Vec<F::Ptr<Record>>>(64);
        let (send_empty, empty) = mpsc::channel();
        let consumer = std::thread::spawn(move || {
            for mut batch in full {
                if clones {
                    batch
                        .iter()
                        .for_each(|object| drop(black_box(object.clone())));
                }
                batch.clear();
                send_empty.send(batch).unwrap();
            }
        });
        let start = Instant::now();
        for _ in 0..times {
            let mut batch = empty.try_recv().unwrap_or_default();
            batch.extend((0..batch_size).map(|seed| F::new(Record::make(seed))));
            send_full.send(batch).unwrap();
        }
        drop(send_full);
        consumer.join().unwrap();
        start.elapsed()
    })
}
