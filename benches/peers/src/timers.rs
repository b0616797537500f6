//! Ways to time a workload.

use std::hint::black_box;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// Runs a workload that many times, and returns how long that took.
pub type Timer<'a> = Box<dyn FnMut(u64) -> Duration + 'a>;

/// Lets the value's address escape, so that the value must really be made.
#[inline(always)]
pub fn look<T: ?Sized>(value: &T) {
    black_box(std::ptr::from_ref(value).cast::<u8>());
}

/// Times a loop that calls `work` and drops its result.
#[inline(always)]
pub fn time<R>(times: u64, mut work: impl FnMut() -> R) -> Duration {
    let start = Instant::now();
    for _ in 0..times {
        black_box(work());
    }
    start.elapsed()
}

/// Passing `&mut work` on would leave it to chance whether a side pays for a call.
#[expect(clippy::redundant_closure)]
pub fn repeat<'a, R>(mut work: impl FnMut() -> R + 'a) -> Timer<'a> {
    Box::new(move |times| {
        time(
            times,
            #[inline(always)]
            || work(),
        )
    })
}

/// Like [`time`], for work that is borrowed.
#[inline(always)]
#[expect(clippy::redundant_closure)]
pub fn time_shared<R>(times: u64, work: &impl Fn() -> R) -> Duration {
    time(
        times,
        #[inline(always)]
        || work(),
    )
}

/// Runs `measure` while `others` threads repeat `background`.
pub fn beside<R>(others: usize, background: impl Fn() + Sync, measure: impl FnOnce() -> R) -> R {
    let stop = AtomicBool::new(false);
    let started = Barrier::new(others + 1);
    std::thread::scope(|threads| {
        for _ in 0..others {
            threads.spawn(|| {
                started.wait();
                while !stop.load(Ordering::Relaxed) {
                    background();
                }
            });
        }
        started.wait();
        let result = measure();
        stop.store(true, Ordering::Relaxed);
        result
    })
}

/// Times `work` on one thread while `threads - 1` others do the same.
pub fn on_threads<'a, R>(threads: usize, work: impl Fn() -> R + Sync + 'a) -> Timer<'a> {
    Box::new(move |times| {
        beside(
            threads - 1,
            || drop(black_box(work())),
            || time_shared(times, &work),
        )
    })
}
