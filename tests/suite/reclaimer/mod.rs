//! Pools that are drained on another thread.

// Sanitizers and emulators do not support `fork` in a process with threads.
#[cfg(all(
    unix,
    not(any(autorelease_asan, autorelease_tsan, autorelease_emulated))
))]
mod fork;
mod handover;
mod real_time;

use std::sync::mpsc;
use std::thread;

use autorelease::{DetachedPool, Reclaimer};

use crate::common::on_drop;

/// Holds the reclaimer up in a destructor until the result is dropped.
fn stall(reclaimer: &Reclaimer) -> mpsc::Sender<()> {
    let (resume, resumed) = mpsc::channel();
    let (arrive, arrived) = mpsc::channel();
    let resumed = std::sync::Mutex::new(resumed);
    let mut pool = DetachedPool::new();
    pool.alloc(on_drop(move || {
        arrive.send(()).unwrap();
        _ = resumed.lock().unwrap().recv();
    }));
    reclaimer.submit(&mut pool).unwrap();
    arrived.recv().unwrap();
    resume
}

/// Returns once the reclaimer has drained all that `pool` has had.
fn flush(reclaimer: &Reclaimer, pool: &mut DetachedPool) {
    let (done, wait) = mpsc::channel::<()>();
    submit_when_possible(reclaimer, pool);
    pool.alloc(done);
    submit_when_possible(reclaimer, pool);
    wait.recv().unwrap_err();
}

fn submit_when_possible(reclaimer: &Reclaimer, pool: &mut DetachedPool) {
    while reclaimer.submit(pool).is_err() {
        thread::yield_now();
    }
}
