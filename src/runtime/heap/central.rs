//! The part of the heap that threads share: for each class, the pages that have room.
//!
//! Blocks are taken from a page under its class's lock. They come back without it, unless the page
//! then joins or leaves the list.

use std::ops::Range;
use std::ptr::{self, NonNull};

use super::bulk;
use super::class::Class;
use super::page::{self, Chain, Link, Page, WINDOW, WINDOWS};
use super::page_cache::{NO_LABEL, PAGE, PageCache};
use super::page_list::{
    List, link, move_returned_to_bitmap, take_returned, unlink, unlist_if, update_state,
};
use super::run::Run;
use super::sparse::{self, SparsePages};
use super::system;
use crate::runtime::process::Fork;
use crate::runtime::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use crate::runtime::sync::atomic::{AtomicBool, AtomicPtr};
use crate::runtime::sync::{Mutex, global};

/// One copy of the crate's heap. It is leaked rather than static, since pages point at it and a
/// plugin's objects may outlive the plugin.
pub(super) struct Central {
    lists: [Mutex<List>; Class::COUNT],
    cache: PageCache,
    pub(super) sparse: SparsePages,
    /// Set when the library is unloaded. From then on no page is listed or cached, so a free takes
    /// no lock: there is no longer a handler to look after the locks in a `fork`.
    closed: AtomicBool,
}

global! {
    static CENTRAL: AtomicPtr<Central> = AtomicPtr::new(ptr::null_mut());
}

/// What [`take`] found, beside its runs.
pub(super) struct Taken {
    pub(super) page: Page,
    /// The blocks that were searched, which include the runs.
    pub(super) range: Range<usize>,
    /// More blocks of the page, in a list whose last link is `None`.
    pub(super) list: Link,
    pub(super) list_len: usize,
}

/// Takes at least one free block of one page, and passes the runs among them to `receive`.
///
/// The runs lie in a range of at most `want` blocks, which is a power of two. If the page has a list
/// of returned blocks, up to `most_in_list` may come as a list instead.
pub(super) fn take(
    class: Class,
    want: usize,
    most_in_list: usize,
    mut receive: impl FnMut(Run),
) -> Taken {
    let central = Central::get();
    let mut masks = [0; WINDOWS];
    let taken = central.take_from_listed(class, want, most_in_list, &mut masks);
    let mut has_headers = false;
    let taken = taken.unwrap_or_else(|| {
        let used = want.min(page::capacity(class));
        masks[..used / WINDOW].fill(u64::MAX);
        if !used.is_multiple_of(WINDOW) {
            masks[used / WINDOW] = page::mask_of(used / WINDOW, 0, used);
        }
        let page;
        (page, has_headers) = central.new_page(class, used);
        Taken {
            page,
            range: 0..used,
            list: None,
            list_len: 0,
        }
    });
    let mut window = taken.range.start / WINDOW;
    for alike in masks[window..taken.range.end.div_ceil(WINDOW)].chunk_by(|a, b| a & b == u64::MAX)
    {
        if alike[0] != 0 {
            receive(Run {
                base: taken.page.block(window * WINDOW, class),
                mask: alike[0],
                windows: alike.len(),
                has_headers,
            });
        }
        window += alike.len();
    }
    taken
}

/// Takes between one and `want` blocks for a pool, and passes their runs to `receive`.
pub(crate) fn take_runs(class: Class, want: usize, receive: impl FnMut(Run)) {
    take(class, want.next_power_of_two(), 0, receive);
}

/// Returns the blocks of runs to their pages.
///
/// # Safety
///
/// The runs are of this class and not empty, and the caller gives up their blocks.
pub(crate) unsafe fn return_runs(runs: impl IntoIterator<Item = Run>, class: Class) {
    let mut runs = runs.into_iter().peekable();
    while let Some(run) = runs.next() {
        // SAFETY: a run lies in one page, and the caller gives up its blocks.
        unsafe {
            // A whole page is two runs, and goes back fastest in one piece.
            let page = Page::of(run.base);
            match runs.next_if(|next| Page::of(next.base) == page) {
                Some(next) => return_runs_of(page, class, &[run, next]),
                None => return_runs_of(page, class, &[run]),
            }
        }
    }
}

/// # Safety
///
/// The caller gives up the runs' blocks, which are at least one and all of this page and class.
pub(super) unsafe fn return_runs_of(page: Page, class: Class, runs: &[Run]) {
    // SAFETY: the blocks are the page's, and are given up.
    unsafe { return_blocks(page, class, runs, None) };
}

/// # Safety
///
/// The caller gives up the chain's blocks, which are of this page and class.
#[inline]
pub(super) unsafe fn return_chain(page: Page, class: Class, chain: Chain) {
    // SAFETY: the blocks are the page's, and are given up.
    unsafe { return_blocks(page, class, &[], Some(chain)) };
}

