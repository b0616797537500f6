//! A thread's side of the heap: the paths that take no lock and no atomic operation.
//!
//! For each class the thread has a *bin*: free blocks from one *active range* of one page. A block
//! of that range is freed into the bin, and any other into a *batch* for its page.
//!
//! Nothing can take these blocks from a thread that has gone idle, so both are kept within a
//! budget. A range starts at a few blocks, in a page that other threads share, and doubles each time
//! that it runs out.

use std::cell::Cell;
use std::ptr::NonNull;

use super::central;
use super::class::Class;
use super::page::{self, Chain, Link, Page, Run, WINDOW};
use super::page_cache::PAGE;
use super::system;
use crate::runtime::sync::MODEL;
use crate::runtime::{nounwind, thread};

/// The most bytes that a thread's active ranges cover together.
const RANGES_BUDGET: usize = 88 << 10;
/// After this many refills the thread returns everything, so that classes which it no longer uses
/// leave their share of the budget to the others.
const REFILLS_BETWEEN_RESETS: u32 = 512;
/// How many pages a thread gathers freed blocks for at once.
const BATCHES: usize = if MODEL { 1 } else { 32 };
/// A new batch may grow to a quarter of what the others leave of this, or else to [`LEAST_BATCH`].
const BATCHES_BUDGET: usize = 32 << 10;
const LEAST_BATCH: usize = 512;

/// # Invariants
///
/// The blocks linked from `free`, and those from `next` up to `end`, are the thread's and are free.
/// They lie in the `span` bytes from `start`, which are whole blocks of one page of the bin's class.
struct Bin {
    free: Cell<Link>,
    start: Cell<NonNull<u8>>,
    span: Cell<usize>,
    next: Cell<NonNull<u8>>,
    end: Cell<NonNull<u8>>,
}

/// Blocks freed into one page, which go back to it in one atomic operation.
///
/// # Invariants
///
/// With a page, `goal - left` free blocks of it are linked from `head` to `tail`, that is at least
/// one, and `left > 0`.
struct Batch {
    page: Cell<Option<Page>>,
    head: Cell<NonNull<u8>>,
    tail: Cell<NonNull<u8>>,
    /// The length at which it goes back.
    goal: Cell<u16>,
    left: Cell<u16>,
    /// The index of the page's class.
    class: Cell<u8>,
}

/// One thread's free blocks.
pub(crate) struct ThreadCache {
    bins: [Bin; Class::COUNT],
    batches: [Batch; BATCHES],
    /// How many blocks each bin asked for last.
    wanted: [Cell<u16>; Class::COUNT],
    /// The most bytes that one range may cover. It is halved when the ranges exceed their budget.
    range_limit: Cell<usize>,
    /// The sum of the bins' spans.
    range_bytes: Cell<usize>,
    /// The bytes of the batches at their goals.
    batch_bytes: Cell<usize>,
    refills: Cell<u32>,
}

