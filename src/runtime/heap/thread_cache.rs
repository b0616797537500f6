//! A thread's side of the heap. Its fast paths take no lock and no atomic operation.
//!
//! For each class the thread has a *bin* of free blocks, and an *active range* in one page. A block of
//! that range is freed into the bin, and any other into a *batch* for its page. An empty bin takes
//! one of the thread's own batches if it can, and otherwise goes to the central lists.
//!
//! A range starts at a few blocks, in a page that other threads share, and doubles each time that it
//! runs out. Nothing can take these blocks from a thread that has gone idle, so the ranges and the
//! batches keep within a [`Budget`].

use std::cell::Cell;
use std::ptr::NonNull;

use super::batch::Batch;
use super::bin::Bin;
use super::budget::Budget;
use super::bulk::Trim;
use super::central;
use super::class::Class;
use super::page::{self, Chain, Link, Page};
use super::page_cache::PAGE;
use super::run::runs_between;
use super::system;
use crate::runtime::sync::MODEL;
use crate::runtime::{nounwind, thread};

/// After this many refills from the central lists, the thread returns everything, so that classes which it no longer uses
/// leave their share of the budget to the others.
const REFILLS_BETWEEN_RESETS: u32 = 512;
/// How many pages a thread gathers freed blocks for at once.
const BATCHES: usize = if MODEL { 1 } else { u32::BITS as usize };

/// What only the slow paths need to know of a class.
struct Ledger {
    /// The batches that are of this class, a bit each.
    batches: Cell<u32>,
    /// How many blocks the bin's last range was to cover.
    wanted: Cell<u16>,
    /// How many blocks outside its range the bin was given. They are charged as a batch is.
    loose: Cell<u16>,
}

/// One thread's free blocks.
pub(crate) struct ThreadCache {
    bins: [Bin; Class::COUNT],
    batches: [Batch; BATCHES],
    ledgers: [Ledger; Class::COUNT],
    budget: Budget,
    pub(super) trim: Cell<Trim>,
    refills: Cell<u32>,
}

#[inline(always)]
pub(crate) fn alloc(class: Class) -> NonNull<u8> {
    // SAFETY: it is that class's bin. `pop` writes only to a bin that has a block, and the shared
    // empty state has none.
    let block = unsafe { thread::current_or_empty().heap.bins[class.index()].pop(class) };
    let block = block.unwrap_or_else(|| refill_and_alloc(class));
    system::set_usable(block, class.size(), true);
    block
}

/// Frees a block, on any thread. It is small enough to inline wherever a handle is dropped.
///
/// # Safety
///
/// `block` is an allocated block of a page of this class, and nothing uses it again.
#[inline(always)]
pub(super) unsafe fn free(block: NonNull<u8>, class: Class) {
    nounwind! {
        /// # Safety
        ///
        /// `block` is an allocated block of a page, and nothing uses it again.
        #[inline(never)]
        unsafe fn free_into_batch(block: NonNull<u8>) {
            // SAFETY: exactly one of the two calls takes the block.
            unsafe {
                if !extend_batch(block) {
                    start_or_end_batch(block);
                }
            }
        }
    }
    // SAFETY: exactly one of the two calls takes the block.
    unsafe {
        if !free_into_bin(block, class) {
            free_into_batch(block);
        }
    }
}

/// Like [`free`], but larger and faster: for the body of a drain or a destructor.
///
/// # Safety
///
/// `block` is an allocated block of a page of this class, and nothing uses it again.
#[inline(always)]
pub(crate) unsafe fn free_inline(block: NonNull<u8>, class: Class) {
    // Structures tend to die in the order they were made, and so in the order of addresses.
    system::prefetch(block.as_ptr().wrapping_add(1024));
    // SAFETY: exactly one of the two calls takes the block.
    unsafe {
        if !try_free(block, class) {
            start_or_end_batch(block);
        }
    }
}

/// Frees a block only if that takes no call, and returns whether it did.
///
/// # Safety
///
/// `block` is an allocated block of a page of this class. If it is freed, nothing uses it again.
#[inline(always)]
pub(crate) unsafe fn try_free(block: NonNull<u8>, class: Class) -> bool {
    // SAFETY: at most one of the two calls takes the block.
    unsafe {
        free_into_bin(block, class) || {
            std::hint::cold_path();
            extend_batch(block)
        }
    }
}

/// Returns whether the block is in the thread's active range, and so has been freed.
///
/// # Safety
///
/// `block` is an allocated block of a page of this class. If it is freed, nothing uses it again.
#[inline(always)]
unsafe fn free_into_bin(block: NonNull<u8>, class: Class) -> bool {
    // SAFETY: a block is aligned for a link, and larger than one. A new state's ranges are empty,
    // so only the thread's own is written.
    unsafe {
        let link = size_of::<u64>();
        system::set_usable(block.add(link), class.size() - link, false);
        let bin = &thread::current_or_empty().heap.bins[class.index()];
        let active =
            (block.addr().get()).wrapping_sub(bin.start.get().addr().get()) < bin.span.get();
        if active {
            bin.push(block);
        }
        active
    }
}

