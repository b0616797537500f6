//! A handle in one word, as a slot holds it.

use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::ptr::NonNull;

use crate::retained::Retained;
use crate::runtime::header::HeaderPtr;
use crate::runtime::hooks::Origin;

/// A `Retained<T>` if that is one word. If it is two, a counted box of one: readers announce the
/// box, and the box's handle keeps the value for them.
#[repr(transparent)]
pub(super) struct Stored<T: ?Sized> {
    /// # Invariants
    ///
    /// It holds one count of a `T` object if [`Stored::THIN`], else of a `Retained<T>` object.
    head: HeaderPtr,
    owns: PhantomData<Retained<T>>,
}

impl<T: ?Sized> Stored<T> {
    pub(super) const THIN: bool = size_of::<Retained<T>>() == size_of::<HeaderPtr>();

    #[inline(always)]
    pub(super) fn new(handle: Retained<T>) -> Self {
        // Readers count it from any thread, and must not wait to revoke a bias.
        let handle = Retained::into_shared(handle);
        let head = if Self::THIN {
            Retained::header(&ManuallyDrop::new(handle))
        } else {
            Retained::header(&ManuallyDrop::new(Retained::into_shared(Retained::new_as(
                Origin::INTERNAL,
                handle,
            ))))
        };
        // SAFETY: the forgotten handle's count passes to the result.
        unsafe { Self::from_head(head) }
    }

    /// # Safety
    ///
    /// `head` meets the type's invariant, and the caller hands over the count.
    #[inline(always)]
    pub(super) unsafe fn from_head(head: HeaderPtr) -> Self {
        Self {
            head,
            owns: PhantomData,
        }
    }

    #[inline(always)]
    pub(super) fn header(&self) -> HeaderPtr {
        self.head
    }

    /// A pointer to the `T` that `head` stands for, as a `Retained<T>` would have it.
    ///
    /// # Safety
    ///
    /// `head` is that of a live `Stored<T>` object.
    #[inline(always)]
    pub(super) unsafe fn value(head: HeaderPtr) -> NonNull<T> {
        // SAFETY: a thin pointer to `T` is just the address. Otherwise the value is a handle.
        unsafe {
            if Self::THIN {
                mem::transmute_copy(&head.value())
            } else {
                Retained::value_ptr(head.value().cast::<Retained<T>>().as_ref())
            }
        }
    }

    /// Tells a collection that the value has been reached through a slot, or has left one.
    ///
    /// # Safety
    ///
    /// As for [`Stored::value`].
    #[inline(always)]
    pub(super) unsafe fn touch(head: HeaderPtr) {
        // SAFETY: the caller's duty.
        unsafe { HeaderPtr::of(Self::value(head)).touch() };
    }

    /// Takes over a count of an object that was read from a slot, or taken out of one.
    ///
    /// # Safety
    ///
    /// As for [`Stored::from_head`].
    #[inline(always)]
    pub(super) unsafe fn from_slot(head: HeaderPtr) -> Self {
        // SAFETY: the caller's duty.
        unsafe {
            Self::touch(head);
            Self::from_head(head)
        }
    }

    #[inline(always)]
    pub(super) fn get(&self) -> &T {
        // SAFETY: the count keeps the object live.
        unsafe { Self::value(self.head).as_ref() }
    }

    #[inline(always)]
    pub(super) fn into_retained(self) -> Retained<T> {
        let head = ManuallyDrop::new(self).head;
        // SAFETY: the invariant says which handle the count belongs in.
        unsafe {
            if Self::THIN {
                Retained::from_value_ptr(Self::value(head))
            } else {
                Retained::<Retained<T>>::unwrap_or_clone(Retained::from_value_ptr(
                    head.value().cast(),
                ))
            }
        }
    }
}

impl<T: ?Sized> Drop for Stored<T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the invariant says which handle the count belongs in.
        unsafe {
            if Self::THIN {
                drop(Retained::from_value_ptr(Self::value(self.head)));
            } else {
                drop(Retained::<Retained<T>>::from_value_ptr(
                    self.head.value().cast(),
                ));
            }
        }
    }
}
