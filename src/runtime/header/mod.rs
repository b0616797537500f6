//! An object's header: where it lies in the object's block, and the reference counts in it.
//!
//! ```text
//! block                                  handles point here
//! v                                      v
//! +---------+------+--------+------------+------------------------+---------+
//! | padding | mark | record | count word | value, 8 bytes or more | padding |
//! +---------+------+--------+------------+------------------------+---------+
//!                  '------ header -------'
//! ```
//!
//! The header ends where the value starts, so finding it takes neither the value's alignment nor
//! a live value. Only an object that the cycle collector tracks has a [`Mark`], and the
//! [`Record`] is empty unless `diagnostics` is on. Most blocks are a count word and a value.
//!
//! # Terms
//!
//! - A *block* is the memory of one object, as the heap gave it.
//! - A *strong reference* keeps the value alive. A `Retained` owns one, as does a pool's entry.
//! - A *weak reference* keeps the block allocated. A `Weak` owns one. As in `Arc`, the strong
//!   references together own one more, the *implicit* weak reference, which keeps the block while
//!   the value is dropped.
//! - An object is *unique* if it has one strong reference and only the implicit weak one.
//! - To *deallocate* is to give up the implicit weak reference once the value is gone. That frees
//!   the block, unless a `Weak` remains. The value's layout is then *saved* in the value's place,
//!   for the last `Weak` to free the block by.
//!
//! | File | Job |
//! | --- | --- |
//! | [`count`] | The count word, and the atomic operations on it |
//! | [`bias`] | Counting without atomic instructions on the thread that made the object |
//! | [`layout`] | A block's size, and the value's offset in it |
//! | [`block`] | Allocating a block, and freeing it |
//! | [`no_drop`] | Releasing an object that has no drop glue, by its size class alone |
//! | [`in_run`] | The objects that a pool makes for itself |
//! | [`tracked`], [`mark`] | The additions for the cycle collector |

#[cfg_attr(not(feature = "biased"), path = "bias/off.rs")]
pub(crate) mod bias;
mod block;
mod count;
mod in_run;
mod layout;
mod mark;
mod no_drop;
mod tracked;

use std::ptr::NonNull;

use crate::runtime::hooks::Record;
pub(crate) use block::too_large;
pub(crate) use count::Counts;
pub(crate) use layout::no_drop_class;
pub(crate) use mark::Mark;

#[repr(C)]
struct Header {
    record: Record,
    counts: Counts,
}

/// The address of an object's header, whatever the value's type. It owns no reference, so the
/// block may have been freed.
///
/// # Invariants
///
/// It was derived from a block's pointer, and may reach the whole block while that is allocated.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(transparent)]
pub(crate) struct HeaderPtr(NonNull<Header>);

impl HeaderPtr {
    /// # Safety
    ///
    /// `value` is the value's address in an allocated block, and may reach the whole block.
    #[inline(always)]
    pub(crate) unsafe fn of<T: ?Sized>(value: NonNull<T>) -> Self {
        // SAFETY: the header lies in the same block, and ends where the value starts.
        Self(unsafe { value.cast::<Header>().sub(1) })
    }

    #[inline(always)]
    pub(crate) fn as_ptr(self) -> *mut () {
        self.0.as_ptr().cast()
    }

    /// # Safety
    ///
    /// `pointer` came from [`HeaderPtr::as_ptr`].
    #[inline(always)]
    pub(crate) unsafe fn from_ptr(pointer: *mut ()) -> Self {
        // SAFETY: `as_ptr` took it from a `NonNull`.
        Self(unsafe { NonNull::new_unchecked(pointer.cast()) })
    }

    #[inline(always)]
    pub(crate) fn value(self) -> NonNull<u8> {
        // SAFETY: the value's address is or was inside a block, so it is not zero.
        unsafe { NonNull::new_unchecked(self.0.as_ptr().wrapping_add(1).cast()) }
    }

    /// # Safety
    ///
    /// The block stays allocated for as long as the result is used.
    #[inline(always)]
    pub(crate) unsafe fn counts<'a>(self) -> &'a Counts {
        // SAFETY: an allocated block has an initialised header. Only the count word is borrowed,
        // so the value may be dead, or lent for writing.
        unsafe { &(*self.0.as_ptr()).counts }
    }

    #[inline(always)]
    pub(crate) fn record(self) -> NonNull<Record> {
        self.0.cast()
    }

    /// Adds a strong reference.
    ///
    /// # Safety
    ///
    /// The value is alive throughout the call.
    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) unsafe fn retain(self) {
        // SAFETY: the block of a live value is allocated.
        unsafe {
            // A tracked object is never biased.
            if self.counts().retain() {
                self.barrier();
            }
        }
    }

    /// Adds a strong reference, unless the value is dead or a collection has condemned it.
    ///
    /// # Safety
    ///
    /// The caller owns a weak reference.
    #[inline(always)]
    pub(crate) unsafe fn upgrade(self) -> bool {
        // SAFETY: the caller owns a weak reference, which keeps the block allocated.
        unsafe {
            let counts = self.counts();
            match self.mark_if_tracked() {
                Some(mark) => mark.admit(|| counts.upgrade()),
                None => counts.upgrade(),
            }
        }
    }

    /// Ends the object's bias, so that no later retain or release of it waits for another thread.
    ///
    /// # Safety
    ///
    /// The caller owns a strong reference, and has not lent it to another thread.
    #[inline(always)]
    pub(crate) unsafe fn share(self) {
        // SAFETY: the caller's reference keeps the block allocated, and no other thread uses it.
        unsafe { bias::share_owned(self.counts()) };
    }

    /// Gives up a strong reference that is not the last.
    ///
    /// # Safety
    ///
    /// The caller gives up a strong reference, and has another that outlasts the call.
    #[inline]
    pub(crate) unsafe fn release_extra(self) {
        // SAFETY: the caller gives up one reference, and its other keeps the block allocated.
        let last = unsafe { self.counts().release() };
        debug_assert!(!last);
    }
}
