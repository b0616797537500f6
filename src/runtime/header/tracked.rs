//! The header of an object that the cycle collector tracks.

use std::ptr::NonNull;

use super::{HeaderPtr, Mark};
#[cfg(feature = "collect")]
use {
    super::count::{ABANDONED, TRACKED, unpack},
    super::{Counts, layout::BlockLayout},
    crate::runtime::hooks::Origin,
    crate::runtime::sync::atomic::{AtomicU64, Ordering},
    std::alloc::Layout,
};

impl HeaderPtr {
    /// Tells a collection that is watching the object that it is in use.
    ///
    /// # Safety
    ///
    /// The block is allocated throughout.
    #[inline(always)]
    pub(crate) unsafe fn touch(self) {
        // SAFETY: the caller's duty.
        if let Some(mark) = unsafe { self.mark_if_tracked() } {
            std::hint::cold_path();
            mark.touch();
        }
    }

    /// # Safety
    ///
    /// The block stays allocated for as long as the result is used.
    #[inline(always)]
    pub(crate) unsafe fn mark_if_tracked<'a>(self) -> Option<&'a Mark> {
        // SAFETY: the caller's duty, and the check.
        unsafe { self.counts().is_tracked().then(|| self.mark()) }
    }

    /// # Safety
    ///
    /// The object is tracked, and the block stays allocated for as long as the result is used.
    #[inline(always)]
    pub(crate) unsafe fn mark<'a>(self) -> &'a Mark {
        // SAFETY: a tracked block has a mark there.
        unsafe { self.mark_ptr().as_ref() }
    }

    /// # Safety
    ///
    /// The block has the shape of a tracked object.
    #[inline(always)]
    unsafe fn mark_ptr(self) -> NonNull<Mark> {
        // SAFETY: that shape has aligned room for a mark before the prefix.
        unsafe { self.0.cast::<Mark>().sub(1) }
    }
}

#[cfg(feature = "collect")]
impl HeaderPtr {
    /// Allocates a block with one strong count, which only [`HeaderPtr::free_tracked`] frees.
    #[inline(always)]
    pub(crate) fn allocate_tracked(origin: Origin, value: Layout) -> Self {
        let head = Self::allocate_block(
            origin,
            BlockLayout::of_tracked(value),
            Counts::tracked(),
            false,
        );
        // SAFETY: the block is new, and has that shape.
        unsafe { head.mark_ptr().write(Mark::default()) };
        head
    }

    /// # Safety
    ///
    /// The object is tracked and abandoned, and the caller gives up the registry's hold.
    #[inline]
    pub(crate) unsafe fn free_tracked(self) {
        // SAFETY: with the registry's hold in place, the value's end saved its layout.
        unsafe { self.free_with_saved_layout(BlockLayout::of_tracked) };
    }
}

#[cfg(feature = "collect")]
impl Counts {
    /// One strong handle, and the registry's weak hold, which keeps it from ever being unique.
    #[inline]
    pub(crate) fn tracked() -> Self {
        Self(AtomicU64::new(u64::from(TRACKED) + 1))
    }

    /// Adds a strong handle unless there is none, and returns how many there were.
    #[inline]
    pub(crate) fn hold(&self) -> u32 {
        // Acquires from the decrements in `release`, and releases the watch to `is_tracked`.
        self.add_if_alive(Ordering::AcqRel)
            .map_or(0, |word| unpack(word).0)
    }

    /// Whether the registry's hold is all that is left.
    #[inline]
    pub(crate) fn is_abandoned(&self) -> bool {
        // Acquires from `release_weak` and `release_implicit_weak`.
        self.0.load(Ordering::Acquire) == ABANDONED
    }
}
