//! A page of same-sized blocks, and how it passes between threads.
//!
//! A thread leases a page only while it allocates from it. A full page belongs to nobody: freed
//! blocks come back to it in chains, from any thread, and the chain that completes it sends it
//! back to its segment. So a page never waits for the thread that filled it, idle or gone.

use std::cell::Cell;
use std::ptr::NonNull;

use super::class::Class;
use super::segments::{self, PAGE};
use crate::runtime::sync::atomic::{AtomicU64, Ordering};
use crate::runtime::sync::{Mutex, global};

/// Where the blocks start: past the header, and on a cache line of their own.
const FIRST_BLOCK: usize = 64;
const _: () = assert!(size_of::<Header>() <= FIRST_BLOCK);
/// A page is leased again once this share of it is free, so that a lease is worth its locks.
const REUSE_DIVISOR: usize = 8;

/// The first word of a free block: the next free block of the same page.
pub(super) type Link = Option<NonNull<u8>>;

/// Free blocks of one page, linked from `head` to `tail`.
pub(super) struct Chain {
    pub(super) head: NonNull<u8>,
    pub(super) tail: NonNull<u8>,
    pub(super) len: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// A thread allocates from it.
    Leased,
    /// Too full to lease. Only its live blocks lead to it.
    Full,
    /// In [`LISTED`], for the next thread that needs a page of its class.
    Listed,
    /// On its way back to its segment.
    Empty,
}

/// The part of a header that changes without a lock, packed in one word.
#[derive(Clone, Copy)]
struct State {
    /// The offset of the first returned block, or 0.
    head: usize,
    /// Returned blocks, plus those never handed out unless the page is leased.
    free: usize,
    place: Place,
}

impl State {
    const NEWLY_LEASED: Self = Self {
        head: 0,
        free: 0,
        place: Place::Leased,
    };

    fn pack(self) -> u64 {
        self.head as u64 | (self.free as u64) << 16 | (self.place as u64) << 32
    }

    fn unpack(word: u64) -> Self {
        Self {
            head: usize::from(word as u16),
            free: usize::from((word >> 16) as u16),
            place: [Place::Leased, Place::Full, Place::Listed, Place::Empty]
                [(word >> 32) as usize % 4],
        }
    }
}

/// # Invariants
///
/// - `capacity = free + live blocks + blocks in threads' chains + blocks left in the lease`.
///   So the page cannot go away while a thread holds a block of it or its lease.
/// - The place becomes or stops being `Listed` only under the lock of [`LISTED`], which also
///   guards `previous` and `next`.
/// - Only the leaseholder touches `untouched`.
struct Header {
    state: AtomicU64,
    class: Class,
    capacity: usize,
    /// The offset from which no block was ever handed out.
    untouched: Cell<usize>,
    previous: Cell<Option<Page>>,
    next: Cell<Option<Page>>,
}

/// The address of a page.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Page(NonNull<Header>);

// SAFETY: the header's invariants say which thread may touch each field.
unsafe impl Send for Page {}

global! {
    /// For each class, the pages that have room and that no thread has leased.
    static LISTED: Mutex<[Option<Page>; Class::COUNT]> = Mutex::new([None; Class::COUNT]);
}

/// A page to allocate from: the blocks linked from `free`, and those from `next` up to `end`.
pub(super) struct Lease {
    pub(super) page: Page,
    pub(super) free: Link,
    pub(super) next: NonNull<u8>,
    pub(super) end: NonNull<u8>,
}

impl Page {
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
    unsafe fn header<'a>(self) -> &'a Header {
        // SAFETY: `lease` wrote the header, and the caller keeps the page in use.
        unsafe { self.0.as_ref() }
    }

    fn at(self, offset: usize) -> NonNull<u8> {
        self.0.map_addr(|start| start.saturating_add(offset)).cast()
    }

    fn offset_of(self, block: NonNull<u8>) -> usize {
        block.addr().get() - self.0.addr().get()
    }

    fn link_to(self, offset: usize) -> Link {
        (offset != 0).then(|| self.at(offset))
    }

    /// Leases a page with at least one free block, partly used if there is one.
    pub(super) fn lease(class: Class, bulk: bool) -> Lease {
        let capacity = (PAGE - FIRST_BLOCK) / class.size();
        let (page, head, untouched) = Self::take_listed(class).unwrap_or_else(|| {
            let page = segments::take_page(bulk).cast();
            // SAFETY: the page is empty, aligned and this thread's alone.
            unsafe {
                page.write(Header {
                    state: AtomicU64::new(State::NEWLY_LEASED.pack()),
                    class,
                    capacity,
                    untouched: Cell::new(FIRST_BLOCK),
                    previous: Cell::new(None),
                    next: Cell::new(None),
                });
            }
            (Self(page), 0, FIRST_BLOCK)
        });
        Lease {
            page,
            free: page.link_to(head),
            next: page.at(untouched),
            end: page.at(FIRST_BLOCK + capacity * class.size()),
        }
    }

    /// Returns the page with the offsets of its first returned and first untouched block.
    fn take_listed(class: Class) -> Option<(Self, usize, usize)> {
        let first = &mut LISTED.lock()[class.index()];
        let page = (*first)?;
        // SAFETY: a listed page cannot become empty while this thread holds the lock, and after
        // the swap this thread is its leaseholder.
        let header = unsafe {
            page.unlist(first);
            page.header()
        };
        // Acquires the blocks, and `untouched`, that the exchanges in `give_back` released.
        let old = header
            .state
            .swap(State::NEWLY_LEASED.pack(), Ordering::Acquire);
        Some((page, State::unpack(old).head, header.untouched.get()))
    }