/// Returns blocks to their page, and the page to the cache if they are its last.
///
/// # Safety
///
/// The caller gives up the blocks, which are at least one and all of this page and class.
#[inline(always)]
unsafe fn return_blocks(page: Page, class: Class, runs: &[Run], chain: Option<Chain>) {
    let chain_len = chain.as_ref().map_or(0, |chain| chain.len);
    let len = chain_len + runs.iter().map(Run::len).sum::<usize>();
    // SAFETY: the caller's blocks count in `used`, and so keep the page in use, up to the exchange
    // that succeeds. The header is not used after that.
    let header = unsafe { page.header() };
    let central = header.central;
    let (mut unpublished, mut list) = (runs, None);
    let (old, new) = loop {
        let old = header.state();
        let mut new = old;
        debug_assert!(len <= old.used, "a block was freed twice");
        new.used -= len;
        // A page that is about to be empty needs no record of which blocks are free.
        if new.used != 0 {
            for run in std::mem::take(&mut unpublished) {
                let first = page::index_of(run.base, class) / WINDOW;
                // SAFETY: the caller gives these blocks up.
                (first..first + run.windows).for_each(|n| unsafe { header.set_bits(n, run.mask) });
            }
        }
        // Relaxed: `close` sets it before it takes each lock, and this is read again under one.
        let joins = || page::has_room(header.capacity, new.used) && !central.closed.load(Relaxed);
        new.listed = new.used != 0 && (old.listed || joins());
        if new.listed != old.listed && list.is_none() {
            list = Some(central.lists[class.index()].lock());
            continue;
        }
        if let Some(chain) = &chain {
            // SAFETY: the chain's blocks are the caller's until the exchange succeeds.
            unsafe { chain.tail.cast::<Link>().write(page.link_to(old.returned)) };
            new.returned = page.offset_of(chain.head);
            new.returned_len += chain.len;
        }
        // SAFETY: `new` accounts for the blocks, and changes `listed` only under the lock.
        if unsafe { page.replace_state(old, new) } {
            break (old, new);
        }
    };
    if let Some(mut list) = list {
        // SAFETY: the lock was taken before `listed` changed, so no other thread has emptied the
        // page or taken from it since.
        unsafe {
            match (old.listed, new.listed) {
                (false, true) => link(page, &mut list),
                (true, false) => unlink(page, &mut list),
                _ => {}
            }
        }
    }
    if new.used == 0 {
        // Once a block has been in the bitmap, another thread may have taken it and written to it.
        let untouched = unpublished.iter().filter(|run| run.has_headers);
        let has_headers = untouched.map(Run::len).sum::<usize>() == page::capacity(class);
        // SAFETY: every block is back, and the page is in no list.
        unsafe {
            central.return_page(
                page.at(0),
                if has_headers { class.index() } else { NO_LABEL },
            )
        };
    } else if new.listed {
        central.discard_in_sparse_pages_if_due();
    }
}

