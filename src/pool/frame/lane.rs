//! One frame's runs of one size class.

use std::cell::Cell;
use std::ptr::NonNull;

use crate::runtime::header::HeaderPtr;
use crate::runtime::heap::{self, Class, Run, WINDOW};
use crate::runtime::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The size of a header in a run, where it is only a count word.
const HEADER: usize = size_of::<u64>();

/// Where the fast path takes blocks from: the unused blocks of a lane's current window.
///
/// # Invariants
///
/// Each bit of `free` stands for an unused block of the lane, counted from `base`, whose header says
/// that it is unique.
pub(super) struct Cursor {
    free: Cell<u64>,
    /// Where the value of the window's first block would be.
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
            let object = HeaderPtr::of(
                self.base
                    .get()
                    .add(free.trailing_zeros() as usize * class.size()),
            );
            heap::set_usable(object.value(), class.size() - HEADER, true);
            Some(object)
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

/// A run, and what a lane knows of its windows.
#[derive(Clone, Copy)]
struct LaneRun {
    run: Run,
    /// How many of its windows have had their blocks' headers written.
    ready: usize,
    /// The escape marks of its first window, which those of the others follow.
    marks: NonNull<AtomicU64>,
}

impl LaneRun {
    /// # Safety
    ///
    /// The run has just been taken from the heap, for this class.
    unsafe fn new(run: Run, class: Class) -> Self {
        // SAFETY: the run's blocks keep their page in use.
        let marks = NonNull::from(unsafe { heap::escape_marks(run.base, class) }).cast();
        Self {
            run,
            ready: if run.zeroed { run.windows } else { 0 },
            marks,
        }
    }

    /// The run, to be returned to the heap when none of its blocks is in use.
    fn into_run(self) -> Run {
        let zeroed = self.ready == self.run.windows;
        Run { zeroed, ..self.run }
    }

    /// The marked blocks of one of its windows.
    ///
    /// # Safety
    ///
    /// The run has that window, and its lane still owns a block there.
    #[inline(always)]
    unsafe fn marked(&self, window: usize) -> u64 {
        // SAFETY: the block keeps the page in use, and the page has marks for each window.
        // Relaxed: see `heap::mark_escaped`.
        unsafe { self.marks.add(window).as_ref() }.load(Relaxed) & self.run.mask
    }

