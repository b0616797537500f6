//! A vector in a pool's scratch, for a string or a slice whose length is not yet known.
//!
//! An object's block must be of the class that its final length gives. So the value grows here, and
//! is copied once when it is finished.

use std::alloc::{Layout, handle_alloc_error};
use std::ptr::NonNull;

use super::alloc::Pool;
use crate::runtime::bytes::copy_bytes;
use crate::runtime::header::too_large;

const FIRST_BYTES: usize = 128;

/// It never drops its items.
///
/// # Invariants
///
/// `first` is aligned, and the pool's scratch has handed out `capacity` items from there, unless
/// that is no bytes. The first `len` are written.
pub(super) struct Growing<'pool, T, P: Pool> {
    pool: &'pool P,
    first: NonNull<T>,
    len: usize,
    capacity: usize,
}

// SAFETY: it owns its items, and uses its pool through a shared reference.
unsafe impl<T: Send, P: Pool + Sync> Send for Growing<'_, T, P> {}
// SAFETY: a shared reference to it gives only shared references to its items and its pool.
unsafe impl<T: Sync, P: Pool + Sync> Sync for Growing<'_, T, P> {}

impl<'pool, T, P: Pool> Growing<'pool, T, P> {
    #[inline(always)]
    pub(super) fn new(pool: &'pool P) -> Self {
        Self {
            pool,
            first: NonNull::dangling(),
            len: 0,
            capacity: if size_of::<T>() == 0 { usize::MAX } else { 0 },
        }
    }

    #[inline(always)]
    pub(super) fn pool(&self) -> &'pool P {
        self.pool
    }

    #[inline(always)]
    pub(super) fn as_slice(&self) -> &[T] {
        // SAFETY: by the invariant these are written, and the pool is borrowed, so not drained.
        unsafe { NonNull::slice_from_raw_parts(self.first, self.len).as_ref() }
    }

    #[inline(always)]
    pub(super) fn reserve(&mut self, more: usize) {
        if more > self.capacity - self.len {
            // SAFETY: these are the parts that the invariant speaks of, and they are replaced.
            (self.first, self.capacity) =
                unsafe { grow(self.pool, self.first, self.capacity, self.len, more) };
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, item: T) {
        self.reserve(1);
        // SAFETY: there is room for one more.
        unsafe { self.first.add(self.len).write(item) };
        self.len += 1;
    }

    /// # Safety
    ///
    /// Unless copying their bytes clones them, the caller gives the items up.
    #[inline(always)]
    pub(super) unsafe fn extend_by_moving(&mut self, items: &[T]) {
        self.reserve(items.len());
        // SAFETY: there is room for them, and `&mut self` means that they lie elsewhere.
        unsafe {
            let (from, to) = (NonNull::from(items), self.first.add(self.len));
            copy_bytes(from.cast(), to.cast(), size_of_val(items));
        }
        self.len += items.len();
    }
}

/// Returns the new address and capacity. It takes the parts by value, so that they stay in registers.
///
/// # Safety
///
/// They are those of a [`Growing`], which has no room for `more`, and uses only the result again.
#[inline(never)]
unsafe fn grow<T>(
    pool: &impl Pool,
    first: NonNull<T>,
    capacity: usize,
    len: usize,
    more: usize,
) -> (NonNull<T>, usize) {
    let needed = len.checked_add(more).unwrap_or_else(|| too_large());
    let new_capacity = needed
        .max(2 * capacity)
        .max(FIRST_BYTES / size_of::<T>().max(1));
    let layout = Layout::array::<T>(new_capacity).unwrap_or_else(|_| too_large());
    // SAFETY: the pool's scratch handed out that many bytes, or they are none.
    let moved = unsafe {
        pool.frame()
            .scratch_resize(first.cast(), capacity * size_of::<T>(), layout)
    };
    (
        moved.unwrap_or_else(|| handle_alloc_error(layout)).cast(),
        new_capacity,
    )
}

impl<T, P: Pool> Drop for Growing<'_, T, P> {
    #[inline(always)]
    fn drop(&mut self) {
        let size = self.capacity * size_of::<T>();
        if size != 0 {
            // SAFETY: by the invariant the pool's scratch handed these bytes out.
            unsafe { self.pool.frame().scratch_free(self.first.cast(), size) };
        }
    }
}
