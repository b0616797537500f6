//! Writing to an object, or taking its value, when no other handle can see it.

use std::ffi::{CStr, OsStr};
use std::mem::{self, ManuallyDrop};
use std::path::Path;

use super::Retained;
use crate::runtime::heap::Inlining;

/// A value that [`Retained::make_mut`] can copy into a new object: anything `Clone`, slices of
/// such, `str`, `CStr`, `OsStr` and `Path`.
#[doc(alias = "NSCopying", alias = "copy", alias = "mutableCopy")]
pub trait CopyOnWrite {
    /// Copies the value into a new object with a count of 1. It is not a method, because on a
    /// handle that would copy the handle.
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn to_retained(value: &Self) -> Retained<Self>;
}

impl<T: Clone> CopyOnWrite for T {
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn to_retained(value: &T) -> Retained<T> {
        Retained::new(value.clone())
    }
}

macro_rules! copy_on_write {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> CopyOnWrite for $type {
            #[inline]
            #[cfg_attr(feature = "diagnostics", track_caller)]
            fn to_retained(value: &Self) -> Retained<Self> {
                Retained::from(value)
            }
        }
    )*};
}

copy_on_write!([T: Clone] [T], [] str, [] CStr, [] OsStr, [] Path);

impl<T> Retained<T> {
    /// Takes the value out if this is the only strong handle.
    ///
    /// # Errors
    ///
    /// Gives the handle back if there are others.
    #[inline]
    pub fn try_unwrap(this: Self) -> Result<T, Self> {
        // SAFETY: the count is this handle's. If it is released, the handle is never dropped.
        if !unsafe { Self::counts(&this).release_if_last() } {
            return Err(this);
        }
        // SAFETY: the handle's count was the last, and is spent.
        Ok(unsafe { Self::take(ManuallyDrop::new(this)) })
    }

    /// Releases the handle, and returns the value if it was the last. When every handle ends
    /// this way, exactly one gets the value.
    #[inline]
    pub fn into_inner(this: Self) -> Option<T> {
        let this = ManuallyDrop::new(this);
        // SAFETY: the count is this handle's, and the handle is never dropped.
        if !unsafe { Self::counts(&this).release() } {
            return None;
        }
        // SAFETY: the handle's count was the last, and is spent.
        Some(unsafe { Self::take(this) })
    }

    /// Takes the value out if this is the only strong handle, and clones it if not.
    #[inline]
    pub fn unwrap_or_clone(this: Self) -> T
    where
        T: Clone,
    {
        Self::try_unwrap(this).unwrap_or_else(|shared| T::clone(&shared))
    }

    /// # Safety
    ///
    /// The caller has given up the handle's count, which was the last.
    #[inline(always)]
    unsafe fn take(this: ManuallyDrop<Self>) -> T {
        // SAFETY: being last, the caller owns the value, and it is read before the memory goes.
        unsafe {
            let ((header, layout), value) = (Self::block_of(this.value), this.value.read());
            header.deallocate(layout, Inlining::Least);
            value
        }
    }
}

impl<T: ?Sized> Retained<T> {
    /// Lends the value for writing, if the object has no other handle, strong or weak.
    #[inline]
    pub fn get_mut(this: &mut Self) -> Option<&mut T> {
        if !Self::is_unique(this) {
            return None;
        }
        // SAFETY: no other handle exists, and none can be made while this one is borrowed.
        Some(unsafe { this.value.as_mut() })
    }

    /// Lends the value for writing, copying it first if other strong handles share it.
    ///
    /// If only weak handles do, the value moves to a new object and they no longer upgrade.
    ///
    /// ```
    /// use autorelease::Retained;
    ///
    /// let original = Retained::new(vec![1]);
    /// let mut edited = original.retain();
    /// Retained::make_mut(&mut edited).push(2);
    /// assert_eq!((original.len(), edited.len()), (1, 2));
    /// ```
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn make_mut(this: &mut Self) -> &mut T
    where
        T: CopyOnWrite,
    {
        if !Self::is_unique(this) {
            Self::unshare(this);
        }
        // SAFETY: the handle is unique, and no other can be made while it is borrowed.
        unsafe { this.value.as_mut() }
    }

    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn unshare(this: &mut Self)
    where
        T: CopyOnWrite,
    {
        // SAFETY: the count is this handle's. If it is released, the handle is replaced.
        if unsafe { Self::counts(this).release_if_last() } {
            // SAFETY: being last, this thread owns the value. It moves, and the spent handle is
            // forgotten. Nothing between can unwind: a block of this layout was made before.
            unsafe {
                let (header, layout) = Self::block_of(this.value);
                mem::forget(mem::replace(this, Self::move_from(this.value)));
                header.deallocate(layout, Inlining::Least);
            }
        } else {
            let copy = T::to_retained(this);
            // `CopyOnWrite` is a safe trait, so its promise is checked.
            assert!(
                Self::is_unique(&copy),
                "CopyOnWrite::to_retained returned an object that has other handles"
            );
            *this = copy;
        }
    }
}
