//! A hazard pointer to an object of a known type.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;

use super::slot::HazardSlot;
use crate::runtime::header::HeaderPtr;

/// A one-word owner of one strong count, which an [`AtomicHandle`](super::AtomicHandle) can store.
///
/// # Safety
///
/// The type is a transparent wrapper of the [`HeaderPtr`] that `header` returns. Any strong count
/// of that object makes another valid handle. What can be done through `&Self` needs only that the
/// object is alive, not that the handle has a count of its own.
pub(crate) unsafe trait Handle: Sized {
    fn header(&self) -> HeaderPtr;

    /// # Safety
    ///
    /// `header` is from a handle of this type, and the caller hands over a count of it or never
    /// drops the result.
    unsafe fn from_header(header: HeaderPtr) -> Self;

    /// The collector's barrier. It is called after each read of the handle from a field, and after
    /// the handle has left one.
    fn barrier(&self);
}

/// A borrowed handle, whose object a hazard pointer keeps alive. Dropping it withdraws that.
///
/// # Invariants
///
/// `slot` has a confirmed hazard pointer to `handle`'s object, which only this guard withdraws.
/// Hazard slots are not freed while they are in use.
#[repr(C)]
pub(crate) struct Guard<H: Handle> {
    slot: NonNull<HazardSlot>,
    handle: ManuallyDrop<H>,
}

impl<H: Handle> Guard<H> {
    /// # Safety
    ///
    /// `slot.protect` has just returned `object` from a field of `H`s whose writers see `slot`.
    /// Either the slot is given an owner, or the guard is dropped while the field is borrowed.
    #[inline(always)]
    pub(super) unsafe fn new(slot: &HazardSlot, object: NonNull<()>) -> Self {
        // SAFETY: a field's word is the header of an `H`, and this handle is not dropped.
        let handle = unsafe { H::from_header(HeaderPtr::from_ptr(object.as_ptr())) };
        Self {
            slot: slot.into(),
            handle: ManuallyDrop::new(handle),
        }
    }

    /// Withdraws the hazard pointer. If a writer has paid it, returns that count.
    #[inline(always)]
    pub(super) fn withdraw(self) -> Option<H> {
        // SAFETY: the guard is never dropped, nor used again.
        unsafe { ManuallyDrop::new(self).withdraw_in_place() }
    }

    /// # Safety
    ///
    /// The guard is not used or dropped afterwards.
    #[inline(always)]
    unsafe fn withdraw_in_place(&mut self) -> Option<H> {
        // SAFETY: by the invariant the slot is allocated and its hazard pointer is this guard's.
        // A payment is a count of the handle's object, so the handle may then be dropped.
        unsafe { (self.slot.as_ref().withdraw()).then(|| ManuallyDrop::take(&mut self.handle)) }
    }

    /// Exchanges the hazard pointer for a count. It never runs a destructor.
    #[inline(always)]
    pub(super) fn into_counted(self) -> H {
        let header = self.header();
        // SAFETY: the hazard pointer keeps the object alive until it has been retained. That count
        // then outlasts a paid one, and goes to the result.
        unsafe {
            header.retain();
            if self.withdraw().map(ManuallyDrop::new).is_some() {
                header.release_extra();
            }
            H::from_header(header)
        }
    }
}

impl<H: Handle> Deref for Guard<H> {
    type Target = H;

    #[inline(always)]
    fn deref(&self) -> &H {
        &self.handle
    }
}

impl<H: Handle> Drop for Guard<H> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: this is the guard's last use.
        drop(unsafe { self.withdraw_in_place() });
    }
}

/// Ends a guard whose type has been erased, unless it has been paid. Returns whether it did; if
/// not, drop the guard as usual.
///
/// # Safety
///
/// `first` and `second` are the two words of a [`Guard`] that nothing borrows. If this returns
/// true, the guard is not used or dropped again.
#[inline(always)]
pub(crate) unsafe fn try_withdraw(first: *mut (), second: *mut ()) -> bool {
    // SAFETY: a guard is its slot followed by its object's header, and the caller gives it up.
    unsafe { (*first.cast::<HazardSlot>()).withdraw_unpaid(NonNull::new_unchecked(second)) }.is_ok()
}
