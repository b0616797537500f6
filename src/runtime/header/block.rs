//! Allocating an object's block, and freeing it once the value and every `Weak` are gone.

use std::alloc::Layout;

use super::layout::{BlockLayout, SavedLayout};
use super::{Counts, Header, HeaderPtr};
use crate::runtime::heap::Inlining;
use crate::runtime::hooks::{Origin, Record};
use crate::runtime::sync::model_free;
use crate::runtime::{heap, nounwind};

/// Refuses a length whose object would not fit in the address space.
#[cold]
#[track_caller]
pub(crate) fn too_large() -> ! {
    panic!("capacity overflow: the object would be larger than isize::MAX bytes")
}

impl HeaderPtr {
    /// Allocates a block with these counts, and room for a value that the caller writes.
    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn allocate(origin: Origin, value: Layout, counts: Counts, zeroed: bool) -> Self {
        Self::allocate_block(origin, BlockLayout::of(value), counts, zeroed)
    }

    #[inline(always)]
    pub(super) fn allocate_block(
        origin: Origin,
        block: BlockLayout,
        counts: Counts,
        zeroed: bool,
    ) -> Self {
        let Some(layout) = block.checked() else {
            too_large()
        };
        // SAFETY: by `BlockLayout`'s invariants, the size is a non-zero multiple of the alignment,
        // and there is aligned room for a header before the value's offset.
        unsafe {
            let header = Self::of(heap::alloc(layout, zeroed).add(block.offset()));
            let record = Record::born(origin, layout.size());
            header.0.write(Header { record, counts });
            header
        }
    }

    /// Allocates a block with one weak reference and no value.
    #[inline(always)]
    pub(crate) fn allocate_unborn(origin: Origin, value: Layout) -> Self {
        let header = Self::allocate(origin, value, Counts::unborn(), false);
        // If no value ever comes, the last `Weak` frees the block by this layout.
        // SAFETY: the block is new, and every block has aligned room for a saved layout there.
        unsafe { header.value().cast().write(SavedLayout::new(value)) };
        header
    }

    /// Gives up the implicit weak reference, which frees the block unless a `Weak` remains.
    /// `inlining` is passed on to [`heap::free`].
    ///
    /// # Safety
    ///
    /// The caller released the last strong reference, the value has been dropped or moved out,
    /// and the block was made for the layout `value`.
    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) unsafe fn deallocate(self, value: Layout, inlining: Inlining) {
        // SAFETY: the last release left the caller with the implicit weak reference, which keeps
        // the block allocated. If the object was unique, nothing else refers to the block.
        unsafe {
            self.record().as_ref().died();
            if self.counts().died_unique() {
                self.free(BlockLayout::of(value), inlining);
            } else {
                std::hint::cold_path();
                self.leave_to_weaks(SavedLayout::new(value));
            }
        }
    }

    /// [`HeaderPtr::deallocate`] for a drop guard. A call this small lets the guard stay in
    /// registers.
    ///
    /// # Safety
    ///
    /// The preconditions are those of [`HeaderPtr::deallocate`].
    #[cold]
    #[inline(never)]
    pub(crate) unsafe fn deallocate_after_panic(self, value: Layout) {
        // SAFETY: the caller released the last strong reference, and the value is gone.
        unsafe { self.deallocate(value, Inlining::Least) };
    }

    nounwind! {
        /// Deallocates an object that may have `Weak`s.
        ///
        /// # Safety
        ///
        /// The preconditions are those of [`HeaderPtr::deallocate`].
        #[inline(never)]
        pub(super) unsafe fn leave_to_weaks(self, value: SavedLayout) {
            // SAFETY: the implicit weak reference keeps the block until it is given up here. The
            // value is gone, and every block has aligned room for a saved layout in its place.
            unsafe {
                self.value().cast().write(value);
                if self.counts().release_implicit_weak() {
                    self.free_with_saved_layout(BlockLayout::of);
                }
            }
        }
    }

    /// # Safety
    ///
    /// The caller gives up a weak reference.
    #[inline]
    pub(crate) unsafe fn release_weak(self) {
        // SAFETY: the reference keeps the block up to the decrement. If it was the last, then the
        // layout was saved, by `leave_to_weaks` or by `allocate_unborn`.
        unsafe {
            if self.counts().release_weak() {
                self.free_with_saved_layout(BlockLayout::of);
            }
        }
    }

    /// # Safety
    ///
    /// Nothing else refers to the block, the value's layout has been saved, and `block_for` gives
    /// the block's layout from it.
    #[inline(never)]
    pub(super) unsafe fn free_with_saved_layout(
        self,
        block_for: impl FnOnce(Layout) -> BlockLayout,
    ) {
        // SAFETY: the block is still allocated, has a saved layout in the value's place, and is
        // the caller's alone to free.
        unsafe {
            let value = self.value().cast::<SavedLayout>().read().get();
            self.free(block_for(value), Inlining::Most);
        }
    }

    /// # Safety
    ///
    /// Nothing else refers to the block, which was allocated with this layout.
    #[inline(always)]
    unsafe fn free(self, block: BlockLayout, inlining: Inlining) {
        // SAFETY: these are the address and the layout that `allocate_block` got from the heap.
        unsafe {
            // `Counts` is a transparent wrapper of that atomic.
            model_free((&raw mut (*self.0.as_ptr()).counts).cast());
            let start = self.value().sub(block.offset());
            if !Record::quarantine(self.record(), start, block.unchecked()) {
                heap::free(start, block.unchecked(), inlining);
            }
        }
    }
}
