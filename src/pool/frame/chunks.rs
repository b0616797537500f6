//! The buffers that entries and scratch are kept in.

use std::alloc::Layout;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use crate::runtime::heap::chunk;

/// The largest chunk that an empty frame keeps.
pub(super) const LARGEST_KEPT: usize = 32 << 10;

#[repr(align(16))]
struct Header {
    below: Option<NonNull<Header>>,
    /// The whole chunk's, this header included.
    size: usize,
}

const _: () = assert!(align_of::<Header>() == chunk::ALIGN);

/// A buffer that never moves, and is freed when dropped.
///
/// # Invariants
///
/// It owns a chunk of the heap's, which starts with a header that gives its size.
pub(super) struct Chunk(NonNull<Header>);

impl Chunk {
    /// A chunk with `room` bytes, or `None` if that much cannot be had.
    pub(super) fn with_room(room: usize) -> Option<Self> {
        let layout = chunk::layout(room.checked_add(size_of::<Header>())?)?;
        let (below, size) = (None, layout.size());
        // SAFETY: the layout is a chunk's, which is aligned for a header and larger than one.
        unsafe {
            let header = chunk::alloc(layout)?.cast();
            header.write(Header { below, size });
            Some(Self(header))
        }
    }

    /// The room of the chunk that follows one with `room` bytes. The first follows 0.
    pub(super) fn next_room(room: usize) -> usize {
        chunk::next_size(room + size_of::<Header>()) - size_of::<Header>()
    }

    pub(super) fn room(&self) -> NonNull<[u8]> {
        // SAFETY: by the invariant the header is there, and the rest of the chunk follows it.
        unsafe {
            let len = self.0.as_ref().size - size_of::<Header>();
            NonNull::slice_from_raw_parts(self.0.add(1).cast(), len)
        }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        // SAFETY: the chunk was allocated with this size and alignment, and is owned here.
        unsafe {
            let layout = Layout::from_size_align_unchecked(self.0.as_ref().size, chunk::ALIGN);
            chunk::free(self.0.cast(), layout);
        }
    }
}

/// A stack of chunks, linked through their headers.
///
/// # Invariants
///
/// It owns each chunk that the links lead to.
pub(super) struct ChunkStack(Cell<Option<NonNull<Header>>>);

impl ChunkStack {
    pub(super) const fn new() -> Self {
        Self(Cell::new(None))
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.get().is_none()
    }

    pub(super) fn push(&self, chunk: Chunk) {
        let header = ManuallyDrop::new(chunk).0;
        // SAFETY: the chunk is owned, so its header is live and nothing borrows it.
        unsafe { (*header.as_ptr()).below = self.0.replace(Some(header)) };
    }

    #[inline]
    pub(super) fn pop(&self) -> Option<Chunk> {
        let header = self.0.get()?;
        // SAFETY: by the invariant the chunk is live, and ownership passes to the result.
        self.0.set(unsafe { header.as_ref() }.below);
        Some(Chunk(header))
    }

    /// The room of each chunk, newest first.
    pub(super) fn rooms(&self) -> Vec<NonNull<[u8]>> {
        // SAFETY: by the invariant each link leads to a live chunk.
        let headers =
            std::iter::successors(self.0.get(), |header| unsafe { header.as_ref() }.below);
        Vec::from_iter(headers.map(|header| ManuallyDrop::new(Chunk(header)).room()))
    }

    /// The room of the newest chunk, which is empty if there is none.
    pub(super) fn top_room(&self) -> NonNull<[u8]> {
        match self.0.get() {
            Some(header) => ManuallyDrop::new(Chunk(header)).room(),
            None => NonNull::slice_from_raw_parts(NonNull::<Header>::dangling().cast(), 0),
        }
    }

    /// Frees every chunk but the largest of those with at most `limit` bytes of room.
    pub(super) fn keep_one(&self, limit: usize) {
        let small = std::iter::from_fn(|| self.pop()).filter(|chunk| chunk.room().len() <= limit);
        if let Some(largest) = small.max_by_key(|chunk| chunk.room().len()) {
            self.push(largest);
        }
    }
}

impl Drop for ChunkStack {
    #[inline]
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}
