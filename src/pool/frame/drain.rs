//! Sending a frame's releases.

use std::panic::{self, AssertUnwindSafe};

use super::{Entry, Frame};
use crate::pool::panics::{Panic, keep_first};
use crate::runtime::stack;

impl Frame {
    /// Sends every release, newest first, those added meanwhile included.
    ///
    /// # Safety
    ///
    /// Nothing that was lent from this frame is used again.
    #[inline(always)]
    #[must_use]
    pub(crate) unsafe fn drain(&self) -> Option<Panic> {
        // SAFETY: the caller's duty.
        unsafe {
            if self.release_quickly() {
                return None;
            }
            self.drain_the_rest()
        }
    }

    /// Releases the newest entries for as long as that takes no call, and returns whether that
    /// was all. Having no calls, it has no registers to save.
    ///
    /// # Safety
    ///
    /// As for [`Frame::drain`].
    #[inline(always)]
    pub(in crate::pool) unsafe fn release_quickly(&self) -> bool {
        // SAFETY: nothing borrows through the entries, and each one released is popped. A release
        // that takes no call cannot reach the buffer.
        unsafe {
            self.entries.pop_while(
                #[inline(always)]
                |entry| entry.try_release(),
            )
        }
    }

    /// # Safety
    ///
    /// As for [`Frame::drain`].
    #[inline(never)]
    pub(in crate::pool) unsafe fn drain_the_rest(&self) -> Option<Panic> {
        let mut first = None;
        // SAFETY: the caller's duty.
        unsafe {
            self.drain_reporting(|payload| keep_first(&mut first, payload));
        }
        first
    }

    /// Drains, and passes each destructor's panic to `report`.
    ///
    /// # Safety
    ///
    /// As for [`Frame::drain`].
    #[inline(always)]
    pub(crate) unsafe fn drain_reporting(&self, mut report: impl FnMut(Panic)) {
        let release_all = || {
            // SAFETY: each entry has left the frame, and nothing borrows through any.
            unsafe {
                while let Some(entry) = self.entries.pop_if(|_| true) {
                    if let Some((head, class)) = entry.plain() {
                        head.release_no_drop(class);
                        self.release_quickly();
                    } else if entry.is_vacancy() {
                        self.abandon_vacancy();
                    } else {
                        entry.release(&self.entries, || self.opened_at.get());
                    }
                }
            }
        };
        // A drop guard would abort on the second panic. Catching and going round again does not.
        while let Err(payload) =
            panic::catch_unwind(AssertUnwindSafe(|| stack::with_room(release_all)))
        {
            report(payload);
        }
    }

    /// Moves the releases that nothing borrows through to the end of `other`, in order.
    pub(in crate::pool) fn move_unlent_to(&self, other: &Self) {
        let entries = self.replace_entries(Vec::new()).into_iter();
        let (lent, unlent): (Vec<_>, Vec<_>) = entries.partition(Entry::is_lent);
        self.replace_entries(lent);
        for entry in unlent {
            if entry.is_vacancy() {
                self.abandon_vacancy();
            } else {
                other.grow();
                // SAFETY: it has just grown.
                unsafe { other.push(entry) };
            }
        }
    }
}
