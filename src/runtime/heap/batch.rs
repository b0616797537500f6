//! A batch: the blocks that a thread has freed in one page, outside its active range.

use std::cell::Cell;
use std::ptr::NonNull;

use super::page::{Link, Page};

/// Blocks freed into one page, which go back to it in one atomic operation.
///
/// # Invariants
///
/// With a page, `goal - left` free blocks of it are linked from `head` to `tail`, that is at least
/// one, and `left > 0`.
pub(super) struct Batch {
    pub(super) page: Cell<Option<Page>>,
    pub(super) head: Cell<NonNull<u8>>,
    pub(super) tail: Cell<NonNull<u8>>,
    /// The length at which it goes back.
    pub(super) goal: Cell<u16>,
    pub(super) left: Cell<u16>,
    /// The index of the page's class.
    pub(super) class: Cell<u8>,
}

impl Batch {
    pub(super) const fn new() -> Self {
        Self {
            page: Cell::new(None),
            head: Cell::new(NonNull::dangling()),
            tail: Cell::new(NonNull::dangling()),
            goal: Cell::new(0),
            left: Cell::new(0),
            class: Cell::new(0),
        }
    }

    pub(super) fn len(&self) -> usize {
        usize::from(self.goal.get() - self.left.get())
    }

    /// # Safety
    ///
    /// The caller gives up a block of the batch's page, and `left` is not 0.
    #[inline(always)]
    pub(super) unsafe fn push(&self, block: NonNull<u8>) {
        // SAFETY: the caller gave up the block, which is large enough and aligned for a link.
        unsafe { block.cast::<Link>().write(Some(self.head.replace(block))) };
        self.left.set(self.left.get() - 1);
    }
}