    fn bytes(&self, class: Class) -> usize {
        self.run.len() * class.size() + size_of::<Self>()
    }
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
    /// How many of its runs were used before the last slow rewind.
    needed: usize,
    /// Whether its runs have changed since the roomiest window was put first.
    changed: bool,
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
            needed: 0,
            changed: true,
        };
        // SAFETY: each run has just been taken.
        heap::take_runs(class, want, |run| {
            lane.runs.push(unsafe { LaneRun::new(run, class) })
        });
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
                // SAFETY: the run has just been taken.
                self.runs.push(unsafe { LaneRun::new(run, class) });
            }
        });
        self.changed = true;
        self.watch_first_window();
        if cursor.unused() == 0 {
            self.advance(cursor);
        }
        added
    }

    #[inline(always)]
    fn open_window(&mut self, cursor: &Cursor) {
        let own = &mut self.runs[self.run];
        let base = own.run.window(self.window, self.class);
        if own.ready <= self.window {
            std::hint::cold_path();
            own.ready = self.window + 1;
            // SAFETY: the lane owns the window's blocks, and has not given any of them out.
            unsafe { write_headers(base, own.run.mask, self.class) };
        }
        // SAFETY: a block is larger than its header.
        cursor.base.set(unsafe { base.add(HEADER) });
        cursor.free.set(own.run.mask);
    }

    #[inline]
    fn watch_first_window(&mut self) {
        let LaneRun { run, marks, .. } = self.runs[0];
        (self.first, self.marks) = (run.mask, marks);
        self.watched = if self.has_entries { 0 } else { run.mask };
    }

    /// Puts the cursor at the first block, or empties it if there is none.
    #[inline]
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
        self.needed = self.run + usize::from(self.passed != 0 || cursor.free.get() != self.first);
        if !self.has_entries || !lost.is_empty() {
            let mut emptied = false;
            for index in 0..self.run + 1 {
                let whole = self.runs[index];
                let used = if index == self.run {
                    self.window + 1
                } else {
                    whole.run.windows
                };
                // Last first, since a window that differs from its neighbours is cut off the end.
                for window in (0..used).rev() {
                    // SAFETY: the frame is draining, the window is ready, and it is swept once.
                    let gone = unsafe { self.sweep(&whole, window, lost) };
                    if gone != 0 {
                        emptied |= gone == whole.run.mask;
                        self.split(index, window, gone);
                    }
                }
            }
            if emptied {
                self.runs.retain(|own| own.run.mask != 0);
            }
        }
        if self.passed != 0 && self.changed {
            self.prefer_roomy_windows();
        }
        self.restart(cursor);
        self.poison();
    }

    /// The blocks of one window that now belong to survivors.
    ///
    /// # Safety
    ///
    /// The window is ready, and the preconditions of [`Lane::rewind`] hold. The blocks in the result
    /// leave the lane.
    #[inline(always)]
    unsafe fn sweep(&self, own: &LaneRun, window: usize, lost: &[usize]) -> u64 {
        let base = || own.run.window(window, self.class);
        if self.has_entries {
            return lost_from(base(), self.class, lost) & own.run.mask;
        }
        // SAFETY: a lane without entries loses blocks only here, so it still owns this window's.
        // Their values have no drop glue.
        unsafe {
            match own.marked(window) {
                0 => 0,
                marked => release_escaped(own.marks.add(window), marked, base(), self.class),
            }
        }
    }

    /// Takes blocks out of a ready window, which becomes a run of its own.
    #[inline]
    fn split(&mut self, index: usize, window: usize, gone: u64) {
        self.changed = true;
        if self.runs[index].run.windows == 1 {
            return self.runs[index].run.mask &= !gone;
        }
        let (class, own) = (self.class, self.runs[index]);
        let part = |start: usize, end: usize, mask| LaneRun {
            run: Run {
                base: own.run.window(start, class),
                mask,
                windows: end - start,
                zeroed: false,
            },
            ready: own.ready.min(end) - start,
            marks: own
                .marks
                .map_addr(|marks| marks.saturating_add(start * size_of::<AtomicU64>())),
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
        self.changed = false;
        let (class, room) = (self.class, |own: &LaneRun| {
            own.run.mask.count_ones() as usize
        });
        let roomiest = self.runs.iter().map(room).max().unwrap_or(0);
        self.runs.retain(|own| {
            let sparse = room(own) * 4 < roomiest;
            if sparse {
                // SAFETY: the lane has rewound, so the run is unused, and it leaves the lane.
                unsafe { heap::return_runs([own.into_run()], class) };
            }
            !sparse
        });
        if let Some(index) = self.runs.iter().position(|own| room(own) == roomiest) {
            self.runs.swap(0, index);
        }
    }

    /// The memory of its runs.
    pub(super) fn bytes(&self) -> usize {
        self.runs.iter().map(|own| own.bytes(self.class)).sum()
    }

    /// Whether it went unused before the last slow rewind.
    pub(super) fn was_idle(&self) -> bool {
        self.needed == 0
    }

    /// Keeps the runs that were last needed, as far as they fit in `limit` bytes, and returns the
    /// rest to the heap. Says how many bytes are left.
    ///
    /// # Safety
    ///
    /// No block is in use, and `cursor` is the lane's own.
    pub(super) unsafe fn trim(&mut self, cursor: &Cursor, limit: usize) -> usize {
        let (mut kept, mut bytes) = (0, 0);
        for own in self.runs.iter().take(self.needed) {
            if bytes + own.bytes(self.class) > limit {
                break;
            }
            (kept, bytes) = (kept + 1, bytes + own.bytes(self.class));
        }
        if kept < self.runs.len() {
            // SAFETY: the runs are unused, and leave the lane.
            unsafe {
                heap::return_runs(self.runs.drain(kept..).map(LaneRun::into_run), self.class)
            };
            self.runs.shrink_to(WINDOW.max(2 * kept));
            self.restart(cursor);
        }
        bytes
    }

    /// Tells AddressSanitizer that the values are dead.
    #[inline(always)]
    fn poison(&self) {
        if cfg!(autorelease_asan) {
            for block in self.runs.iter().flat_map(|own| own.run.blocks(self.class)) {
                let value = block.map_addr(|block| block.saturating_add(HEADER));
                heap::set_usable(value, self.class.size() - HEADER, false);
            }
        }
    }
}

/// # Safety
///
/// The caller owns the blocks that `mask` picks from `base`, and none is in use.
#[inline(never)]
unsafe fn write_headers(base: NonNull<u8>, mask: u64, class: Class) {
    // SAFETY: each block is the caller's, and is of a class whose blocks start with their header.
    let write = |block: NonNull<u8>| unsafe {
        heap::set_usable(block, HEADER, true);
        HeaderPtr::write_unique(block);
    };
    if mask == u64::MAX {
        // SAFETY: all of the window's blocks lie in its page.
        (0..WINDOW).for_each(|index| write(unsafe { base.add(index * class.size()) }));
    } else {
        let (windows, zeroed) = (1, false);
        Run {
            base,
            mask,
            windows,
            zeroed,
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
/// `marked` picks blocks of a ready window at `base`, whose marks these are. The frame is draining and
/// gives up the blocks in the result. Their values have no drop glue.
#[inline]
unsafe fn release_escaped(
    marks: NonNull<AtomicU64>,
    mut marked: u64,
    base: NonNull<u8>,
    class: Class,
) -> u64 {
    // SAFETY: the window's blocks keep the page in use until the last of them is released, and the
    // marks are not used after the first. A ready block has a valid header, and one count that is
    // the frame's.
    unsafe {
        // Relaxed: see `heap::mark_escaped`. The marks are cleared before the releases, after which
        // a block may be in another pool's run.
        marks.as_ref().fetch_and(!marked, Relaxed);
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
