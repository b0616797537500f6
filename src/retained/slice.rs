//! Making objects of unsized values: by moving bytes, or element by element.

use std::alloc::Layout;
use std::ptr::NonNull;

use super::Retained;
use super::fill::{claimed_len, fill};
use crate::runtime::bytes::{copy_bytes, with_metadata_of};
use crate::runtime::header::Counts;
use crate::runtime::header::HeaderPtr;
use crate::runtime::hooks::Origin;

impl<T: ?Sized> Retained<T> {
    /// Makes an object of the bytes of `source`.
    ///
    /// # Safety
    ///
    /// `source` is a live value. Unless copying its bytes clones it, the caller gives it up.
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub(super) unsafe fn move_from(source: NonNull<T>) -> Self {
        // SAFETY: `source` is live, and the caller gives it up unless a copy is a clone.
        unsafe { Self::move_from_as(Origin::here::<T>(), source) }
    }

    /// [`move_from`](Self::move_from), for an object that diagnostics attributes to `origin`.
    ///
    /// # Safety
    ///
    /// `source` is a live value. Unless copying its bytes clones it, the caller gives it up.
    #[inline(always)]
    pub(crate) unsafe fn move_from_as(origin: Origin, source: NonNull<T>) -> Self {
        // SAFETY: the value is live.
        let layout = Layout::for_value(unsafe { source.as_ref() });
        let place = HeaderPtr::allocate(origin, layout, Counts::for_this_thread(), false).value();
        // SAFETY: the new block was made for this layout, with the one count the handle takes.
        unsafe {
            copy_bytes(source.cast(), place, layout.size());
            Self::from_value_ptr(with_metadata_of(place, source))
        }
    }
}

impl<T: Clone> From<&[T]> for Retained<[T]> {
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn from(elements: &[T]) -> Self {
        let mut room = Self::new_uninit_slice(elements.len());
        // SAFETY: the object is new and so unique. Every element is written, or else the panic
        // drops those that were.
        unsafe {
            room.value.as_mut().write_clone_of_slice(elements);
            room.assume_init()
        }
    }
}

/// An iterator that knows its length fills the object directly. One that is wrong about it
/// still gives the right result.
impl<T> FromIterator<T> for Retained<[T]> {
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        let elements = elements.into_iter();
        let Some(len) = claimed_len(&elements) else {
            return Self::from(Vec::from_iter(elements));
        };
        let mut room = Self::new_uninit_slice(len);
        // SAFETY: the object is new, so no other handle can read it.
        match fill(unsafe { room.value.as_mut() }, elements) {
            // SAFETY: `fill` wrote every element.
            Ok(()) => unsafe { room.assume_init() },
            Err(all) => Self::from(all),
        }
    }
}
