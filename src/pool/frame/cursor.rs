//! Where a pool's fast path takes blocks from.

use std::cell::Cell;
use std::num::NonZero;
use std::ptr::NonNull;

use crate::runtime::header::HeaderPtr;
use crate::runtime::heap::{self, Class, Run};

/// The size of a header in a run, where it is only a count word.
pub(super) const HEADER: usize = size_of::<u64>();

/// The unused blocks of one run: a bump pointer if the run has no gaps, and else its mask.
///
/// The addresses are those of values, each just after its block's header.
///
/// # Invariants
///
/// The blocks from `next` up to `end`, and those that `free` picks from `base`, are unused. They are
/// of one class, and each one's header says that it is unique.
#[repr(C)]
pub(super) struct Cursor {
    next: Cell<NonNull<u8>>,
    end: Cell<NonNull<u8>>,
    free: Cell<u64>,
    base: Cell<NonNull<u8>>,
}

/// The part of a cursor that [`Cursor::pop`] changes.
#[derive(Clone, Copy)]
pub(super) struct Position {
    next: NonNull<u8>,
    free: u64,
}

impl Cursor {
    pub(super) const fn new() -> Self {
        Self {
            next: Cell::new(NonNull::dangling()),
            end: Cell::new(NonNull::dangling()),
            free: Cell::new(0),
            base: Cell::new(NonNull::dangling()),
        }
    }

    /// # Safety
    ///
    /// `class` is that of the cursor's blocks.
    #[inline(always)]
    pub(super) unsafe fn pop(&self, class: Class) -> Option<HeaderPtr> {
        let mut value = self.next.get();
        // SAFETY: by the invariant each address is that of an unused block's value. The one past the
        // last block is never used, so it may lie outside the page.
        unsafe {
            if value != self.end.get() {
                self.next.set(NonNull::new_unchecked(
                    value.as_ptr().wrapping_add(class.size()),
                ));
            } else {
                std::hint::cold_path();
                let free = NonZero::new(self.free.get())?;
                self.free.set(free.get() & (free.get() - 1));
                value = self
                    .base
                    .get()
                    .add(free.trailing_zeros() as usize * class.size());
            }
            heap::set_usable(value, class.size() - HEADER, true);
            Some(HeaderPtr::of(value))
        }
    }

    /// Points the cursor at the start of a run.
    ///
    /// # Safety
    ///
    /// The run's blocks are as the invariant requires, and only this cursor gives them out.
    #[inline]
    pub(super) unsafe fn open(&self, run: Run, class: Class) {
        let value_of = |block: NonNull<u8>| block.map_addr(|block| block.saturating_add(HEADER));
        let (first, bytes, free) = match run.gapless(class) {
            Some(first) => (first, run.len() * class.size(), 0),
            None => (run.base, 0, run.mask),
        };
        self.next.set(value_of(first));
        self.end
            .set(value_of(first).map_addr(|first| first.saturating_add(bytes)));
        self.free.set(free);
        self.base.set(value_of(run.base));
    }

    /// Leaves it with no blocks.
    pub(super) fn close(&self) {
        self.next.set(self.end.get());
        self.free.set(0);
    }

    /// How many blocks it has left.
    #[inline]
    pub(super) fn unused(&self, class: Class) -> usize {
        let bytes = (self.end.get().addr().get() - self.next.get().addr().get()) as u32;
        (bytes / class.size() as u32 + self.free.get().count_ones()) as usize
    }

    /// Whether the bump pointer has gone past `address`.
    #[inline(always)]
    pub(super) fn is_past(&self, address: usize) -> bool {
        self.next.get().addr().get() > address
    }

    #[inline]
    pub(super) fn position(&self) -> Position {
        Position {
            next: self.next.get(),
            free: self.free.get(),
        }
    }

    /// # Safety
    ///
    /// The cursor had that position in the run that it is still at, and the blocks that it has given
    /// out since are again as the invariant requires.
    #[inline(always)]
    pub(super) unsafe fn go_back_to(&self, position: Position) {
        self.next.set(position.next);
        self.free.set(position.free);
    }
}
