//! Pools that are drained on another thread.

mod handover;
mod real_time;

use std::thread;

use autorelease::{DetachedPool, Reclaimer};

fn submit_when_possible(reclaimer: &Reclaimer, pool: &mut DetachedPool) {
    while reclaimer.submit(pool).is_err() {
        thread::yield_now();
    }
}
