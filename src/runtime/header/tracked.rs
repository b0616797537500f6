//! The header of an object that the cycle collector tracks.
//!
//! Such an object has a [`Mark`] before its header, and a weak count that starts from `TRACKED`.
//! The collector owns one weak reference, so the object is never unique, and its last release
//! always takes the slow path. Once that reference is the only one left, the object is *abandoned*,
//! and the collector frees the block.

use std::ptr::{self, NonNull};

use super::count::ABANDONED;
use super::{Counts, Header, HeaderPtr, Mark, mark};
#[cfg(feature = "collect")]
use {
    super::count::{DEAD, STRONG, TRACKED},
    super::layout::{BlockLayout, SavedLayout},
    crate::runtime::hooks::Origin,
    crate::runtime::sync::atomic::{AtomicU64, Ordering},
    std::alloc::Layout,
};

impl HeaderPtr {
    /// The collector's barrier: tells a scan that includes the object that it is in use. Call it
    /// after the read-modify-write by which this thread gained a way to the object.
    ///
    /// # Safety
    ///
    /// The block is allocated throughout.
    #[inline(always)]
    pub(crate) unsafe fn barrier(self) {
        // SAFETY: the block is allocated until this returns, and the mark is not used after that.
        if let Some(mark) = unsafe { self.mark_if_tracked() } {
            std::hint::cold_path();
            mark.barrier();
        }
    }

    /// # Safety
    ///
    /// The block stays allocated for as long as the result is used.
    #[inline(always)]
    pub(crate) unsafe fn mark_if_tracked<'a>(self) -> Option<&'a Mark> {
        // SAFETY: the block is allocated, and its count word says whether it has a mark.
        unsafe { self.counts().is_tracked().then(|| self.mark()) }
    }

    /// # Safety
    ///
    /// The object is tracked, and the block stays allocated for as long as the result is used.
    #[inline(always)]
    pub(crate) unsafe fn mark<'a>(self) -> &'a Mark {
        // SAFETY: `allocate_tracked` wrote a mark just before the header.
        unsafe { self.0.cast::<Mark>().sub(1).as_ref() }
    }
}

/// Whether this thread may wait for a scan. One that is scanning, and so is inside a `Trace` or a
/// guard's destructor, might be waiting for itself.
fn may_wait() -> bool {
    #[cfg(feature = "collect")]
    if crate::runtime::thread::with(|local| local.collector.is_scanning()) {
        return false;
    }
    !mark::scans_are_lost()
}

impl Counts {
    /// # Safety
    ///
    /// The object is tracked.
    #[inline(always)]
    unsafe fn mark(&self) -> &Mark {
        let header = ptr::from_ref(self).addr() - std::mem::offset_of!(Header, counts);
        // SAFETY: a tracked word lies in a header, in a block whose provenance `allocate_tracked`
        // exposed. The block is allocated for as long as the word is borrowed.
        unsafe {
            HeaderPtr(NonNull::new_unchecked(ptr::with_exposed_provenance_mut(
                header,
            )))
            .mark()
        }
    }

    /// Finishes the last release, which left `word`. It waits for a scan that is reading the
    /// value, and returns whether the value is the caller's to drop.
    ///
    /// # Safety
    ///
    /// `word` was loaded from this count word, and has no strong reference.
    #[inline(always)]
    pub(super) unsafe fn claim_value(&self, word: u64) -> bool {
        let tracked = cfg!(feature = "collect") && word >= ABANDONED;
        // SAFETY: among dead words, those from `ABANDONED` up are the tracked ones.
        !tracked || unsafe { self.mark() }.after_last_release(may_wait)
    }

