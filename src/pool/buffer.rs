//! A `Vec` held as pointers, so that a push takes no arithmetic and is used through `&self`.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

/// Items go in and out by copy, so no reference into it is live while a destructor or a logger
/// uses the same pool.
///
/// # Invariants
///
/// - `start`, `capacity` and the items up to `next` are the parts of a `Vec<T>`.
/// - `stop` is `limit` items past `start`, and `limit` is at most `capacity`.
pub(super) struct Buffer<T: Copy> {
    next: Cell<NonNull<T>>,
    stop: Cell<NonNull<T>>,
    start: Cell<NonNull<T>>,
    limit: Cell<usize>,
    capacity: Cell<usize>,
}

/// Where an item was pushed.
#[derive(Clone, Copy)]
pub(super) struct Position<T> {
    item: NonNull<T>,
    /// Where the buffer started then.
    start: NonNull<T>,
}

impl<T> Position<T> {
    pub(super) const NOWHERE: Self = Self {
        item: NonNull::dangling(),
        start: NonNull::dangling(),
    };

    /// # Safety
    ///
    /// The item is still there, and the buffer has not been replaced since this was made.
    #[inline(always)]
    pub(super) unsafe fn overwrite(self, item: T) {
        // SAFETY: the caller's duty.
        unsafe { self.item.write(item) };
    }
}

impl<T: Copy> Buffer<T> {
    pub(super) const fn new() -> Self {
        Self {
            next: Cell::new(NonNull::dangling()),
            stop: Cell::new(NonNull::dangling()),
            start: Cell::new(NonNull::dangling()),
            limit: Cell::new(0),
            capacity: Cell::new(0),
        }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        // SAFETY: by the first invariant, `next` is at or past `start` in the same buffer.
        unsafe { self.next.get().offset_from_unsigned(self.start.get()) }
    }

    #[inline(always)]
    pub(super) fn capacity(&self) -> usize {
        self.capacity.get()
    }

    /// The length at which it says that it has no room.
    #[inline(always)]
    pub(super) fn limit(&self) -> usize {
        self.limit.get()
    }

    /// Sets the limit, as far as the capacity allows.
    #[inline]
    pub(super) fn set_limit(&self, limit: usize) {
        let limit = limit.min(self.capacity());
        self.limit.set(limit);
        // SAFETY: it is within the capacity.
        self.stop.set(unsafe { self.start.get().add(limit) });
    }

    /// Whether one more item fits under the limit, and `spare` more after it.
    #[inline(always)]
    pub(super) fn has_room(&self, spare: usize) -> bool {
        let (next, stop) = (self.next.get(), self.stop.get());
        next < stop && stop.addr().get() - next.addr().get() > spare * size_of::<T>()
    }

    /// # Safety
    ///
    /// The length is below the capacity.
    #[inline(always)]
    pub(super) unsafe fn push(&self, item: T) -> Position<T> {
        let (start, next) = (self.start.get(), self.next.get());
        // SAFETY: the caller's duty.
        unsafe {
            next.write(item);
            self.next.set(next.add(1));
        }
        Position { item: next, start }
    }

    #[inline(always)]
    pub(super) fn last(&self) -> Option<T> {
        // SAFETY: by the first invariant there is an item before any `next` but `start`.
        (self.next.get() != self.start.get()).then(|| unsafe { self.next.get().sub(1).read() })
    }

    /// # Safety
    ///
    /// `wanted` does not use the buffer.
    #[inline(always)]
    pub(super) unsafe fn pop_if(&self, wanted: impl FnOnce(&T) -> bool) -> Option<T> {
        let last = self.last().filter(wanted)?;
        // SAFETY: there is an item before it, as `wanted` has left the buffer alone.
        self.next.set(unsafe { self.next.get().sub(1) });
        Some(last)
    }

    /// Pops items for as long as `take` accepts them, and returns whether that was all of them.
    ///
    /// # Safety
    ///
    /// `take` does not use the buffer.
    #[inline(always)]
    pub(super) unsafe fn pop_while(&self, mut take: impl FnMut(&T) -> bool) -> bool {
        let (start, mut next) = (self.start.get(), self.next.get());
        // SAFETY: as in `last`, and the caller's duty keeps the items as they are.
        unsafe {
            while next != start && take(next.sub(1).as_ref()) {
                next = next.sub(1);
            }
        }
        self.next.set(next);
        next == start
    }

    fn get(&self, index: usize) -> Option<(T, Position<T>)> {
        let start = self.start.get();
        // SAFETY: the index is below the length.
        (index < self.len()).then(|| unsafe {
            let item = start.add(index);
            (item.read(), Position { item, start })
        })
    }

    /// The item that now has the index that `earlier` had, and where it is.
    pub(super) fn find(&self, earlier: Position<T>) -> Option<(T, Position<T>)> {
        self.get((earlier.item.addr().get() - earlier.start.addr().get()) / size_of::<T>())
    }

    #[cfg(feature = "diagnostics")]
    pub(super) fn iter(&self) -> impl Iterator<Item = T> {
        (0..).map_while(|index| Some(self.get(index)?.0))
    }

    /// Puts `items` in place of the vector, and returns that. The limit becomes 0.
    pub(super) fn replace(&self, items: Vec<T>) -> Vec<T> {
        let mut items = ManuallyDrop::new(items);
        // SAFETY: the first invariant. The parts are overwritten with those of `items`.
        unsafe {
            let old = Vec::from_raw_parts(self.start.get().as_ptr(), self.len(), self.capacity());
            self.start.set(NonNull::new_unchecked(items.as_mut_ptr()));
            self.next.set(self.start.get().add(items.len()));
            self.capacity.set(items.capacity());
            self.set_limit(0);
            old
        }
    }
}

impl<T: Copy> Drop for Buffer<T> {
    #[inline]
    fn drop(&mut self) {
        self.replace(Vec::new());
    }
}
