//! Tells those who bring a worker work whether it has to be woken.

#![forbid(unsafe_code)]

use crate::runtime::sync::atomic::AtomicU32;
use crate::runtime::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const LOWERED: u32 = 0;
const RAISED: u32 = 1;
const ASLEEP: u32 = 2;

#[derive(Debug, Default)]
pub(crate) struct WakeFlag(AtomicU32);

impl WakeFlag {
    /// Call it after queueing work. Returns whether the worker must be woken.
    #[inline]
    pub(crate) fn raise(&self) -> bool {
        // Releases the work to the swap in `lower`.
        self.0.swap(RAISED, Release) == ASLEEP
    }

    /// The worker calls it before it looks for work.
    pub(crate) fn lower(&self) {
        // Acquires the work from the swap in `raise`.
        self.0.swap(LOWERED, Acquire);
    }

    /// The worker calls it when it has found none.
    pub(crate) fn sleep_unless_raised(&self, sleep: impl FnOnce()) {
        if self
            .0
            .compare_exchange(LOWERED, ASLEEP, Relaxed, Relaxed)
            .is_ok()
        {
            sleep();
        }
    }
}
