//! A frame's entries: a vector that grows by adding chunks, so that no entry ever moves.

use std::alloc::{Layout, handle_alloc_error};
use std::cell::Cell;
use std::ptr::NonNull;

use super::Entry;
use super::chunks::{Chunk, ChunkStack};

/// Entries go in and out by copy, so no reference into it is live while a destructor or a logger
/// uses the same pool.
///
/// # Invariants
///
/// - `start` and `end` bound the top chunk of `used`, and the entries up to `next` are written.
/// - The other chunks of `used` are full, and have `below` entries together.
/// - `stop` is at most `end`.
/// - Only [`Entries::trim`] and dropping free a chunk.
pub(super) struct Entries {
    next: Cell<NonNull<Entry>>,
    /// Where the fast path stops pushing.
    stop: Cell<NonNull<Entry>>,
    start: Cell<NonNull<Entry>>,
    end: Cell<NonNull<Entry>>,
    below: Cell<usize>,
    used: ChunkStack,
    /// The chunks that a drain has emptied.
    emptied: ChunkStack,
}

/// The first entry of a chunk, and how many fit.
fn span(room: NonNull<[u8]>) -> (NonNull<Entry>, usize) {
    (room.cast(), room.len() / size_of::<Entry>())
}

fn new_chunk(room: usize) -> Chunk {
    let layout = Layout::array::<u8>(room).expect("capacity overflow: too many entries for a pool");
    Chunk::with_room(room).unwrap_or_else(|| handle_alloc_error(layout))
}

impl Entries {
    pub(super) const fn new() -> Self {
        Self {
            next: Cell::new(NonNull::dangling()),
            stop: Cell::new(NonNull::dangling()),
            start: Cell::new(NonNull::dangling()),
            end: Cell::new(NonNull::dangling()),
            below: Cell::new(0),
            used: ChunkStack::new(),
            emptied: ChunkStack::new(),
        }
    }

    /// Entries with one chunk of that capacity, whose memory is resident.
    pub(super) fn with_capacity(capacity: usize) -> Self {
        let entries = Self::new();
        let chunk = new_chunk(capacity.saturating_mul(size_of::<Entry>()));
        let room = chunk.room();
        // SAFETY: the chunk is new, and this is its own room. Zero bytes would be left unwritten.
        unsafe { std::hint::black_box(room.cast::<u8>()).write_bytes(1, room.len()) };
        entries.used.push(chunk);
        entries.enter_top_chunk();
        entries
    }

    /// Points at the start of the top chunk, and opens the fast path.
    fn enter_top_chunk(&self) {
        let (start, capacity) = span(self.used.top_room());
        self.start.set(start);
        self.next.set(start);
        // SAFETY: that many entries fit in the chunk.
        self.end.set(unsafe { start.add(capacity) });
        self.open_fast_path();
    }

    #[inline(always)]
    fn index_of(&self, place: NonNull<Entry>) -> usize {
        self.below.get() + (place.addr().get() - self.start.get().addr().get()) / size_of::<Entry>()
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.index_of(self.next.get())
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.next.get() == self.start.get() && self.below.get() == 0
    }