/// Returns whether the block's page has a batch that it does not complete, and so has been freed.
///
/// # Safety
///
/// `block` is an allocated block of a page. If it is freed, nothing uses it again.
#[inline(always)]
unsafe fn extend_batch(block: NonNull<u8>) -> bool {
    // SAFETY: the block is pushed only on its own page's batch. A new state has no batch, so only
    // the thread's own is written.
    unsafe {
        let page = Page::of(block);
        let batch = thread::current_or_empty().heap.batch_for(page);
        let extends = batch.page.get() == Some(page) && batch.left.get() != 1;
        if extends {
            batch.push(block);
        }
        extends
    }
}

nounwind! {
    #[cold]
    #[inline(never)]
    fn refill_and_alloc(class: Class) -> NonNull<u8> {
        thread::with(|local| {
            let bin = &local.heap.bins[class.index()];
            // SAFETY: it is that class's bin.
            let pop = || unsafe { bin.pop(class) };
            // The fast path may have looked at the empty state, not at this one.
            pop().unwrap_or_else(|| {
                local.heap.refill(class);
                pop().expect("a refill takes at least one block")
            })
        })
    }
}

nounwind! {
    /// # Safety
    ///
    /// `block` is an allocated block of a page, and nothing uses it again.
    #[cold]
    #[inline(never)]
    unsafe fn start_or_end_batch(block: NonNull<u8>) {
        // SAFETY: the block is given up.
        thread::with(|local| unsafe { local.heap.add_to_batch(block) });
    }
}

impl ThreadCache {
    pub(crate) const fn new() -> Self {
        Self {
            bins: [const { Bin::new() }; Class::COUNT],
            batches: [const { Batch::new() }; BATCHES],
            ledgers: [const {
                Ledger {
                    batches: Cell::new(0),
                    wanted: Cell::new(0),
                    loose: Cell::new(0),
                }
            }; Class::COUNT],
            budget: Budget::new(),
            trim: Cell::new(Trim::AtOnce),
            refills: Cell::new(0),
        }
    }

    /// Returns every block to its page.
    pub(crate) fn flush(&self) {
        self.batches
            .iter()
            .for_each(|batch| self.flush_batch(batch));
        Class::all().for_each(|class| self.flush_bin(class));
        debug_assert_eq!(self.budget.committed(), 0);
    }

    #[inline(always)]
    fn batch_for(&self, page: Page) -> &Batch {
        &self.batches[page.number() % BATCHES]
    }

    /// Gives an empty bin a new range.
    fn refill(&self, class: Class) {
        if self.refills.get() == REFILLS_BETWEEN_RESETS {
            self.refills.set(0);
            self.flush();
        }
        self.flush_bin(class);
        let (bin, want) = (&self.bins[class.index()], self.next_want(class));
        let (capacity, size) = (page::capacity(class), class.size());
        let (mut in_runs, mut searched) = (0, None);
        // What this thread freed is reused before the heap grows.
        let (list, list_len) = self.take_longest_batch(class).unwrap_or_else(|| {
            let most_in_list = if want >= capacity {
                capacity
            } else {
                self.budget.batch_limit().div_ceil(size)
            };
            let taken = central::take(class, want, most_in_list, |run| {
                in_runs += run.len();
                // SAFETY: the run has just been taken, for this class.
                unsafe { bin.add_run(run, class) };
            });
            self.refills.update(|refills| refills + 1);
            self.budget.take((in_runs + taken.list_len) * size);
            searched = Some((taken.page, taken.range));
            (taken.list, taken.list_len)
        });
        let (page, range) = match list {
            Some(first) => {
                // A list comes with no runs, so the bin is empty.
                bin.free.set(list);
                let range = page::range_around(page::index_of(first, class), want, capacity);
                // SAFETY: a listed block lies in a page.
                (unsafe { Page::of(first) }, range)
            }
            None => searched.expect("with no list, there are runs"),
        };
        bin.start.set(page.block(range.start, class));
        bin.span.set(range.len() * size);
        let loose = if range.len() == capacity { 0 } else { list_len };
        self.ledgers[class.index()].loose.set(loose as u16);
        self.budget.open_range(bin.span.get());
        self.budget.open_batch(loose * size);
    }

    /// Turns the class's longest batch into a list, if that is worth a refill. If not, it returns all
    /// of the class's batches to their pages.
    fn take_longest_batch(&self, class: Class) -> Option<(Link, usize)> {
        let mut open = self.ledgers[class.index()].batches.get();
        let own = std::iter::from_fn(move || {
            let batch = self.batches.get(open.trailing_zeros() as usize)?;
            open &= open - 1;
            Some(batch)
        });
        let longest = own.clone().max_by_key(|batch| batch.len())?;
        if longest.len() < 4 {
            own.for_each(|batch| self.flush_batch(batch));
            return None;
        }
        let (_, _, chain) = self.end_batch(longest)?;
        // SAFETY: the chain's blocks are the thread's, and aligned for a link.
        unsafe { chain.tail.cast::<Link>().write(None) };
        Some((Some(chain.head), chain.len))
    }

