//! Counts the scans that are under way, so that an unlinked record is freed only after them.
//!
//! This is the scheme of Linux's sleepable RCU. A scan adds itself to the counter of the current
//! *phase*. Once both phases' counters have been seen at zero, every scan that began before is
//! over. Turning new scans to the other phase lets a counter reach zero however busy writers are.

use crate::runtime::sync::atomic::AtomicUsize;
use crate::runtime::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use crate::runtime::sync::{MODEL, model_seq_cst};

/// Writers of different objects mostly count on different cache lines.
const STRIPES: usize = if MODEL { 1 } else { 7 };

#[derive(Default)]
pub(super) struct Scans {
    /// 0 or 1. A scan that sees a stale value is still counted.
    phase: AtomicUsize,
    stripes: [Stripe; STRIPES],
}

#[derive(Default)]
#[repr(align(128))]
struct Stripe([AtomicUsize; 2]);

/// A scan that is under way.
pub(super) struct Scan<'a>(&'a AtomicUsize);

impl Scans {
    /// Until the result is dropped, no record that is linked now or later is freed.
    #[inline]
    pub(super) fn begin(&self, address: usize) -> Scan<'_> {
        let counter = &self.stripes[address % STRIPES].0[self.phase.load(Relaxed) % 2];
        // Pairs with the loads in `try_advance`: either they see this, or the scan sees the unlink.
        counter.fetch_add(1, SeqCst);
        model_seq_cst();
        Scan(counter)
    }

    /// Turns to the other phase, if no scan is counted there. A record that was unlinked before
    /// two such turns, made by one thread at a time, is out of every scan's reach.
    pub(super) fn try_advance(&self) -> bool {
        let other = 1 - self.phase.load(Relaxed);
        model_seq_cst();
        // Pairs with the increment in `begin`, and acquires from the end of each scan.
        let idle = (self.stripes.iter()).all(|stripe| stripe.0[other].load(SeqCst) == 0);
        if idle {
            self.phase.store(other, Relaxed);
        }
        idle
    }

    /// Forgets the scans of threads that a forked child does not have.
    ///
    /// # Safety
    ///
    /// None of the scans that are counted will go on.
    pub(super) unsafe fn reset(&self) {
        let counters = self.stripes.iter().flat_map(|stripe| &stripe.0);
        counters.for_each(|counter| counter.store(0, Relaxed));
    }
}

impl Drop for Scan<'_> {
    #[inline]
    fn drop(&mut self) {
        // Releases the scan's loads to `try_advance`.
        self.0.fetch_sub(1, Release);
    }
}
