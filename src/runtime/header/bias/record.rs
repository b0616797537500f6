//! The two sides of the handshake between a tag's owner and a thread that revokes it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::{self, NonNull};

use super::fence;
use super::word::{RECORD_ALIGN, Tag};
use crate::runtime::sync::Backoff;
use crate::runtime::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::runtime::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

const NO_TAG: u64 = 0;

/// Where a tag's owner and its revokers meet. It serves one thread at a time, and gives out its
/// tags in the order of their generations.
///
/// A record is never freed, since an object may carry its address for ever. It has no lock and
/// leads to no thread's memory. So another copy of the crate can revoke its tags, even after this
/// one has been unloaded, and a revoker that `fork` leaves behind blocks nobody.
///
/// # Invariants
///
/// - `live` is a tag that is not retired, or `NO_TAG`. Only the record's thread stores a tag in it.
/// - That thread writes to a biased word only while `busy` is set, and only after seeing the
///   word's tag in `live`.
/// - A generation below `retired` is retired: its owner's writes happen before that store.
#[repr(C, align(128))]
pub(super) struct Record {
    live: AtomicU64,
    busy: AtomicBool,
    /// Keeps an exhausted record reachable, so that leak checkers do not report it.
    predecessor: Option<&'static Self>,
    /// Other threads read this for each object that they make shared, so it is kept off the cache
    /// line that the owner writes.
    retired: OwnCacheLine<AtomicU32>,
}

#[repr(align(64))]
struct OwnCacheLine<T>(T);

const _: () = assert!(align_of::<Record>() == RECORD_ALIGN);

impl Record {
    /// Returns `None` if there is no memory.
    pub(super) fn new(predecessor: Option<&'static Self>) -> Option<&'static Self> {
        // The global allocator's memory may go when its library is unloaded. The system's stays.
        // SAFETY: a record's size is not zero.
        let place = NonNull::new(unsafe { System.alloc(Layout::new::<Self>()) })?.cast();
        // SAFETY: the block is new, has a record's layout, and is never freed.
        unsafe {
            place.write(Self {
                live: AtomicU64::new(NO_TAG),
                busy: AtomicBool::new(false),
                predecessor,
                retired: OwnCacheLine(AtomicU32::new(0)),
            });
            Some(place.as_ref())
        }
    }

    /// # Safety
    ///
    /// A record of this or another copy of the crate gave out the tag.
    pub(super) unsafe fn of(tag: Tag) -> &'static Self {
        // SAFETY: `start` exposed the record's address, and records are never freed.
        unsafe { &*ptr::with_exposed_provenance(tag.record_address()) }
    }

    /// Makes this generation's tag live, unless the record's address does not fit in a tag.
    ///
    /// # Safety
    ///
    /// The caller is the record's thread. This generation is new, and the earlier ones are retired.
    pub(super) unsafe fn start(&'static self, generation: u32) -> Option<Tag> {
        let tag = Tag::new(ptr::from_ref(self).expose_provenance(), generation)?;
        // Relaxed: a revoker learns of the tag from an object, or under the registry's lock.
        self.live.store(tag.bits(), Relaxed);
        Some(tag)
    }

    /// The tag for a new object. It may be revoked at any time, and an object that is born with a
    /// retired tag is valid like any other.
    #[inline(always)]
    pub(super) fn live_tag(&self) -> Option<Tag> {
        Tag::from_bits(self.live.load(Relaxed))
    }

    /// The owner's side. It stores `new` if `word` carries the live tag and counts at most
    /// `max_extra` references beyond the first, and returns whether it did.
    ///
    /// # Safety
    ///
    /// The caller is the record's thread. It has just loaded `word` from `counts`, and the word
    /// [`may_be_biased`](super::may_be_biased). `new` counts every reference that is left.
    #[inline(always)]
    pub(super) unsafe fn store_if_owner(
        &self,
        counts: &AtomicU64,
        word: u64,
        max_extra: u64,
        new: u64,
    ) -> bool {
        self.busy.store(true, Relaxed);
        // Pairs with the heavy fence in `revoke` and `revoke_all`.
        fence::light();
        // One comparison tests both the tag and the count.
        let owned = word ^ self.live.load(Relaxed) <= max_extra;
        if owned {
            // Releases this thread's uses of the value to whoever finds the object unique. A
            // retain does so too, since a store ends the release sequence of the one before it.
            counts.store(new, Release);
        } else {
            std::hint::cold_path();
        }
        // Releases the word to the load in `wait_for_owner`.
        self.busy.store(false, Release);
        owned
    }

    /// The revoker's side. Afterwards the tag is retired, and its owner's writes are visible.
    ///
    /// Every step can be repeated, so revokers that race each take them all.
    pub(super) fn revoke(&self, tag: Tag) {
        // Acquires from the update in `retire`.
        if tag.generation() < self.retired.0.load(Acquire) {
            return;
        }
        // It fails if the tag has gone already. A later tag must stay.
        let _ = (self.live).compare_exchange(tag.bits(), NO_TAG, Relaxed, Relaxed);
        fence::heavy();
        self.wait_for_owner();
        self.retire(tag.generation() + 1);
    }

    /// Revokes that many generations of each record, with one fence.
    ///
    /// # Safety
    ///
    /// No record has given out fewer generations, and no thread starts a tag meanwhile.
    pub(super) unsafe fn revoke_all(records: impl Iterator<Item = (&'static Self, u32)> + Clone) {
        for (record, _) in records.clone() {
            record.clear_tag();
        }
        fence::heavy();
        for (record, generations) in records {
            record.wait_for_owner();
            record.retire(generations);
        }
    }

    /// Retires that many generations, which are all that the record has given out.
    ///
    /// # Safety
    ///
    /// The caller is the record's thread, or that thread no longer exists. The record has not
    /// given out fewer generations.
    pub(super) unsafe fn give_up(&self, generations: u32) {
        self.clear_tag();
        // `fork` may have left the thread behind in the middle of `store_if_owner`. The word that
        // it was about to store would have counted only a handle on its own stack.
        self.busy.store(false, Release);
        self.retire(generations);
    }

    fn clear_tag(&self) {
        // A store would do, but loom does not order one against the exchange in `revoke`.
        self.live.swap(NO_TAG, Relaxed);
    }

    fn wait_for_owner(&self) {
        let mut backoff = Backoff::default();
        // Acquires from the last store in `store_if_owner`.
        while self.busy.load(Acquire) {
            backoff.wait();
        }
    }

    fn retire(&self, generations: u32) {
        // Releases the owner's writes to the load in `revoke`. A slow revoker may come after a
        // later generation's, and must not lower the number.
        self.retired.0.fetch_max(generations, Release);
    }
}