    /// How many blocks a bin's next range may cover. It makes room for them in the budget.
    fn next_want(&self, class: Class) -> usize {
        let wanted = &self.ledgers[class.index()].wanted;
        let doubled = match wanted.get() {
            0 => class.group(),
            last => 2 * usize::from(last),
        };
        self.budget.raise_range_limit_if_roomy();
        loop {
            let most = match self.budget.range_limit() {
                PAGE => page::capacity(class).next_power_of_two(),
                limit => 1 << (limit / class.size()).max(1).ilog2(),
            };
            let want = doubled.min(most);
            if self.budget.ranges_fit(PAGE.min(want * class.size())) {
                wanted.set(want as u16);
                return want;
            }
            self.shrink_ranges();
        }
    }

    /// Halves the limit on ranges, and returns those that are now too large.
    #[cold]
    fn shrink_ranges(&self) {
        let limit = self.budget.halve_range_limit();
        let too_large = |class: &Class| self.bins[class.index()].span.get() > limit;
        Class::all()
            .filter(too_large)
            .for_each(|class| self.flush_bin(class));
    }

    /// Returns a bin's blocks to their pages, and leaves it with no range.
    #[inline]
    fn flush_bin(&self, class: Class) {
        let (bin, size) = (&self.bins[class.index()], class.size());
        self.budget.close_range(bin.span.take());
        self.budget
            .close_batch(usize::from(self.ledgers[class.index()].loose.take()) * size);
        let (next, end) = (bin.next.replace(bin.end.get()), bin.end.get());
        // SAFETY: by the bin's invariant these blocks are free and of this class, and the bin has let
        // go of them. Each link is read before its block goes back.
        unsafe {
            if next != end {
                let (page, start) = (Page::of(next), page::index_of(next, class));
                let len = end.offset_from_unsigned(next) / size;
                central::return_runs_of(
                    page,
                    class,
                    &runs_between(page, class, start, start + len),
                );
                self.budget.give_back(len * size);
            }
            let mut rest = bin.free.take();
            while let Some(head) = rest {
                let (page, mut tail, mut len) = (Page::of(head), head, 1);
                rest = head.cast::<Link>().read();
                while let Some(next) = rest.filter(|&next| Page::of(next) == page) {
                    (tail, len, rest) = (next, len + 1, next.cast::<Link>().read());
                }
                central::return_chain(page, class, Chain { head, tail, len });
                self.budget.give_back(len * size);
            }
        }
    }

    /// # Safety
    ///
    /// `block` is an allocated block of a page, and nothing uses it again.
    #[inline]
    unsafe fn add_to_batch(&self, block: NonNull<u8>) {
        // SAFETY: the block lies in a page.
        let page = unsafe { Page::of(block) };
        let batch = self.batch_for(page);
        if batch.page.get() != Some(page) {
            self.flush_batch(batch);
            // SAFETY: the block keeps its page in use.
            let header = unsafe { page.header() };
            let class = header.class;
            // A batch that completes its page goes back at once. The state may be stale, which
            // costs only an early or a late flush.
            let limit = self.budget.batch_limit() as u32 / class.size() as u32;
            let goal = header
                .state()
                .used
                .min(header.capacity)
                .min(limit as usize)
                .max(1);
            self.budget.open_batch(goal * class.size());
            self.ledgers[class.index()]
                .batches
                .update(|open| open | 1 << (page.number() % BATCHES));
            batch.page.set(Some(page));
            batch.class.set(class.index() as u8);
            batch.tail.set(block);
            batch.goal.set(goal as u16);
            batch.left.set(goal as u16);
        }
        // SAFETY: the block is given up, and the batch is its page's.
        unsafe { batch.push(block) };
        if batch.left.get() == 0 {
            self.flush_batch(batch);
        }
        if self.budget.needs_review() {
            self.review();
        }
    }

    /// Gives back what the thread may no longer keep, now that it has freed more.
    #[cold]
    fn review(&self) {
        // After a burst, even a small range or batch would keep a whole page resident.
        if self.budget.end_burst() || !self.budget.batches_fit() {
            self.flush();
        }
        while !self.budget.ranges_fit(0) {
            self.shrink_ranges();
        }
    }

    /// Empties a batch, and returns what it had.
    #[inline]
    fn end_batch(&self, batch: &Batch) -> Option<(Page, Class, Chain)> {
        let page = batch.page.take()?;
        // SAFETY: it is the index of the page's class.
        let class = unsafe { Class::from_index(batch.class.get().into()) };
        self.budget
            .close_batch(usize::from(batch.goal.get()) * class.size());
        self.ledgers[class.index()]
            .batches
            .update(|open| open & !(1 << (page.number() % BATCHES)));
        let chain = Chain {
            head: batch.head.get(),
            tail: batch.tail.get(),
            len: batch.len(),
        };
        Some((page, class, chain))
    }

    #[inline]
    fn flush_batch(&self, batch: &Batch) {
        if let Some((page, class, chain)) = self.end_batch(batch) {
            self.budget.give_back_freed(chain.len * class.size());
            // SAFETY: by the batch's invariant this is a chain of that page, which it has let go of.
            unsafe { central::return_chain(page, class, chain) };
        }
    }
}
