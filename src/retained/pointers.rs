//! Handles as raw pointers, and back.

use std::any::Any;
use std::mem::{self, ManuallyDrop};
use std::ptr::NonNull;

use super::Retained;
use crate::runtime::header::HeaderPtr;
use crate::runtime::hooks::Manual;

impl<T: ?Sized> Retained<T> {
    /// The address of the value. It is valid while the object is alive.
    #[inline]
    pub fn as_ptr(this: &Self) -> *const T {
        this.value.as_ptr()
    }

    /// Turns the handle into a pointer to the value, which keeps the handle's count.
    #[inline]
    #[must_use = "losing the pointer leaks the object"]
    pub fn into_raw(this: Self) -> *const T {
        Self::into_value_ptr(this).as_ptr()
    }

    /// Makes a handle that takes over one of a raw pointer's counts.
    ///
    /// # Safety
    ///
    /// `pointer` came from [`Retained::into_raw`], perhaps unsized or cast to a type of the same
    /// size and alignment for which the value is valid. The caller gives up one count.
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub unsafe fn from_raw(pointer: *const T) -> Self {
        // SAFETY: `pointer` came from `into_raw`, and the caller gives up one count.
        unsafe { Self::from_raw_for(Manual::FromRaw, pointer) }
    }

    /// # Safety
    ///
    /// `pointer` is as [`Retained::from_raw`] requires. The caller gives up one count, or else
    /// never drops the result and keeps the object alive while using it.
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub(crate) unsafe fn from_raw_for(call: Manual, pointer: *const T) -> Self {
        // SAFETY: it was a handle's pointer, and the caller hands over a count. The handle is
        // made after the check, so that a refused call releases nothing.
        unsafe {
            let value = NonNull::new_unchecked(pointer.cast_mut());
            let header = HeaderPtr::of(value);
            header
                .record()
                .as_ref()
                .check(call, || header.counts().get().0);
            Self::from_value_ptr(value)
        }
    }

    /// Adds one to the count of the object behind a raw pointer.
    ///
    /// # Safety
    ///
    /// `pointer` is as [`Retained::from_raw`] requires, and the object is alive.
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub unsafe fn increment_strong_count(pointer: *const T) {
        // SAFETY: the handle is only borrowed from the caller: it is never dropped.
        let borrowed = ManuallyDrop::new(unsafe { Self::from_raw_for(Manual::Retain, pointer) });
        mem::forget(Self::retain(&borrowed));
    }

    /// Takes one from the count of the object behind a raw pointer.
    ///
    /// # Safety
    ///
    /// `pointer` is as [`Retained::from_raw`] requires, and the caller gives up one count.
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub unsafe fn decrement_strong_count(pointer: *const T) {
        // SAFETY: `pointer` came from `into_raw`, and the caller gives up one count.
        Self::release(unsafe { Self::from_raw_for(Manual::Release, pointer) });
    }

    /// # Safety
    ///
    /// `cast` keeps the address, and the value is a valid `U` of the same layout.
    #[inline(always)]
    pub(super) unsafe fn cast<U: ?Sized>(
        this: Self,
        cast: impl FnOnce(*mut T) -> *mut U,
    ) -> Retained<U> {
        let value = cast(Self::into_value_ptr(this).as_ptr());
        // SAFETY: `cast` keeps the address, so it is the same block, and the count moves to the
        // new handle. The caller says that the value is a valid `U` of that layout.
        unsafe { Retained::from_value_ptr(NonNull::new_unchecked(value)) }
    }
}

impl Retained<dyn Any + Send + Sync> {
    /// Recovers the value's own type.
    ///
    /// # Errors
    ///
    /// Gives the handle back if the value is not a `T`.
    #[inline]
    pub fn downcast<T: Any + Send + Sync>(self) -> Result<Retained<T>, Self> {
        if (*self).is::<T>() {
            // SAFETY: `is` found that the value is a `T`, and the cast keeps the address.
            Ok(unsafe { Self::cast(self, <*mut _>::cast) })
        } else {
            Err(self)
        }
    }
}
