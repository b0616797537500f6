//! The arena: how a frame makes objects in runs of its own, and takes them all back at once.
//!
//! An object in a run is an ordinary object, with a count of 1 that belongs to the frame. Making one
//! moves a cursor, and a drain moves it back.
//!
//! The only way to a second count is `Pooled::retain`, which also sets the block's escape bit. Among
//! objects with no drop glue, the drain looks at those blocks alone. One that is no longer unique is released in the ordinary way,
//! and leaves the run; its neighbours stay, so the gaps between survivors are used again.
//!
//! An object with drop glue also has an entry, which puts its destructor in order. Such objects have
//! lanes of their own, and their entries find out which of them have escaped.

use std::cell::{Cell, UnsafeCell};
use std::ptr::NonNull;

use super::cursor::Cursor;
use super::entry::Release;
use super::lane::Lane;
use super::{Entry, Frame};
use crate::retained::Retained;
use crate::runtime::header::HeaderPtr;
use crate::runtime::heap::{Class, WINDOW};
use crate::runtime::hooks::Origin;
use crate::runtime::{nounwind, thread};

/// A frame makes objects by way of the heap until it has this many entries, so that a pool of a few
/// objects takes no more memory than they need.
const ENTRIES_BEFORE_RUNS: usize = 8;
/// A frame that is reused sets up runs all the same, once it has made this many objects.
const OBJECTS_BEFORE_RUNS: u8 = u8::MAX;
/// Every so many drains, the lanes that went unused are returned. Each lane slows a drain a little.
pub(super) const DRAINS_BETWEEN_REVIEWS: i32 = 1024;
/// The most bytes of runs that a thread keeps for its next detached pool.
const SPARE_BYTES: usize = 16 << 10;
const CURSORS: usize = 2 * Class::COUNT;

/// One frame's runs. It may be dropped on any thread.
///
/// # Invariants
///
/// - Each lane has its own cursor, at [`cursor_index`], and `lane_of` leads back from there. A
///   cursor with no lane has no blocks.
/// - `lanes` and `lost` are borrowed only within this module's functions, which run no code of users.
/// - It is dropped only when none of its blocks is in use.
#[repr(C)]
pub(in crate::pool) struct Runs {
    cursors: [Cursor; CURSORS],
    lanes: UnsafeCell<Vec<Lane>>,
    /// One more than the position in `lanes`, or 0.
    lane_of: [Cell<u8>; CURSORS],
    /// The blocks whose objects' entries have found them to have escaped, during this drain.
    lost: UnsafeCell<Vec<usize>>,
    /// Whether it has been drained before, and so is likely to be used again.
    reused: Cell<bool>,
}

struct NeverWritten(Runs);

// SAFETY: it has no lanes and its cursors have no blocks, so the fast paths only read it. The slow
// paths check `Frame::has_runs` first.
unsafe impl Sync for NeverWritten {}

static NONE: NeverWritten = NeverWritten(Runs::new());

/// Stands in for the runs of a frame that has none, so that fast paths need no test for null.
pub(super) const NO_RUNS: NonNull<Runs> = NonNull::from_ref(&NONE.0);

#[inline(always)]
fn cursor_index(class: Class, has_entries: bool) -> usize {
    class.index() + usize::from(has_entries) * Class::COUNT
}

impl Runs {
    const fn new() -> Self {
        Self {
            cursors: [const { Cursor::new() }; CURSORS],
            lanes: UnsafeCell::new(Vec::new()),
            lane_of: [const { Cell::new(0) }; CURSORS],
            lost: UnsafeCell::new(Vec::new()),
            reused: Cell::new(false),
        }
    }

    /// Shows `visit` each lane and its cursor, and then drops the lanes that are empty.
    ///
    /// # Safety
    ///
    /// These are not [`NO_RUNS`], and `visit` does not use them in any other way.
    #[inline(always)]
    unsafe fn update_lanes(&self, mut visit: impl FnMut(&mut Lane, &Cursor)) {
        // SAFETY: by the invariant nothing else borrows the lanes.
        let lanes = unsafe { &mut *self.lanes.get() };
        let mut any_empty = false;
        for lane in lanes.iter_mut() {
            visit(lane, &self.cursors[lane.cursor]);
            any_empty |= lane.is_empty();
        }
        if any_empty {
            self.drop_empty_lanes(lanes);
        }
    }

    #[cold]
    fn drop_empty_lanes(&self, lanes: &mut Vec<Lane>) {
        lanes
            .iter()
            .for_each(|lane| self.lane_of[lane.cursor].set(0));
        lanes.retain(|lane| !lane.is_empty());
        for (lane, number) in lanes.iter().zip(1..) {
            self.lane_of[lane.cursor].set(number);
        }
    }

