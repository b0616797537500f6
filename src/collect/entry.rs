//! The collector's references to tracked objects.

use std::alloc::Layout;
use std::borrow::Borrow;
use std::ptr::NonNull;

use super::Trace;
use crate::Retained;
use crate::runtime::header::{Counts, HeaderPtr, Mark};
use crate::runtime::hooks::Origin;

/// A tracked object, alive or dead. Dropping the entry frees the block of an abandoned object.
/// Any other object stays valid, but is never collected, and its block is never freed.
///
/// # Invariants
///
/// - It owns the collector's weak reference, so the block is allocated and has a mark.
/// - Unless it is inside an [`Orphan`], this thread may use and drop the value.
pub(super) struct Entry(NonNull<dyn Trace>);

impl Entry {
    #[inline(always)]
    pub(super) fn new<T: Trace>(origin: Origin, value: T) -> (Retained<T>, Self) {
        let header = HeaderPtr::allocate_tracked(origin, Layout::new::<T>(), true);
        let place = header.value().cast();
        // SAFETY: the block was made for a `T`, with the handle's reference and the entry's.
        unsafe {
            place.write(value);
            (Retained::from_value_ptr(place), Self(place))
        }
    }

    /// An object with no value yet. The header comes with one weak reference.
    #[inline]
    pub(super) fn unborn<T: Trace>(origin: Origin) -> (HeaderPtr, Self) {
        let header = HeaderPtr::allocate_tracked(origin, Layout::new::<T>(), false);
        (header, Self(header.value().cast::<T>()))
    }

    #[inline(always)]
    pub(super) fn value_ptr(&self) -> NonNull<dyn Trace> {
        self.0
    }

    #[inline(always)]
    pub(super) fn header(&self) -> HeaderPtr {
        // SAFETY: the entry's weak reference keeps the block allocated.
        unsafe { HeaderPtr::of(self.0) }
    }

    #[inline(always)]
    pub(super) fn mark(&self) -> &Mark {
        // SAFETY: the entry's weak reference keeps the block, which is a tracked object's.
        unsafe { self.header().mark() }
    }

    #[inline(always)]
    pub(super) fn counts(&self) -> &Counts {
        // SAFETY: the entry's weak reference keeps the block allocated.
        unsafe { self.header().counts() }
    }

    #[inline(always)]
    pub(super) fn is_alive(&self) -> bool {
        self.counts().is_alive()
    }

    /// Whether the object has no handle left, strong or weak.
    #[inline(always)]
    pub(super) fn is_abandoned(&self) -> bool {
        self.counts().is_abandoned()
    }

    /// Tells the object its position in the batch, by which a scan recognises handles to it.
    #[inline(always)]
    pub(super) fn set_index(&self, index: usize) {
        self.mark().set_index(index as u32);
    }

    /// Releases the handles that the trial adopted, which may run the object's destructor.
    ///
    /// # Safety
    ///
    /// The last trial condemned the object, and neither this nor `set_index` has been called since.
    #[inline]
    pub(super) unsafe fn release_adopted(&mut self) {
        let adopted = self.mark().index() as u32;
        if adopted == 0 {
            return;
        }
        // SAFETY: `unpin` left in the index how many strong references the entry's owner has, and
        // this thread may drop the value.
        unsafe {
            if self.counts().release_many(adopted) {
                Retained::destroy(self.0);
            } else {
                drop(Retained::from_value_ptr(self.0));
            }
        }
    }

    /// Lets garbage that has outlived the destructors upgrade again.
    pub(super) fn unmark(&self) {
        self.mark().unmark();
    }
}

impl Drop for Entry {
    #[inline]
    fn drop(&mut self) {
        if self.is_abandoned() {
            // SAFETY: the entry's weak reference is the only one, and ends here.
            unsafe { self.header().free_tracked() };
        }
    }
}

/// The entry of an object that any thread may collect.
#[repr(transparent)]
pub(super) struct SharedEntry(Entry);

// SAFETY: the value is `Send` and `Sync`, as `new` requires.
unsafe impl Send for SharedEntry {}

impl SharedEntry {
    /// # Safety
    ///
    /// The value's type is `Send` and `Sync`.
    #[inline(always)]
    pub(super) unsafe fn new(entry: Entry) -> Self {
        Self(entry)
    }
}

impl From<SharedEntry> for Entry {
    #[inline(always)]
    fn from(shared: SharedEntry) -> Self {
        shared.0
    }
}

/// The entry of a local object whose thread has ended. It is kept only to free the block.
pub(super) struct Orphan(Entry);

// SAFETY: it lends the entry only by shared reference, and reaching the value takes a mutable one.
unsafe impl Send for Orphan {}

impl From<Entry> for Orphan {
    fn from(entry: Entry) -> Self {
        Self(entry)
    }
}

impl Borrow<Entry> for SharedEntry {
    fn borrow(&self) -> &Entry {
        &self.0
    }
}

impl Borrow<Entry> for Orphan {
    fn borrow(&self) -> &Entry {
        &self.0
    }
}
