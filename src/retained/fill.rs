//! Filling a slice from an iterator that may panic, or be wrong about its length.

use std::mem::{self, MaybeUninit};

/// The length that `elements` says it has, if it gives an exact one. It may be wrong.
#[inline(always)]
pub(crate) fn claimed_len(elements: &impl Iterator) -> Option<usize> {
    let (at_least, at_most) = elements.size_hint();
    at_most.filter(|&at_most| at_most == at_least)
}

/// Moves all of `elements` into `room`. After `Ok`, the whole of `room` is initialized, and the
/// caller owns those values. After an error or a panic, it owns nothing in `room`.
///
/// # Errors
///
/// All the elements, if there are more or fewer than `room` has places.
#[inline(always)]
pub(super) fn fill<T>(
    room: &mut [MaybeUninit<T>],
    elements: impl Iterator<Item = T>,
) -> Result<(), Vec<T>> {
    let mut written = Written { room, len: 0 };
    // Bound after `written`, so that unwinding drops it first, as with `Arc`.
    let mut elements = elements;
    while let Some(place) = written.room.get_mut(written.len) {
        let Some(element) = elements.next() else {
            drop(elements);
            return Err(written.into_vec());
        };
        place.write(element);
        // INVARIANT: the place at `len` has just been written.
        written.len += 1;
    }
    if let Some(extra) = elements.next() {
        return Err(written.into_vec_with(extra, elements));
    }
    // Its destructor may panic, so it runs while `written` still owns the elements.
    drop(elements);
    mem::forget(written);
    Ok(())
}

/// The elements written so far.
///
/// # Invariants
///
/// The first `len` places of `room` are initialized, and this owns their values.
struct Written<'a, T> {
    room: &'a mut [MaybeUninit<T>],
    len: usize,
}

impl<T> Written<'_, T> {
    #[cold]
    #[inline(never)]
    fn into_vec_with(self, next: T, rest: impl Iterator<Item = T>) -> Vec<T> {
        let mut elements = self.into_vec();
        elements.push(next);
        elements.extend(rest);
        elements
    }

    #[cold]
    #[inline(never)]
    fn into_vec(mut self) -> Vec<T> {
        let mut elements = Vec::with_capacity(self.len);
        let written = self.room[..mem::take(&mut self.len)].iter();
        // SAFETY: these places are initialized, and with `len` at zero they are not dropped here.
        elements.extend(written.map(|place| unsafe { place.assume_init_read() }));
        elements
    }
}

impl<T> Drop for Written<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: by the invariant these places are initialized, and nothing else drops them.
        unsafe { self.room[..self.len].assume_init_drop() };
    }
}
