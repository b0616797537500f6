//! The objects that a pool makes for itself, in blocks that it takes from the heap by size class.

use std::alloc::Layout;
use std::ptr::NonNull;

use super::{Counts, HeaderPtr, no_drop_class};
use crate::runtime::heap::{self, Class};

impl HeaderPtr {
    /// Allocates a unique object in a block of `class`. The caller writes the value.
    ///
    /// # Safety
    ///
    /// [`no_drop_class`] gave the class.
    #[inline(always)]
    pub(crate) unsafe fn allocate_in_class(class: Class) -> Self {
        let block = heap::alloc_small(class);
        // SAFETY: the block is new, and `no_drop_class` gave its class.
        unsafe { Self::write_unique(block) };
        Self(block.cast())
    }

    /// Writes the header of a unique object.
    ///
    /// # Safety
    ///
    /// The caller owns the block, whose class [`no_drop_class`] gave.
    #[inline(always)]
    pub(crate) unsafe fn write_unique(block: NonNull<u8>) {
        // SAFETY: such a block starts with its count word, which is all of its header.
        unsafe { block.cast().write(Counts::unique()) };
    }

    /// Tells the pool in whose run the object lies, if there is one, that it may have other handles.
    ///
    /// # Safety
    ///
    /// The object is alive, and `value` is its value's layout.
    #[inline(always)]
    pub(crate) unsafe fn note_escape(self, value: Layout) {
        // SAFETY: an object that has such a class, and no mark before its header, starts with the
        // header and lies in a page of that class.
        unsafe {
            if let Some(class) = no_drop_class(value)
                && self.mark_if_tracked().is_none()
            {
                heap::note_escape(self.0.cast(), class);
            }
        }
    }
}

// The heap remembers which runs have their headers written as "each block starts with a zero word".
const _: () = assert!(super::count::UNIQUE == 0);
