//! One frame's runs of one size class.

use std::ptr::NonNull;

use super::cursor::{Cursor, HEADER, Position};
use super::sweep::OwnedRun;
use crate::runtime::heap::{self, Class, Run, WINDOW};
use crate::runtime::sync::atomic::AtomicU64;
use crate::runtime::sync::atomic::Ordering::Relaxed;

/// An empty lane keeps runs in at most this many pages, since each keeps a whole page resident.
const MOST_PAGES_KEPT: usize = 3;

/// Every method that takes a cursor requires the lane's own.
///
/// # Invariants
///
/// - The runs are of `class`, which `no_drop_class` gave. There is at least one, and none is empty,
///   except in a lane that is about to be dropped.
/// - The cursor is in run `current`. That one and those before it have their headers.
/// - The first four fields are as [`Lane::restart`] left them, unless `first_window_end` is 0.
#[repr(C)]
pub(super) struct Lane {
    /// A bump pointer past this has left the first window. It is 0 once the cursor has moved on.
    first_window_end: usize,
    /// The first window's escape bits.
    escapes: NonNull<AtomicU64>,
    /// The first window's blocks, or none of them in a lane whose objects have entries.
    watched: u64,
    start: Position,
    /// The position of its cursor among the frame's.
    pub(super) cursor: usize,
    class: Class,
    runs: Vec<OwnedRun>,
    current: usize,
    /// How many blocks the runs before the current one have.
    passed: usize,
    /// How many blocks it had used at its last slow rewind.
    needed: usize,
    /// Whether its objects have entries. Those, not the escape bits, then tell of escapes.
    has_entries: bool,
    /// Whether its runs have changed since the roomiest was put first.
    changed: bool,
}

impl Lane {
    /// A lane with between one and `want` blocks, and its cursor at the first.
    ///
    /// # Safety
    ///
    /// `no_drop_class` gave the class, and from now on `cursor` is this lane's alone.
    pub(super) unsafe fn new(
        class: Class,
        has_entries: bool,
        index: usize,
        cursor: &Cursor,
        want: usize,
    ) -> Self {
        let mut lane = Self {
            first_window_end: 0,
            escapes: NonNull::dangling(),
            watched: 0,
            start: cursor.position(),
            cursor: index,
            class,
            runs: Vec::new(),
            current: 0,
            passed: 0,
            needed: 0,
            has_entries,
            changed: true,
        };
        // SAFETY: each run has just been taken, so none of the lane's blocks is in use.
        unsafe {
            heap::take_runs(class, want, |run| lane.runs.push(OwnedRun::new(run, class)));
            lane.restart(cursor);
        }
        lane
    }

    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// How many blocks the cursor has given out or skipped.
    #[inline]
    pub(super) fn used(&self, cursor: &Cursor) -> usize {
        self.passed + self.runs[self.current].run.len() - cursor.unused(self.class)
    }

    /// Gives up the cursor's blocks until the next rewind, and returns how many they were.
    pub(super) fn skip(&self, cursor: &Cursor) -> usize {
        let unused = cursor.unused(self.class);
        cursor.close();
        unused
    }

    /// How many blocks it has.
    pub(super) fn capacity(&self) -> usize {
        self.runs.iter().map(|own| own.run.len()).sum()
    }

    /// The memory of its runs.
    pub(super) fn bytes(&self) -> usize {
        self.capacity() * self.class.size() + self.runs.capacity() * size_of::<OwnedRun>()
    }

    /// The bytes that cover what it had used at its last slow rewind.
    pub(super) fn needed_bytes(&self) -> usize {
        match self.needed {
            0 => 0,
            blocks => (blocks + WINDOW - 1) * self.class.size(),
        }
    }

    /// Gives an exhausted cursor more blocks. If the lane has none, it takes as many again as it has
    /// used, or else `least`, and returns how many it got.
    ///
    /// # Safety
    ///
    /// `cursor` is the lane's own, and has no blocks.
    #[inline]
    pub(super) unsafe fn advance(
        &mut self,
        cursor: &Cursor,
        least: impl FnOnce() -> usize,
    ) -> Option<usize> {
        self.first_window_end = 0;
        // SAFETY: the cursor is the lane's own, and the next run has not been given to it.
        unsafe {
            let added = (self.current + 1 == self.runs.len()).then(|| self.grow(cursor, least()));
            if added.is_none() || cursor.unused(self.class) == 0 {
                self.passed += self.runs[self.current].run.len();
                self.current += 1;
                self.open_current(cursor);
            }
            added
        }
    }

