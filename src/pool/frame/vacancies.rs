//! The places that a frame keeps for `Autoreleased` handles to fill.

use super::{Entry, Frame};
use crate::pool::entry::Serial;
use crate::probe::Note;

/// An `Autoreleased`'s claim to a vacancy.
#[derive(Clone, Copy)]
pub(in crate::pool) struct Ticket {
    index: usize,
    serial: Serial,
}

impl Ticket {
    pub(in crate::pool) const VOID: Self = Self {
        index: 0,
        serial: Serial::VOID,
    };
}

impl Frame {
    /// Keeps a place for a release that comes later.
    ///
    /// # Safety
    ///
    /// The frame has room, or has just grown.
    #[inline(always)]
    pub(in crate::pool) unsafe fn reserve(&self, note: Note) -> Ticket {
        let serial = self.serial.get();
        // SAFETY: the caller's duty.
        let index = unsafe { self.push(Entry::vacancy(serial).noted(note)) };
        Ticket { index, serial }
    }

    /// Whether no vacancy has left since the ticket was given, so that its own is still here.
    #[inline(always)]
    pub(in crate::pool) fn is_current(&self, ticket: Ticket) -> bool {
        ticket.serial == self.serial.get()
    }

    /// Whether the ticket's vacancy is still here. If not, the ticket is spent.
    pub(in crate::pool) fn honours(&self, ticket: Ticket) -> bool {
        let waiting = self.entries.with(|entries| {
            let entry = entries.get(ticket.index);
            entry.is_some_and(|entry| entry.is_vacancy_for(ticket.serial))
        });
        if !waiting {
            self.strays.update(|strays| strays - 1);
        }
        waiting
    }

    /// # Safety
    ///
    /// The ticket's vacancy is still here.
    #[inline(always)]
    pub(in crate::pool) unsafe fn fill(&self, ticket: Ticket, entry: Entry) {
        // SAFETY: the ticket's index is that of a vacancy.
        self.entries
            .with(|entries| unsafe { entries.as_mut_ptr().add(ticket.index).write(entry) });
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
