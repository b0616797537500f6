//! The object heap: a size-class slab allocator. It deals in bytes, and knows nothing of counts.
//!
//! ```text
//!  Retained::new          a pool's alloc          a pool's buffers
//!        |                      |                        |
//!  thread_cache.rs       pool/frame/runs.rs          chunk.rs          no lock
//!        |                      |                        |
//!        `---- central.rs ------'                        |             a lock for each class
//!                  |                                     |
//!                  `---------- page_cache.rs ------------'             one lock
//!                                   |
//!                               system.rs
//! ```
//!
//! | Term | Meaning |
//! | --- | --- |
//! | block | The memory of one object. Blocks over 8 KiB, or aligned to more than 16, come from the global allocator. |
//! | page | 64 KiB, aligned to its size, cut into blocks of one size class. It belongs to no thread. |
//! | window | 64 neighbouring blocks of a page, which one word of a bitmap describes. |
//! | run | Free blocks taken from a page: some of one window's, or several whole windows. |
//! | bin, batch | A thread's free blocks: those that it allocates from, and those on their way back to a page. |
//! | active range | The part of one page whose blocks a thread frees straight into its bin. |
//! | listed | Said of a page that is in its class's list of pages with room. |
//! | label | What the page cache remembers of an empty page's contents. |
//! | segment | 32 pages, which are asked of the system together. |
//! | chunk | A buffer for a pool's own use. The largest are pages. Smaller ones are blocks, or come from the global allocator. |
//!
//! # A remote free
//!
//! Any thread may free any block. If the block is not in the range that the thread allocates from,
//! the thread links it into a batch for its page, and later pushes the whole batch on the page with
//! one compare-exchange. The push that returns a page's last block sends the page to the page
//! cache. So memory never waits for the thread that allocated it, which may be idle or gone. Only
//! the blocks in a thread's bins and batches wait for that thread, and its budget limits those.

mod batch;
mod bin;
mod budget;
mod bulk;
mod central;
pub(crate) mod chunk;
mod class;
mod page;
mod page_cache;
mod page_list;
mod run;
mod sparse;
mod system;
mod thread_cache;

use std::alloc::{self, Layout};
use std::ptr::NonNull;

pub(crate) use bulk::Bulk;
#[cfg(all(test, autorelease_loom, feature = "slab"))]
pub(crate) use central::pages_in_use;
pub(crate) use central::{at_fork, close, return_runs, take_runs};
pub(crate) use class::Class;
pub(crate) use page::{WINDOW, escape_bits, note_escape};
pub(crate) use run::Run;
pub(crate) use system::set_usable;
pub(crate) use thread_cache::{
    ThreadCache, alloc as alloc_small, free_inline as free_small, try_free as try_free_small,
};

/// How much of a free is compiled into its caller.
#[derive(Clone, Copy)]
pub(crate) enum Inlining {
    /// Only the commonest case. For code that is itself inlined wherever a handle is dropped.
    Least,
    /// All but the slow path. For a function that exists once for each type, or once in all.
    Most,
}

/// Allocates a block, zeroed if asked.
///
/// # Safety
///
/// `layout` has a non-zero size that is a multiple of its alignment.
#[inline(always)]
pub(crate) unsafe fn alloc(layout: Layout, zeroed: bool) -> NonNull<u8> {
    if let Some(class) = Class::of(layout) {
        let block = thread_cache::alloc(class);
        if zeroed {
            // SAFETY: a block of the layout's class has at least the layout's size.
            unsafe { block.write_bytes(0, layout.size()) };
        }
        return block;
    }
    // SAFETY: the caller promises a non-zero size.
    let block = unsafe {
        if zeroed {
            alloc::alloc_zeroed(layout)
        } else {
            alloc::alloc(layout)
        }
    };
    NonNull::new(block).unwrap_or_else(|| alloc::handle_alloc_error(layout))
}

/// Frees a block, on any thread.
///
/// # Safety
///
/// `block` came from [`alloc()`] with this layout, or from a run of its class, and nothing uses it
/// again.
#[inline(always)]
pub(crate) unsafe fn free(block: NonNull<u8>, layout: Layout, inlining: Inlining) {
    // SAFETY: the same layout picks the source that `alloc` picked, and the block is given up.
    unsafe {
        match (Class::of(layout), inlining) {
            (Some(class), Inlining::Most) => thread_cache::free_inline(block, class),
            (Some(class), Inlining::Least) => thread_cache::free(block, class),
            (None, _) => alloc::dealloc(block.as_ptr(), layout),
        }
    }
}

/// Asks the system to back the whole huge pages inside `memory` with huge pages.
#[cfg(feature = "collect")]
pub(crate) fn prefer_huge_pages<T>(memory: &mut [std::mem::MaybeUninit<T>]) {
    const HUGE_PAGE: usize = 2 << 20;
    let (bytes, start) = (size_of_val(memory), NonNull::from(memory).cast::<u8>());
    let skipped = start.addr().get().wrapping_neg() % HUGE_PAGE;
    let len = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if len != 0 {
        // SAFETY: the range lies inside `memory`, and this advice leaves its contents alone.
        unsafe { system::advise(start.add(skipped), len, system::Advice::HugePages) };
    }
}
