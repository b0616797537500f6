//! A list of pages that have room, and what a thread may do to them under its lock.

use super::page::{self, Header, Link, Page, State, WINDOW, WINDOWS};

/// The first page of a doubly linked list.
pub(super) type List = Option<Page>;

/// Takes up to `most` blocks, and at least one, from the front of the page's list of returned blocks.
///
/// # Safety
///
/// The page is in a list whose lock the caller has, and has returned blocks.
pub(super) unsafe fn take_returned(page: Page, most: usize) -> (Link, usize) {
    // SAFETY: the lock keeps the page in use. Other threads only push on the list, so its blocks stay
    // in it, each starting with a link, until the exchange makes some of them this thread's.
    unsafe {
        loop {
            let old = page.header().state();
            let (first, len) = (page.at(old.returned), old.returned_len.min(most));
            let last = (len < old.returned_len).then(|| {
                (1..len).fold(first, |block, _| {
                    block.cast::<Link>().read().unwrap_unchecked()
                })
            });
            let rest = last.and_then(|last| last.cast::<Link>().read());
            let new = State {
                returned: rest.map_or(0, |rest| page.offset_of(rest)),
                returned_len: old.returned_len - len,
                used: old.used + len,
                ..old
            };
            if page.replace_state(old, new) {
                last.inspect(|last| last.cast::<Link>().write(None));
                return (Some(first), len);
            }
        }
    }
}

/// Empties the page's list of returned blocks into its bitmap.
///
/// # Safety
///
/// The page is in a list whose lock the caller has, and `header` is its own.
pub(super) unsafe fn move_returned_to_bitmap(page: Page, header: &Header) {
    if header.state().returned == 0 {
        return;
    }
    // SAFETY: the lock keeps the page in use. The exchange makes the list this thread's, and each of
    // its blocks starts with a link.
    unsafe {
        let old = update_state(page, |state| (state.returned, state.returned_len) = (0, 0));
        let (mut next, mut masks) = (page.link_to(old.returned), [0; WINDOWS]);
        while let Some(block) = next {
            let index = page::index_of(block, header.class);
            masks[index / WINDOW] |= 1 << (index % WINDOW);
            next = block.cast::<Link>().read();
        }
        for (window, &mask) in masks.iter().enumerate().filter(|(_, mask)| **mask != 0) {
            header.set_bits(window, mask);
        }
    }
}

/// Applies `change` to the page's state, and returns the state that it replaced.
///
/// # Safety
///
/// The page is in use, and `change` keeps the header's invariants.
pub(super) unsafe fn update_state(page: Page, change: impl Fn(&mut State)) -> State {
    loop {
        // SAFETY: the page is in use until an exchange succeeds, and `change` keeps the invariants.
        unsafe {
            let old = page.header().state();
            let mut new = old;
            change(&mut new);
            if page.replace_state(old, new) {
                return old;
            }
        }
    }
}

/// Takes a page out of its list, if `wanted` accepts its `used` at that moment.
///
/// # Safety
///
/// `list` is the locked list that the page is in. Once out of it, the page may be freed.
pub(super) unsafe fn unlist_if(page: Page, list: &mut List, wanted: impl Fn(usize) -> bool) {
    // SAFETY: the page is in use while it is marked as listed, so it is unlinked before the mark
    // goes, and linked again only if the mark stays.
    unsafe {
        unlink(page, list);
        loop {
            let old = page.header().state();
            if !wanted(old.used) {
                return link(page, list);
            }
            let new = State {
                listed: false,
                ..old
            };
            if page.replace_state(old, new) {
                return;
            }
        }
    }
}

/// # Safety
///
/// `list` is the locked list of the page's class, and the page is in use and not linked.
pub(super) unsafe fn link(page: Page, list: &mut List) {
    // SAFETY: the lock guards the links and keeps listed pages in use.
    unsafe {
        page.header().previous.set(None);
        page.header().next.set(*list);
        if let Some(next) = list.replace(page) {
            next.header().previous.set(Some(page));
        }
    }
}

/// # Safety
///
/// `list` is the locked list that the page is linked in.
pub(super) unsafe fn unlink(page: Page, list: &mut List) {
    // SAFETY: the lock guards the links and keeps listed pages in use.
    unsafe {
        let (previous, next) = (page.header().previous.get(), page.header().next.get());
        match previous {
            Some(previous) => previous.header().next.set(next),
            None => *list = next,
        }
        if let Some(next) = next {
            next.header().previous.set(previous);
        }
    }
}
