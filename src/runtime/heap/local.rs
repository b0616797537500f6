//! A thread's side of the heap: the paths that take no lock and no atomic operation.

use std::cell::Cell;
use std::ptr::NonNull;

use super::class::Class;
use super::os;
use super::page::{Chain, Lease, Link, Page};
use crate::runtime::sync::{MODEL, at_exit, local};

/// How many pages a thread gathers freed blocks for at once. An idle thread keeps at most this
/// many pages from going back, beside the ones that it leases.
const BATCHES: usize = if MODEL { 1 } else { 32 };
/// A thread that has filled this many pages is given memory in huge pages.
const BULK: usize = 32;

/// The lease for one class, as [`Lease`] describes it. With no lease, it has no blocks.
struct Bin {
    free: Cell<Link>,
    page: Cell<Option<Page>>,
    next: Cell<NonNull<u8>>,
    end: Cell<NonNull<u8>>,
}

/// Blocks freed into a page that this thread has not leased, to go back in one atomic operation.
///
/// # Invariants
///
/// With a page, `goal - left` blocks of it are linked from `head` to `tail`, and `left > 0`.
struct Batch {
    page: Cell<Option<Page>>,
    head: Cell<NonNull<u8>>,
    tail: Cell<NonNull<u8>>,
    /// How many blocks would have emptied the page when the batch began.
    goal: Cell<u32>,
    left: Cell<u32>,
}

struct Heap {
    bins: [Bin; Class::COUNT],
    batches: [Batch; BATCHES],
    pages_filled: Cell<usize>,
    /// Whether `give_all_back` will run when the thread ends.
    hooked: Cell<bool>,
}

local! {
    static HEAP: Heap = Heap {
        bins: [const { Bin::new() }; Class::COUNT],
        batches: [const { Batch::new() }; BATCHES],
        pages_filled: Cell::new(0),
        hooked: Cell::new(false),
    };
}

#[inline(always)]
pub(super) fn alloc(class: Class) -> NonNull<u8> {
    // SAFETY: it is used only here.
    let block = unsafe { heap() }.bins[class.index()].pop(class);
    let block = block.unwrap_or_else(|| alloc_from_new_page(class));
    os::set_usable(block, class.size(), true);
    block
}

/// Frees a block, on any thread. It is small enough to inline wherever a handle is dropped.
///
/// # Safety
///
/// `block` came from [`alloc`] with this class, and nothing uses it again.
#[inline(always)]
pub(super) unsafe fn free(block: NonNull<u8>, class: Class) {
    /// # Safety
    ///
    /// As for [`free`].
    #[inline(never)]
    unsafe extern "C" fn outlined(block: NonNull<u8>) {
        // SAFETY: the duties are the same.
        unsafe {
            if !extend_batch(block) {
                start_or_end_batch(block);
            }
        }
    }
    // SAFETY: the duties are the same.
    unsafe {
        if !free_into_lease(block, class) {
            outlined(block);
        }
    }
}

/// Like [`free`], but larger and quicker: for the body of a drain or a destructor.
///
/// # Safety
///
/// As for [`free`].
#[inline(always)]
pub(crate) unsafe fn free_inline(block: NonNull<u8>, class: Class) {
    // SAFETY: the duties are the same.
    unsafe {
        // Structures tend to die in the order they were made, and so in the order of addresses.
        os::prefetch(block.as_ptr().wrapping_add(1024));
        if !try_free(block, class) {
            start_or_end_batch(block);
        }
    }
}

/// Frees a block only if that takes no call, and returns whether it did.
///
/// # Safety
///
/// As for [`free`], if it returns true.
#[inline(always)]
pub(crate) unsafe fn try_free(block: NonNull<u8>, class: Class) -> bool {
    // SAFETY: the duties are the same.
    unsafe {
        free_into_lease(block, class) || {
            std::hint::cold_path();
            extend_batch(block)
        }
    }
}

/// Returns whether the block is of the page that this thread has leased, and so has been freed.
///
/// # Safety
///
/// As for [`free`].
#[inline(always)]
unsafe fn free_into_lease(block: NonNull<u8>, class: Class) -> bool {
    // SAFETY: the caller hands over a block of a page. It is aligned for a link, and larger.
    unsafe {
        let link = size_of::<u64>();
        os::set_usable(block.add(link), class.size() - link, false);
        let bin = &heap().bins[class.index()];
        let leased = bin.page.get() == Some(Page::of(block));
        if leased {
            block.cast::<Link>().write(bin.free.replace(Some(block)));
        }
        leased
    }
}

/// Returns whether the block's page has a batch that it does not complete, and so has been freed.
///
/// # Safety
///
/// As for [`free`].
#[inline(always)]
unsafe fn extend_batch(block: NonNull<u8>) -> bool {
    // SAFETY: the caller hands over a block of a page, which is aligned for a link.
    unsafe {
        let page = Page::of(block);
        let batch = heap().batch_for(page);
        let extends = batch.page.get() == Some(page) && batch.left.get() != 1;
        if extends {
            batch.push(block);
        }
        extends
    }
}

