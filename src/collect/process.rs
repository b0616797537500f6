//! What `fork` and unloading a library do to the collector.
//!
//! A child that was copied in the middle of another thread's scan would inherit its marks and its
//! frozen cells for ever. So `fork` waits for the scans under way, and new ones wait for `fork`. It
//! does not wait for destructors: by then the survivors are back in the generations.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{local, shared};
use crate::runtime::header::Mark;
use crate::runtime::process::Fork;
use crate::runtime::sync::Backoff;
use crate::runtime::thread;

/// Three counts of threads, in fields of 21 bits.
static GATE: shared::Padded<AtomicU64> = shared::Padded(AtomicU64::new(0));
/// One thread that is scanning.
const SCANNING: u64 = 1;
/// One thread that is forking from inside its scan. No `fork` waits for it, or two would deadlock.
const BOTH: u64 = 1 << 21;
/// One thread that is forking.
const FORKING: u64 = 1 << 42;

fn count(gate: u64, field: u64) -> u64 {
    gate / field % (1 << 21)
}

/// While this exists, its thread is scanning.
pub(super) struct Scanning(());

impl Scanning {
    pub(super) fn begin() -> Self {
        let mut backoff = Backoff::default();
        let enter = |gate| (gate < FORKING).then_some(gate + SCANNING);
        // Acquire keeps the scan's writes after the update that `at_fork` reads.
        while GATE.0.try_update(Acquire, Relaxed, enter).is_err() {
            backoff.wait();
        }
        local::with(|state| state.scanning.set(true));
        Self(())
    }
}

impl Drop for Scanning {
    fn drop(&mut self) {
        local::with(|state| state.scanning.set(false));
        // Releases the scan's writes to the load in `at_fork`.
        GATE.0.fetch_sub(SCANNING, Release);
    }
}

/// # Safety
///
/// Each `Parent` or `Child` call follows one `Prepare` call on the same thread.
pub(crate) unsafe fn at_fork(moment: Fork) {
    // SAFETY: nothing is written, so the shared empty state will do, and the borrow ends here.
    let state = &unsafe { thread::current_or_empty() }.collector;
    let (scanning, ticket) = (state.scanning.get(), state.ticket.get());
    let own = FORKING + if scanning { BOTH } else { 0 };
    if moment == Fork::Prepare {
        GATE.0.fetch_add(own, Relaxed);
        let mut backoff = Backoff::default();
        let is_clear = |gate| count(gate, SCANNING) == count(gate, BOTH);
        // Acquires from the end of each scan.
        while !is_clear(GATE.0.load(Acquire)) {
            backoff.wait();
        }
    }
    let (registry, nurseries, orphans) = shared::locks();
    // SAFETY: the caller pairs the calls, and each is passed on to every lock.
    unsafe {
        registry.at_fork(moment);
        nurseries.for_each(|nursery| nursery.at_fork(moment));
        orphans.at_fork(moment);
    }
    match moment {
        Fork::Prepare => {}
        Fork::Parent => _ = GATE.0.fetch_sub(own, Relaxed),
        Fork::Child => {
            let own_scans = u64::from(scanning);
            if count(GATE.0.swap(own_scans * SCANNING, Relaxed), SCANNING) != own_scans {
                Mark::forget_scans();
            }
            shared::forget_other_collections(ticket);
        }
    }
}

/// Frees the blocks of dead objects. Those that are alive stay valid, and are never collected.
pub(crate) fn before_unload() {
    shared::clear();
}
