//! A frame: the state of one pool.
//!
//! | File | Job |
//! | --- | --- |
//! | [`entry`], [`entries`] | One deferred release, and the vector of them |
//! | [`reserved`] | The entries that `Autoreleased` handles fill |
//! | [`runs`] | The arena that the `alloc`s make objects in |
//! | [`lane`], [`cursor`], [`sweep`] | Its runs of one size class, the position in them, and finding survivors |
//! | [`scratch`] | Raw bytes |
//! | [`chunks`] | The buffers under the entries and the scratch |
//! | [`drain`] | Sending the releases, and readying the frame for more |
//!
//! The fast paths change only cursors, and a drain puts those back. Whatever changes more than that
//! marks the frame *untidy*, which sends its next drain by the slow path.
//!
//! Nor do the fast paths keep a length. For the growth warning, the frame knows how many objects they
//! could take. Once that passes the threshold it closes them, and checks each object until the warning
//! is due.

mod chunks;
mod cursor;
mod drain;
mod entries;
mod entry;
mod lane;
mod reserved;
mod runs;
mod scratch;
mod sweep;

use std::cell::Cell;
use std::ptr::NonNull;

pub(crate) use entry::Entry;
pub(super) use entry::{fits, metadata_for};
pub(super) use reserved::Ticket;
pub(super) use runs::Runs;

use super::warnings;
use crate::runtime::hooks::{HighWater, Site};
use crate::slot::ReadCache;
use entries::Entries;
use entry::Generation;
use scratch::Scratch;

/// The most memory that an empty frame keeps, and that a thread's closed frames keep together.
pub(super) const KEPT_BYTES: usize = 72 << 10;

/// # Invariants
///
/// - `runs` is a `Retained<Runs>` of the frame's once `objects_before_runs` has reached its limit, and
///   [`runs::NO_RUNS`] before.
/// - `generation` goes up whenever a reserved entry is abandoned, so an address and a generation
///   never name two reserved entries. No chunk of entries has been freed since it was `oldest_valid`,
///   unless every ticket given since has been filled.
/// - It is drained before it is dropped.
pub(crate) struct Frame {
    entries: Entries,
    runs: Cell<NonNull<Runs>>,
    scratch: Scratch,
    generation: Cell<Generation>,
    oldest_valid: Cell<Generation>,
    stale_handles: Cell<usize>,
    opened_at: Cell<Site>,
    /// An upper bound on its length, until the next slow path.
    promised: Cell<usize>,
    /// How many markers, skipped blocks and abandoned objects its length leaves out.
    excluded: Cell<usize>,
    /// How many entries it takes without allocating or warning.
    initial_capacity: usize,
    /// Its memory, as of its last tidying.
    bytes: Cell<usize>,
    /// When this turns negative, the lanes that have gone unused are returned.
    drains_to_review: Cell<i32>,
    objects_before_runs: Cell<u8>,
    untidy: Cell<bool>,
    checks_each_object: Cell<bool>,
    warned: Cell<bool>,
    reads: ReadCache,
    high_water: HighWater,
}

impl Frame {
    #[inline]
    pub(crate) const fn new(opened_at: Site) -> Self {
        Self {
            entries: Entries::new(),
            runs: Cell::new(runs::NO_RUNS),
            scratch: Scratch::new(),
            generation: Cell::new(Generation::FIRST),
            oldest_valid: Cell::new(Generation::FIRST),
            stale_handles: Cell::new(0),
            opened_at: Cell::new(opened_at),
            promised: Cell::new(0),
            excluded: Cell::new(0),
            initial_capacity: 0,
            bytes: Cell::new(0),
            drains_to_review: Cell::new(runs::DRAINS_BETWEEN_REVIEWS),
            objects_before_runs: Cell::new(0),
            untidy: Cell::new(false),
            checks_each_object: Cell::new(false),
            warned: Cell::new(false),
            reads: ReadCache::new(),
            high_water: HighWater::new(),
        }
    }

    /// A frame that takes that many entries without allocating, warning or faulting in a page.
    pub(super) fn with_capacity(opened_at: Site, entries: usize, reads: ReadCache) -> Self {
        let mut frame = Self::new(opened_at);
        if entries != 0 {
            frame.entries = Entries::with_capacity(entries);
        }
        (frame.initial_capacity, frame.reads) = (entries, reads);
        frame.promised.set(frame.entries.capacity());
        frame
    }

    /// How many entries it was made with room for.
    pub(super) fn initial_capacity(&self) -> usize {
        self.initial_capacity
    }

    pub(super) fn opened_at(&self) -> Site {
        self.opened_at.get()
    }

    /// Readies a drained frame for a new pool.
    #[inline(always)]
    pub(super) fn reopen(&self, opened_at: Site) {
        self.opened_at.set(opened_at);
        self.high_water.reset();
        if self.promised.get() > warnings::growth_threshold() {
            self.check_promise();
        }
    }

    /// Lets a drained frame warn again, as a new pool would.
    pub(super) fn forget_warning(&self) {
        self.warned.set(false);
    }

