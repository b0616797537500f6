//! A handle in one word, as a slot stores it.

use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::ptr::NonNull;

use crate::retained::Retained;
use crate::runtime::hazard::Handle;
use crate::runtime::header::HeaderPtr;
use crate::runtime::hooks::Origin;

/// A `Retained<T>` if that is one word. If it is two, a counted box of one: readers protect the
/// box, and the box's handle keeps the value for them.
#[repr(transparent)]
pub(super) struct Stored<T: ?Sized> {
    /// # Invariants
    ///
    /// It is a `T` object if [`Stored::THIN`], else a `Retained<T>` object. The handle owns one
    /// count of it, unless it is a guard's, which is only ever borrowed.
    header: HeaderPtr,
    owns: PhantomData<Retained<T>>,
}

impl<T: ?Sized> Stored<T> {
    pub(super) const THIN: bool = size_of::<Retained<T>>() == size_of::<HeaderPtr>();

    #[inline(always)]
    pub(super) fn new(handle: Retained<T>) -> Self {
        // Readers count it from any thread, and must not wait to revoke a bias.
        let handle = Retained::into_shared(handle);
        let header = if Self::THIN {
            Retained::header(&ManuallyDrop::new(handle))
        } else {
            Retained::header(&ManuallyDrop::new(Retained::into_shared(Retained::new_as(
                Origin::INTERNAL,
                handle,
            ))))
        };
        // SAFETY: the forgotten handle's count passes to the result.
        unsafe { Self::from_header(header) }
    }

    /// A pointer to the `T` that `header` stands for, as a `Retained<T>` would have it.
    ///
    /// # Safety
    ///
    /// `header` is that of a live `Stored<T>` object.
    #[inline(always)]
    pub(super) unsafe fn value(header: HeaderPtr) -> NonNull<T> {
        // SAFETY: a thin pointer to `T` is just the address. Otherwise the value is a handle.
        unsafe {
            if Self::THIN {
                mem::transmute_copy(&header.value())
            } else {
                Retained::value_ptr(header.value().cast::<Retained<T>>().as_ref())
            }
        }
    }

    /// The value's object, unless it is behind a box that something else counts too.
    #[cfg(feature = "collect")]
    pub(super) fn sole_edge(&self) -> Option<HeaderPtr> {
        // SAFETY: the object is alive, and if it is a box then so is the value of its handle.
        unsafe {
            (Self::THIN || self.header.counts().is_unique())
                .then(|| HeaderPtr::of(Self::value(self.header)))
        }
    }

    /// Another handle to the value.
    #[inline(always)]
    pub(super) fn retain(&self) -> Retained<T> {
        // SAFETY: the object is alive, and the handle made here, which has no count, is not dropped.
        let borrowed =
            ManuallyDrop::new(unsafe { Retained::from_value_ptr(Self::value(self.header)) });
        Retained::clone(&borrowed)
    }

    #[inline(always)]
    pub(super) fn get(&self) -> &T {
        // SAFETY: the object is alive while the handle is borrowed.
        unsafe { Self::value(self.header).as_ref() }
    }

    #[inline(always)]
    pub(super) fn into_retained(self) -> Retained<T> {
        let header = ManuallyDrop::new(self).header;
        // SAFETY: the invariant says which handle the count belongs in.
        unsafe {
            if Self::THIN {
                Retained::from_value_ptr(Self::value(header))
            } else {
                Retained::<Retained<T>>::unwrap_or_clone(Retained::from_value_ptr(
                    header.value().cast(),
                ))
            }
        }
    }
}

// SAFETY: it is transparent, and by its invariant stands for any one count of its object. The
// methods that take `&self` only reach the value.
unsafe impl<T: ?Sized> Handle for Stored<T> {
    #[inline(always)]
    fn header(&self) -> HeaderPtr {
        self.header
    }

    #[inline(always)]
    unsafe fn from_header(header: HeaderPtr) -> Self {
        Self {
            header,
            owns: PhantomData,
        }
    }

    #[inline(always)]
    fn barrier(&self) {
        // SAFETY: the object is alive, and if it is a box then so is the value of its handle.
        unsafe { HeaderPtr::of(Self::value(self.header)).barrier() };
    }
}

impl<T: ?Sized> Drop for Stored<T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the invariant says which handle the count belongs in.
        unsafe {
            if Self::THIN {
                drop(Retained::from_value_ptr(Self::value(self.header)));
            } else {
                drop(Retained::<Retained<T>>::from_value_ptr(
                    self.header.value().cast(),
                ));
            }
        }
    }
}
