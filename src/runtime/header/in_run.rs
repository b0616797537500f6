//! The objects that a pool makes for itself, in blocks that it takes from the heap by size class.

use std::alloc::Layout;
use std::ptr::NonNull;

use super::layout::largest_value;
use super::{Counts, HeaderPtr, no_drop_class};
use crate::runtime::heap::{self, Class};
use crate::runtime::hooks::Origin;

impl HeaderPtr {
    /// Allocates a unique object, with room for any value for whose layout [`no_drop_class`] gives
    /// `class`. The caller writes the value.
    #[inline]
    pub(crate) fn allocate_no_drop(class: Class) -> Self {
        Self::allocate(
            Origin::INTERNAL,
            largest_value(class),
            Counts::unique(),
            false,
        )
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
    pub(crate) unsafe fn mark_escaped(self, value: Layout) {
        // SAFETY: an object that has such a class, and no mark before its header, starts with the
        // header and lies in a page of that class.
        unsafe {
            if let Some(class) = no_drop_class(value)
                && self.mark_if_tracked().is_none()
            {
                heap::mark_escaped(self.0.cast(), class);
            }
        }
    }
}
