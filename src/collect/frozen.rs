//! The cells that a scan keeps hold of until it has decided.

use std::marker::PhantomData;
use std::ops::DerefMut;
use std::ptr::NonNull;

use super::{Trace, Unlinked};
use crate::runtime::hooks::Origin;
use crate::{OptionSlot, Retained};

/// A cell that a scan has visited, and can empty. A lock stays locked until this is dropped.
pub(super) trait Frozen {
    fn empty(&mut self, unlinked: &mut Unlinked);
}

pub(super) struct Locked<G>(pub(super) G);

impl<G: DerefMut<Target: Trace>> Frozen for Locked<G> {
    fn empty(&mut self, unlinked: &mut Unlinked) {
        self.0.unlink(unlinked);
    }
}

impl<T: ?Sized + 'static> Frozen for &OptionSlot<T> {
    fn empty(&mut self, unlinked: &mut Unlinked) {
        unlinked.push(self.take());
    }
}

/// A [`Frozen`] cell in a box. Unlike a trait object, it is emptied and freed in one call.
///
/// # Invariants
///
/// `boxed` is the pointer of the only handle to an `F`, and `thaw` is the function for that `F`.
pub(super) struct AnyFrozen<'a> {
    boxed: NonNull<()>,
    thaw: unsafe fn(NonNull<()>, Option<&mut Unlinked>),
    borrows: PhantomData<dyn Frozen + 'a>,
}

impl<'a> AnyFrozen<'a> {
    /// Also returns the cell's address, which is good until the thaw.
    #[inline(always)]
    pub(super) fn new<F: Frozen + 'a>(cell: F) -> (Self, NonNull<F>) {
        /// # Safety
        ///
        /// The caller gives up the handle to an `F` whose pointer is `boxed`.
        unsafe fn thaw<F: Frozen>(boxed: NonNull<()>, unlinked: Option<&mut Unlinked>) {
            // SAFETY: the caller's duty.
            let boxed = unsafe { Retained::from_value_ptr(boxed.cast::<F>()) };
            let mut cell = Retained::into_inner(boxed).expect("it was never shared");
            if let Some(unlinked) = unlinked {
                cell.empty(unlinked);
            }
        }
        let address = Retained::into_value_ptr(Retained::new_as(Origin::INTERNAL, cell));
        let any = Self {
            boxed: address.cast(),
            thaw: thaw::<F>,
            borrows: PhantomData,
        };
        (any, address)
    }

    /// Drops the cell, having emptied it into `unlinked` if there is one.
    #[inline(always)]
    pub(super) fn thaw(self, unlinked: Option<&mut Unlinked>) {
        // SAFETY: the type's invariant, and taking `self` makes this the only call.
        unsafe { (self.thaw)(self.boxed, unlinked) };
    }
}