    /// The length at which it next has to grow.
    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.index_of(self.end.get())
    }

    /// The bytes of the top chunk, which after a trim is the only one.
    pub(super) fn bytes(&self) -> usize {
        self.used.top_room().len()
    }

    /// Makes [`Entries::has_room`] true wherever there is capacity.
    #[inline]
    pub(super) fn open_fast_path(&self) {
        self.stop.set(self.end.get());
    }

    /// Makes [`Entries::has_room`] false.
    pub(super) fn close_fast_path(&self) {
        self.stop.set(self.start.get());
    }

    /// Whether the fast path may push one more entry, and leave `spare` more after it.
    #[inline(always)]
    pub(super) fn has_room(&self, spare: usize) -> bool {
        let (next, stop) = (self.next.get(), self.stop.get());
        next < stop && stop.addr().get() - next.addr().get() > spare * size_of::<Entry>()
    }

    /// Leaves capacity for one more entry.
    pub(super) fn reserve_one(&self) {
        if self.next.get() == self.end.get() {
            let chunk = self.emptied.pop();
            let chunk = chunk.unwrap_or_else(|| new_chunk(Chunk::next_room(self.bytes())));
            self.below.set(self.len());
            self.used.push(chunk);
            self.enter_top_chunk();
        }
    }

    /// Returns the entry's address.
    ///
    /// # Safety
    ///
    /// The length is below the capacity.
    #[inline(always)]
    pub(super) unsafe fn push(&self, entry: Entry) -> NonNull<Entry> {
        let place = self.next.get();
        // SAFETY: below the capacity, `next` is inside the top chunk.
        unsafe {
            place.write(entry);
            self.next.set(place.add(1));
        }
        place
    }

    /// The address of the top chunk's newest entry.
    #[inline(always)]
    pub(super) fn last_in_chunk(&self) -> Option<NonNull<Entry>> {
        // SAFETY: by the first invariant there is an entry before any `next` but `start`.
        (self.next.get() != self.start.get()).then(|| unsafe { self.next.get().sub(1) })
    }

    /// Pops the top chunk's newest entry if it is of that kind.
    ///
    /// # Safety
    ///
    /// The model is not a reserved entry, and nothing borrows through one like it.
    #[inline(always)]
    pub(super) unsafe fn pop_if_like(&self, model: &Entry) -> Option<Entry> {
        let place = self.last_in_chunk()?;
        // SAFETY: the entries up to `next` are written.
        let entry = unsafe { place.read() };
        entry.is_like(model).then(|| {
            self.next.set(place);
            entry
        })
    }

    /// Pops the newest entry, and returns its address. The entry stays readable there until the
    /// next push or trim.
    ///
    /// # Safety
    ///
    /// Nothing borrows through the entry. If it is reserved, the caller abandons it.
    #[inline(always)]
    pub(super) unsafe fn pop(&self) -> Option<NonNull<Entry>> {
        let place = self.last_in_chunk().or_else(|| self.leave_top_chunk())?;
        self.next.set(place);
        Some(place)
    }

    /// Steps down from an empty chunk, and returns the newest entry of the full one below it.
    #[inline]
    fn leave_top_chunk(&self) -> Option<NonNull<Entry>> {
        #[cold]
        fn step_down(entries: &Entries) {
            entries
                .emptied
                .push(entries.used.pop().expect("there are chunks below it"));
            entries.enter_top_chunk();
            entries.next.set(entries.end.get());
            let (_, capacity) = span(entries.used.top_room());
            entries.below.update(|below| below - capacity);
        }
        (self.below.get() != 0).then(|| step_down(self))?;
        self.last_in_chunk()
    }

    /// Pops the top chunk's entries for as long as `take` accepts them, and returns whether that
    /// emptied the chunk.
    ///
    /// # Safety
    ///
    /// `take` does not use these entries.
    #[inline(always)]
    pub(super) unsafe fn pop_while(&self, mut take: impl FnMut(&Entry) -> bool) -> bool {
        let (start, mut next) = (self.start.get(), self.next.get());
        if next == start {
            return true;
        }
        // SAFETY: there is an entry before any `next` but `start`, and `take` leaves it as it is.
        unsafe {
            while next != start && take(next.sub(1).as_ref()) {
                next = next.sub(1);
            }
        }
        self.next.set(next);
        next == start
    }

    /// Every entry's address, oldest first. They are good until the next pop.
    pub(super) fn places(&self) -> impl Iterator<Item = NonNull<Entry>> + use<> {
        let chunks = self.used.rooms().into_iter().rev().map(span);
        let places = |(start, capacity): (NonNull<Entry>, usize)| {
            let at =
                move |index| start.map_addr(|at| at.saturating_add(index * size_of::<Entry>()));
            (0..capacity).map(at)
        };
        chunks.flat_map(places).take(self.len())
    }

    /// Forgets the entries, and keeps only the largest chunk that has at most `limit` bytes.
    ///
    /// # Safety
    ///
    /// Nothing uses the address of any of these entries again.
    pub(super) unsafe fn trim(&self, limit: usize) {
        if !self.emptied.is_empty() || self.below.get() != 0 || self.bytes() > limit {
            std::iter::from_fn(|| self.emptied.pop()).for_each(|chunk| self.used.push(chunk));
            self.used.keep_one(limit);
            self.below.set(0);
        }
        self.enter_top_chunk();
    }
}
