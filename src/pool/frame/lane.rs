//! One frame's runs of one size class.

use std::cell::Cell;
use std::ptr::NonNull;

use crate::runtime::header::HeaderPtr;
use crate::runtime::heap::{self, Class, Run, WINDOW};
use crate::runtime::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Where the fast path takes blocks from: the unused blocks of a lane's current window.
///
/// # Invariants
///
/// Each bit of `free` stands for an unused block of the lane, counted from `base`, whose header says
/// that it is unique.
pub(super) struct Cursor {
    free: Cell<u64>,
    base: Cell<NonNull<u8>>,
}

impl Cursor {
    pub(super) const fn new() -> Self {
        Self {
            free: Cell::new(0),
            base: Cell::new(NonNull::dangling()),
        }
    }

    /// # Safety
    ///
    /// `class` is that of the cursor's lane.
    #[inline(always)]
    pub(super) unsafe fn pop(&self, class: Class) -> Option<HeaderPtr> {
        let free = std::num::NonZero::new(self.free.get())?;
        self.free.set(free.get() & (free.get() - 1));
        // SAFETY: by the invariant the bit stands for a block, which starts with its header.
        unsafe {
            let block = self
                .base
                .get()
                .add(free.trailing_zeros() as usize * class.size());
            heap::set_usable(block, class.size(), true);
            Some(HeaderPtr::from_ptr(block.as_ptr().cast()))
        }
    }

    /// Gives up the unused blocks until the lane rewinds, and returns how many they were.
    pub(super) fn skip(&self) -> usize {
        self.free.take().count_ones() as usize
    }

    #[inline]
    fn unused(&self) -> usize {
        self.free.get().count_ones() as usize
    }
}

/// A run, and how many of its windows have had their blocks' headers written.
#[derive(Clone, Copy)]
struct LaneRun {
    run: Run,
    ready: usize,
}

/// # Invariants
///
/// - The lane owns the blocks of `runs`, which are of `class`. There is at least one run, and none
///   is empty, except in a lane that is about to be dropped.
/// - In a ready window every block has a valid header, whether or not it is in use. An unused
///   block's says that it is unique, so making an object need not write one.
/// - The cursor is at window `window` of run `run`, which is ready.
/// - `marks` points at the escape marks of the first run's first window.
#[repr(C)]
pub(super) struct Lane {
    marks: NonNull<AtomicU64>,
    /// The first window's blocks, or none of them in a lane for objects with drop glue.
    watched: u64,
    /// How many blocks lie in the windows before the cursor's.
    passed: usize,
    /// The first window's blocks.
    first: u64,
    /// The position of its cursor among the frame's.
    pub(super) cursor: usize,
    class: Class,
    /// Whether its objects have entries. Those, not the escape marks, then tell of escapes.
    has_entries: bool,
    runs: Vec<LaneRun>,
    run: usize,
    window: usize,
}

impl Lane {
    /// A lane with at least one block, and its cursor at the first.
    pub(super) fn new(
        class: Class,
        has_entries: bool,
        index: usize,
        cursor: &Cursor,
        want: usize,
    ) -> Self {
        let mut lane = Self {
            marks: NonNull::dangling(),
            watched: 0,
            passed: 0,
            first: 0,
            cursor: index,
            class,
            has_entries,
            runs: Vec::new(),
            run: 0,
            window: 0,
        };
        heap::take_runs(class, want, |run| lane.runs.push(LaneRun { run, ready: 0 }));
        lane.restart(cursor);
        lane
    }

    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// How many blocks the cursor has given out or skipped.
    pub(super) fn used(&self, cursor: &Cursor) -> usize {
        self.passed + self.runs[self.run].run.mask.count_ones() as usize - cursor.unused()
    }

    /// How many blocks it has.
    pub(super) fn capacity(&self) -> usize {
        self.runs.iter().map(|own| own.run.len()).sum()
    }

    /// Moves an exhausted cursor to the next window, and returns whether there was one.
    #[inline]
    pub(super) fn advance(&mut self, cursor: &Cursor) -> bool {
        let current = self.runs[self.run].run;
        (self.run, self.window) = if self.window + 1 < current.windows {
            (self.run, self.window + 1)
        } else if self.run + 1 < self.runs.len() {
            (self.run + 1, 0)
        } else {
            return false;
        };
        self.passed += current.mask.count_ones() as usize;
        self.open_window(cursor);
        true
    }

    /// Takes more blocks for a cursor that has exhausted the last window: as many again as it has
    /// used, or else `least`. Returns how many it got.
    pub(super) fn grow(&mut self, cursor: &Cursor, least: usize) -> usize {
        let (class, mut added) = (self.class, 0);
        heap::take_runs(class, least.max(self.used(cursor)), |run| {
            added += run.len();
            let last = &mut self.runs[self.run].run;
            // A lane that grows within one window keeps to one run, which rewinds fastest.
            if (last.base, last.windows, run.windows) == (run.base, 1, 1) {
                // SAFETY: the blocks have just been taken.
                unsafe { write_headers(run.base, run.mask, class) };
                last.mask |= run.mask;
                cursor.free.set(run.mask);
            } else {
                self.runs.push(LaneRun { run, ready: 0 });
            }
        });
        self.watch_first_window();
        if cursor.unused() == 0 {
            self.advance(cursor);
        }
        added
    }