    /// How many releases it has put off.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        // A drain pops the entries of abandoned objects before it stops leaving them out.
        (self.entries.len() + self.runs_used()).saturating_sub(self.excluded.get())
    }

    /// Whether a drain would have nothing to take back.
    #[inline]
    pub(crate) fn is_unused(&self) -> bool {
        self.entries.is_empty() && !self.uses_scratch() && self.len() == 0
    }

    /// Leaves one object or marker out of the length.
    #[cold]
    pub(super) fn exclude_from_len(&self) {
        self.excluded.update(|excluded| excluded + 1);
        self.mark_untidy();
    }

    /// Whether the fast path may push an entry.
    #[inline(always)]
    pub(crate) fn has_room(&self) -> bool {
        self.entries.has_room(0)
    }

    /// Whether one more object fits without growing, or taking the room kept for slot reads.
    #[inline(always)]
    pub(super) fn has_room_for_object(&self) -> bool {
        self.entries.has_room(self.reads.kept_room()) || self.has_room_while_checking()
    }

    /// Whether the slow path would take one more object with no allocation and no warning.
    #[cold]
    fn has_room_while_checking(&self) -> bool {
        self.checks_each_object.get()
            && self.entries.len() + self.reads.kept_room() < self.entries.capacity()
            && self.len() < self.threshold()
    }

    /// Leaves room for one more entry. It may run the logger first, through which the caller's guard
    /// keeps the frame open.
    #[inline(always)]
    pub(crate) fn make_room(&self) {
        if !self.has_room() {
            self.warn_and_grow();
        }
    }

    /// Like [`Frame::make_room`]. The slow path takes `object`, so that the fast one need not keep
    /// it on the stack in case the logger panics.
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

    /// Adds an entry, and returns its address, which is good until the entry is popped.
    ///
    /// # Safety
    ///
    /// [`Frame::has_room`] has just said so, or room has just been made. The entry meets its
    /// invariants, and may be released wherever this frame drains.
    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) unsafe fn push(&self, entry: Entry) -> NonNull<Entry> {
        debug_assert!(self.entries.len() < self.entries.capacity());
        self.high_water.reach(self.entries.len() + 1);
        // SAFETY: a frame with room has capacity for an entry.
        unsafe { self.entries.push(entry) }
    }

    /// Adds a marker, at which [`Frame::release_to_marker`] will stop.
    pub(super) fn push_marker(&self, number: u64) {
        self.grow();
        self.exclude_from_len();
        // SAFETY: room has just been made, and a marker has nothing to release.
        unsafe { self.push(Entry::marker(number)) };
    }

    pub(super) fn ends_with_marker(&self) -> bool {
        // SAFETY: the address is that of an entry, which is only read here.
        let is_marker = |last: NonNull<Entry>| unsafe { last.as_ref() }.as_marker().is_some();
        self.entries.last_in_chunk().is_some_and(is_marker)
    }

    #[cold]
    fn warn_and_grow(&self) {
        // The warning comes first, since the logger may push entries of its own.
        if let Some(warn) = self.growth_warning(1) {
            warn();
        }
        self.grow();
    }

    fn threshold(&self) -> usize {
        warnings::growth_threshold().max(self.initial_capacity)
    }

    /// Logs the warning, if the newest object is the first past the threshold.
    #[cold]
    fn warn_if_past_threshold(&self) {
        if let Some(warn) = self.growth_warning(0) {
            warn();
        }
    }

    /// The warning to log, if with `more` objects the frame is past the threshold for the first time.
    pub(super) fn growth_warning(&self, more: usize) -> Option<impl FnOnce() + use<>> {
        let (threshold, opened_at) = (self.threshold(), self.opened_at.get());
        if self.warned.get() || self.promised.get() < threshold || self.len() + more <= threshold {
            return None;
        }
        self.warned.set(true);
        self.checks_each_object.set(false);
        self.mark_untidy();
        self.entries.open_fast_path();
        Some(move || warnings::pool_grew(opened_at, threshold))
    }

    /// Leaves room for one more entry, without warning.
    pub(super) fn grow(&self) {
        let before = self.entries.capacity();
        self.entries.reserve_one();
        self.promise(self.entries.capacity() - before);
    }

    /// Notes that the frame has taken memory, with which the fast paths can take `more` objects.
    fn promise(&self, more: usize) {
        self.mark_untidy();
        self.promised
            .update(|promised| promised.saturating_add(more));
        self.check_promise();
    }

    /// Closes the fast paths if they could take the frame past the threshold unnoticed.
    #[cold]
    fn check_promise(&self) {
        if self.promised.get() > self.threshold() && !self.warned.get() {
            self.mark_untidy();
            self.checks_each_object.set(true);
            self.entries.close_fast_path();
            self.close_cursors();
        }
    }

    #[inline(always)]
    pub(crate) fn reads(&self) -> &ReadCache {
        &self.reads
    }

    /// Has the frame tidied, and its read cache cleared, by its next drain.
    #[inline(always)]
    pub(crate) fn mark_untidy(&self) {
        self.untidy.set(true);
    }

    /// About how much memory a drained frame has.
    pub(super) fn bytes(&self) -> usize {
        self.bytes.get()
    }

    /// Frees a frame's memory, all but the frame itself.
    ///
    /// # Safety
    ///
    /// The frame is drained, and no other reference to it is in use.
    pub(super) unsafe fn free_memory(&self) {
        self.oldest_valid.set(self.generation.get());
        self.reads.shrink();
        // SAFETY: a drained frame uses none of its memory, and every ticket is now too old to be valid.
        unsafe {
            self.entries.trim(0);
            self.scratch.trim(0);
            self.give_up_runs(false);
        }
    }

    #[cfg(feature = "diagnostics")]
    pub(super) fn snapshot(&self) -> Snapshot {
        // SAFETY: each place has an entry, and no entry is popped meanwhile.
        let read = |place: NonNull<Entry>| unsafe { place.as_ref() }.metadata;
        Snapshot {
            opened_at: self.opened_at.get(),
            len: self.len(),
            high_water: self.high_water.0.get(),
            entries: self.entries.places().map(read).collect(),
        }
    }
}

/// A copy of what the diagnostics know of a frame.
#[cfg(feature = "diagnostics")]
pub(crate) struct Snapshot {
    pub(crate) opened_at: Site,
    pub(crate) len: usize,
    pub(crate) high_water: usize,
    pub(crate) entries: Vec<crate::runtime::hooks::EntryMetadata>,
}