    /// The sum of `measure` over the lanes whose objects have no entries.
    ///
    /// # Safety
    ///
    /// `measure` does not use these runs in any other way.
    #[inline]
    unsafe fn sum(&self, measure: impl Fn(&Lane, &Cursor) -> usize) -> usize {
        // SAFETY: by the invariant nothing else borrows the lanes.
        let lanes = unsafe { &*self.lanes.get() }.iter();
        let without_entries = lanes.filter(|lane| lane.cursor < Class::COUNT);
        (without_entries.map(|lane| measure(lane, &self.cursors[lane.cursor]))).sum()
    }

    /// Returns runs to the heap until at most `limit` bytes are left, and says how many are.
    ///
    /// # Safety
    ///
    /// These are not [`NO_RUNS`], and no block is in use.
    unsafe fn trim(&self, limit: usize) -> usize {
        // SAFETY: no block is in use, and each lane is given its own cursor.
        unsafe {
            let bytes = || (*self.lanes.get()).iter().map(Lane::bytes).sum();
            let crowded = bytes() > limit;
            // After a large round, a little of many classes would keep many pages resident.
            let scattered = (*self.lanes.get()).len() > 4 && bytes() > 4 * limit;
            let limit = if scattered { 0 } else { limit };
            self.update_lanes(|lane, cursor| {
                let needed = if crowded { lane.needed_bytes() } else { limit };
                lane.trim(cursor, needed.min(limit));
            });
            // The largest lanes give way first, so the small ones keep all that they need.
            let mut share = limit;
            while bytes() > limit {
                share = share / 4 * 3;
                self.update_lanes(|lane, cursor| lane.trim(cursor, share));
            }
            bytes()
        }
    }
}

impl Drop for Runs {
    fn drop(&mut self) {
        // SAFETY: a static is never dropped, and by the invariant no block is in use.
        unsafe { self.trim(0) };
    }
}

/// The entry of an object with drop glue that lies in a run.
struct InRun<T>(NonNull<T>);

impl<T> Release for InRun<T> {
    #[inline(always)]
    unsafe fn release(self, frame: &Frame) {
        // SAFETY: the entry stands for the frame's count of a live `T`. If that is the only handle,
        // the value is the drain's to drop, and the block stays in its run with its header unchanged.
        unsafe {
            if HeaderPtr::of(self.0).counts().is_unique() {
                self.0.drop_in_place();
            } else {
                frame.lose(HeaderPtr::of(self.0));
                drop(Retained::from_value_ptr(self.0));
            }
        }
    }
}

impl Frame {
    #[inline(always)]
    fn runs(&self) -> &Runs {
        // SAFETY: it is `NO_RUNS` or the frame's own `Retained<Runs>`. Only `give_up_runs` releases
        // that, and its caller promises that no reference is in use.
        unsafe { self.runs.get().as_ref() }
    }

    /// Makes an object with no drop glue, which the frame keeps until it drains. The caller writes
    /// the value. It may run the logger first.
    ///
    /// # Safety
    ///
    /// `no_drop_class` gave the class.
    #[inline(always)]
    pub(in crate::pool) unsafe fn alloc_no_drop(&self, class: Class) -> NonNull<u8> {
        // SAFETY: it is that class's cursor, and the class is one that a pool may use.
        unsafe {
            let object = self.runs().cursors[cursor_index(class, false)].pop(class);
            object
                .unwrap_or_else(|| self.alloc_no_drop_slowly(class))
                .value()
        }
    }

    /// # Safety
    ///
    /// `no_drop_class` gave the class.
    #[cold]
    #[inline(never)]
    unsafe fn alloc_no_drop_slowly(&self, class: Class) -> HeaderPtr {
        // SAFETY: the class is one that a pool may use. Room is made before the entry is pushed, and
        // the entry takes the new object's count.
        unsafe {
            self.pop_from_next_run(class, false).unwrap_or_else(|| {
                self.make_room();
                let object = HeaderPtr::allocate_in_class(class);
                self.push(Entry::of_no_drop(object, class).lent());
                object
            })
        }
    }

    /// Makes an object with drop glue, which the frame releases when it drains.
    ///
    /// The logger, which may panic, runs only once the value is in place. If anything before that
    /// could unwind, every value would take a detour through the stack, ready to be dropped.
    ///
    /// # Safety
    ///
    /// `no_drop_class` gave `class` for `T`'s layout. Dropping `value` is sound at the time, and on
    /// the thread, that the frame drains.
    #[inline(always)]
    pub(in crate::pool) unsafe fn alloc_with_entry<T>(&self, class: Class, value: T) -> NonNull<T> {
        let cursor = &self.runs().cursors[cursor_index(class, true)];
        // SAFETY: it is that class's cursor. Either way the frame has room for an entry, and the
        // block is one of `T`'s class with one count, which the entry takes.
        unsafe {
            if self.has_room()
                && let Some(object) = cursor.pop(class)
            {
                let place = object.value().cast::<T>();
                place.write(value);
                self.push(Entry::inline(InRun(place)).lent());
                return place;
            }
            let mut in_run = true;
            let place = self
                .block_with_entry_slowly(class, &mut in_run)
                .value()
                .cast::<T>();
            place.write(value);
            let entry = match in_run {
                true => Entry::inline(InRun(place)),
                false => Entry::inline(Retained::from_value_ptr(place)),
            };
            self.push(entry.lent());
            if self.checks_each_object.get() {
                self.warn_if_past_threshold();
            }
            place
        }
    }

