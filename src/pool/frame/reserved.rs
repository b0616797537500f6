//! The entries that a frame reserves for `Autoreleased` handles to fill.
//!
//! The handle keeps its count until it is dropped, and only then puts it in the entry. If a drain has
//! passed the entry meanwhile, the handle is *stale* and sends the release itself. So a drain need
//! not know where the handles are.

use std::ptr::NonNull;

use super::entry::Generation;
use super::{Entry, Frame};
use crate::runtime::hooks::EntryMetadata;

/// An `Autoreleased`'s claim to a reserved entry.
#[derive(Clone, Copy)]
pub(in crate::pool) struct Ticket {
    place: NonNull<Entry>,
    generation: Generation,
}

impl Ticket {
    /// The ticket of a handle that no pool took.
    pub(in crate::pool) const NONE: Self = Self {
        place: NonNull::dangling(),
        generation: Generation::NONE,
    };

    pub(in crate::pool) fn is_none(self) -> bool {
        self.generation == Generation::NONE
    }

    /// # Safety
    ///
    /// Its frame has just said that it is current or valid, and it is used once.
    #[inline(always)]
    pub(in crate::pool) unsafe fn fill(self, entry: Entry) {
        // SAFETY: the reserved entry is still at that address.
        unsafe { self.place.write(entry) };
    }
}

impl Frame {
    /// Reserves an entry for a release that comes later.
    ///
    /// # Safety
    ///
    /// The frame has room, or room has just been made.
    #[inline(always)]
    pub(in crate::pool) unsafe fn reserve(&self, metadata: EntryMetadata) -> Ticket {
        let generation = self.generation.get();
        // SAFETY: there is room, and a reserved entry has nothing to release.
        let place = unsafe { self.push(Entry::reserved(generation).with_metadata(metadata)) };
        Ticket { place, generation }
    }

    /// Whether no handle has gone stale since the ticket was given. If so, it is valid.
    #[inline(always)]
    pub(in crate::pool) fn is_current(&self, ticket: Ticket) -> bool {
        ticket.generation == self.generation.get()
    }

    /// Whether the ticket's entry is still reserved. If not, the frame forgets the stale handle.
    ///
    /// # Safety
    ///
    /// The ticket is this frame's, and has been neither filled nor refused before.
    pub(in crate::pool) unsafe fn is_valid(&self, ticket: Ticket) -> bool {
        // SAFETY: no chunk has been freed since `oldest_valid`, so the address is still that of an
        // entry, which has been written.
        let valid = ticket.generation >= self.oldest_valid.get()
            && unsafe { ticket.place.as_ref() }.is_reserved_in(ticket.generation);
        if !valid {
            self.stale_handles.update(|stale| stale - 1);
        }
        valid
    }

    /// Leaves a reserved entry's release to its handle.
    ///
    /// # Safety
    ///
    /// `place` is the address of one of this frame's reserved entries.
    #[cold]
    pub(super) unsafe fn abandon(&self, place: NonNull<Entry>) {
        // SAFETY: the entry's chunk is allocated, and nothing borrows a reserved entry.
        unsafe { place.write(Entry::tombstone()) };
        self.generation.update(Generation::next);
        self.stale_handles.update(|stale| stale + 1);
    }

    /// Whether an `Autoreleased` will still ask this frame about its ticket.
    pub(in crate::pool) fn has_stale_handles(&self) -> bool {
        self.stale_handles.get() != 0
    }
}
