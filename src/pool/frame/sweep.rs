//! A run that a frame owns, and how its survivors are found.

use std::ptr::NonNull;

use super::cursor::HEADER;
use crate::runtime::header::HeaderPtr;
use crate::runtime::heap::{self, Class, Run, WINDOW};
use crate::runtime::sync::atomic::AtomicU64;
use crate::runtime::sync::atomic::Ordering::Relaxed;

/// # Invariants
///
/// - It owns the run's blocks, but for those that a drain under way has found to have escaped.
/// - If the run has its headers, every block has a valid header, in use or not. An unused block's says
///   that it is unique, so making an object need not write one.
/// - `escapes` points at the escape bits of its first window, which those of the others follow.
#[derive(Clone, Copy)]
pub(super) struct OwnedRun {
    pub(super) run: Run,
    pub(super) escapes: NonNull<AtomicU64>,
}

impl OwnedRun {
    /// # Safety
    ///
    /// The run has just been taken from the heap, for this class.
    pub(super) unsafe fn new(run: Run, class: Class) -> Self {
        // SAFETY: the run's blocks keep their page in use.
        let escapes = NonNull::from(unsafe { heap::escape_bits(run.base, class) }).cast();
        Self { run, escapes }
    }

    /// Writes the blocks' headers, unless that has been done.
    ///
    /// # Safety
    ///
    /// The run is of this class, which `no_drop_class` gave.
    #[inline]
    pub(super) unsafe fn write_headers(&mut self, class: Class) {
        if !self.run.has_headers {
            // SAFETY: a run is given to a cursor only after this, so none of its blocks is in use.
            unsafe { write_headers(self.run, class) };
            self.run.has_headers = true;
        }
    }

    /// Its windows from `start` up to `end`.
    pub(super) fn part(self, start: usize, end: usize, class: Class) -> Self {
        let escapes = start * size_of::<AtomicU64>();
        Self {
            run: Run {
                base: self.run.window(start, class),
                windows: end - start,
                ..self.run
            },
            escapes: self.escapes.map_addr(|first| first.saturating_add(escapes)),
        }
    }

    /// Releases the flagged objects of one window that another handle refers to, and returns their bits.
    ///
    /// A bit may be left over from an earlier object in the same block. That is harmless, since an
    /// object that has not escaped, like an unused block, is unique.
    ///
    /// # Safety
    ///
    /// The run has its headers, is of this class, and has that window. Its objects have no drop glue. Its
    /// frame is draining, and gives up the blocks in the result.
    #[inline(always)]
    pub(super) unsafe fn release_escaped(&self, window: usize, class: Class) -> u64 {
        // SAFETY: the window's blocks keep the page in use until the last of them is released, and the
        // escapes are not used after the first. Each block has a valid header, with the frame's count.
        unsafe {
            let escapes = self.escapes.add(window).as_ref();
            // Relaxed: see `heap::note_escape`.
            let (mut flagged, mut gone) = (escapes.load(Relaxed) & self.run.mask, 0);
            if flagged != 0 {
                // This comes before the releases, after which a block may be in another pool's run.
                escapes.fetch_and(!flagged, Relaxed);
            }
            while flagged != 0 {
                let index = flagged.trailing_zeros() as usize;
                flagged &= flagged - 1;
                let block = self.run.window(window, class).add(index * class.size());
                let object = HeaderPtr::of(block.add(HEADER));
                if !object.counts().is_unique() {
                    gone |= 1 << index;
                    object.release_no_drop(class);
                }
            }
            gone
        }
    }

    /// The bits of one window's blocks whose addresses are in `lost`, which is sorted.
    pub(super) fn find_lost(&self, window: usize, class: Class, lost: &[usize]) -> u64 {
        let base = self.run.window(window, class).addr().get();
        let from_base = &lost[lost.partition_point(|&block| block < base)..];
        let indices = from_base.iter().map(|block| (block - base) / class.size());
        let in_window = indices.take_while(|&index| index < WINDOW);
        in_window.fold(0, |bits, index| bits | 1 << index) & self.run.mask
    }

    /// Tells AddressSanitizer that the values are dead.
    #[inline(always)]
    pub(super) fn poison(&self, class: Class) {
        for block in self.run.blocks(class) {
            let value = block.map_addr(|block| block.saturating_add(HEADER));
            heap::set_usable(value, class.size() - HEADER, false);
        }
    }
}

/// # Safety
///
/// The caller owns the run, none of whose blocks is in use. `no_drop_class` gave its class.
#[inline(never)]
unsafe fn write_headers(run: Run, class: Class) {
    // SAFETY: each block is the caller's, and is of a class whose blocks start with their header.
    let write = |block: NonNull<u8>| unsafe {
        heap::set_usable(block, HEADER, true);
        HeaderPtr::write_unique(block);
    };
    match run.gapless(class) {
        Some(first) => {
            // SAFETY: these are the run's blocks.
            (0..run.len()).for_each(|index| write(unsafe { first.add(index * class.size()) }))
        }
        None => run.blocks(class).for_each(write),
    }
}
