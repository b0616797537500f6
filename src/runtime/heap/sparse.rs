//! Giving back the memory of pages that are nearly empty.
//!
//! A few blocks keep a whole page in use: those of survivors, or those that an idle thread has in its
//! cache. The heap counts such *sparse* pages. Each time that the count reaches a new peak by a good
//! margin, their free parts are discarded. A program that fills and thins out the same pages again and
//! again reaches none, and so does not fault them in each time. The peak falls while the process
//! is giving pages back to the system.

use super::page::{Header, Page, State};
use super::page_cache::{self, PAGE};
use super::page_list::{List, move_returned_to_bitmap};
use super::system::{self, Advice};
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;

/// The least margin: 2 MiB.
const MARGIN: isize = (2 << 20) / PAGE as isize;

/// Both numbers only steer when memory is discarded, so they order nothing.
pub(super) struct SparsePages {
    /// It may dip below zero, since a page is counted just after its state changes.
    count: AtomicIsize,
    next_peak: AtomicIsize,
}

fn is_sparse(state: State, capacity: usize) -> bool {
    state.listed && state.used <= capacity / 2
}

impl SparsePages {
    pub(super) const fn new() -> Self {
        Self {
            count: AtomicIsize::new(0),
            next_peak: AtomicIsize::new(MARGIN),
        }
    }

    /// Notes that a page's state has changed.
    #[inline]
    pub(super) fn note(&self, old: State, new: State, capacity: usize) {
        let change = isize::from(is_sparse(new, capacity)) - isize::from(is_sparse(old, capacity));
        if change != 0 {
            self.count.fetch_add(change, Relaxed);
        }
    }

    /// Notes that the page cache has given pages back to the system.
    pub(super) fn lower_peak(&self, pages: usize) {
        let lower = |peak: isize| MARGIN.max(peak - 8 * pages as isize);
        self.next_peak.update(Relaxed, Relaxed, lower);
    }

    /// Whether the caller is the one to discard now.
    #[inline]
    pub(super) fn reached_new_peak(&self) -> bool {
        let (count, peak) = (self.count.load(Relaxed), self.next_peak.load(Relaxed));
        // The margin grows with the count, which keeps the cost of the walks in proportion.
        let next = count + MARGIN.max(count / 16);
        count >= peak
            && (self
                .next_peak
                .compare_exchange(peak, next, Relaxed, Relaxed))
            .is_ok()
    }
}

/// Discards the free parts of a list's sparse pages.
///
/// # Safety
///
/// The caller has the list's lock.
#[cold]
pub(super) unsafe fn discard_free_parts(list: &List) {
    let mut next = *list;
    while let Some(page) = next {
        // SAFETY: the lock keeps a listed page in use.
        let header = unsafe { page.header() };
        let state = header.state();
        if is_sparse(state, header.capacity) && state.used <= header.used_at_discard.get() / 2 {
            header.used_at_discard.set(state.used);
            // SAFETY: the page is in the locked list.
            unsafe { discard_in(page, header) };
        }
        next = header.next.get();
    }
}

/// # Safety
///
/// The page is in a list whose lock the caller has, and `header` is its own.
unsafe fn discard_in(page: Page, header: &Header) {
    // SAFETY: under the lock nobody takes a block that is free in the bitmap, and such a block has no
    // link or other contents. The page keeps its segment mapped.
    unsafe {
        move_returned_to_bitmap(page, header);
        let (mut start, mut discarded) = (0, false);
        while let Some(first) = header.first_free(start) {
            start = header.first_taken(first);
            let [from, to] =
                [first, start].map(|index| page.offset_of(page.block(index, header.class)));
            let (from, to) = (
                from.next_multiple_of(system::page_size()),
                to - to % system::page_size(),
            );
            discarded |= from < to && system::advise(page.at(from), to - from, Advice::Discard);
        }
        if discarded {
            page_cache::keep_small(page.at(0));
        }
    }
}