#[inline(always)]
pub(super) fn alloc(class: Class) -> NonNull<u8> {
    // SAFETY: `pop` writes only to a bin that has a block, which a new state's does not.
    let block = unsafe { thread::current_or_empty() }.heap.bins[class.index()].pop(class);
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
            // The fast path may have looked at the empty state, not at this one.
            bin.pop(class).unwrap_or_else(|| {
                local.heap.refill(class);
                bin.pop(class).expect("a refill takes at least one block")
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
            wanted: [const { Cell::new(0) }; Class::COUNT],
            range_limit: Cell::new(PAGE),
            range_bytes: Cell::new(0),
            batch_bytes: Cell::new(0),
            refills: Cell::new(0),
        }
    }

    /// Returns every block to its page.
    pub(crate) fn flush(&self) {
        self.batches
            .iter()
            .for_each(|batch| self.flush_batch(batch));
        Class::all().for_each(|class| self.flush_bin(class));
        debug_assert_eq!((self.range_bytes.get(), self.batch_bytes.get()), (0, 0));
    }

    #[inline(always)]
    fn batch_for(&self, page: Page) -> &Batch {
        &self.batches[page.number() % BATCHES]
    }

    /// Gives an empty bin a new range.
    fn refill(&self, class: Class) {
        self.refills
            .update(|refills| (refills + 1) % REFILLS_BETWEEN_RESETS);
        if self.refills.get() == 0 {
            self.flush();
            self.range_limit.update(|limit| PAGE.min(2 * limit));
        }
        // What this thread freed is reused before the heap grows.
        for batch in &self.batches {
            if usize::from(batch.class.get()) == class.index() {
                self.flush_batch(batch);
            }
        }
        self.flush_bin(class);

        let bin = &self.bins[class.index()];
        // SAFETY: the bin is given the blocks just taken, and then the range that they lie in.
        let receive = |run| unsafe { bin.add_run(run, class) };
        let taken = central::take(class, self.next_want(class), true, receive);
        bin.start.set(taken.page.block(taken.range.start, class));
        bin.span.set(taken.range.len() * class.size());
        self.range_bytes.update(|bytes| bytes + bin.span.get());
        // SAFETY: the list's blocks were taken with the runs, and each starts with a link.
        unsafe { bin.append(taken.list) };
    }

    /// How many blocks a bin's next range may cover. It makes room for them in the budget.
    fn next_want(&self, class: Class) -> usize {
        let wanted = &self.wanted[class.index()];
        let doubled = class.group().max(2 * usize::from(wanted.get()));
        loop {
            let limit = self.range_limit.get();
            let most = match limit {
                PAGE => page::capacity(class).next_power_of_two(),
                _ => 1 << (limit / class.size()).max(1).ilog2(),
            };
            let want = doubled.min(most);
            let bytes = PAGE.min(want * class.size());
            if self.range_bytes.get() + bytes <= RANGES_BUDGET {
                wanted.set(want as u16);
                return want;
            }
            self.range_limit.set(limit / 2);
            let too_large = |class: &Class| self.bins[class.index()].span.get() > limit / 2;
            Class::all()
                .filter(too_large)
                .for_each(|class| self.flush_bin(class));
        }
    }

    /// Returns a bin's blocks to their page, and leaves it with no range.
    fn flush_bin(&self, class: Class) {
        let bin = &self.bins[class.index()];
        self.range_bytes.update(|bytes| bytes - bin.span.take());
        let (next, end) = (bin.next.replace(bin.end.get()), bin.end.get());
        // SAFETY: by the bin's invariant these blocks are free and of one page, and the bin has let
        // go of them. The chain keeps the page in use while the runs go back.
        unsafe {
            if next != end {
                let start = page::index_of(next, class);
                let end = start + end.offset_from_unsigned(next) / class.size();
                let page = Page::of(next);
                central::return_blocks(page, class, &runs_between(page, class, start, end), None);
            }
            if let Some(head) = bin.free.take() {
                let (mut tail, mut len) = (head, 1);
                while let Some(next) = tail.cast::<Link>().read() {
                    (tail, len) = (next, len + 1);
                }
                let chain = Chain { head, tail, len };
                central::return_blocks(Page::of(head), class, &[], Some(chain));
            }
        }
    }

    /// # Safety
    ///
    /// `block` is an allocated block of a page, and nothing uses it again.
    unsafe fn add_to_batch(&self, block: NonNull<u8>) {
        // SAFETY: the block keeps its page in use until its batch is flushed, and the header is
        // not read after that.
        let (page, header) = unsafe { (Page::of(block), Page::of(block).header()) };
        let (class, batch) = (header.class, self.batch_for(page));
        let in_range = self.bins[class.index()].blocks_in(page, class);
        // The state may be stale, which costs only an early or a late flush.
        let others = header.state().used.saturating_sub(in_range);
        if batch.page.get() != Some(page) {
            self.flush_batch(batch);
            let room = LEAST_BATCH.max(BATCHES_BUDGET.saturating_sub(self.batch_bytes.get()) / 4);
            let goal = others.min(room / class.size()).max(1);
            self.batch_bytes.update(|bytes| bytes + goal * class.size());
            batch.page.set(Some(page));
            batch.class.set(class.index() as u8);
            batch.tail.set(block);
            batch.goal.set(goal as u16);
            batch.left.set(goal as u16);
        }
        // SAFETY: the block is given up, and the batch is its page's.
        unsafe { batch.push(block) };
        if batch.left.get() == 0 {
            // Left in a page that is otherwise empty, the range would keep all of it resident.
            if in_range != 0 && others <= usize::from(batch.goal.get()) {
                self.flush_bin(class);
            }
            self.flush_batch(batch);
        }
    }

    #[inline]
    fn flush_batch(&self, batch: &Batch) {
        let Some(page) = batch.page.take() else {
            return;
        };
        let chain = Chain {
            head: batch.head.get(),
            tail: batch.tail.get(),
            len: usize::from(batch.goal.get() - batch.left.get()),
        };
        // SAFETY: by the batch's invariant this is a chain of that page, which the batch has let go
        // of, and the index is that of the page's class.
        unsafe {
            let class = Class::from_index(batch.class.get().into());
            let reserved = usize::from(batch.goal.get()) * class.size();
            self.batch_bytes.update(|bytes| bytes - reserved);
            central::return_blocks(page, class, &[], Some(chain));
        }
    }
}

