//! Making objects of unsized values: by moving bytes, or element by element.

use std::alloc::Layout;
use std::fmt::{self, Write};
use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::ptr::{self, NonNull};

use super::Retained;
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
        // SAFETY: the value is live.
        let layout = Layout::for_value(unsafe { source.as_ref() });
        let place =
            HeaderPtr::allocate(Origin::here::<T>(), layout, Counts::unique(), false).value();
        // SAFETY: the new block was made for this layout, with the one count the handle takes.
        unsafe {
            copy_bytes(source.cast(), place, layout.size());
            Self::from_value_ptr(with_metadata_of(place, source))
        }
    }
}

/// `place`, with the length or vtable of `model`. Stable Rust has no function for this.
#[inline(always)]
fn with_metadata_of<T: ?Sized>(place: NonNull<u8>, model: NonNull<T>) -> NonNull<T> {
    // The address is the first word of a pointer in every compiler so far. This checks it, and
    // compiles to nothing.
    let mut probe = model.as_ptr().with_addr(1);
    // SAFETY: a pointer to any type is at least one word, and as aligned.
    let first_word = unsafe { (&raw mut probe).cast::<*mut u8>().read() };
    assert!(first_word.addr() == 1, "unknown layout of wide pointers");

    let mut result = model;
    // SAFETY: it replaces the address and provenance, and leaves the rest.
    unsafe { (&raw mut result).cast::<NonNull<u8>>().write(place) };
    result
}

/// `memcpy`, without the call for the short strings that most pools hold.
///
/// # Safety
///
/// As for [`ptr::copy_nonoverlapping`].
#[cfg_attr(debug_assertions, inline)]
#[cfg_attr(not(debug_assertions), inline(always))]
unsafe fn copy_bytes(from: NonNull<u8>, to: NonNull<u8>, len: usize) {
    // SAFETY: the caller's duty. Two copies of `width` cover any length up to twice that.
    let ends = |width: usize| unsafe {
        to.copy_from_nonoverlapping(from, width);
        to.add(len - width)
            .copy_from_nonoverlapping(from.add(len - width), width);
    };
    match len {
        16..=32 => ends(16),
        8..16 => ends(8),
        4..8 => ends(4),
        // SAFETY: the caller's duty.
        _ => unsafe { to.copy_from_nonoverlapping(from, len) },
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

impl Retained<str> {
    /// Formats on the stack, so that a short text costs one allocation.
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub(crate) fn format(arguments: fmt::Arguments<'_>) -> Self {
        if let Some(literal) = arguments.as_str() {
            return Self::from(literal);
        }
        let mut text = Text {
            short: [MaybeUninit::uninit(); _],
            len: 0,
            long: String::new(),
        };
        text.write_fmt(arguments)
            .expect("a formatting trait implementation returned an error");
        Self::from(text.as_str())
    }
}

/// # Invariants
///
/// While `long` is empty, the first `len` bytes of `short` are the text.
struct Text {
    short: [MaybeUninit<u8>; 256],
    len: usize,
    long: String,
}

impl Text {
    #[inline]
    fn as_str(&self) -> &str {
        if !self.long.is_empty() {
            return &self.long;
        }
        // SAFETY: by the invariant, those bytes are whole `str`s that were written there.
        unsafe { str::from_utf8_unchecked(self.short[..self.len].assume_init_ref()) }
    }

    #[cold]
    fn write_long(&mut self, piece: &str) {
        if self.long.is_empty() {
            self.long = self.as_str().to_owned();
            // From here on only an empty piece fits in `short`.
            self.len = self.short.len();
        }
        self.long.push_str(piece);
    }
}

impl Write for Text {
    #[inline]
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        match self.short.get_mut(self.len..self.len + piece.len()) {
            Some(room) => {
                let (from, to) = (NonNull::from(piece).cast(), NonNull::from(room).cast());
                // SAFETY: `room` is as long as `piece`, and exclusively borrowed.
                unsafe { copy_bytes(from, to, piece.len()) };
                self.len += piece.len();
            }
            None => self.write_long(piece),
        }
        Ok(())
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