/// # Safety
///
/// The result is used only within the current call into this module.
#[inline(always)]
unsafe fn heap<'a>() -> &'a Heap {
    // SAFETY: the thread-local has no destructor, so it outlasts the call.
    unsafe { &*HEAP.with(std::ptr::from_ref) }
}

// The slow paths are `extern "C"` so that callers know they cannot unwind. Otherwise a value on
// its way into a new block takes a detour through the stack, in case it has to be dropped.
#[cold]
#[inline(never)]
extern "C" fn alloc_from_new_page(class: Class) -> NonNull<u8> {
    HEAP.with(|heap| {
        // What this thread freed is reused before the heap grows.
        heap.batches.iter().for_each(Batch::flush_if_any);
        let bin = &heap.bins[class.index()];
        if bin.end_lease() {
            heap.pages_filled.update(|filled| filled.saturating_add(1));
        }
        let lease = Page::lease(class, heap.pages_filled.get() >= BULK);
        bin.page.set(Some(lease.page));
        bin.free.set(lease.free);
        bin.next.set(lease.next);
        bin.end.set(lease.end);
        let block = bin.pop(class).expect("a new lease has a free block");
        heap.plan_for_exit();
        block
    })
}

/// # Safety
///
/// As for [`free`].
#[cold]
#[inline(never)]
unsafe extern "C" fn start_or_end_batch(block: NonNull<u8>) {
    HEAP.with(|heap| {
        // SAFETY: the caller hands over a block of a page, which is aligned for a link.
        unsafe {
            let page = Page::of(block);
            let batch = heap.batch_for(page);
            if batch.page.get() != Some(page) {
                batch.flush_if_any();
                // A stale count may not include this block.
                let goal = page.outstanding().max(1) as u32;
                batch.page.set(Some(page));
                batch.tail.set(block);
                batch.goal.set(goal);
                batch.left.set(goal);
            }
            batch.push(block);
            if batch.left.get() == 0 {
                batch.flush();
            }
        }
        heap.plan_for_exit();
    });
}

fn give_all_back() {
    HEAP.with(|heap| {
        heap.hooked.set(false);
        heap.batches.iter().for_each(Batch::flush_if_any);
        for bin in &heap.bins {
            bin.end_lease();
        }
    });
}

impl Heap {
    #[inline(always)]
    fn batch_for(&self, page: Page) -> &Batch {
        &self.batches[page.number() % BATCHES]
    }

    /// Sees to it that what the thread now holds goes back: at its exit, or now if that is past.
    #[inline]
    fn plan_for_exit(&self) {
        if !self.hooked.replace(true) && !at_exit(give_all_back) {
            give_all_back();
        }
    }
}

impl Bin {
    const fn new() -> Self {
        Self {
            free: Cell::new(None),
            page: Cell::new(None),
            next: Cell::new(NonNull::dangling()),
            end: Cell::new(NonNull::dangling()),
        }
    }

    #[inline(always)]
    fn pop(&self, class: Class) -> Option<NonNull<u8>> {
        if let Some(block) = self.free.get() {
            // SAFETY: the lease owns its free blocks, and each starts with a link.
            self.free.set(unsafe { block.cast::<Link>().read() });
            return Some(block);
        }
        std::hint::cold_path();
        let block = self.next.get();
        if block == self.end.get() {
            return None;
        }
        // SAFETY: a whole number of blocks of the page lie between `next` and `end`.
        self.next.set(unsafe { block.add(class.size()) });
        Some(block)
    }

    /// Returns whether there was a lease.
    fn end_lease(&self) -> bool {
        let Some(page) = self.page.take() else {
            return false;
        };
        let lease = Lease {
            page,
            free: self.free.take(),
            next: self.next.replace(self.end.get()),
            end: self.end.get(),
        };
        // SAFETY: the bin held this lease, changed only by `pop` and `free`, and is now empty.
        unsafe { lease.end() };
        true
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
        }
    }

    /// # Safety
    ///
    /// The caller hands over a block of the batch's page. The tail's link is written on flushing.
    #[inline(always)]
    unsafe fn push(&self, block: NonNull<u8>) {
        // SAFETY: a block is aligned for a link.
        unsafe { block.cast::<Link>().write(Some(self.head.replace(block))) };
        self.left.set(self.left.get() - 1);
    }

    #[inline]
    fn flush_if_any(&self) {
        if self.page.get().is_some() {
            self.flush();
        }
    }

    fn flush(&self) {
        let page = self.page.take().expect("only a begun batch is flushed");
        let chain = Chain {
            head: self.head.get(),
            tail: self.tail.get(),
            len: (self.goal.get() - self.left.get()) as usize,
        };
        // SAFETY: by the invariant this is a chain of that page, and the batch has let go of it.
        unsafe { page.return_blocks(chain) };
    }
}