    /// Takes more blocks, and returns how many. If they continue the last run, the cursor gets them.
    ///
    /// # Safety
    ///
    /// `cursor` is the lane's own, and has exhausted the last run.
    #[inline(never)]
    unsafe fn grow(&mut self, cursor: &Cursor, least: usize) -> usize {
        let (class, used, mut added) = (self.class, self.used(cursor), 0);
        heap::take_runs(class, least.max(used), |run| {
            // SAFETY: the run has just been taken, for the lane's class. The cursor is given it only
            // once, with its headers written.
            unsafe {
                let mut new = OwnedRun::new(run, class);
                // Fewer and longer runs keep the cursor on its fast path.
                match self.runs[self.current]
                    .run
                    .joined(run, class)
                    .filter(|_| added == 0)
                {
                    Some(joined) => {
                        new.write_headers(class);
                        self.runs[self.current].run = joined;
                        cursor.open(run, class);
                    }
                    None => self.runs.push(new),
                }
            }
            added += run.len();
        });
        self.changed = true;
        added
    }

    /// # Safety
    ///
    /// `cursor` is the lane's own, and none of the current run's blocks is in use.
    #[inline(always)]
    unsafe fn open_current(&mut self, cursor: &Cursor) {
        let own = &mut self.runs[self.current];
        // SAFETY: the run is of the lane's class, and is unused.
        unsafe {
            own.write_headers(self.class);
            cursor.open(own.run, self.class);
        }
    }

    /// Puts the cursor at the first block, or closes it if there is none.
    ///
    /// # Safety
    ///
    /// `cursor` is the lane's own, and none of the lane's blocks is in use.
    #[inline]
    unsafe fn restart(&mut self, cursor: &Cursor) {
        (self.current, self.passed) = (0, 0);
        let Some(&OwnedRun { run, escapes }) = self.runs.first() else {
            return cursor.close();
        };
        // SAFETY: the cursor is the lane's own, and the first run is unused.
        unsafe { self.open_current(cursor) };
        (self.start, self.escapes) = (cursor.position(), escapes);
        (self.first_window_end, self.watched) = match self.has_entries {
            true => (usize::MAX, 0),
            false => (
                run.window(1, self.class)
                    .addr()
                    .get()
                    .saturating_add(HEADER),
                run.mask,
            ),
        };
        self.poison();
    }

    /// Rewinds if the cursor is still in the first window and nothing has escaped from it. Returns
    /// whether it did.
    ///
    /// # Safety
    ///
    /// `cursor` is the lane's own. The lane is not empty and has lost no block, and the entries of its
    /// objects have been released. Nothing that was lent from it is used again.
    #[inline(always)]
    pub(super) unsafe fn try_rewind(&self, cursor: &Cursor) -> bool {
        // SAFETY: the first run's blocks keep their page in use. With no bit set, each of its objects is
        // unique, so its block is as it was at the start.
        unsafe {
            // Relaxed: see `heap::note_escape`.
            if cursor.is_past(self.first_window_end)
                || self.escapes.as_ref().load(Relaxed) & self.watched != 0
            {
                return false;
            }
            cursor.go_back_to(self.start);
        }
        self.poison();
        true
    }

    /// Rewinds. Objects that other handles refer to are released, and their blocks leave the lane.
    ///
    /// # Safety
    ///
    /// `cursor` is the lane's own. The entries of its objects have been released, and `lost` has, in
    /// order, the addresses of the blocks that left the frame's runs then. Nothing that was lent from
    /// it is used again.
    pub(super) unsafe fn rewind(&mut self, cursor: &Cursor, lost: &[usize]) {
        let class = self.class;
        self.needed = self.used(cursor);
        if !self.has_entries || !lost.is_empty() {
            let (mut left, mut emptied) = (self.needed, false);
            for index in 0..self.current + 1 {
                let whole = self.runs[index];
                let windows = whole.run.windows.min(left.div_ceil(WINDOW));
                left = left.saturating_sub(whole.run.len());
                // Last first, since a window that differs from its neighbours is cut off the end.
                for window in (0..windows).rev() {
                    let gone = if self.has_entries {
                        whole.find_lost(window, class, lost)
                    } else {
                        // SAFETY: the run has its headers and its frame is draining. Each window is swept
                        // once, and `split` takes the blocks out.
                        unsafe { whole.release_escaped(window, class) }
                    };
                    if gone != 0 {
                        // SAFETY: the rest of the window's blocks are unused, and these leave it.
                        let gone = gone | unsafe { self.return_gaps(&whole, gone) };
                        emptied |= gone == whole.run.mask;
                        self.split(index, window, gone);
                    }
                }
            }
            if emptied {
                self.runs.retain(|own| own.run.mask != 0);
            }
        }
        // SAFETY: the survivors have left the lane, so none of its blocks is in use.
        unsafe {
            if self.passed != 0 && self.changed {
                self.prefer_roomy_runs();
            }
            self.restart(cursor);
        }
    }