    #[inline]
    fn open_window(&mut self, cursor: &Cursor) {
        let own = &mut self.runs[self.run];
        let base = own.run.window(self.window, self.class);
        if own.ready <= self.window {
            own.ready = self.window + 1;
            // SAFETY: the lane owns the window's blocks, and has not given any of them out.
            unsafe { write_headers(base, own.run.mask, self.class) };
        }
        cursor.base.set(base);
        cursor.free.set(own.run.mask);
    }

    fn watch_first_window(&mut self) {
        let first = self.runs[0].run;
        self.first = first.mask;
        self.watched = if self.has_entries { 0 } else { first.mask };
        // SAFETY: the run's blocks keep their page in use for as long as it is the first.
        self.marks = NonNull::from(&unsafe { heap::escape_marks(first.base, self.class) }[0]);
    }

    /// Puts the cursor at the first block, or empties it if there is none.
    fn restart(&mut self, cursor: &Cursor) {
        (self.run, self.window, self.passed) = (0, 0, 0);
        cursor.free.set(0);
        if !self.runs.is_empty() {
            self.watch_first_window();
            self.open_window(cursor);
        }
    }

    /// Rewinds if the cursor is still in the first window and nothing has escaped from it. Returns
    /// whether it did.
    ///
    /// # Safety
    ///
    /// The lane is not empty and has lost no block, `cursor` is its own, and the entries of its
    /// objects have been released. Nothing that was lent from it is used again.
    #[inline(always)]
    pub(super) unsafe fn try_rewind(&self, cursor: &Cursor) -> bool {
        // SAFETY: the first run's blocks keep their page in use.
        // Relaxed: see `heap::mark_escaped`.
        let escaped = unsafe { self.marks.as_ref() }.load(Relaxed) & self.watched;
        if escaped | self.passed as u64 != 0 {
            return false;
        }
        cursor.free.set(self.first);
        self.poison();
        true
    }

    /// Rewinds. Objects that other handles refer to are released, and their blocks leave the lane.
    ///
    /// # Safety
    ///
    /// `cursor` is the lane's own. The entries of its objects have been released, and `lost` has, in
    /// order, the addresses of the blocks that left the frame's runs then. Nothing that was lent
    /// from it is used again.
    pub(super) unsafe fn rewind(&mut self, cursor: &Cursor, lost: &[usize]) {
        let mut damaged = false;
        if !self.has_entries || !lost.is_empty() {
            for index in 0..=self.run {
                // SAFETY: the frame is draining, and each window is swept once.
                damaged |= unsafe { self.sweep(index, lost) };
            }
        }
        if damaged {
            self.runs.retain(|own| own.run.mask != 0);
        }
        if self.passed != 0
            && self
                .runs
                .first()
                .is_some_and(|own| own.run.mask != u64::MAX)
        {
            self.prefer_roomy_windows();
        }
        self.restart(cursor);
        self.poison();
    }

    /// Takes the blocks of survivors out of one run, and returns whether there were any.
    ///
    /// # Safety
    ///
    /// The preconditions are those of [`Lane::rewind`].
    #[inline]
    unsafe fn sweep(&mut self, index: usize, lost: &[usize]) -> bool {
        let (class, whole) = (self.class, self.runs[index]);
        let mut damaged = false;
        // Last first, since a window that differs from its neighbours is cut off the run's end.
        for window in (0..whole.ready).rev() {
            let base = whole.run.window(window, class);
            let gone = whole.run.mask
                & if self.has_entries {
                    lost_from(base, class, lost)
                } else {
                    // SAFETY: the window is ready and its blocks are the lane's, so the page is
                    // in use. Their values have no drop glue.
                    unsafe {
                        let marks = &heap::escape_marks(whole.run.base, class)[window];
                        release_escaped(marks, base, whole.run.mask, class)
                    }
                };
            if gone != 0 {
                damaged = true;
                self.split(index, window, gone);
            }
        }
        damaged
    }

    /// Takes blocks out of a ready window, which becomes a run of its own.
    fn split(&mut self, index: usize, window: usize, gone: u64) {
        let (class, own) = (self.class, self.runs[index]);
        let part = |start: usize, end: usize, mask| LaneRun {
            run: Run {
                base: own.run.window(start, class),
                mask,
                windows: end - start,
            },
            ready: own.ready.min(end) - start,
        };
        let damaged = part(window, window + 1, own.run.mask & !gone);
        if window + 1 < own.run.windows {
            self.runs
                .push(part(window + 1, own.run.windows, own.run.mask));
        }
        if window == 0 {
            self.runs[index] = damaged;
        } else {
            self.runs[index] = part(0, window, own.run.mask);
            self.runs.push(damaged);
        }
    }