impl Central {
    /// This copy's heap.
    pub(super) fn get() -> &'static Self {
        // Acquires from the exchange below. A lock or a `Once` could be caught half done by `fork`.
        let mut central = CENTRAL.load(Acquire);
        if central.is_null() {
            let new = Box::into_raw(Box::new(Self {
                lists: std::array::from_fn(|_| Mutex::new(None)),
                cache: PageCache::new(),
                sparse: SparsePages::new(),
                closed: AtomicBool::new(false),
            }));
            central = match CENTRAL.compare_exchange(central, new, AcqRel, Acquire) {
                Ok(_) => new,
                Err(winner) => {
                    // SAFETY: the box was never shared.
                    drop(unsafe { Box::from_raw(new) });
                    winner
                }
            };
        }
        // SAFETY: it is a leaked box.
        unsafe { &*central }
    }

    /// An empty page, which is the caller's alone, and its label.
    pub(super) fn take_page(&self) -> (NonNull<u8>, usize) {
        let (page, label) = if self.closed.load(Relaxed) {
            (PageCache::map_page(), NO_LABEL)
        } else {
            self.cache.take()
        };
        system::set_usable(page, PAGE, true);
        (page, label)
    }

    /// # Safety
    ///
    /// `page` came from this heap's [`Central::take_page`], and nothing uses it again. The label is
    /// [`NO_LABEL`], or the index of a class each of whose blocks there starts with a zero word.
    pub(super) unsafe fn return_page(&self, page: NonNull<u8>, label: usize) {
        // SAFETY: the page is given up. A heap closes only where pages can be unmapped singly.
        unsafe {
            if self.closed.load(Relaxed) {
                PageCache::unmap_page(page);
            } else if self.cache.put(page, label) && !bulk::defers_trim(self) {
                self.trim();
            }
        }
    }

    /// Brings the page cache down to its limit.
    #[cold]
    pub(super) fn trim(&self) {
        self.sparse.lower_peak(self.cache.trim());
        self.discard_in_sparse_pages_if_due();
    }

    #[inline]
    fn discard_in_sparse_pages_if_due(&self) {
        if self.sparse.reached_new_peak() {
            // SAFETY: each list is locked for the call.
            (self.lists.iter())
                .for_each(|list| unsafe { sparse::discard_free_parts(&list.lock()) });
        }
    }

    /// A page whose first `used` blocks are the caller's. Other threads may take the rest. It also
    /// says whether those blocks start with zero words.
    fn new_page(&'static self, class: Class, used: usize) -> (Page, bool) {
        let (memory, label) = self.take_page();
        // SAFETY: the memory is from this heap's cache. The caller's blocks keep the page in use,
        // and no other thread knows of it before it is linked.
        unsafe {
            let page = Page::format(memory, self, class, used);
            if used < page::capacity(class) {
                let mut list = self.lists[class.index()].lock();
                if !self.closed.load(Relaxed) {
                    update_state(page, |state| state.listed = true);
                    link(page, &mut list);
                }
            }
            (page, label == class.index())
        }
    }

    /// Does [`take`]'s work if a listed page has room, and leaves each window's blocks in `masks`.
    fn take_from_listed(
        &self,
        class: Class,
        want: usize,
        most_in_list: usize,
        masks: &mut [u64; WINDOWS],
    ) -> Option<Taken> {
        let mut list = self.lists[class.index()].lock();
        loop {
            let page = (*list)?;
            // SAFETY: a listed page cannot become empty while this thread has the list's lock,
            // and once it is unlisted it is not used again unless blocks were taken from it.
            unsafe {
                let header = page.header();
                header.debug_check();
                header.used_at_discard.set(usize::MAX);
                // It borrows nothing from the page, which may be freed once it is unlisted.
                let capacity = header.capacity;
                let too_full = move |used| !page::has_room(capacity, used);
                // A few blocks are not worth a refill.
                if most_in_list != 0 && header.state().returned_len >= most_in_list.min(8) {
                    let (first, list_len) = take_returned(page, most_in_list);
                    if header.state().returned == 0 {
                        unlist_if(page, &mut list, too_full);
                    }
                    return Some(Taken {
                        page,
                        range: 0..0,
                        list: first,
                        list_len,
                    });
                }
                move_returned_to_bitmap(page, header);
                let first = header.first_free(header.search.get());
                // Going round again would find the gaps that were left for being too small.
                let again = || (!too_full(header.state().used)).then(|| header.first_free(0))?;
                let Some(first) = first.or_else(again) else {
                    unlist_if(page, &mut list, too_full);
                    continue;
                };
                let Range { start, end } = page::range_around(first, want, header.capacity);
                let mut len = 0;
                for (mask, window) in masks[start / WINDOW..end.div_ceil(WINDOW)]
                    .iter_mut()
                    .zip(start / WINDOW..)
                {
                    *mask = header.take_bits(window, page::mask_of(window, start, end));
                    len += mask.count_ones() as usize;
                }
                header.search.set(end);
                update_state(page, |state| state.used += len);
                if end == header.capacity {
                    unlist_if(page, &mut list, too_full);
                }
                return Some(Taken {
                    page,
                    range: start..end,
                    list: None,
                    list_len: 0,
                });
            }
        }
    }
}

/// Keeps the heap's locks across a `fork`.
///
/// # Safety
///
/// Each `Parent` or `Child` call follows one `Prepare` call on the same thread.
pub(crate) unsafe fn at_fork(moment: Fork) {
    if cfg!(feature = "slab") {
        let central = Central::get();
        // SAFETY: the caller pairs the calls. No thread takes one of these locks under another.
        unsafe {
            central.lists.iter().for_each(|list| list.at_fork(moment));
            central.cache.at_fork(moment);
        }
    }
}

/// Gives every empty page back to the system, now and from now on. It is for a library that is
/// being unloaded. The heap goes on working, slowly, so it is harmless at the end of a process.
pub(crate) fn close() {
    if !system::UNMAPS_PAGES || CENTRAL.load(Relaxed).is_null() {
        return;
    }
    let central = Central::get();
    central.closed.store(true, Relaxed);
    for list in &central.lists {
        let mut list = list.lock();
        while let Some(page) = *list {
            // SAFETY: it is in this locked list, and is not used again here.
            unsafe { unlist_if(page, &mut list, |_| true) };
        }
    }
    central.cache.unmap_all();
}

#[cfg(all(test, autorelease_loom, feature = "slab"))]
pub(crate) fn pages_in_use() -> usize {
    Central::get().cache.pages_in_use()
}
