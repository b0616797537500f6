//! The suite's global allocator. It counts calls and bytes, and checks layouts.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Stores each block's layout in a footer, and aborts if the block is freed with another. The
/// system's allocator ignores that layout, so it would hide a wrong one.
pub struct Checking;

/// ASan gets no footer, because a write just past a block would land in it unseen.
const FOOTER: usize = if cfg!(autorelease_asan) {
    0
} else {
    size_of::<Layout>()
};

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);
thread_local! {
    static CALLS: Cell<usize> = const { Cell::new(0) };
    /// Runs at the start of this thread's next allocation. It must not panic.
    pub static BEFORE_NEXT: Cell<Option<fn()>> = const { Cell::new(None) };
}

fn with_footer(layout: Layout) -> Option<Layout> {
    Layout::from_size_align(layout.size() + FOOTER, layout.align()).ok()
}

/// The heap's segments do not count, so that figures are the same where it maps them itself.
fn counted(layout: Layout) -> usize {
    let is_segment = layout.size() == layout.align() && layout.size() >= 1 << 20;
    if is_segment { 0 } else { layout.size() }
}

// SAFETY: each block is the system's, with the same alignment and room at its end for the footer.
unsafe impl GlobalAlloc for Checking {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        BEFORE_NEXT.take().inspect(|hook| hook());
        CALLS.set(CALLS.get() + 1);
        // SAFETY: `layout` has a non-zero size, so the larger one has too.
        let block = with_footer(layout).map_or(ptr::null_mut(), |all| unsafe { System.alloc(all) });
        if block.is_null() {
            return block;
        }
        LIVE_BYTES.fetch_add(counted(layout), Ordering::Relaxed);
        if FOOTER > 0 {
            // SAFETY: the block has room for a `Layout` after its first `layout.size()` bytes.
            unsafe { ptr::write_unaligned(block.add(layout.size()).cast(), layout) };
        }
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        CALLS.set(CALLS.get() + 1);
        LIVE_BYTES.fetch_sub(counted(layout), Ordering::Relaxed);
        // SAFETY: `alloc` made the block for `layout`, so it has that footer and that larger layout.
        unsafe {
            if FOOTER > 0 && layout != ptr::read_unaligned(block.add(layout.size()).cast()) {
                std::process::abort();
            }
            System.dealloc(block, with_footer(layout).unwrap_unchecked());
        }
    }
}

/// The bytes that the whole process has allocated and not freed. Read it inside `alone`.
pub fn live_bytes() -> usize {
    LIVE_BYTES.load(Ordering::Relaxed)
}

/// How many times `work` allocates or frees on this thread.
pub fn calls_during(work: impl FnOnce()) -> usize {
    let before = CALLS.get();
    work();
    CALLS.get() - before
}
