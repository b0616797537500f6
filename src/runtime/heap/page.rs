//! A page of same-sized blocks, and its accounting.
//!
//! ```text
//! | header | free bitmap | escape bits | block 0 | block 1 | ...
//! ```

use std::cell::Cell;
use std::ops::Range;
use std::ptr::NonNull;

use super::central::Central;
use super::class::Class;
use super::page_cache::PAGE;
use crate::runtime::sync::MODEL;
use crate::runtime::sync::atomic::AtomicU64;
use crate::runtime::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// How many blocks a window has.
pub(crate) const WINDOW: usize = u64::BITS as usize;
/// Enough for the smallest blocks, of 16 bytes.
pub(super) const WINDOWS: usize = (PAGE / 16).div_ceil(WINDOW);
/// Where the blocks start: past the header, and on a cache line of their own.
const FIRST_BLOCK: usize = size_of::<Header>().next_multiple_of(64);

/// The first word of a free block that is in a list: the next block.
pub(super) type Link = Option<NonNull<u8>>;

/// Free blocks of one page, linked from `head` to `tail`. The tail's link is unset.
pub(super) struct Chain {
    pub(super) head: NonNull<u8>,
    pub(super) tail: NonNull<u8>,
    pub(super) len: usize,
}

/// The part of a header that changes without a lock. It is one word.
#[derive(Clone, Copy)]
pub(super) struct State {
    /// The offset of the first block of the page's list of returned blocks, or 0.
    pub(super) returned: usize,
    pub(super) returned_len: usize,
    /// How many blocks have been taken and not returned.
    pub(super) used: usize,
    /// Whether the page is in its heap's list of pages with room.
    pub(super) listed: bool,
}

impl State {
    #[inline(always)]
    fn pack(self) -> u64 {
        self.returned as u64
            | (self.returned_len as u64) << 16
            | (self.used as u64) << 32
            | u64::from(self.listed) << 63
    }

    #[inline(always)]
    fn unpack(word: u64) -> Self {
        Self {
            returned: usize::from(word as u16),
            returned_len: usize::from((word >> 16) as u16),
            used: (word << 1 >> 33) as usize,
            listed: word >> 63 != 0,
        }
    }
}

/// # Invariants
///
/// - `capacity = used + returned_len + bits set in free`. A thread that returns a run sets its bits
///   before it lowers `used`, so meanwhile `used` is too high.
/// - The page is *in use* while `used` is not 0. So a thread that has a block of it may use the
///   header, and so may a thread that finds it in a locked list.
/// - `listed` changes only under the list's lock, which also guards the fields that are cells.
///   Blocks are taken only under that lock.
#[repr(C)]
pub(super) struct Header {
    state: AtomicU64,
    pub(super) class: Class,
    pub(super) capacity: usize,
    /// The heap that made the page. In a process with plugins, it may be another copy's.
    pub(super) central: &'static Central,
    /// The block at which the next search for free ones starts.
    pub(super) search: Cell<usize>,
    /// What `used` was when its free parts were last discarded, unless blocks have been taken since.
    pub(super) used_at_discard: Cell<usize>,
    pub(super) previous: Cell<Option<Page>>,
    pub(super) next: Cell<Option<Page>>,
    free: Bitmap,
    /// The blocks that may have been retained out of a pool's run. Anyone may set a block's bit.
    /// Only the pool whose run has the block clears it.
    escaped: Bitmap,
}

#[cfg_attr(not(autorelease_loom), repr(align(64)))]
struct Bitmap([AtomicU64; WINDOWS]);

/// The address of a page.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Page(NonNull<Header>);

// SAFETY: the header's invariants say which thread may touch each field.
unsafe impl Send for Page {}

/// How many blocks a page of `class` has.
pub(super) fn capacity(class: Class) -> usize {
    (PAGE - FIRST_BLOCK) / class.size()
}

/// Whether enough of a page is free to be worth searching.
#[inline]
pub(super) fn has_room(capacity: usize, used: usize) -> bool {
    capacity.saturating_sub(used) * 4 >= capacity
}

/// The bits, in the word of `window`, of the blocks from `start` up to `end`.
pub(super) fn mask_of(window: usize, start: usize, end: usize) -> u64 {
    let from = |block: usize| {
        u64::MAX.unbounded_shl(block.saturating_sub(window * WINDOW).min(WINDOW) as u32)
    };
    from(start) & !from(end)
}

