//! Empty pages, kept for whichever thread needs one next.
//!
//! | Kind | Is | Limit |
//! | --- | --- | --- |
//! | warm | resident | 8 MiB |
//! | lazy | resident until the kernel wants the memory | what the process has given back and then needed again |
//! | cold | only address space | a segment that is all cold is unmapped |
//!
//! So one burst goes back to the system at once, and a repeated one is not faulted in every time.

use std::collections::BTreeMap;
use std::ptr::NonNull;

use super::system::{self, Advice};
use crate::runtime::process::Fork;
use crate::runtime::sync::{MODEL, Mutex};

/// The size and the alignment of a page.
pub(super) const PAGE: usize = if MODEL { 512 } else { 64 << 10 };
/// A segment has one page for each bit of a [`Pages`]: 2 MiB, one huge page of the kernel's.
const SEGMENT: usize = PAGE * Pages::BITS as usize;
const WARM_LIMIT: usize = if MODEL { 0 } else { (8 << 20) / PAGE };
/// A heap with this many pages in use grows by huge pages. A smaller one would leave most of a
/// huge page untouched.
const HUGE_FROM: usize = 64;

/// A cached page may have a *label*: a number, in its first word, that says what it contains.
/// Discarding a page, or part of one, turns it to zeros.
pub(super) const NO_LABEL: usize = 0;

/// A set of one segment's pages.
type Pages = u32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Segment(NonNull<u8>);

// SAFETY: a segment is plain memory, tied to no thread.
unsafe impl Send for Segment {}

impl Segment {
    fn page(self, index: u32) -> NonNull<u8> {
        (self.0).map_addr(|start| start.saturating_add(index as usize * PAGE))
    }

    /// The address and the size of each stretch of neighbours in `pages`.
    fn stretches(self, mut pages: Pages) -> impl Iterator<Item = (NonNull<u8>, usize)> {
        std::iter::from_fn(move || {
            let first = pages.trailing_zeros();
            let len = pages.checked_shr(first)?.trailing_ones();
            pages &= Pages::MAX.unbounded_shl(first + len);
            Some((self.page(first), len as usize * PAGE))
        })
    }
}

/// Empty pages, by segment.
///
/// # Invariants
///
/// No set in it is empty, and `len` is the number of pages in them all.
#[derive(Default)]
struct PageSet {
    by_segment: BTreeMap<Segment, Pages>,
    len: usize,
}

impl PageSet {
    /// Returns all of that segment's pages that the set now has.
    fn insert(&mut self, segment: Segment, pages: Pages) -> Pages {
        self.len += pages.count_ones() as usize;
        let all = self.by_segment.entry(segment).or_default();
        debug_assert!(*all & pages == 0, "a page was returned twice");
        *all |= pages;
        *all
    }

    fn remove(&mut self, segment: Segment) -> Pages {
        let pages = self.by_segment.remove(&segment).unwrap_or(0);
        self.len -= pages.count_ones() as usize;
        pages
    }

    /// Lowest address first, which packs live pages together and lets other segments empty.
    fn pop(&mut self) -> Option<NonNull<u8>> {
        let mut entry = self.by_segment.first_entry()?;
        let page = entry.key().page(entry.get().trailing_zeros());
        *entry.get_mut() &= entry.get() - 1;
        if *entry.get() == 0 {
            entry.remove();
        }
        self.len -= 1;
        Some(page)
    }
}

/// # Invariants
///
/// A page in one of the sets is mapped, and nothing else uses it.
#[derive(Default)]
struct Sets {
    warm: PageSet,
    lazy: PageSet,
    cold: PageSet,
    in_use: usize,
    /// How many pages have gone back to the system and not been needed again.
    discarded: usize,
    /// How many were needed again. This many may be lazy.
    refaulted: usize,
}

/// Stops a page's segment from being a huge page, whose discarded parts the kernel would fill in again.
///
/// # Safety
///
/// The page's whole segment is mapped.
pub(super) unsafe fn keep_small(page: NonNull<u8>) {
    // SAFETY: segments are aligned to their size, and this advice changes no contents.
    unsafe {
        system::advise(
            page.sub(page.addr().get() % SEGMENT),
            SEGMENT,
            Advice::SmallPages,
        )
    };
}

pub(super) struct PageCache(Mutex<Sets>);

