//! Sending a frame's releases, and readying it for more.

use std::panic::{self, AssertUnwindSafe};

use super::chunks::LARGEST_KEPT;
use super::{Entry, Frame, KEPT_BYTES};
use crate::pool::panics::{Panic, keep_first};
use crate::runtime::heap::{Bulk, chunk};
use crate::runtime::stack;

/// A frame with room for fewer objects than this frees too few pages to drain in bulk.
const LEAST_IN_BULK: usize = 4096;

impl Frame {
    #[inline(always)]
    fn bulk_if_large(&self) -> Option<Bulk> {
        (self.promised.get() > LEAST_IN_BULK).then(Bulk::begin)
    }

    /// Sends every release, and readies the frame for more. Returns the first panic.
    ///
    /// # Safety
    ///
    /// Nothing that was lent from this frame is used again.
    #[inline(always)]
    #[must_use]
    pub(crate) unsafe fn drain(&self) -> Option<Panic> {
        /// # Safety
        ///
        /// Nothing that was lent from the frame is used again.
        #[inline(never)]
        unsafe fn slowly(frame: &Frame) -> Option<Panic> {
            let mut first = None;
            // SAFETY: nothing that was lent is used again.
            unsafe { frame.drain_reporting(|payload| keep_first(&mut first, payload)) };
            first
        }
        // SAFETY: nothing that was lent is used again.
        unsafe { if self.try_drain() { None } else { slowly(self) } }
    }

    /// Sends every release, and leaves the runs to this thread's next frame. Returns the first panic.
    ///
    /// # Safety
    ///
    /// Neither the frame nor what it lent is used again, except to drop it.
    #[inline]
    #[must_use]
    pub(in crate::pool) unsafe fn drain_for_good(&self) -> Option<Panic> {
        let (mut first, bulk) = (None, self.bulk_if_large());
        // SAFETY: nothing that was lent is used again, and the runs go once no entry is left.
        unsafe {
            self.release_without_calls();
            while !self.entries.is_empty() {
                self.release_to_marker(|payload| keep_first(&mut first, payload));
            }
            self.give_up_runs(true);
            if bulk.is_some() {
                self.free_memory();
            }
        }
        first
    }

    /// Drains for as long as that takes no call, and returns whether that was all. Having no calls,
    /// it has no registers to save.
    ///
    /// # Safety
    ///
    /// Nothing that was lent from this frame is used again.
    #[inline(always)]
    pub(in crate::pool) unsafe fn try_drain(&self) -> bool {
        // SAFETY: nothing that was lent is used again. A frame with more than one chunk of entries
        // is untidy, so a tidy one has no entries left.
        unsafe {
            let done = self.release_without_calls() && !self.untidy.get() && self.try_rewind_runs();
            if done {
                self.scratch.rewind();
            }
            done
        }
    }

    /// Releases the newest entries for as long as that takes no call, and returns whether that
    /// emptied their chunk.
    ///
    /// # Safety
    ///
    /// Nothing that was lent from this frame is used again.
    #[inline(always)]
    unsafe fn release_without_calls(&self) -> bool {
        // SAFETY: nothing borrows through the entries, and each one released is popped. A release
        // that takes no call cannot reach the frame.
        unsafe {
            self.entries.pop_while(
                #[inline(always)]
                |entry| entry.try_release(),
            )
        }
    }

    /// Drains, and passes each destructor's panic to `report`. Returns whether the frame's memory
    /// may have changed.
    ///
    /// # Safety
    ///
    /// Nothing that was lent from this frame is used again.
    #[inline(always)]
    pub(crate) unsafe fn drain_reporting(&self, mut report: impl FnMut(Panic)) -> bool {
        let _bulk = self.bulk_if_large();
        // SAFETY: nothing that was lent is used again, and the runs rewind once no entry is left.
        unsafe {
            // `report` may run users' code, which may add entries.
            while !self.entries.is_empty() {
                self.release_to_marker(&mut report);
            }
            let untidy = self.untidy.get();
            self.scratch.rewind();
            if untidy {
                self.rewind_runs();
                self.tidy();
            } else {
                self.rewind_tidy_runs();
            }
            untidy
        }
    }

