//! The life of this copy's hazard records.
//!
//! ```text
//!  first read          thread ends           all withdrawn           scans over
//! -----------> in use -------------> orphan ---------------> unlinked ----------> freed
//!                 ^                     |
//!                 +-- a new thread -----+
//! ```
//!
//! As a rule the ending thread takes its record all the way. Where a read outlasts its thread or
//! a writer is in mid-scan, it does not wait: a later write or thread exit finishes the job.

use std::mem;
use std::ptr::{self, NonNull};

use super::domain::Domain;
use super::record::Record;
use crate::runtime::process::Fork;
use crate::runtime::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::runtime::sync::{Mutex, global};

/// The records that no thread fills. Its lock also guards the links of the domain's list.
///
/// # Invariants
///
/// Each record is a box, and is in one place: with its thread, in `orphans` or in `unlinked`. The
/// first two are in the domain's list. The last are not, and all their slots are empty.
struct Registry {
    orphans: Vec<Orphan>,
    /// By how many turns of the scans' phase they have waited.
    unlinked: [Vec<NonNull<Record>>; 2],
}

// SAFETY: a record is all atomics, and any thread may free its box.
unsafe impl Send for Registry {}

struct Orphan {
    record: NonNull<Record>,
    /// How many of its first slots are known to be empty. Nothing fills an orphan, so each check
    /// goes on from where the last one stopped.
    emptied: usize,
}

global! {
    static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
        orphans: Vec::new(),
        unlinked: [Vec::new(), Vec::new()],
    });
}

/// A record in this copy's domain, which is the caller's to fill until it calls [`leave`].
pub(super) fn join() -> NonNull<Record> {
    let mut registry = REGISTRY.lock();
    if let Some(orphan) = registry.orphans.pop() {
        return orphan.record;
    }
    let record = NonNull::from(Box::leak(Box::<Record>::default()));
    // SAFETY: it is a new box.
    unsafe { registry.link(record) };
    record
}

/// # Safety
///
/// `record` is from [`join`], and the caller does not use it again except to withdraw.
pub(super) unsafe fn leave(record: NonNull<Record>) {
    let mut registry = REGISTRY.lock();
    registry.orphans.push(Orphan { record, emptied: 0 });
    registry.tidy();
}

/// Frees what can be freed, unless another thread is in the registry.
#[cold]
pub(super) fn try_tidy() {
    if let Some(mut registry) = REGISTRY.try_lock() {
        registry.tidy();
    }
}

/// Frees what can be freed before this copy of the crate is unloaded.
pub(crate) fn unload() {
    if Domain::own_if_made().is_some() {
        try_tidy();
    }
}

/// Keeps the registry whole across a `fork`, and rids the child of the parent's other threads.
///
/// # Safety
///
/// Each `Parent` or `Child` call follows one `Prepare` call on the same thread. In a `Child` call
/// no other thread exists.
pub(crate) unsafe fn at_fork(moment: Fork) {
    // SAFETY: the caller pairs the calls.
    unsafe { REGISTRY.at_fork(moment) };
    if moment == Fork::Child
        && let Some(domain) = Domain::own_if_made()
    {
        let own_record = super::thread::own_record();
        // SAFETY: this thread is the only one. It is in no scan and has no lease, since neither
        // spans users' code.
        unsafe {
            domain.scans.reset();
            domain.shared.reset();
            REGISTRY.lock().keep_only(own_record);
        }
    }
}

impl Registry {
    /// # Safety
    ///
    /// `record` is a box that is in no list, and that no scan has reached.
    unsafe fn link(&mut self, record: NonNull<Record>) {
        let head = &Domain::own().records;
        let first = head.load(Relaxed);
        // SAFETY: `record` is allocated, and so is every record in the list while the lock is ours.
        let (new, old) = unsafe { (record.as_ref(), first.as_ref()) };
        new.next.store(first, Relaxed);
        new.previous.store(ptr::null_mut(), Relaxed);
        if let Some(old) = old {
            old.previous.store(record.as_ptr(), Relaxed);
        }
        // `SeqCst`, so that a scan that misses the record is seen by the first `protect` in it.
        head.store(record.as_ptr(), SeqCst);
    }

    /// # Safety
    ///
    /// `record` is in the list, and no debt in it is or will be unpaid.
    unsafe fn unlink(&mut self, record: &Record) {
        let (previous, next) = (record.previous.load(Relaxed), record.next.load(Relaxed));
        // SAFETY: its neighbours are in the list, so they are allocated while the lock is ours.
        let (before, after) = unsafe { (previous.as_ref(), next.as_ref()) };
        if let Some(after) = after {
            after.previous.store(previous, Relaxed);
        }
        // Releases the record's withdrawals to a scan that skips it. `SeqCst` for `try_advance`.
        let link = before.map_or(&Domain::own().records, |before| &before.next);
        link.store(next, SeqCst);
    }

    /// Unlinks the orphans that have become empty, and frees the records that no scan can reach.
    fn tidy(&mut self) {
        let domain = Domain::own();
        let mut orphans = mem::take(&mut self.orphans);
        orphans.retain_mut(|orphan| {
            // SAFETY: by the invariant an orphan is allocated.
            let record = unsafe { orphan.record.as_ref() };
            let in_use = (record.slots_from(orphan.emptied)).position(|slot| !slot.is_empty());
            if let Some(emptied) = in_use {
                orphan.emptied += emptied;
            } else {
                // SAFETY: an orphan is in the list. It is empty, and nothing fills it.
                unsafe { self.unlink(record) };
                self.unlinked[0].push(orphan.record);
            }
            in_use.is_some()
        });
        if !orphans.is_empty() {
            self.orphans = orphans;
        }

        while self.has_unlinked() && domain.scans.try_advance() {
            self.unlinked.swap(0, 1);
            for record in mem::take(&mut self.unlinked[0]) {
                // SAFETY: it is an empty box, and the phase has turned twice since its unlinking.
                drop(unsafe { Box::from_raw(record.as_ptr()) });
            }
        }
        let untidy = self.has_unlinked() || !self.orphans.is_empty();
        // Writers read this line all the time, so it is written only to change it.
        if domain.untidy.load(Relaxed) != untidy {
            domain.untidy.store(untidy, Relaxed);
        }
    }

    fn has_unlinked(&self) -> bool {
        self.unlinked.iter().any(|records| !records.is_empty())
    }

    /// Takes every other record out of the list. What they protect may have been lent to this
    /// thread, so their debts are paid first and they stay allocated, as their threads' stacks do.
    ///
    /// # Safety
    ///
    /// No other thread is running, and `kept` is this thread's record.
    unsafe fn keep_only(&mut self, kept: Option<NonNull<Record>>) {
        self.orphans.clear();
        let mut next = Domain::own().records.load(Relaxed);
        while let Some(pointer) = NonNull::new(next) {
            // SAFETY: a record in the list is allocated.
            let record = unsafe { pointer.as_ref() };
            next = record.next.load(Relaxed);
            if Some(pointer) != kept {
                // SAFETY: no other thread is running, so none fills the record again. A debt that
                // is left unpaid was unconfirmed, and its reader is gone.
                unsafe {
                    record.slots_from(0).for_each(|slot| slot.pay_own_debt());
                    self.unlink(record);
                }
            }
        }
    }
}