impl PageCache {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Sets::default()))
    }

    /// An empty page, which is the caller's alone, and its label.
    pub(super) fn take(&self) -> (NonNull<u8>, usize) {
        let mut sets = self.0.lock();
        sets.in_use += 1;
        if let Some(page) = sets.warm.pop().or_else(|| sets.lazy.pop()) {
            drop(sets);
            // SAFETY: `put` wrote the label, and the page has left its set.
            return (page, unsafe { page.cast().read() });
        }
        if sets.discarded != 0 {
            sets.discarded -= 1;
            sets.refaulted += 1;
        }
        if let Some(page) = sets.cold.pop() {
            return (page, NO_LABEL);
        }
        let advice = if sets.in_use > HUGE_FROM {
            Advice::HugePages
        } else {
            Advice::SmallPages
        };
        // Under the lock, or threads that run out together would each fault in a huge page.
        let base = system::map(SEGMENT);
        // SAFETY: the segment was just mapped.
        unsafe { system::advise(base, SEGMENT, advice) };
        sets.cold.insert(Segment(base), !1);
        (base, NO_LABEL)
    }

    /// Takes an empty page back, and returns whether the cache now needs a [`PageCache::trim`].
    ///
    /// # Safety
    ///
    /// `page` came from this cache's [`PageCache::take`], and nothing uses it again.
    pub(super) unsafe fn put(&self, page: NonNull<u8>, label: usize) -> bool {
        // SAFETY: the page is given up, and is aligned for a word.
        unsafe { page.cast().write(label) };
        let offset = page.addr().get() % SEGMENT;
        // SAFETY: the page lies in a segment, and segments are aligned to their size.
        let segment = Segment(unsafe { page.sub(offset) });
        let mut sets = self.0.lock();
        sets.in_use -= 1;
        sets.warm.insert(segment, 1 << (offset / PAGE));
        sets.warm.len > WARM_LIMIT
    }

    /// Brings the warm pages down to their limit, starting with the emptiest segments. Returns how
    /// many it gave back.
    pub(super) fn trim(&self) -> usize {
        let mut given_back = 0;
        loop {
            let mut sets = self.0.lock();
            if sets.warm.len <= WARM_LIMIT {
                return given_back;
            }
            let mut warm = sets.warm.by_segment.iter();
            let whole = warm.clone().rfind(|(_, pages)| **pages == Pages::MAX);
            let emptiest =
                whole.or_else(|| warm.by_ref().max_by_key(|(_, pages)| pages.count_ones()));
            let segment = *emptiest.expect("there are warm pages").0;
            let pages = sets.warm.remove(segment);
            given_back += pages.count_ones() as usize;
            // The kernel may ignore lazy advice about part of a huge page.
            let lazily = pages == Pages::MAX && sets.lazy.len < sets.refaulted;
            drop(sets);
            // SAFETY: the pages have left the set, so they are this thread's.
            unsafe { self.give_back(segment, pages, lazily) };
        }
    }

    /// Makes pages lazy or cold.
    ///
    /// # Safety
    ///
    /// They are empty pages of this cache's, and the caller gives them up.
    unsafe fn give_back(&self, segment: Segment, pages: Pages, lazily: bool) {
        let advise = |advice| {
            // SAFETY: the pages are empty, and nothing else uses them.
            let each = |(start, len)| unsafe { system::advise(start, len, advice) };
            segment.stretches(pages).all(each)
        };
        // Lazy pages keep their address space, which under a limit is needed for other things.
        if lazily && !system::address_space_is_limited() && advise(Advice::DiscardLazily) {
            self.0.lock().lazy.insert(segment, pages);
            return;
        }
        advise(Advice::Discard);
        let mut sets = self.0.lock();
        sets.discarded += pages.count_ones() as usize;
        if sets.cold.insert(segment, pages) == Pages::MAX {
            sets.cold.remove(segment);
            drop(sets);
            // SAFETY: every page of the segment was in the set, and none is now.
            unsafe { system::unmap(segment.0, SEGMENT) };
        } else {
            // SAFETY: the lock keeps the segment's cold pages, and so the segment, mapped.
            unsafe { keep_small(segment.0) };
        }
    }

    /// An empty page that is part of no segment.
    pub(super) fn map_page() -> NonNull<u8> {
        system::map(PAGE)
    }

    /// # Safety
    ///
    /// [`system::UNMAPS_PAGES`] is true, and the caller gives up the page.
    pub(super) unsafe fn unmap_page(page: NonNull<u8>) {
        // SAFETY: the system can unmap part of a segment, and nothing uses this part.
        unsafe { system::unmap(page, PAGE) };
    }

    /// Unmaps every page in the cache, where the system can.
    pub(super) fn unmap_all(&self) {
        if system::UNMAPS_PAGES {
            let sets = &mut *self.0.lock();
            for set in [&mut sets.warm, &mut sets.lazy, &mut sets.cold] {
                for (segment, pages) in std::mem::take(set).by_segment {
                    // SAFETY: the system can unmap part of a segment, and these have left the set.
                    let unmap = |(start, len)| unsafe { system::unmap(start, len) };
                    segment.stretches(pages).for_each(unmap);
                }
            }
        }
    }

    /// # Safety
    ///
    /// Each `Parent` or `Child` call follows one `Prepare` call on the same thread.
    pub(super) unsafe fn at_fork(&self, moment: Fork) {
        // SAFETY: the caller pairs the calls.
        unsafe { self.0.at_fork(moment) };
    }

    #[cfg(all(test, autorelease_loom, feature = "slab"))]
    pub(super) fn pages_in_use(&self) -> usize {
        self.0.lock().in_use
    }
}