/// A page's blocks from `start` up to `end`: part of a window, whole windows, and another part.
fn runs_between(page: Page, class: Class, start: usize, end: usize) -> [Run; 3] {
    let (first, last) = (start / WINDOW, (end - 1) / WINDOW);
    let run = |window: usize, windows| Run {
        base: page.block(window.min(last) * WINDOW, class),
        mask: page::mask_of(window, start, end),
        windows,
    };
    [
        run(first, 1),
        run(first + 1, (last - first).saturating_sub(1)),
        run(last, usize::from(last != first)),
    ]
}

impl Bin {
    const fn new() -> Self {
        Self {
            free: Cell::new(None),
            start: Cell::new(NonNull::dangling()),
            span: Cell::new(0),
            next: Cell::new(NonNull::dangling()),
            end: Cell::new(NonNull::dangling()),
        }
    }

    /// `class` is the bin's own, or else the result is not a block.
    #[inline(always)]
    fn pop(&self, class: Class) -> Option<NonNull<u8>> {
        if let Some(block) = self.free.get() {
            // SAFETY: by the invariant the block is the thread's, and it starts with a link.
            self.free.set(unsafe { block.cast::<Link>().read() });
            return Some(block);
        }
        std::hint::cold_path();
        let block = self.next.get();
        if block == self.end.get() {
            return None;
        }
        // SAFETY: an offset from an address in a page cannot wrap to zero.
        let next = unsafe { NonNull::new_unchecked(block.as_ptr().wrapping_add(class.size())) };
        self.next.set(next);
        Some(block)
    }

    /// # Safety
    ///
    /// The caller gives up a block of the bin's range.
    #[inline(always)]
    unsafe fn push(&self, block: NonNull<u8>) {
        // SAFETY: a block is aligned for a link.
        unsafe { block.cast::<Link>().write(self.free.replace(Some(block))) };
    }

    /// Adds a run: between `next` and `end` if it has no gaps and joins what is there, else linked.
    ///
    /// # Safety
    ///
    /// The caller gives up the run, which is of the bin's class and range.
    unsafe fn add_run(&self, run: Run, class: Class) {
        let skipped = run.mask.trailing_zeros();
        let gapless = run.mask == u64::MAX
            || run.windows == 1 && (run.mask >> skipped).trailing_ones() == run.mask.count_ones();
        // SAFETY: the addresses are those of the run's blocks, or just past its last.
        unsafe {
            let first = run.base.add(skipped as usize * class.size());
            if gapless && self.next.get() == self.end.get() {
                self.next.set(first);
            } else if !gapless || first != self.end.get() {
                return run.blocks(class).for_each(|block| {
                    system::set_usable(block, size_of::<u64>(), true);
                    self.push(block);
                });
            }
            self.end.set(first.add(run.len() * class.size()));
        }
    }

    /// Joins a list to the bin's own, which as a rule is empty.
    ///
    /// # Safety
    ///
    /// The caller gives up the list's blocks, which are of the bin's range.
    unsafe fn append(&self, list: Link) {
        if list.is_some() {
            let mut own = self.free.replace(list);
            while let Some(block) = own {
                // SAFETY: these were the bin's, and each starts with a link.
                unsafe {
                    own = block.cast::<Link>().read();
                    self.push(block);
                }
            }
        }
    }

    /// How many of the page's blocks the range covers.
    fn blocks_in(&self, page: Page, class: Class) -> usize {
        if self.start.get().addr().get() / PAGE == page.number() {
            self.span.get() / class.size()
        } else {
            0
        }
    }
}

impl Batch {
    const fn new() -> Self {
        Self {
            page: Cell::new(None),
            head: Cell::new(NonNull::dangling()),
            tail: Cell::new(NonNull::dangling()),
            goal: Cell::new(0),
            left: Cell::new(0),
            class: Cell::new(0),
        }
    }

    /// # Safety
    ///
    /// The caller gives up a block of the batch's page, and `left` is not 0.
    #[inline(always)]
    unsafe fn push(&self, block: NonNull<u8>) {
        // SAFETY: a block is aligned for a link.
        unsafe { block.cast::<Link>().write(Some(self.head.replace(block))) };
        self.left.set(self.left.get() - 1);
    }
}
