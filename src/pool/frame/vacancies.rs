//! The places that a frame keeps for `Autoreleased` handles to fill.

use super::{Entry, Frame};
use crate::pool::buffer::Position;
use crate::pool::entry::Serial;
use crate::runtime::hooks::EntryMetadata;

/// An `Autoreleased`'s claim to a vacancy.
#[derive(Clone, Copy)]
pub(in crate::pool) struct Ticket {
    pub(in crate::pool) position: Position<Entry>,
    pub(in crate::pool) serial: Serial,
}

impl Ticket {
    pub(in crate::pool) const VOID: Self = Self {
        position: Position::NOWHERE,
        serial: Serial::VOID,
    };

    /// # Safety
    ///
    /// Its frame says that it is current, or has just renewed it.
    #[inline(always)]
    pub(in crate::pool) unsafe fn fill(self, entry: Entry) {
        // SAFETY: by the frame's invariant the vacancy is still at that position.
        unsafe { self.position.overwrite(entry) };
    }
}

impl Frame {
    /// Keeps a place for a release that comes later.
    ///
    /// # Safety
    ///
    /// The frame has room, or has just grown.
    #[inline(always)]
    pub(in crate::pool) unsafe fn reserve(&self, note: EntryMetadata) -> Ticket {
        let serial = self.serial.get();
        // SAFETY: the caller's duty.
        let position = unsafe { self.push_and_locate(Entry::vacancy(serial).noted(note)) };
        Ticket { position, serial }
    }

    /// Whether no vacancy has left or moved since the ticket was given.
    #[inline(always)]
    pub(in crate::pool) fn is_current(&self, ticket: Ticket) -> bool {
        ticket.serial == self.serial.get()
    }

    /// Finds the ticket's vacancy if it is still here. If not, the ticket is spent.
    pub(in crate::pool) fn renew(&self, ticket: Ticket) -> Option<Ticket> {
        match self.entries.find(ticket.position) {
            Some((entry, position)) if entry.is_vacancy_for(ticket.serial) => {
                Some(Ticket { position, ..ticket })
            }
            _ => {
                self.strays.update(|strays| strays - 1);
                None
            }
        }
    }

    /// Leaves a vacancy's release to its handle.
    #[cold]
    pub(super) fn abandon_vacancy(&self) {
        self.serial.update(Serial::next);
        self.strays.update(|strays| strays + 1);
    }

    /// Whether an `Autoreleased` will still ask this frame about its ticket.
    pub(in crate::pool) fn has_strays(&self) -> bool {
        self.strays.get() != 0
    }
}