    /// Returns to the heap the blocks below a small pool's survivors, and says which those were.
    ///
    /// That leaves the run without gaps, so the cursor goes on bumping. By the time that the heap
    /// offers the blocks again, the survivors may have died. If not, they come as a run with gaps,
    /// which is used as it is.
    ///
    /// # Safety
    ///
    /// `gone` picks the survivors in a window of `own`, whose other blocks are unused. The caller takes
    /// the result out of that window.
    #[inline]
    unsafe fn return_gaps(&self, own: &OwnedRun, gone: u64) -> u64 {
        let small = self.passed == 0 && self.needed <= WINDOW / 4;
        let mask = own.run.mask & !gone & (u64::MAX >> gone.leading_zeros());
        if !small || mask == 0 || own.run.gapless(self.class).is_none() {
            return 0;
        }
        // SAFETY: so small a pool has used only the first window, and the caller gives these up.
        unsafe {
            heap::return_runs(
                [Run {
                    mask,
                    windows: 1,
                    ..own.run
                }],
                self.class,
            )
        };
        mask
    }

    /// Takes blocks out of a window, which becomes a run of its own.
    #[inline]
    fn split(&mut self, index: usize, window: usize, gone: u64) {
        self.changed = true;
        let own = self.runs[index];
        if own.run.windows == 1 {
            return self.runs[index].run.mask &= !gone;
        }
        let mut damaged = own.part(window, window + 1, self.class);
        damaged.run.mask &= !gone;
        if window + 1 < own.run.windows {
            self.runs
                .push(own.part(window + 1, own.run.windows, self.class));
        }
        if window == 0 {
            self.runs[index] = damaged;
        } else {
            self.runs[index] = own.part(0, window, self.class);
            self.runs.push(damaged);
        }
    }

    /// Returns the windows that survivors have nearly filled, and puts the roomiest of the rest first,
    /// so that a small pool seldom has to leave it.
    ///
    /// # Safety
    ///
    /// None of the lane's blocks is in use, and the caller restarts it.
    #[cold]
    unsafe fn prefer_roomy_runs(&mut self) {
        self.changed = false;
        let room = |own: &OwnedRun| own.run.mask.count_ones();
        let roomiest = self.runs.iter().map(room).max().unwrap_or(0);
        let sparse = self.runs.extract_if(.., |own| room(own) * 4 < roomiest);
        // SAFETY: the runs are unused, and leave the lane.
        unsafe { heap::return_runs(sparse.map(|own| own.run), self.class) };
        if let Some(index) = self.runs.iter().position(|own| room(own) == roomiest) {
            self.runs.swap(0, index);
        }
    }

    /// Keeps at most `limit` bytes of blocks, in a few pages, and returns the rest to the heap.
    ///
    /// # Safety
    ///
    /// `cursor` is the lane's own, and none of the lane's blocks is in use.
    pub(super) unsafe fn trim(&mut self, cursor: &Cursor, limit: usize) {
        let (class, mut room) = (self.class, limit / self.class.size());
        let pages = self.runs.chunk_by(|a, b| a.run.shares_page_with(&b.run));
        let in_few_pages = pages.take(MOST_PAGES_KEPT).map(<[_]>::len).sum();
        let mut kept = 0;
        while kept < in_few_pages && self.runs[kept].run.len() <= room {
            room -= self.runs[kept].run.len();
            kept += 1;
        }
        let Some(&own) = self.runs.get(kept) else {
            return;
        };
        let windows = room / WINDOW;
        if kept < in_few_pages && windows != 0 {
            self.runs[kept] = own.part(windows, own.run.windows, class);
            self.runs.insert(kept, own.part(0, windows, class));
            kept += 1;
        }
        // SAFETY: the runs are unused, and these leave the lane.
        unsafe {
            heap::return_runs(self.runs.drain(kept..).map(|own| own.run), class);
            self.restart(cursor);
        }
        self.runs.shrink_to(WINDOW.max(2 * kept));
    }

    #[inline(always)]
    fn poison(&self) {
        if cfg!(autorelease_asan) {
            self.runs.iter().for_each(|own| own.poison(self.class));
        }
    }
}