    nounwind! {
        /// Makes room for an entry, and returns a block. It clears `in_run` if that is from the heap.
        ///
        /// # Safety
        ///
        /// `no_drop_class` gave the class.
        #[cold]
        #[inline(never)]
        unsafe fn block_with_entry_slowly(&self, class: Class, in_run: &mut bool) -> HeaderPtr {
            if !self.has_room() {
                self.grow();
            }
            // SAFETY: it is that class's cursor, and the class is one that a pool may use.
            unsafe {
                let object = self.runs().cursors[cursor_index(class, true)].pop(class);
                object.or_else(|| self.pop_from_next_run(class, true)).unwrap_or_else(|| {
                    *in_run = false;
                    HeaderPtr::allocate_in_class(class)
                })
            }
        }
    }

    /// Refills a cursor that has no blocks, and takes one. It returns `None` if the frame is not
    /// using runs: it is still small, or it is checking each object.
    ///
    /// # Safety
    ///
    /// `no_drop_class` gave the class, and that cursor has no blocks.
    #[inline(always)]
    unsafe fn pop_from_next_run(&self, class: Class, has_entries: bool) -> Option<HeaderPtr> {
        if self.has_runs() {
            // SAFETY: the frame has runs, and the class is one that a pool may use.
            return unsafe { self.advance_and_pop(class, has_entries) };
        }
        self.objects_before_runs.update(|objects| objects + 1);
        if self.has_runs() || self.entries.len() >= ENTRIES_BEFORE_RUNS {
            self.set_up_runs();
        }
        None
    }

    /// # Safety
    ///
    /// The frame has runs of its own, `no_drop_class` gave the class, and that cursor has no blocks.
    #[inline(never)]
    unsafe fn advance_and_pop(&self, class: Class, has_entries: bool) -> Option<HeaderPtr> {
        if self.checks_each_object.get() {
            return None;
        }
        let (runs, index) = (self.runs(), cursor_index(class, has_entries));
        let cursor = &runs.cursors[index];
        // SAFETY: the frame has runs of its own, and by their invariant nothing else borrows the
        // lanes. This borrow ends before `promise`.
        let lanes = unsafe { &mut *runs.lanes.get() };
        let lane = lanes.get_mut(usize::from(runs.lane_of[index].get()).wrapping_sub(1));
        let least = || match runs.reused.get() {
            true => (4096 / class.size()).clamp(1, WINDOW),
            false => class.group(),
        };
        // SAFETY: it is that lane's cursor, which the caller has found to have no blocks.
        let added = unsafe {
            match lane {
                Some(lane) => lane.advance(cursor, least),
                None => {
                    let lane = Lane::new(class, has_entries, index, cursor, least());
                    let added = lane.capacity();
                    lanes.push(lane);
                    runs.lane_of[index].set(lanes.len() as u8);
                    Some(added)
                }
            }
        };
        if let Some(added) = added {
            self.promise(if has_entries { 0 } else { added });
        }
        // SAFETY: it is that class's cursor.
        unsafe { cursor.pop(class) }
    }

    #[inline(always)]
    fn has_runs(&self) -> bool {
        self.objects_before_runs.get() == OBJECTS_BEFORE_RUNS
    }

    #[cold]
    fn set_up_runs(&self) {
        self.objects_before_runs.set(OBJECTS_BEFORE_RUNS);
        let spare = thread::with(|local| local.pools.spare_runs.take());
        let runs = spare.unwrap_or_else(|| Retained::new_as(Origin::INTERNAL, Runs::new()));
        self.runs.set(Retained::into_value_ptr(runs));
        self.promise(self.runs_capacity());
    }

    /// Notes that a block has left the frame's runs.
    ///
    /// # Safety
    ///
    /// The frame is draining, and the object lies in one of its runs.
    #[cold]
    #[inline(never)]
    unsafe fn lose(&self, object: HeaderPtr) {
        self.mark_untidy();
        // SAFETY: a frame with an object in a run has runs of its own, and nothing else borrows this.
        unsafe { &mut *self.runs().lost.get() }.push(object.as_ptr().addr());
    }

