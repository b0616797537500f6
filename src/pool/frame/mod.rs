//! A frame: one pool's deferred releases, and the buffer that holds them.

mod drain;
mod vacancies;

use std::cell::Cell;
use std::mem;

pub(super) use vacancies::Ticket;

use super::buffer::Position;
use super::entry::{Entries, Entry, Serial};
use super::warnings;
use crate::runtime::hooks::{HighWater, Site};
use crate::slot::ReadCache;

/// The most buffer that an empty frame holds on to, and that a thread's spare frames share.
pub(super) const KEPT_BYTES: usize = 4 << 20;
const FIRST_CAPACITY: usize = 16;

/// # Invariants
///
/// `serial` goes up whenever a vacancy leaves unfilled, so the same index and serial never name
/// two vacancies, and whenever the buffer is replaced. `strays` counts the handles of vacancies
/// that have left which are still about.
pub(crate) struct Frame {
    /// At its limit a push takes the slow path, to grow or to warn.
    entries: Entries,
    /// The last buffer that was small enough to keep, while a larger one is in use.
    outgrown: Cell<Vec<Entry>>,
    serial: Cell<Serial>,
    strays: Cell<usize>,
    opened_at: Cell<Site>,
    warned: Cell<bool>,
    /// Whether it must be tidied before it is opened again.
    untidy: Cell<bool>,
    reads: ReadCache,
    /// How many entries it promises to take without allocating.
    reserved: usize,
    high_water: HighWater,
}

impl Frame {
    #[inline]
    pub(crate) const fn new(opened_at: Site) -> Self {
        Self {
            entries: Entries::new(),
            outgrown: Cell::new(Vec::new()),
            serial: Cell::new(Serial::FIRST),
            strays: Cell::new(0),
            opened_at: Cell::new(opened_at),
            warned: Cell::new(false),
            untidy: Cell::new(true),
            reads: ReadCache::new(),
            reserved: 0,
            high_water: HighWater::new(),
        }
    }

    /// A frame that never warns, however long it grows.
    #[cfg(feature = "collect")]
    pub(crate) fn unwatched(opened_at: Site) -> Self {
        let frame = Self::new(opened_at);
        frame.warned.set(true);
        frame
    }

    /// A frame that takes `objects` entries and [`ReadCache::RESERVED_READS`] more without allocating,
    /// warning or faulting in a page of its buffer.
    pub(super) fn with_reserve(opened_at: Site, objects: usize) -> Self {
        let room = objects.saturating_add(ReadCache::RESERVED_READS);
        let mut frame = Self::new(opened_at);
        frame.reserved = room;
        frame.reads = ReadCache::with_reserve(room);
        let mut entries = vec![Entry::vacancy(Serial::FIRST); room];
        std::hint::black_box(&mut entries).clear();
        frame.replace_entries(entries);
        frame.entries.set_limit(room);
        frame
    }

    /// An empty frame that makes the same promise as this one.
    pub(super) fn like(&self) -> Self {
        match self.reserved.checked_sub(ReadCache::RESERVED_READS) {
            Some(objects) => Self::with_reserve(self.opened_at.get(), objects),
            None => Self::new(self.opened_at.get()),
        }
    }

    /// Leaves the frame without room, until it grows. Each vacancy that it returns must be put back
    /// or abandoned, and nothing may unwind before that.
    fn replace_entries(&self, entries: Vec<Entry>) -> Vec<Entry> {
        self.serial.update(Serial::next);
        self.entries.replace(entries)
    }

    /// Readies a tidy frame for a new pool.
    #[inline(always)]
    pub(super) fn reopen(&self, opened_at: Site) {
        self.opened_at.set(opened_at);
        self.high_water.reset();
        let threshold = warnings::growth_threshold();
        if self.entries.limit() > threshold {
            std::hint::cold_path();
            self.entries.set_limit(threshold);
        }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline(always)]
    pub(crate) fn has_room(&self) -> bool {
        self.entries.has_room(0)
    }

    /// Leaves room in the buffer for one more entry. It may run the logger first, through which the
    /// caller's guard keeps the frame open.
    #[inline(always)]
    pub(crate) fn make_room(&self) {
        if !self.has_room() {
            self.warn_and_grow();
        }
    }

    /// Like [`Frame::make_room`]. The slow path takes `object`, so that the quick one need not
    /// keep it on the stack in case the logger panics.
    #[inline(always)]
    pub(super) fn make_room_for<O>(&self, object: O) -> O {
        #[cold]
        #[inline(never)]
        fn slowly<O>(frame: &Frame, object: O) -> O {
            frame.warn_and_grow();
            object
        }
        if self.has_room() {
            object
        } else {
            slowly(self, object)
        }
    }