/// The positions of `want` blocks that include the one at `index`, as far as the page goes. `want` is
/// a power of two, and the range is aligned to that or to a window.
pub(super) fn range_around(index: usize, want: usize, capacity: usize) -> Range<usize> {
    let start = if want >= capacity {
        0
    } else {
        index & !(want.min(WINDOW) - 1)
    };
    start..capacity.min(start + want)
}

impl Page {
    /// Writes the header of an unlisted page whose first `used` blocks are taken.
    ///
    /// # Safety
    ///
    /// `memory` is a page from `central`'s cache, and the caller's alone.
    pub(super) unsafe fn format(
        memory: NonNull<u8>,
        central: &'static Central,
        class: Class,
        used: usize,
    ) -> Self {
        let capacity = capacity(class);
        let state = State {
            returned: 0,
            returned_len: 0,
            used,
            listed: false,
        };
        let empty = || Bitmap(std::array::from_fn(|_| AtomicU64::new(0)));
        let page = Self(memory.cast());
        // SAFETY: the page is aligned, larger than a header, and nobody else's.
        let header = unsafe {
            page.0.write(Header {
                state: AtomicU64::new(state.pack()),
                class,
                capacity,
                central,
                search: Cell::new(used),
                used_at_discard: Cell::new(usize::MAX),
                previous: Cell::new(None),
                next: Cell::new(None),
                free: empty(),
                escaped: empty(),
            });
            page.header()
        };
        for window in used / WINDOW..capacity.div_ceil(WINDOW) {
            header.free.0[window].store(mask_of(window, used, capacity), Relaxed);
        }
        page
    }

    /// # Safety
    ///
    /// `block` lies in a page.
    #[inline(always)]
    pub(super) unsafe fn of(block: NonNull<u8>) -> Self {
        let start = block.as_ptr().map_addr(|address| address & !(PAGE - 1));
        // SAFETY: pages are aligned to their size, and none starts at address 0.
        Self(unsafe { NonNull::new_unchecked(start.cast()) })
    }

    /// Tells neighbouring pages apart.
    #[inline(always)]
    pub(super) fn number(self) -> usize {
        self.0.addr().get() / PAGE
    }

    /// # Safety
    ///
    /// The page stays in use for as long as the result does.
    #[inline(always)]
    pub(super) unsafe fn header<'a>(self) -> &'a Header {
        // SAFETY: `format` wrote the header, and the caller keeps the page in use.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    pub(super) fn at(self, offset: usize) -> NonNull<u8> {
        self.0.map_addr(|start| start.saturating_add(offset)).cast()
    }

    pub(super) fn offset_of(self, block: NonNull<u8>) -> usize {
        block.addr().get() - self.0.addr().get()
    }

    /// The block at an offset from a [`State`], where 0 means none.
    pub(super) fn link_to(self, offset: usize) -> Link {
        (offset != 0).then(|| self.at(offset))
    }

    #[inline(always)]
    pub(super) fn block(self, index: usize, class: Class) -> NonNull<u8> {
        self.at(FIRST_BLOCK + index * class.size())
    }

    /// Replaces the state if it is still `old`, and returns whether it was.
    ///
    /// It takes the page's address, not its header: once the exchange has lowered `used`, another
    /// thread may free the page.
    ///
    /// # Safety
    ///
    /// The page is in use up to the exchange, and `new` keeps the header's invariants.
    #[inline(always)]
    pub(super) unsafe fn replace_state(self, old: State, new: State) -> bool {
        // SAFETY: the page is in use, and only the one word is borrowed.
        let (state, central, capacity) = unsafe {
            let header = self.0.as_ptr();
            (&(*header).state, (*header).central, (*header).capacity)
        };
        // Each exchange releases the blocks that it returns to the later one that takes the list
        // or empties the page.
        let replaced = (state.compare_exchange(old.pack(), new.pack(), AcqRel, Relaxed)).is_ok();
        if replaced {
            central.sparse.note(old, new, capacity);
        }
        replaced
    }
}

/// The position of a block in its page.
#[inline(always)]
pub(super) fn index_of(block: NonNull<u8>, class: Class) -> usize {
    // The multiplication is exact for offsets this small, and a loop need divide only once.
    let reciprocal = u64::from(u32::MAX / class.size() as u32) + 1;
    let offset = (block.addr().get() % PAGE).wrapping_sub(FIRST_BLOCK) as u32;
    ((u64::from(offset) * reciprocal) >> 32) as usize
}

