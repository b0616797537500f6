//! The object heap. It deals in bytes and knows nothing of counts or types.
//!
//! A small block comes from a page of one size class, a page from a segment, and a segment from
//! the global allocator. Everything else goes straight to the global allocator.

mod class;
mod local;
mod os;
mod page;
mod segments;

use std::alloc::{self, Layout};
use std::ptr::NonNull;

pub(crate) use class::Class;
pub(crate) use local::{free_inline as free_small, try_free as try_free_small};
#[cfg(all(test, autorelease_loom, feature = "slab"))]
pub(crate) use segments::pages_in_use;

/// Allocates a block, zeroed if asked.
///
/// # Safety
///
/// `layout` has a non-zero size that is a multiple of its alignment.
#[inline(always)]
pub(crate) unsafe fn alloc(layout: Layout, zeroed: bool) -> NonNull<u8> {
    if let Some(class) = Class::of(layout) {
        let block = local::alloc(class);
        if zeroed {
            // SAFETY: a block of the layout's class holds at least the layout's size.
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

/// Frees a block, on any thread. `outlined` says that the caller is not itself inlined, and so
/// can afford more code.
///
/// # Safety
///
/// `block` came from [`alloc()`] with this layout, and nothing uses it again.
#[inline(always)]
pub(crate) unsafe fn free(block: NonNull<u8>, layout: Layout, outlined: bool) {
    // SAFETY: the same layout picks the source that `alloc` picked.
    unsafe {
        match Class::of(layout) {
            Some(class) if outlined => local::free_inline(block, class),
            Some(class) => local::free(block, class),
            None => alloc::dealloc(block.as_ptr(), layout),
        }
    }
}

/// A vector which, if it is large, is quick to fill and leaves the process when freed.
pub(crate) fn buffer<T>(capacity: usize) -> Vec<T> {
    /// glibc may keep a smaller block resident after it is freed. What is not touched is free.
    const LEAST_BYTES: usize = if cfg!(target_env = "gnu") {
        33 << 20
    } else {
        0
    };
    const HUGE_PAGE: usize = 2 << 20;

    if capacity <= HUGE_PAGE / size_of::<T>() {
        return Vec::with_capacity(capacity);
    }
    let mut buffer = Vec::with_capacity(capacity.max(LEAST_BYTES / size_of::<T>()));
    let room = buffer.spare_capacity_mut();
    let (bytes, start) = (size_of_val(room), NonNull::from(room).cast::<u8>());
    let skipped = start.addr().get().wrapping_neg() % HUGE_PAGE;
    let len = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    // SAFETY: the range lies inside the vector's buffer.
    unsafe { os::advise(start.add(skipped), len, os::Advice::HugePages) };
    buffer
}
