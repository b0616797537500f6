//! A bin: the free blocks of one class that a thread allocates from.

use std::cell::Cell;
use std::ptr::NonNull;

use super::class::Class;
use super::page::Link;
use super::run::Run;
use super::system;

/// # Invariants
///
/// The blocks linked from `free`, and those from `next` up to `end`, are the thread's, free, and of
/// the bin's class. The latter lie in one page.
pub(super) struct Bin {
    pub(super) free: Cell<Link>,
    /// The active range. It owns nothing: it only limits how much frees can add to the bin.
    pub(super) start: Cell<NonNull<u8>>,
    pub(super) span: Cell<usize>,
    pub(super) next: Cell<NonNull<u8>>,
    pub(super) end: Cell<NonNull<u8>>,
}

impl Bin {
    pub(super) const fn new() -> Self {
        Self {
            free: Cell::new(None),
            start: Cell::new(NonNull::dangling()),
            span: Cell::new(0),
            next: Cell::new(NonNull::dangling()),
            end: Cell::new(NonNull::dangling()),
        }
    }

    /// # Safety
    ///
    /// `class` is the bin's own.
    #[inline(always)]
    pub(super) unsafe fn pop(&self, class: Class) -> Option<NonNull<u8>> {
        if let Some(block) = self.free.get() {
            // SAFETY: by the invariant the block is the thread's, and it starts with a link.
            self.free.set(unsafe { block.cast::<Link>().read() });
            return Some(block);
        }
        std::hint::cold_path();
        let block = self.next.get();
        if block == self.end.get() {
            return None;
        }
        // SAFETY: an offset from an address in a page cannot wrap to zero.
        let next = unsafe { NonNull::new_unchecked(block.as_ptr().wrapping_add(class.size())) };
        self.next.set(next);
        Some(block)
    }

    /// # Safety
    ///
    /// The caller gives up a block of the bin's class.
    #[inline(always)]
    pub(super) unsafe fn push(&self, block: NonNull<u8>) {
        // SAFETY: the caller gave up the block, which is large enough and aligned for a link.
        unsafe { block.cast::<Link>().write(self.free.replace(Some(block))) };
    }

    /// Adds a run: between `next` and `end` if it has no gaps and joins what is there, else linked.
    ///
    /// # Safety
    ///
    /// The caller gives up the run, which is of the bin's class.
    pub(super) unsafe fn add_run(&self, run: Run, class: Class) {
        let empty = self.next.get() == self.end.get();
        // SAFETY: the addresses are those of the run's blocks, or just past its last.
        unsafe {
            match run.gapless(class) {
                Some(first) if empty || first == self.end.get() => {
                    self.next.update(|next| if empty { first } else { next });
                    self.end.set(first.add(run.len() * class.size()));
                }
                _ => run.blocks(class).for_each(|block| {
                    system::set_usable(block, size_of::<u64>(), true);
                    self.push(block);
                }),
            }
        }
    }
}
