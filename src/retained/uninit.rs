//! Objects whose value is written after they are made.

use std::alloc::Layout;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use super::Retained;
use crate::runtime::header::Counts;
use crate::runtime::header::{self, HeaderPtr};
use crate::runtime::hooks::Origin;

impl<T> Retained<T> {
    /// Makes an object with room for a `T`. Write it through [`Retained::get_mut`].
    #[inline]
    #[must_use]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn new_uninit() -> Retained<MaybeUninit<T>> {
        Self::with_room(false)
    }

    /// Makes an object with room for a `T`, filled with zero bytes.
    #[inline]
    #[must_use]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn new_zeroed() -> Retained<MaybeUninit<T>> {
        Self::with_room(true)
    }

    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn with_room(zeroed: bool) -> Retained<MaybeUninit<T>> {
        let header = HeaderPtr::allocate(
            Origin::here::<T>(),
            Layout::new::<T>(),
            Counts::for_this_thread(),
            zeroed,
        );
        // SAFETY: the block has this layout and one count, and any bytes are a `MaybeUninit`.
        unsafe { Retained::from_value_ptr(header.value().cast()) }
    }
}

impl<T> Retained<[T]> {
    /// Makes an object with room for `len` elements.
    ///
    /// # Panics
    ///
    /// If it would be larger than `isize::MAX` bytes.
    #[inline(always)]
    #[must_use]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn new_uninit_slice(len: usize) -> Retained<[MaybeUninit<T>]> {
        Self::with_room_for(len, false)
    }

    /// Makes an object with room for `len` elements, filled with zero bytes.
    ///
    /// # Panics
    ///
    /// If it would be larger than `isize::MAX` bytes.
    #[inline]
    #[must_use]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn new_zeroed_slice(len: usize) -> Retained<[MaybeUninit<T>]> {
        Self::with_room_for(len, true)
    }

    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn with_room_for(len: usize, zeroed: bool) -> Retained<[MaybeUninit<T>]> {
        let Ok(layout) = Layout::array::<T>(len) else {
            header::too_large()
        };
        let first = HeaderPtr::allocate(
            Origin::here::<[T]>(),
            layout,
            Counts::for_this_thread(),
            zeroed,
        )
        .value()
        .cast();
        // SAFETY: the block has this layout and one count, and any bytes are a `MaybeUninit`.
        unsafe { Retained::from_value_ptr(NonNull::slice_from_raw_parts(first, len)) }
    }
}

impl<T> Retained<MaybeUninit<T>> {
    /// Declares the value written.
    ///
    /// # Safety
    ///
    /// The value is a valid `T`.
    #[inline]
    #[must_use]
    pub unsafe fn assume_init(self) -> Retained<T> {
        // SAFETY: the caller says that the value is a valid `T`, which has the same layout.
        unsafe { Self::cast(self, <*mut _>::cast) }
    }
}

impl<T> Retained<[MaybeUninit<T>]> {
    /// Declares the elements written.
    ///
    /// # Safety
    ///
    /// Every element is a valid `T`.
    #[inline(always)]
    #[must_use]
    pub unsafe fn assume_init(self) -> Retained<[T]> {
        // SAFETY: the caller says that every element is a valid `T`, which has the same layout.
        unsafe { Self::cast(self, |slice| slice as *mut [T]) }
    }
}