    /// Returns the windows that survivors have nearly filled, and puts the roomiest of the rest
    /// first, so that a small pool seldom has to leave it.
    #[cold]
    fn prefer_roomy_windows(&mut self) {
        let (class, room) = (self.class, |own: &LaneRun| {
            own.run.mask.count_ones() as usize
        });
        let roomiest = self.runs.iter().map(room).max().unwrap_or(0);
        self.runs.retain(|own| {
            let sparse = room(own) * 4 < roomiest;
            if sparse {
                // SAFETY: the lane has rewound, so the run is unused, and it leaves the lane.
                unsafe { heap::return_runs([own.run], class) };
            }
            !sparse
        });
        if let Some(index) = self.runs.iter().position(|own| room(own) == roomiest) {
            self.runs.swap(0, index);
        }
    }

    /// Returns runs to the heap until at most `limit` bytes are left, and says how many are.
    ///
    /// # Safety
    ///
    /// No block is in use, and `cursor` is the lane's own.
    pub(super) unsafe fn trim(&mut self, cursor: &Cursor, limit: usize) -> usize {
        let (mut kept, mut bytes) = (0, 0);
        for own in &self.runs {
            let more = own.run.len() * self.class.size() + size_of::<LaneRun>();
            if bytes + more > limit {
                break;
            }
            (kept, bytes) = (kept + 1, bytes + more);
        }
        if kept < self.runs.len() {
            // SAFETY: the runs are unused, and leave the lane.
            unsafe { heap::return_runs(self.runs.drain(kept..).map(|own| own.run), self.class) };
            self.runs.shrink_to(WINDOW.max(2 * kept));
            self.restart(cursor);
        }
        bytes
    }

    /// Tells AddressSanitizer that the values are dead.
    #[inline(always)]
    fn poison(&self) {
        if cfg!(autorelease_asan) {
            let header = size_of::<u64>();
            for block in self.runs.iter().flat_map(|own| own.run.blocks(self.class)) {
                let value = block.map_addr(|block| block.saturating_add(header));
                heap::set_usable(value, self.class.size() - header, false);
            }
        }
    }
}

/// # Safety
///
/// The caller owns the blocks that `mask` picks from `base`, and none is in use.
#[inline]
unsafe fn write_headers(base: NonNull<u8>, mask: u64, class: Class) {
    // SAFETY: each block is the caller's, and is of a class whose blocks start with their header.
    let write = |block: NonNull<u8>| unsafe {
        heap::set_usable(block, size_of::<u64>(), true);
        HeaderPtr::write_unique(block);
    };
    if mask == u64::MAX {
        // SAFETY: all of the window's blocks lie in its page.
        (0..WINDOW).for_each(|index| write(unsafe { base.add(index * class.size()) }));
    } else {
        let windows = 1;
        Run {
            base,
            mask,
            windows,
        }
        .blocks(class)
        .for_each(write);
    }
}

/// Releases the marked objects that another handle refers to, and returns their bits.
///
/// A mark may be left over from an earlier object in the same block. That is harmless, since an
/// object that has not escaped, like an unused block, is unique.
///
/// # Safety
///
/// `mask` picks blocks of a ready window at `base`, whose marks these are. The frame is draining and
/// gives up the blocks in the result. Their values have no drop glue.
#[inline]
unsafe fn release_escaped(
    marks: *const AtomicU64,
    base: NonNull<u8>,
    mask: u64,
    class: Class,
) -> u64 {
    // SAFETY: the window's blocks keep the page in use until the last of them is released, and the
    // marks are not used after the first. A ready block has a valid header, and one count that is
    // the frame's.
    unsafe {
        // Relaxed: see `heap::mark_escaped`. The marks are cleared before the releases, after which
        // a block may be in another pool's run.
        let mut marked = (*marks).load(Relaxed) & mask;
        if marked == 0 {
            return 0;
        }
        (*marks).fetch_and(!marked, Relaxed);
        let mut gone = 0;
        while marked != 0 {
            let index = marked.trailing_zeros() as usize;
            marked &= marked - 1;
            let object = HeaderPtr::from_ptr(base.add(index * class.size()).as_ptr().cast());
            if !object.counts().is_unique() {
                gone |= 1 << index;
                object.release_no_drop(class);
            }
        }
        gone
    }
}

/// The bits of the blocks from `base` on whose addresses are in `lost`, which is sorted.
fn lost_from(base: NonNull<u8>, class: Class, lost: &[usize]) -> u64 {
    let base = base.addr().get();
    let from_base = &lost[lost.partition_point(|&block| block < base)..];
    let indices = from_base.iter().map(|block| (block - base) / class.size());
    (indices.take_while(|&index| index < WINDOW)).fold(0, |bits, index| bits | 1 << index)
}