    /// Sends releases, newest first and those added meanwhile included, until it has popped a marker
    /// or there are none left. Returns the marker's number.
    ///
    /// # Safety
    ///
    /// Nothing that was lent from this frame is used again.
    #[inline(always)]
    pub(in crate::pool) unsafe fn release_to_marker(
        &self,
        mut report: impl FnMut(Panic),
    ) -> Option<u64> {
        // A drop guard would abort on the second panic. Catching and going round again does not.
        loop {
            let mut marker = None;
            let release = || {
                stack::with_room(
                    #[inline(always)]
                    // SAFETY: nothing that was lent is used again.
                    || marker = unsafe { self.release_until_panic() },
                );
            };
            match panic::catch_unwind(AssertUnwindSafe(release)) {
                Ok(()) => return marker,
                Err(payload) => report(payload),
            }
        }
    }

    /// Does the work of [`Frame::release_to_marker`], as far as the first destructor that panics.
    ///
    /// # Safety
    ///
    /// Nothing that was lent from this frame is used again.
    #[inline(always)]
    unsafe fn release_until_panic(&self) -> Option<u64> {
        // SAFETY: each entry has just left the frame, and nothing borrows through any.
        unsafe {
            loop {
                let place = self.entries.pop()?;
                let entry = place.read();
                if let Some((object, class)) = entry.as_no_drop() {
                    object.release_no_drop(class);
                    self.release_without_calls();
                } else if !entry.is_blank() {
                    entry.release(self);
                } else if let Some(number) = entry.as_marker() {
                    self.excluded.update(|excluded| excluded - 1);
                    return Some(number);
                } else {
                    self.abandon(place);
                }
            }
        }
    }

    /// Frees what is too large to keep, and undoes whatever else made the frame untidy.
    ///
    /// # Safety
    ///
    /// The frame has no entries, and its runs have just been rewound.
    #[inline(never)]
    unsafe fn tidy(&self) {
        self.reads.clear();
        if self.reads.bytes() > KEPT_BYTES / 4 {
            self.reads.shrink();
        }
        self.oldest_valid.set(self.generation.get());
        // SAFETY: nothing that was lent is used again, and every ticket is now too old to be valid.
        unsafe {
            self.entries
                .trim(LARGEST_KEPT.max(self.initial_capacity * size_of::<Entry>() + chunk::ALIGN))
        };
        let bytes = self.reads.bytes() + self.entries.bytes();
        // SAFETY: the frame has drained, so neither its scratch nor its runs are in use.
        unsafe {
            self.scratch
                .trim(LARGEST_KEPT.min(KEPT_BYTES.saturating_sub(bytes)));
            let bytes = bytes + self.scratch.bytes();
            self.bytes
                .set(bytes + self.trim_runs(KEPT_BYTES.saturating_sub(bytes)));
        }
        self.excluded.set(0);
        self.checks_each_object.set(false);
        // A frame that has warned must close by the slow path, which lets it warn again.
        self.untidy.set(self.warned.get());
        self.promised
            .set(self.entries.capacity() + self.runs_capacity());
        self.check_promise();
    }

    /// Moves the releases that were not lent to the end of `other`, in order. The lent ones stay
    /// where they are, since a `Pooled` may point at them. Returns whether it moved any.
    ///
    /// # Safety
    ///
    /// `other` is another frame, which drains on this thread.
    pub(in crate::pool) unsafe fn move_unlent_to(&self, other: &Self) -> bool {
        let mut moved = false;
        for place in self.entries.places() {
            // SAFETY: each place has an entry. Nothing borrows through one that is not lent, and
            // its copy in `other` is the only one left to release.
            unsafe {
                let entry = place.read();
                if entry.is_lent() || entry.as_marker().is_some() {
                    continue;
                }
                if entry.is_blank() {
                    self.abandon(place);
                } else {
                    other.grow();
                    other.push(entry);
                    place.write(Entry::tombstone());
                    moved = true;
                }
            }
            self.exclude_from_len();
        }
        moved
    }
}
