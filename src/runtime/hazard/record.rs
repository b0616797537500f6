//! One thread's hazard slots.

use std::ptr::{self, NonNull};

use super::slot::{HazardSlot, Owner};
use crate::runtime::sync::MODEL;
use crate::runtime::sync::atomic::AtomicPtr;
use crate::runtime::sync::atomic::Ordering::{Relaxed, SeqCst};

/// Two, so that a pool can protect what the pool around it protects.
const WAYS: usize = if MODEL { 1 } else { 2 };
const BUCKET_BITS: u32 = if MODEL { 0 } else { 10 };
const BUCKETS: usize = 1 << BUCKET_BITS;
/// Objects this far apart have different buckets.
const SMALLEST_BLOCK: usize = 16;

type Bucket = [HazardSlot; WAYS];
/// 32 KiB on a 64-bit target.
type Table = [Bucket; BUCKETS];

/// A hazard record: a few hazard slots, and a hash table of more for a thread that fills those.
///
/// An address may be in the front bucket or in one bucket of the table, so a writer's work does
/// not depend on how much has been read. All that a writer needs of a record with no table is in
/// one cache line, which shares no prefetched pair of lines with another record.
#[derive(Default)]
#[repr(C, align(128))]
pub(super) struct Record {
    front: Bucket,
    /// For the moment between reading an address and retaining it. It is empty between calls.
    pub(super) brief: HazardSlot,
    /// # Invariants
    ///
    /// It is null or a box, which is then never replaced.
    table: AtomicPtr<Table>,
    /// The domain's list. Only the registry writes these, under its lock, and scans follow `next`.
    pub(super) next: AtomicPtr<Record>,
    pub(super) previous: AtomicPtr<Record>,
}

impl Record {
    #[inline(always)]
    fn table(&self) -> Option<&Table> {
        // Pairs with the exchange in `add_table`.
        let table = self.table.load(SeqCst);
        // SAFETY: by the invariant it is null, or a box that lives as long as the record.
        unsafe { table.as_ref() }
    }

    #[inline(always)]
    fn bucket(&self, object: *mut ()) -> Option<&Bucket> {
        // It varies the hash, so that one object's buckets are not all in one set of the writer's
        // cache.
        let salt = ptr::from_ref(self).addr() / 2;
        // Neighbouring objects get neighbouring buckets, which the processor fetches ahead.
        // Folding in the higher bits spreads objects that are far apart.
        let key = || object.addr().wrapping_add(salt) / SMALLEST_BLOCK;
        Some(&self.table()?[(key() ^ (key() >> BUCKET_BITS)) % BUCKETS])
    }

    /// The first of the slots that may protect `object` for which `test` holds.
    #[inline(always)]
    fn find(
        &self,
        object: NonNull<()>,
        test: impl Fn(&&HazardSlot) -> bool,
    ) -> Option<&HazardSlot> {
        match self.front.iter().find(&test) {
            None => self.bucket(object.as_ptr())?.iter().find(&test),
            found => found,
        }
    }

    /// Whether `owner` protects `object` here.
    #[inline(always)]
    pub(super) fn protects(&self, object: NonNull<()>, owner: Owner) -> bool {
        (self.find(object, |slot| slot.protects(object, owner))).is_some()
    }

    #[inline(always)]
    pub(super) fn empty_slot(&self, object: NonNull<()>) -> Option<&HazardSlot> {
        self.find(object, |slot| slot.is_empty())
    }

    /// Gives the record a table if it has none and its front is full.
    pub(super) fn grow_if_full(&self) {
        if self.table().is_none() && !self.front.iter().any(HazardSlot::is_empty) {
            self.add_table();
        }
    }

    #[cold]
    fn add_table(&self) {
        let buckets = Box::from_iter((0..BUCKETS).map(|_| Bucket::default()));
        let table = Box::into_raw(buckets).cast::<Table>();
        // `SeqCst`, so that a writer that misses the table is seen by the first `protect` in it.
        let first = (self.table).compare_exchange(ptr::null_mut(), table, SeqCst, Relaxed);
        assert!(first.is_ok(), "only a record's thread gives it a table");
    }

    /// Visits every slot in which `object` may be.
    #[inline(always)]
    pub(super) fn for_each_slot_of(&self, object: *mut (), mut visit: impl FnMut(&HazardSlot)) {
        visit(&self.brief);
        self.front.iter().for_each(&mut visit);
        if let Some(bucket) = self.bucket(object) {
            bucket.iter().for_each(visit);
        }
    }

    /// The slots that may be in use between calls, skipping the first `start` of them.
    pub(super) fn slots_from(&self, start: usize) -> impl Iterator<Item = &HazardSlot> {
        let table = self.table().map_or(&[][..], |table| table.as_flattened());
        self.front.iter().chain(table).skip(start)
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        // loom does not see memory being freed, so this has it check that every scan came before.
        #[cfg(autorelease_loom)]
        self.next.with_mut(|_| ());
        let table = self.table.load(Relaxed);
        if !table.is_null() {
            // SAFETY: by the invariant it is a box, and nothing borrows the record now.
            drop(unsafe { Box::from_raw(table) });
        }
    }
}
