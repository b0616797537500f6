//! How long a collection stops the thread that runs it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use autorelease::{OptionSlot, Retained, collect, trace_fields, with_pool};
use peers::Suite;

use super::{Shared, build};

const LIVE: usize = 1_000_000;
/// Enough to make several times as much garbage as there are live objects.
const DRAINS: usize = 1_000_000;
const CYCLES_A_DRAIN: usize = 8;

static FREED: AtomicUsize = AtomicUsize::new(0);

struct Garbage(OptionSlot<Garbage>);
trace_fields!(Garbage { 0 });

impl Drop for Garbage {
    fn drop(&mut self) {
        FREED.store(FREED.load(Relaxed) + 1, Relaxed);
    }
}

/// Makes a little garbage in a pool. Returns how long the drain took, if it freed any.
fn drain_that_collects() -> Option<Duration> {
    let (freed, start) = with_pool(|| {
        for _ in 0..CYCLES_A_DRAIN {
            let node = Retained::tracked(Garbage(OptionSlot::empty()));
            node.0.set(Some(node.clone()));
        }
        (FREED.load(Relaxed), Instant::now())
    });
    let pause = start.elapsed();
    (FREED.load(Relaxed) > freed).then_some(pause)
}

pub fn measure(suite: &mut Suite) {
    suite.uncounted_section("Pauses, with a million tracked objects");
    if !suite.selects("") {
        return;
    }
    let live = build::<Retained<Shared>>("tree", LIVE);
    // This leaves the drains nothing to do but what the trickle causes.
    collect::now();
    let mut pauses = Vec::from_iter((0..DRAINS).filter_map(|_| drain_that_collects()));
    assert!(!pauses.is_empty(), "no drain collected anything");
    pauses.sort();
    for (name, percent) in [("median", 50), ("99th percentile", 99), ("worst", 100)] {
        let work = format!("a drain that collects a trickle of garbage: {name}");
        suite.record(&work, pauses[(pauses.len() * percent).div_ceil(100) - 1]);
    }
    suite.record("collect::now(), all live", collect::now().pause);
    drop(live);
    suite.record("collect::now(), all garbage", collect::now().pause);
}
