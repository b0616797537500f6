//! Moving the bytes of a value whose type may be unsized.

use std::ptr::NonNull;

/// `place`, with the length or vtable of `model`. Stable Rust has no function for this.
#[inline(always)]
pub(crate) fn with_metadata_of<T: ?Sized>(place: NonNull<u8>, model: NonNull<T>) -> NonNull<T> {
    // The address is the first word of a pointer in every compiler so far. This checks it, and
    // compiles to nothing.
    let mut sample = model.as_ptr().with_addr(1);
    // SAFETY: a pointer to any type is at least one word, and as aligned.
    let first_word = unsafe { (&raw mut sample).cast::<*mut u8>().read() };
    assert!(first_word.addr() == 1, "unknown layout of wide pointers");

    let mut result = model;
    // SAFETY: the first word is the address, as checked above. This replaces it with another
    // that is not null, and leaves the metadata.
    unsafe { (&raw mut result).cast::<NonNull<u8>>().write(place) };
    result
}

/// `memcpy`, without the call for the short strings that most pools contain.
///
/// # Safety
///
/// `from` is valid for reading `len` bytes and `to` for writing them, and the two do not overlap.
#[cfg_attr(debug_assertions, inline)]
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) unsafe fn copy_bytes(from: NonNull<u8>, to: NonNull<u8>, len: usize) {
    // Copies the first and the last `width` bytes, which covers any length up to twice that.
    // SAFETY: each arm below has `width <= len`, so both copies stay within the caller's ranges.
    let ends = |width: usize| unsafe {
        to.copy_from_nonoverlapping(from, width);
        to.add(len - width)
            .copy_from_nonoverlapping(from.add(len - width), width);
    };
    match len {
        16..=32 => ends(16),
        8..16 => ends(8),
        4..8 => ends(4),
        // SAFETY: the caller's two ranges are valid for `len` bytes and do not overlap.
        _ => unsafe { to.copy_from_nonoverlapping(from, len) },
    }
}
