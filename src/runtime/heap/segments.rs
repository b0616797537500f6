//! Empty pages, and the segments of the global allocator's memory that they are cut from.

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::ptr::NonNull;

use super::os::{self, Advice};
use crate::runtime::sync::{MODEL, Mutex, global};

/// The size and the alignment of a page.
pub(super) const PAGE: usize = if MODEL { 256 } else { 64 << 10 };
/// A segment has one page for each bit of a [`Pages`]: 2 MiB, one huge page of the kernel's.
const SEGMENT: usize = PAGE * Pages::BITS as usize;
const LAYOUT: Layout = match Layout::from_size_align(SEGMENT, SEGMENT) {
    Ok(layout) => layout,
    Err(_) => unreachable!(),
};
/// How many empty pages the process keeps resident: 8 MiB.
const WARM_LIMIT: u32 = if MODEL { 0 } else { 128 };

/// A set of one segment's pages.
type Pages = u32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Segment(NonNull<u8>);

// SAFETY: a segment is plain memory of the global allocator's, tied to no thread.
unsafe impl Send for Segment {}

impl Segment {
    fn page(self, index: u32) -> NonNull<u8> {
        // SAFETY: indices are bit positions in a `Pages`, and the segment has a page for each.
        unsafe { self.0.add(index as usize * PAGE) }
    }
}

/// Empty pages by segment. No set in it is empty.
struct Shelf(BTreeMap<Segment, Pages>);

impl Shelf {
    fn put(&mut self, segment: Segment, pages: Pages) {
        *self.0.entry(segment).or_default() |= pages;
    }

    /// Lowest address first, which packs live pages together and lets other segments empty.
    fn take(&mut self) -> Option<NonNull<u8>> {
        let mut entry = self.0.first_entry()?;
        let page = entry.key().page(entry.get().trailing_zeros());
        *entry.get_mut() &= entry.get() - 1;
        if *entry.get() == 0 {
            entry.remove();
        }
        Some(page)
    }
}

/// # Invariants
///
/// A page on a shelf belongs to the store alone. `warm_pages` counts those on `warm`.
struct Store {
    /// Used before, and still resident.
    warm: Shelf,
    warm_pages: u32,
    /// Never touched, or discarded.
    cold: Shelf,
    in_use: usize,
}

global! {
    static STORE: Mutex<Store> = Mutex::new(Store {
        warm: Shelf(BTreeMap::new()),
        warm_pages: 0,
        cold: Shelf(BTreeMap::new()),
        in_use: 0,
    });
}

/// Hands out an empty page. `bulk` says that the caller is likely to fill many more.
pub(super) fn take_page(bulk: bool) -> NonNull<u8> {
    {
        let mut store = STORE.lock();
        store.in_use += 1;
        if let Some(page) = store.warm.take() {
            store.warm_pages -= 1;
            return page;
        }
        if let Some(page) = store.cold.take() {
            return page;
        }
    }
    // SAFETY: `LAYOUT` is not zero-sized.
    let base = NonNull::new(unsafe { alloc::alloc(LAYOUT) });
    let base = base.unwrap_or_else(|| alloc::handle_alloc_error(LAYOUT));
    let advice = if bulk {
        Advice::HugePages
    } else {
        Advice::SmallPages
    };
    // SAFETY: the segment was just allocated.
    unsafe { os::advise(base, SEGMENT, advice) };
    STORE.lock().cold.put(Segment(base), !1);
    base
}

/// Takes an empty page back. Past the limit, one segment's empty pages leave the process.
///
/// # Safety
///
/// `page` came from [`take_page`], and nothing uses it again.
pub(super) unsafe fn return_page(page: NonNull<u8>) {
    let offset = page.addr().get() % SEGMENT;
    // SAFETY: the page lies in a segment, and segments are aligned to their size.
    let segment = Segment(unsafe { page.sub(offset) });

    let mut store = STORE.lock();
    store.in_use -= 1;
    store.warm.put(segment, 1 << (offset / PAGE));
    store.warm_pages += 1;
    if store.warm_pages <= WARM_LIMIT {
        return;
    }
    let emptiest = store.warm.0.iter().max_by_key(|(_, set)| set.count_ones());
    let (&segment, &pages) = emptiest.expect("a page was just put there");
    store.warm.0.remove(&segment);
    store.warm_pages -= pages.count_ones();
    drop(store);

    // SAFETY: the pages left the shelf above, so they are this thread's alone.
    unsafe { discard(segment, pages) };

    let mut store = STORE.lock();
    store.cold.put(segment, pages);
    if store.cold.0[&segment] == Pages::MAX {
        store.cold.0.remove(&segment);
        drop(store);
        // SAFETY: every page of the segment was on the shelf, and none is now.
        unsafe { alloc::dealloc(segment.0.as_ptr(), LAYOUT) };
    } else {
        // Left huge, the kernel would fill in the discarded pages again in the background.
        // SAFETY: the cold shelf holds part of the segment, so it stays allocated under the
        // lock, and this advice keeps its contents.
        unsafe { os::advise(segment.0, SEGMENT, Advice::SmallPages) };
    }
}

/// Gives up the physical memory of `pages`, a run of neighbours at a time. Freeing the segment
/// would not do: glibc keeps freed memory that lies below any live allocation.
///
/// # Safety
///
/// The caller owns `pages`, and they are empty.
unsafe fn discard(segment: Segment, mut pages: Pages) {
    while pages != 0 {
        let first = pages.trailing_zeros();
        let run = (pages >> first).trailing_ones();
        // SAFETY: the run is part of `pages`.
        unsafe { os::advise(segment.page(first), run as usize * PAGE, Advice::Discard) };
        pages &= Pages::MAX.unbounded_shl(first + run);
    }
}

#[cfg(all(test, autorelease_loom, feature = "slab"))]
pub(crate) fn pages_in_use() -> usize {
    STORE.lock().in_use
}