    /// How many blocks without entries the cursors have given out or skipped.
    #[inline]
    pub(super) fn runs_used(&self) -> usize {
        // SAFETY: the measure only reads its arguments.
        unsafe { self.runs().sum(Lane::used) }
    }

    /// How many objects without entries the runs have room for.
    pub(super) fn runs_capacity(&self) -> usize {
        // SAFETY: the measure only reads its arguments.
        unsafe { self.runs().sum(|lane, _| lane.capacity()) }
    }

    /// Empties the cursors of objects without entries, so that each such object takes the slow path.
    pub(super) fn close_cursors(&self) {
        if self.has_runs() {
            // SAFETY: the measure uses only the cursor that it is given.
            let skipped = unsafe { self.runs().sum(Lane::skip) };
            self.excluded.update(|excluded| excluded + skipped);
        }
    }

    /// Rewinds the runs if that is simple, and returns whether it was.
    ///
    /// # Safety
    ///
    /// The frame is tidy and has no entries, and nothing that was lent from it is used again.
    #[inline(always)]
    pub(super) unsafe fn try_rewind_runs(&self) -> bool {
        let runs = self.runs();
        // SAFETY: by the invariants nothing else borrows the lanes, and each one's cursor is in the
        // table. Losing a block would have made the frame untidy.
        unsafe {
            !self.count_down_to_review()
                && (*runs.lanes.get())
                    .iter()
                    .all(|lane| lane.try_rewind(runs.cursors.get_unchecked(lane.cursor)))
        }
    }

    /// Like [`Frame::rewind_runs`], but faster, and it leaves no record for trimming to go by.
    ///
    /// # Safety
    ///
    /// The frame is tidy and has no entries, and nothing that was lent from it is used again.
    #[inline]
    pub(super) unsafe fn rewind_tidy_runs(&self) {
        // SAFETY: the frame has runs of its own, and a tidy frame has lost no block.
        unsafe {
            if self.count_down_to_review() {
                self.rewind_runs();
            } else if self.has_runs() {
                self.runs().update_lanes(|lane, cursor| {
                    if !lane.try_rewind(cursor) {
                        lane.rewind(cursor, &[]);
                    }
                });
            }
        }
    }

    /// Notes a drain, and returns whether the lanes are due for their review.
    #[inline(always)]
    fn count_down_to_review(&self) -> bool {
        let left = self.drains_to_review.get().wrapping_sub(1);
        self.drains_to_review.set(left);
        left < 0
    }

    /// Rewinds the runs, and releases the objects in them that other handles refer to.
    ///
    /// # Safety
    ///
    /// The frame has no entries, and nothing that was lent from it is used again.
    #[inline(never)]
    pub(super) unsafe fn rewind_runs(&self) {
        let review = self.drains_to_review.get() < 0;
        if review {
            self.drains_to_review.set(DRAINS_BETWEEN_REVIEWS);
        }
        if !self.has_runs() {
            return;
        }
        let runs = self.runs();
        runs.reused.set(true);
        // SAFETY: the frame has runs of its own, and nothing else borrows `lost`. Once a lane has
        // rewound, none of its blocks is in use.
        unsafe {
            let lost = &mut *runs.lost.get();
            lost.sort_unstable();
            runs.update_lanes(|lane, cursor| {
                lane.rewind(cursor, lost);
                if review && lane.needed_bytes() == 0 {
                    lane.trim(cursor, 0);
                }
            });
            lost.clear();
            lost.shrink_to(WINDOW);
        }
    }

    /// Returns runs to the heap until at most `limit` bytes are left, and says how many are.
    ///
    /// # Safety
    ///
    /// The runs have just been rewound.
    pub(super) unsafe fn trim_runs(&self, limit: usize) -> usize {
        if !self.has_runs() {
            return 0;
        }
        // SAFETY: the frame has runs of its own, and none of their blocks is in use.
        size_of::<Runs>() + unsafe { self.runs().trim(limit.saturating_sub(size_of::<Runs>())) }
    }

    /// Rewinds the frame's runs and takes them away. It leaves them to this thread's next frame if `recycle`.
    ///
    /// # Safety
    ///
    /// The frame has no entries, and neither what it lent nor another reference to it is in use.
    #[inline]
    pub(super) unsafe fn give_up_runs(&self, recycle: bool) {
        if self.has_runs() {
            // SAFETY: the frame has no entries, and nothing that it lent is used again.
            unsafe { self.rewind_runs() };
            self.objects_before_runs.set(0);
            // SAFETY: `set_up_runs` gave the frame this handle, the frame has let go of it, and none of its
            // blocks is in use.
            let runs = unsafe { Retained::from_value_ptr(self.runs.replace(NO_RUNS)) };
            if recycle {
                // SAFETY: none of its blocks is in use.
                unsafe { runs.trim(SPARE_BYTES) };
                thread::with(|local| local.pools.spare_runs.set(Some(runs)));
            }
        }
    }
}