impl Header {
    /// The state, as of some recent moment.
    #[inline]
    pub(super) fn state(&self) -> State {
        // Acquires from `replace_state`, so the bits of every run that it counts as free are seen.
        State::unpack(self.state.load(Acquire))
    }

    /// The first block at or after `start` that is free in the bitmap.
    pub(super) fn first_free(&self, start: usize) -> Option<usize> {
        self.first_where(start, |free| free)
    }

    /// The first block at or after `start` that is not, or else the capacity.
    pub(super) fn first_taken(&self, start: usize) -> usize {
        self.first_where(start, |free| !free)
            .unwrap_or(self.capacity)
    }

    #[inline]
    fn first_where(&self, start: usize, pick: impl Fn(u64) -> u64) -> Option<usize> {
        (start / WINDOW..self.capacity.div_ceil(WINDOW)).find_map(|window| {
            // Acquires the blocks from `set_bits`, for a caller that discards them.
            let found =
                pick(self.free.0[window].load(Acquire)) & mask_of(window, start, self.capacity);
            (found != 0).then(|| window * WINDOW + found.trailing_zeros() as usize)
        })
    }

    /// Clears the bits of `wanted`, and returns those that were set.
    ///
    /// # Safety
    ///
    /// The caller has the list's lock, and adds the blocks to `used` before it unlocks.
    pub(super) unsafe fn take_bits(&self, window: usize, wanted: u64) -> u64 {
        let word = &self.free.0[window];
        let found = word.load(Relaxed) & wanted;
        if found != 0 {
            // Acquires the blocks from `set_bits`.
            word.fetch_sub(found, Acquire);
        }
        found
    }

    /// # Safety
    ///
    /// The caller gives up these blocks.
    pub(super) unsafe fn set_bits(&self, window: usize, blocks: u64) {
        // Releases the blocks to `take_bits`.
        let old = self.free.0[window].fetch_add(blocks, Release);
        debug_assert!(old & blocks == 0, "a block was freed twice");
    }

    /// Checks the accounting equation, as far as other threads' frees allow. The caller has the
    /// list's lock.
    pub(super) fn debug_check(&self) {
        if cfg!(debug_assertions) && !MODEL {
            let state = self.state();
            let bits = self
                .free
                .0
                .iter()
                .map(|word| word.load(Relaxed).count_ones());
            let free = bits.sum::<u32>() as usize + state.returned_len;
            assert!(state.listed && state.used != 0);
            assert!(free <= self.capacity && free + state.used >= self.capacity);
        }
    }
}

/// The escape bits of the window that has `block`, and of those after it.
///
/// # Safety
///
/// `block` is of a page of this class, which stays in use for as long as the result does.
#[inline(always)]
pub(crate) unsafe fn escape_bits<'a>(block: NonNull<u8>, class: Class) -> &'a [AtomicU64] {
    // SAFETY: the caller keeps the page in use.
    &unsafe { Page::of(block).header() }.escaped.0[index_of(block, class) / WINDOW % WINDOWS..]
}

/// Tells the pool whose run has `block`, if there is one, to look at it when it drains.
///
/// # Safety
///
/// `block` is allocated, in a page of this class.
#[inline(always)]
pub(crate) unsafe fn note_escape(block: NonNull<u8>, class: Class) {
    // SAFETY: the allocated block keeps its page in use.
    let escapes = &unsafe { escape_bits(block, class) }[0];
    let bit = 1 << (index_of(block, class) % WINDOW);
    // Relaxed: the caller has borrowed the pool, and the end of that borrow happens before the drain.
    if escapes.load(Relaxed) & bit == 0 {
        escapes.fetch_or(bit, Relaxed);
    }
}

#[cfg(all(test, feature = "slab", not(autorelease_loom)))]
mod tests {
    use std::alloc::Layout;

    use super::*;

    #[test]
    fn every_block_of_every_class_finds_its_own_index() {
        let page = Page(NonNull::without_provenance((7 * PAGE).try_into().unwrap()));
        for size in (16..=8192).step_by(8) {
            let class = Class::of(Layout::from_size_align(size, 8).unwrap()).unwrap();
            assert!(capacity(class) <= WINDOWS * WINDOW);
            assert!((0..capacity(class)).all(|n| index_of(page.block(n, class), class) == n));
        }
    }
}