    /// Runs `release`, which gives up the caller's reference if it is the last, and then waits for
    /// a scan that is reading the value. If this thread may not wait, it keeps the reference.
    #[inline(always)]
    pub(super) fn release_to_take(&self, release: impl FnOnce() -> bool) -> bool {
        if !self.is_tracked() {
            return release();
        }
        std::hint::cold_path();
        // SAFETY: the object is tracked.
        let mark = unsafe { self.mark() };
        // A scan that pins the object after this test cannot be waiting for this thread's scan:
        // each would have had to test before the other pinned.
        (!mark.is_pinned() || may_wait()) && release() && mark.after_last_release(|| true)
    }
}

#[cfg(feature = "collect")]
impl HeaderPtr {
    /// Allocates a block that only [`HeaderPtr::free_tracked`] frees. Besides the collector's weak
    /// reference it has a strong one if it is `born`, and else another weak one.
    #[inline(always)]
    pub(crate) fn allocate_tracked(origin: Origin, value: Layout, born: bool) -> Self {
        let word = ABANDONED + 1;
        let counts = Counts(AtomicU64::new(if born {
            word.wrapping_add(STRONG)
        } else {
            word
        }));
        let header = Self::allocate_block(origin, BlockLayout::of_tracked(value), counts, false);
        header.0.expose_provenance();
        // SAFETY: the block is new. It has aligned room for a mark before the header, and for a
        // saved layout in the value's place, which it is freed by if no value ever comes.
        unsafe {
            header.0.cast::<Mark>().sub(1).write(Mark::default());
            if !born {
                header.value().cast().write(SavedLayout::new(value));
            }
        }
        header
    }

    /// # Safety
    ///
    /// The object is abandoned, and the caller gives up the collector's weak reference.
    #[inline]
    pub(crate) unsafe fn free_tracked(self) {
        // SAFETY: nothing else refers to the block. The object was never unique, so its layout
        // was saved, by `leave_to_weaks` or by `allocate_tracked`.
        unsafe { self.free_with_saved_layout(BlockLayout::of_tracked) };
    }
}

#[cfg(feature = "collect")]
impl Counts {
    /// The strong count of a tracked object.
    #[inline]
    pub(crate) fn tracked_strong(&self) -> u32 {
        // Acquires the value from `bring_to_life`, and the barrier's reports from `release`.
        (self.0.load(Ordering::Acquire).wrapping_add(STRONG) / STRONG) as u32
    }

    /// Whether a tracked object has a strong reference.
    #[inline]
    pub(crate) fn is_alive(&self) -> bool {
        self.0.load(Ordering::Relaxed) < DEAD
    }

    /// Whether a tracked object has a `Weak`, if it is alive.
    #[inline]
    pub(crate) fn has_weak(&self) -> bool {
        // Acquires from `release_weak`, and so the report of an upgrade that came before it.
        self.0.load(Ordering::Acquire).wrapping_add(STRONG) % STRONG != u64::from(TRACKED) + 1
    }

    /// Gives up `count` strong references if there is no other reference but the collector's, and
    /// returns true: the caller then owns the value. If there is, it gives up all but one.
    ///
    /// # Safety
    ///
    /// The caller owns that many, at least one. It owns the object's entry, and has not pinned it.
    #[inline]
    pub(crate) unsafe fn release_many(&self, count: u32) -> bool {
        let extra = u64::from(count - 1) * STRONG;
        // Acquires from the decrements in `release` and `release_weak`.
        let sole = self.0.load(Ordering::Acquire) == u64::from(TRACKED) + 1 + extra;
        if sole {
            // No other thread can reach the word, so this takes no read-modify-write.
            self.0.store(ABANDONED + 1, Ordering::Relaxed);
        } else if extra != 0 {
            // Relaxed: the release of the remaining reference follows.
            self.0.fetch_sub(extra, Ordering::Relaxed);
        }
        sole
    }

    /// Whether the collector's weak reference is all that is left.
    #[inline]
    pub(crate) fn is_abandoned(&self) -> bool {
        // Acquires from `release_weak` and `release_implicit_weak`.
        self.0.load(Ordering::Acquire) == ABANDONED
    }
}