    /// How many blocks have yet to come back, as of some recent moment.
    ///
    /// # Safety
    ///
    /// The caller holds a block of this page.
    #[inline]
    pub(super) unsafe fn outstanding(self) -> usize {
        // SAFETY: the caller's block keeps the page in use.
        let header = unsafe { self.header() };
        header.capacity - State::unpack(header.state.load(Ordering::Relaxed)).free
    }

    /// Returns freed blocks.
    ///
    /// # Safety
    ///
    /// The caller owns the chain, which is of this page, and gives it up.
    pub(super) unsafe fn return_blocks(self, chain: Chain) {
        // SAFETY: the caller's duty.
        unsafe { self.give_back(Some(chain), None) }
    }

    /// # Safety
    ///
    /// The caller gives up `chain`, and the lease with that many untouched blocks if there is a
    /// number; it holds at least one of the two.
    unsafe fn give_back(self, chain: Option<Chain>, lease: Option<usize>) {
        // SAFETY: what the caller holds keeps the page in use up to the exchange that succeeds.
        // Past it another thread may free the page, so no reference to the whole header is kept.
        let (state, class, capacity) = unsafe {
            let header = self.header();
            (&header.state, header.class, header.capacity)
        };
        let returned = chain.as_ref().map_or(0, |chain| chain.len) + lease.unwrap_or(0);
        let mut lists = None;
        let mut word = state.load(Ordering::Relaxed);
        let (was, is) = loop {
            let old = State::unpack(word);
            let mut new = old;
            new.free += returned;
            debug_assert!(new.free <= capacity, "a block was freed twice");
            if old.place != Place::Leased || lease.is_some() {
                new.place = if new.free == capacity {
                    Place::Empty
                } else if new.free * REUSE_DIVISOR >= capacity {
                    Place::Listed
                } else {
                    Place::Full
                };
            }
            if (old.place == Place::Listed) != (new.place == Place::Listed) && lists.is_none() {
                lists = Some(LISTED.lock());
            }
            if let Some(chain) = &chain {
                // SAFETY: the caller owns the chain's blocks until the exchange succeeds.
                unsafe { chain.tail.cast::<Link>().write(self.link_to(old.head)) };
                new.head = self.offset_of(chain.head);
            }
            // Releases these blocks to the swap in `take_listed`, or to the exchange here that
            // empties the page, which acquires them.
            match state.compare_exchange(word, new.pack(), Ordering::AcqRel, Ordering::Relaxed) {
                Ok(_) => break (old.place, new.place),
                Err(current) => word = current,
            }
        };
        if let Some(mut lists) = lists {
            let first = &mut lists[class.index()];
            // SAFETY: the lock has been held since before the place changed, so no other thread
            // has emptied or leased the page since.
            unsafe {
                match (was == Place::Listed, is == Place::Listed) {
                    (false, true) => self.list(first),
                    (true, false) => self.unlist(first),
                    _ => {}
                }
            }
        }
        if is == Place::Empty {
            // SAFETY: every block is back, there is no lease, and the page is in no list.
            unsafe { segments::return_page(self.0.cast()) };
        }
    }

    /// # Safety
    ///
    /// `first` is the locked list of this page's class, and the page is in use and not in it.
    unsafe fn list(self, first: &mut Option<Self>) {
        // SAFETY: the lock guards the links and keeps listed pages in use.
        unsafe {
            self.header().previous.set(None);
            self.header().next.set(*first);
            if let Some(next) = first.replace(self) {
                next.header().previous.set(Some(self));
            }
        }
    }

    /// # Safety
    ///
    /// `first` is the locked list that this page is in.
    unsafe fn unlist(self, first: &mut Option<Self>) {
        // SAFETY: the lock guards the links and keeps listed pages in use.
        unsafe {
            let (previous, next) = (self.header().previous.get(), self.header().next.get());
            match previous {
                Some(previous) => previous.header().next.set(next),
                None => *first = next,
            }
            if let Some(next) = next {
                next.header().previous.set(previous);
            }
        }
    }
}

impl Lease {
    /// Ends the lease, and returns the blocks left in it.
    ///
    /// # Safety
    ///
    /// The lease came from [`Page::lease`], less the blocks handed out and plus blocks of the
    /// same page that were freed into it.
    pub(super) unsafe fn end(self) {
        let chain = self.free.map(|head| {
            let (mut tail, mut len) = (head, 1);
            // SAFETY: the lease owns its free blocks, and each starts with a link.
            while let Some(next) = unsafe { tail.cast::<Link>().read() } {
                (tail, len) = (next, len + 1);
            }
            Chain { head, tail, len }
        });
        // SAFETY: the lease keeps the page in use.
        let header = unsafe { self.page.header() };
        let untouched = self.page.offset_of(self.next);
        header.untouched.set(untouched);
        let blocks = (self.page.offset_of(self.end) - untouched) / header.class.size();
        // SAFETY: this gives up the lease and its blocks.
        unsafe { self.page.give_back(chain, Some(blocks)) };
    }
}