    /// Whether one more object fits without growing, or taking the room kept for reads.
    #[inline(always)]
    pub(super) fn has_room_for_object(&self) -> bool {
        self.entries.has_room(self.reads.kept_room())
    }

    /// # Safety
    ///
    /// The buffer has spare capacity: [`Frame::has_room`] said so, or room has just been made.
    #[inline(always)]
    pub(crate) unsafe fn push(&self, entry: Entry) {
        // SAFETY: the duties are the same.
        unsafe { self.push_and_locate(entry) };
    }

    /// # Safety
    ///
    /// As for [`Frame::push`].
    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn push_and_locate(&self, entry: Entry) -> Position<Entry> {
        self.high_water.reach(self.len() + 1);
        // SAFETY: the caller's duty.
        unsafe { self.entries.push(entry) }
    }

    #[cold]
    fn warn_and_grow(&self) {
        // The warning comes first, since the logger may push entries of its own.
        if let Some(warn) = self.growth_warning() {
            warn();
        }
        self.grow();
    }

    /// The warning to log, if the next entry is the first past the threshold.
    pub(super) fn growth_warning(&self) -> Option<impl FnOnce() + use<>> {
        self.untidy.set(true);
        let (threshold, opened_at) = (warnings::growth_threshold(), self.opened_at.get());
        (self.len() >= threshold && !self.warned.replace(true))
            .then_some(move || warnings::pool_grew(opened_at, threshold))
    }

    /// Leaves room in the buffer for one more entry.
    pub(super) fn grow(&self) {
        self.untidy.set(true);
        let len = self.len();
        if len == self.entries.capacity() {
            let bytes = len * size_of::<Entry>();
            // On a 32-bit target this can panic, so it comes before the entries are taken out.
            let large = (bytes > KEPT_BYTES / 2).then(|| Vec::with_capacity(2 * len));
            let mut entries = self.replace_entries(Vec::new());
            if let Some(large) = large {
                let mut outgrown = mem::replace(&mut entries, large);
                entries.append(&mut outgrown);
                if bytes <= KEPT_BYTES {
                    self.outgrown.set(outgrown);
                }
            } else {
                entries.reserve(len.max(FIRST_CAPACITY));
            }
            self.replace_entries(entries);
        }
        let warn_at = if self.warned.get() {
            usize::MAX
        } else {
            warnings::growth_threshold()
        };
        self.entries.set_limit(warn_at);
    }

    #[inline(always)]
    pub(crate) fn reads(&self) -> &ReadCache {
        &self.reads
    }

    /// Has the frame tidied, and its read cache cleared, after its next drain.
    #[inline(always)]
    pub(crate) fn mark_untidy(&self) {
        self.untidy.set(true);
    }

    #[inline(always)]
    pub(super) fn is_untidy(&self) -> bool {
        self.untidy.get()
    }

    /// Shows `visit` each entry's note, and returns where the pool was opened and its most entries.
    #[cfg(feature = "diagnostics")]
    pub(crate) fn inspect(
        &self,
        mut visit: impl FnMut(crate::runtime::hooks::EntryMetadata),
    ) -> (Site, usize) {
        self.entries.iter().for_each(|entry| visit(entry.note));
        (self.opened_at.get(), self.high_water.0.get())
    }

    /// Readies a drained frame for more entries, and frees buffers too large to keep.
    #[inline]
    pub(crate) fn reuse(&self) {
        if !self.untidy.get() {
            return;
        }
        self.reads.clear();
        if self.buffer_bytes() > KEPT_BYTES && self.reserved == 0 {
            let outgrown = self.outgrown.take();
            self.free_buffers();
            self.replace_entries(outgrown);
        }
    }

    /// Readies a drained frame to be opened as another pool.
    pub(super) fn tidy(&self) {
        self.reuse();
        self.warned.set(false);
        self.untidy.set(false);
    }

    #[inline]
    pub(super) fn buffer_bytes(&self) -> usize {
        self.entries.capacity() * size_of::<Entry>() + self.reads.bytes()
    }

    /// The frame must be drained.
    #[cold]
    pub(super) fn free_buffers(&self) {
        self.replace_entries(Vec::new());
        drop(self.outgrown.take());
        self.reads.shrink();
    }
}
