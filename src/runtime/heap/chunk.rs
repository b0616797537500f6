//! Buffers for a pool's own use.
//!
//! A pool that outgrows a chunk adds a larger one, and never moves what it has. The largest size
//! is a page, so the buffers of large pools go through the page cache with their objects.

use std::alloc::Layout;
use std::ptr::NonNull;

use super::Inlining;
use super::central::Central;
use super::page_cache::{NO_LABEL, PAGE};

/// The alignment of every chunk.
pub(crate) const ALIGN: usize = 16;
/// The size of a pool's first chunk.
pub(crate) const SMALLEST: usize = 256;
/// A chunk of this size is a page, which starts with the address of the heap that it came from.
const WHOLE_PAGE: usize = PAGE - ALIGN;

/// The size of the chunk that follows one of `size` bytes.
pub(crate) fn next_size(size: usize) -> usize {
    size.saturating_mul(2).clamp(SMALLEST, WHOLE_PAGE)
}

fn is_page(layout: Layout) -> bool {
    cfg!(feature = "slab") && layout.size() == WHOLE_PAGE
}

/// The layout of a chunk of at least `size` bytes, unless that is too large to exist.
pub(crate) fn layout(size: usize) -> Option<Layout> {
    let layout = Layout::from_size_align(size.max(ALIGN), ALIGN).ok()?;
    Some(layout.pad_to_align())
}

/// Allocates a chunk, or returns `None` if the global allocator refuses.
///
/// # Safety
///
/// `layout` came from [`layout`].
pub(crate) unsafe fn alloc(layout: Layout) -> Option<NonNull<u8>> {
    // SAFETY: the size is a non-zero multiple of the alignment. A page from the cache is the
    // caller's alone, and has aligned room for an address before the chunk.
    unsafe {
        if is_page(layout) {
            let central = Central::get();
            let (page, _) = central.take_page();
            page.cast().write(central);
            Some(page.add(ALIGN))
        } else if super::Class::of(layout).is_some() {
            Some(super::alloc(layout, false))
        } else {
            NonNull::new(std::alloc::alloc(layout))
        }
    }
}

/// # Safety
///
/// `chunk` came from [`alloc`] with this layout, and nothing uses it again.
pub(crate) unsafe fn free(chunk: NonNull<u8>, layout: Layout) {
    // SAFETY: the same layout picks the source that `alloc` picked.
    unsafe {
        if is_page(layout) {
            let page = chunk.sub(ALIGN);
            page.cast::<&Central>().read().return_page(page, NO_LABEL);
        } else {
            super::free(chunk, layout, Inlining::Most);
        }
    }
}
