//! A run: the form in which free blocks are taken from a page.
#![forbid(unsafe_code)]

use std::ptr::NonNull;

use super::class::Class;
use super::page::{self, Page, WINDOW};
use super::page_cache::PAGE;

/// Free blocks of one page: those that `mask` picks in each of `windows` neighbouring windows.
/// A run of more than one window has all of their blocks.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    /// The first block of the first window.
    pub(crate) base: NonNull<u8>,
    pub(crate) mask: u64,
    pub(crate) windows: usize,
    /// Whether each block is known to start with a zero word, which is the header of a unique object.
    /// The heap remembers this of a page that is returned whole, so large pools need write no headers.
    pub(crate) has_headers: bool,
}

impl Run {
    /// How many blocks it has.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.mask.count_ones() as usize * self.windows
    }

    /// The first block of one of its windows.
    #[inline]
    pub(crate) fn window(&self, index: usize, class: Class) -> NonNull<u8> {
        let offset = index * WINDOW * class.size();
        self.base.map_addr(|base| base.saturating_add(offset))
    }

    /// Whether the two lie in one page.
    pub(crate) fn shares_page_with(&self, other: &Self) -> bool {
        self.base.addr().get() / PAGE == other.base.addr().get() / PAGE
    }

    /// Its first block, if the rest follow with no gap.
    #[inline]
    pub(crate) fn gapless(&self, class: Class) -> Option<NonNull<u8>> {
        let lowest = self.mask & self.mask.wrapping_neg();
        let offset = self.mask.trailing_zeros() as usize * class.size();
        let first = self.base.map_addr(|base| base.saturating_add(offset));
        (self.mask.wrapping_add(lowest) & self.mask == 0).then_some(first)
    }

    /// This run and `next` as one, if they can be. It has its headers if this one does.
    pub(crate) fn joined(self, next: Self, class: Class) -> Option<Self> {
        let (mask, windows) = if (self.base, self.windows, next.windows) == (next.base, 1, 1) {
            (self.mask | next.mask, 1)
        } else if self.mask & next.mask == u64::MAX && self.window(self.windows, class) == next.base
        {
            (u64::MAX, self.windows + next.windows)
        } else {
            return None;
        };
        Some(Self {
            mask,
            windows,
            ..self
        })
    }

    /// Its blocks, lowest first.
    #[inline]
    pub(crate) fn blocks(self, class: Class) -> impl Iterator<Item = NonNull<u8>> {
        (0..self.windows).flat_map(move |window| {
            let (base, mut mask) = (self.window(window, class), self.mask);
            std::iter::from_fn(move || {
                let offset = mask.trailing_zeros() as usize * class.size();
                mask &= mask.checked_sub(1)?;
                Some(base.map_addr(|base| base.saturating_add(offset)))
            })
        })
    }
}

/// A page's blocks from `start` up to `end`: part of a window, whole windows, and another part.
pub(super) fn runs_between(page: Page, class: Class, start: usize, end: usize) -> [Run; 3] {
    let (first, last) = (start / WINDOW, (end - 1) / WINDOW);
    let run = |window: usize, windows| Run {
        base: page.block(window.min(last) * WINDOW, class),
        mask: page::mask_of(window, start, end),
        windows,
        has_headers: false,
    };
    [
        run(first, 1),
        run(first + 1, (last - first).saturating_sub(1)),
        run(last, usize::from(last != first)),
    ]
}
