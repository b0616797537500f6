//! Tells those who bring a worker work whether it has to be woken.

use crate::runtime::sync::atomic::AtomicU32;
use crate::runtime::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const QUIET: u32 = 0;
const RUNG: u32 = 1;
const ASLEEP: u32 = 2;

#[derive(Debug, Default)]
pub(crate) struct WakeFlag(AtomicU32);

impl WakeFlag {
    /// Call it after queueing work. Returns whether the worker must be woken.
    #[inline]
    pub(crate) fn ring(&self) -> bool {
        // Releases the work to the swap in `answer`.
        self.0.swap(RUNG, Release) == ASLEEP
    }

    /// The worker calls it before it looks for work.
    pub(crate) fn answer(&self) {
        self.0.swap(QUIET, Acquire);
    }

    /// The worker calls it when it has found none.
    pub(crate) fn sleep_unless_rung(&self, sleep: impl FnOnce()) {
        if self
            .0
            .compare_exchange(QUIET, ASLEEP, Relaxed, Relaxed)
            .is_ok()
        {
            sleep();
        }
    }
}
