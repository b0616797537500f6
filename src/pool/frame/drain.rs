//! Sending a frame's releases.

use std::mem;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};

use super::{Entry, Frame};
use crate::deep_drop;
use crate::pool::panics::{Panic, keep_first};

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
        self.entries.with(|entries| {
            let Range { start, mut end } = entries.as_ptr_range();
            // SAFETY: `end` stays within the entries. Nothing borrows through them, and each one
            // released is cut off.
            unsafe {
                while end != start {
                    if !(*end.sub(1)).try_release(|| self.last_read.set(None)) {
                        entries.set_len(end.offset_from_unsigned(start));
                        return false;
                    }
                    end = end.sub(1);
                }
                entries.set_len(0);
            }
            true
        })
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
        self.last_read.set(None);
        let release_all = || {
            while let Some(entry) = self.entries.with(Vec::pop) {
                // SAFETY: the entry has left the frame, and nothing borrows through any.
                unsafe {
                    if let Some((head, class)) = entry.plain() {
                        head.release_plain(class);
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
            panic::catch_unwind(AssertUnwindSafe(|| deep_drop::with_room(release_all)))
        {
            report(payload);
        }
    }

    /// Moves the releases that nothing borrows through to the end of `other`, in order.
    pub(in crate::pool) fn move_unlent_to(&self, other: &Self) {
        let (lent, unlent): (Vec<_>, Vec<_>) = self
            .entries
            .with(mem::take)
            .into_iter()
            .partition(Entry::is_lent);
        self.limit.set(0);
        self.entries.with(|entries| *entries = lent);
        for entry in unlent {
            if entry.is_vacancy() {
                self.abandon_vacancy();
            } else {
                other.entries.with(|entries| entries.push(entry));
            }
        }
    }
}
