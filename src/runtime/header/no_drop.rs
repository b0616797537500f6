//! Releasing an object that has no drop glue, by its size class alone.
//!
//! A pool's entry for such an object needs no function pointer. [`no_drop_class`] says which
//! layouts qualify: those whose block starts with the count word.
//!
//! [`no_drop_class`]: super::no_drop_class

use super::HeaderPtr;
use super::layout::{SavedLayout, largest_value};
use crate::runtime::heap::{self, Class};

impl HeaderPtr {
    /// Releases the object if that takes no call, and returns whether it did.
    ///
    /// # Safety
    ///
    /// The preconditions are those of [`HeaderPtr::release_no_drop`], but the caller keeps its
    /// reference if this returns false.
    #[inline(always)]
    pub(crate) unsafe fn try_release_no_drop(self, class: Class) -> bool {
        // SAFETY: the caller's reference keeps the block. If it is unique, nothing else refers to
        // the block, which is of this class and starts with the header.
        unsafe { self.counts().is_unique() && heap::try_free_small(self.0.cast(), class) }
    }

    /// # Safety
    ///
    /// The caller gives up a strong reference to an object that has no drop glue, and
    /// [`no_drop_class`](super::no_drop_class) gave `class` for its layout.
    #[inline(always)]
    pub(crate) unsafe fn release_no_drop(self, class: Class) {
        // SAFETY: the caller's reference keeps the block up to the decrement, and after the last
        // one the implicit weak reference does. The block starts with the header, and the largest
        // value of its class leads back to that class.
        unsafe {
            if !self.counts().release() {
                return;
            }
            if self.counts().died_unique() {
                heap::free_small(self.0.cast(), class);
            } else {
                self.leave_to_weaks(SavedLayout::new(largest_value(class)));
            }
        }
    }
}
