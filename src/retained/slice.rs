//! Making objects of unsized values: by moving bytes, or element by element.

use std::alloc::Layout;
use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::ptr::{self, NonNull};

use super::Retained;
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
    pub(super) unsafe fn move_from_as(origin: Origin, source: NonNull<T>) -> Self {
        // SAFETY: the value is live.
        let layout = Layout::for_value(unsafe { source.as_ref() });
        let place = HeaderPtr::allocate(origin, layout, Counts::unique(), false).value();
        // SAFETY: the new block was made for this layout, with the one count the handle takes.
        unsafe {
            copy_bytes(source.cast(), place, layout.size());
            Self::from_value_ptr(with_metadata_of(place, source))
        }
    }
}

impl<T: Copy> Retained<[T]> {
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub(crate) fn copy_of(elements: &[T]) -> Self {
        // SAFETY: copying the bytes of `Copy` elements clones them.
        unsafe { Self::move_from(NonNull::from(elements)) }
    }
}

/// A slice object being filled. If filling stops early, it drops what was written.
///
/// # Invariants
///
/// `room` is unique, and its first `len` elements are written.
struct Filling<T> {
    room: Retained<[MaybeUninit<T>]>,
    len: usize,
}

impl<T> Filling<T> {
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn new(capacity: usize) -> Self {
        Self {
            room: Retained::new_uninit_slice(capacity),
            len: 0,
        }
    }

    /// Writes elements until there is no more room or no more come.
    #[inline(always)]
    fn fill(&mut self, elements: impl Iterator<Item = T>) {
        /// Keeps the length in a register, so that the loop can be vectorised.
        struct Written<'a>(&'a mut usize, usize);
        impl Drop for Written<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                *self.0 = self.1;
            }
        }
        // SAFETY: `room` is unique.
        let room = unsafe { self.room.value.as_mut() };
        let mut written = Written(&mut self.len, 0);
        for (place, element) in room.iter_mut().zip(elements) {
            place.write(element);
            written.1 += 1;
        }
    }

    #[inline(always)]
    fn is_full(&self) -> bool {
        self.len == self.room.len()
    }

    #[inline(always)]
    fn finish(self) -> Retained<[T]> {
        assert!(self.is_full());
        let this = ManuallyDrop::new(self);
        // SAFETY: every element is written, and `this` is never used or dropped again.
        unsafe { ptr::read(&this.room).assume_init() }
    }

    #[cold]
    fn into_vec(mut self) -> Vec<T> {
        let mut elements = Vec::with_capacity(self.len);
        let written = &self.room[..mem::take(&mut self.len)];
        // SAFETY: these were written, and with `len` at zero they are not dropped here.
        elements.extend(
            written
                .iter()
                .map(|element| unsafe { element.assume_init_read() }),
        );
        elements
    }
}

impl<T> Drop for Filling<T> {
    fn drop(&mut self) {
        // SAFETY: the type's invariant.
        unsafe { self.room.value.as_mut()[..self.len].assume_init_drop() };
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
        let (len, at_most) = elements.size_hint();
        if at_most != Some(len) {
            return Self::from(Vec::from_iter(elements));
        }
        let mut filling = Filling::new(len);
        // Bound after `filling`, so that unwinding drops it first, as with `Arc`.
        let mut elements = elements;
        filling.fill(&mut elements);
        let Some(extra) = filling.is_full().then(|| elements.next()).flatten() else {
            // If this panicked once the result was made, the result would leak.
            drop(elements);
            return if filling.is_full() {
                filling.finish()
            } else {
                Self::from(filling.into_vec())
            };
        };
        let mut all = filling.into_vec();
        all.push(extra);
        all.extend(elements);
        Self::from(all)
    }
}
