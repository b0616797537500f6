//! A bump allocator of raw bytes, which a drain rewinds.
//!
//! Nothing in it has a header, so nothing in it can be retained.

use std::alloc::Layout;
use std::cell::Cell;
use std::ptr::NonNull;

use super::Frame;
use super::chunks::{Chunk, ChunkStack};
use crate::runtime::heap;

/// # Invariants
///
/// `start` and `end` bound the top chunk, and the bytes from `next` on are not handed out.
pub(super) struct Scratch {
    next: Cell<NonNull<u8>>,
    end: Cell<NonNull<u8>>,
    start: Cell<NonNull<u8>>,
    chunks: ChunkStack,
}

impl Scratch {
    pub(super) const fn new() -> Self {
        Self {
            next: Cell::new(NonNull::dangling()),
            end: Cell::new(NonNull::dangling()),
            start: Cell::new(NonNull::dangling()),
            chunks: ChunkStack::new(),
        }
    }

    /// The bytes of the top chunk, which after a trim is the only one.
    pub(super) fn bytes(&self) -> usize {
        self.end.get().addr().get() - self.start.get().addr().get()
    }

    /// Takes back the top chunk's bytes.
    ///
    /// # Safety
    ///
    /// Nothing that it handed out is used again.
    #[inline(always)]
    pub(super) unsafe fn rewind(&self) {
        self.next.set(self.start.get());
        heap::set_usable(self.start.get(), self.bytes(), false);
    }

    /// Takes everything back, and keeps only the largest chunk that has at most `limit` bytes.
    ///
    /// # Safety
    ///
    /// Nothing that it handed out is used again.
    pub(super) unsafe fn trim(&self, limit: usize) {
        if !self.chunks.is_empty() {
            self.chunks.keep_one(limit);
            self.enter_top_chunk();
        }
    }

    fn enter_top_chunk(&self) {
        let room = self.chunks.top_room();
        self.start.set(room.cast());
        self.next.set(room.cast());
        // SAFETY: it is the end of the chunk.
        self.end.set(unsafe { room.cast::<u8>().add(room.len()) });
        heap::set_usable(room.cast(), room.len(), false);
    }

    #[inline(always)]
    fn room(&self) -> usize {
        self.end.get().addr().get() - self.next.get().addr().get()
    }

    #[inline(always)]
    fn bump(&self, layout: Layout) -> Option<NonNull<u8>> {
        let next = self.next.get();
        let padding = next.addr().get().wrapping_neg() & (layout.align() - 1);
        // A valid layout's size and padding cannot overflow.
        if padding + layout.size() > self.room() {
            return None;
        }
        // SAFETY: the padding and the block fit before `end`.
        unsafe {
            let block = next.add(padding);
            self.next.set(block.add(layout.size()));
            heap::set_usable(block, layout.size(), true);
            Some(block)
        }
    }

    /// Whether these are the bytes that were handed out last. Another frame's never are.
    #[inline(always)]
    fn is_newest(&self, block: NonNull<u8>, size: usize) -> bool {
        block.addr().get().wrapping_add(size) == self.next.get().addr().get()
    }
}

impl Frame {
    /// Bytes that stay valid until the frame drains, or `None` if that many cannot be had.
    #[inline(always)]
    pub(in crate::pool) fn scratch_alloc(&self, layout: Layout) -> Option<NonNull<u8>> {
        #[cold]
        #[inline(never)]
        fn in_new_chunk(frame: &Frame, layout: Layout) -> Option<NonNull<u8>> {
            let needed = layout.size() + layout.align().saturating_sub(heap::chunk::ALIGN);
            let chunk = Chunk::with_room(needed.max(Chunk::next_room(frame.scratch.bytes())))?;
            frame.mark_untidy();
            frame.scratch.chunks.push(chunk);
            frame.scratch.enter_top_chunk();
            frame.scratch.bump(layout)
        }
        (self.scratch.bump(layout)).or_else(|| in_new_chunk(self, layout))
    }

    /// Takes bytes back early, if they are the newest.
    ///
    /// # Safety
    ///
    /// They are the end of what some frame's scratch handed out, and are not used again.
    #[inline(always)]
    pub(in crate::pool) unsafe fn scratch_free(&self, block: NonNull<u8>, size: usize) {
        if self.scratch.is_newest(block, size) {
            // The address comes from `next`, since `block` may be allowed to reach only itself.
            self.scratch
                .next
                .update(|next| next.with_addr(block.addr()));
            heap::set_usable(block, size, false);
        }
    }

    /// Moves a block's bytes to one with the layout `new`, which is the same block if it can be.
    ///
    /// # Safety
    ///
    /// Some frame's scratch handed out `block`, with `size` bytes, or `size` is 0. If this succeeds,
    /// only the result is used again.
    #[inline]
    pub(in crate::pool) unsafe fn scratch_resize(
        &self,
        block: NonNull<u8>,
        size: usize,
        new: Layout,
    ) -> Option<NonNull<u8>> {
        let scratch = &self.scratch;
        let in_place = size != 0
            && scratch.is_newest(block, size)
            && block.addr().get() & (new.align() - 1) == 0
            && new.size() <= size + scratch.room();
        // SAFETY: in place, the block ends at `next` and the new size fits before `end`. Otherwise
        // the old block is still handed out, so the new one does not overlap it.
        unsafe {
            if in_place {
                let block = scratch.next.get().sub(size);
                scratch.next.set(block.add(new.size()));
                heap::set_usable(block, new.size(), true);
                return Some(block);
            }
            let moved = self.scratch_alloc(new)?;
            moved.copy_from_nonoverlapping(block, size.min(new.size()));
            Some(moved)
        }
    }

    /// Whether any scratch is handed out.
    pub(super) fn uses_scratch(&self) -> bool {
        self.scratch.next.get() != self.scratch.start.get()
    }
}
