//! Hazard slots for readers that have no record in the domain: real-time threads and other
//! copies of the crate.
//!
//! A reader leases one for a single read, so a writer's work follows the reads that are under way.

use std::iter;
use std::ops::Deref;
use std::ptr;

use super::slot::HazardSlot;
use crate::runtime::sync::MODEL;
use crate::runtime::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use crate::runtime::sync::atomic::{AtomicPtr, AtomicU64};

const SLOTS: usize = if MODEL { 1 } else { u64::BITS as usize };

/// A block of hazard slots, and the blocks after it.
///
/// # Invariants
///
/// A slot whose bit is clear is empty. `next` is null or a box that is never freed.
#[repr(C, align(128))]
pub(super) struct SharedSlots {
    /// A bit for each slot that is leased.
    leased: AtomicU64,
    /// Added when a reader finds every slot leased at once.
    next: AtomicPtr<SharedSlots>,
    slots: [HazardSlot; SLOTS],
}

/// The right to fill one shared slot. The slot must be empty again when this is dropped.
pub(super) struct Lease<'a> {
    block: &'a SharedSlots,
    index: usize,
}

impl Default for SharedSlots {
    fn default() -> Self {
        Self {
            leased: AtomicU64::new(0),
            next: AtomicPtr::default(),
            slots: std::array::from_fn(|_| HazardSlot::default()),
        }
    }
}

impl SharedSlots {
    #[inline(always)]
    fn next(&self) -> Option<&Self> {
        // Pairs with the exchange in `grow`.
        let next = self.next.load(SeqCst);
        // SAFETY: by the invariant it is null or never freed.
        unsafe { next.as_ref() }
    }

    /// Takes an empty slot, without waiting.
    #[inline]
    pub(super) fn lease(&self) -> Lease<'_> {
        let mut block = self;
        // Guessing that none is leased saves a load.
        let mut leased = 0_u64;
        loop {
            let index = leased.trailing_ones() as usize;
            if index == SLOTS {
                (block, leased) = (block.next().unwrap_or_else(|| block.grow()), 0);
                continue;
            }
            // Acquires the slot from the last lessee. `SeqCst`, so that a writer that misses the
            // lease is seen by `protect`.
            match (block.leased).compare_exchange(leased, leased | 1 << index, SeqCst, Relaxed) {
                Ok(_) => return Lease { block, index },
                Err(now) => leased = now,
            }
        }
    }

    #[cold]
    fn grow(&self) -> &Self {
        let new = Box::into_raw(Box::default());
        // `SeqCst`, so that a writer that misses the block is seen by the first `protect` in it.
        if (self.next)
            .compare_exchange(ptr::null_mut(), new, SeqCst, SeqCst)
            .is_err()
        {
            // SAFETY: it is the box made above, which no other thread has seen.
            drop(unsafe { Box::from_raw(new) });
        }
        self.next().expect("this thread or another has added it")
    }

    #[inline(always)]
    pub(super) fn for_each_leased(&self, mut visit: impl FnMut(&HazardSlot)) {
        for block in iter::successors(Some(self), |block| block.next()) {
            // Pairs with the exchange in `lease`, and acquires from the end of a lease.
            let mut leased = block.leased.load(SeqCst);
            while leased != 0 {
                visit(&block.slots[leased.trailing_zeros() as usize % SLOTS]);
                leased &= leased - 1;
            }
        }
    }

    /// Ends every lease.
    ///
    /// # Safety
    ///
    /// No lessee will run again.
    pub(super) unsafe fn reset(&self) {
        // SAFETY: only the lessees could use these hazard pointers.
        self.for_each_leased(|slot| _ = unsafe { slot.withdraw() });
        for block in iter::successors(Some(self), |block| block.next()) {
            block.leased.store(0, Relaxed);
        }
    }
}

impl Deref for Lease<'_> {
    type Target = HazardSlot;

    #[inline(always)]
    fn deref(&self) -> &HazardSlot {
        &self.block.slots[self.index]
    }
}

impl Drop for Lease<'_> {
    #[inline]
    fn drop(&mut self) {
        // Releases the withdrawal to the next lessee, and to a writer that skips the slot.
        self.block.leased.fetch_and(!(1 << self.index), Release);
    }
}

#[cfg(all(test, not(autorelease_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_writer_visits_exactly_the_slots_that_are_leased() {
        // A static, because blocks are never freed.
        static SHARED: std::sync::LazyLock<SharedSlots> =
            std::sync::LazyLock::new(Default::default);
        let mut leases = Vec::from_iter((0..2 * SLOTS + 1).map(|_| SHARED.lease()));
        for kept in [leases.len(), SLOTS, 1, 0] {
            leases.drain(..leases.len() - kept);
            let mut visited = Vec::new();
            SHARED.for_each_leased(|slot| visited.push(ptr::from_ref(slot)));
            let leased = leases.iter().map(|lease| ptr::from_ref(&**lease));
            assert_eq!(visited, Vec::from_iter(leased));
        }
    }
}
