//! Objects that are used on threads other than the one that made them.

use std::hint::black_box;

use rayon::prelude::*;
use tokio::runtime::Runtime;

use super::{Payload, Record};
use crate::pointers::Family;
use crate::timers::time;
use crate::{Timer, repeat};

pub const TASKS: usize = 32;
pub const OBJECTS: usize = 50_000;

/// Runs `TASKS` tasks on two workers. `task` is told how many times to do its work.
pub fn on_tokio<F>(task: impl Fn(u64) -> F + 'static) -> Timer<'static>
where
    F: Future<Output = ()> + Send + 'static,
{
    let runtime: Runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .build()
        .unwrap();
    Box::new(move |times| {
        time(1, || {
            for task in Vec::from_iter((0..TASKS).map(|_| runtime.spawn(task(times)))) {
                runtime.block_on(task).unwrap();
            }
        })
    })
}

/// Each task makes eight objects, and clones them before and after it waits for a subtask that
/// clones them too. An idle worker steals either task.
pub fn hopping_tasks<F: Family<Ptr<Record>: Send>>() -> Timer<'static> {
    on_tokio(|times| async move {
        for _ in 0..times {
            let objects: [_; 8] = std::array::from_fn(|seed| F::new(Record::make(seed)));
            let lent = objects.clone();
            let subtask = tokio::spawn(async move { drop(black_box(lent.clone())) });
            tokio::task::yield_now().await;
            subtask.await.unwrap();
            black_box(objects.clone());
        }
    })
}

/// One thread makes the objects, and rayon's workers clone and read each.
pub fn parallel_clones<F: Family<Ptr<Record>: Sync>>() -> Timer<'static> {
    repeat(|| {
        let objects = Vec::from_iter((0..OBJECTS).map(|seed| F::new(Record::make(seed))));
        objects
            .par_iter()
            .map(|object| black_box(object.clone())[0])
            .sum::<u64>()
    })
}
