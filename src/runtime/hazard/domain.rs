//! Everything that a writer has to look through.

use std::ptr;

use super::record::Record;
use super::registry;
use super::scans::Scans;
use super::shared::SharedSlots;
use super::slot::HazardSlot;
use crate::runtime::header::HeaderPtr;
use crate::runtime::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use crate::runtime::sync::atomic::{AtomicBool, AtomicPtr};
use crate::runtime::sync::global;

/// The hazard slots of one copy of the crate.
///
/// Fields point at it, and may outlive a plugin that made it. So it is a box that is never freed,
/// of about 2 KiB, and points at none of that copy's code or statics.
#[derive(Default)]
pub(super) struct Domain {
    /// # Invariants
    ///
    /// It heads a list of every record in which a debt may be unpaid. A record that leaves the
    /// list keeps its `next`, and is not freed until the scans that may have reached it are over.
    pub(super) records: AtomicPtr<Record>,
    /// Whether the registry has orphans or unlinked records to look at again.
    pub(super) untidy: AtomicBool,
    pub(super) scans: Scans,
    pub(super) shared: SharedSlots,
}

global! {
    static OWN: AtomicPtr<Domain> = AtomicPtr::new(ptr::null_mut());
}

impl Domain {
    /// This copy's domain, if it has needed one.
    #[inline]
    pub(super) fn own_if_made() -> Option<&'static Self> {
        // Acquires from the exchange in `own`.
        let own = OWN.load(Acquire);
        // SAFETY: it is null, or a box that is never freed.
        unsafe { own.as_ref() }
    }

    /// This copy's domain.
    pub(super) fn own() -> &'static Self {
        Self::own_if_made().unwrap_or_else(|| {
            let new = Box::into_raw(Box::default());
            if (OWN.compare_exchange(ptr::null_mut(), new, AcqRel, Acquire)).is_err() {
                // SAFETY: it is the box made above, which no other thread has seen.
                drop(unsafe { Box::from_raw(new) });
            }
            Self::own_if_made().expect("this thread or another has made it")
        })
    }

    #[inline]
    pub(super) fn is_own(&self) -> bool {
        Self::own_if_made().is_some_and(|own| ptr::eq(own, self))
    }

    /// Visits the slots with an unpaid hazard pointer to `object`'s address: the shared ones, and
    /// the records' too if `in_records`.
    #[inline(always)]
    pub(super) fn for_each_debt(
        &self,
        object: HeaderPtr,
        in_records: bool,
        own_record: Option<&Record>,
        mut visit: impl FnMut(&HazardSlot),
    ) {
        let mut check = |slot: &HazardSlot| {
            if slot.is_debt_on(object) {
                visit(slot);
            }
        };
        self.shared.for_each_leased(&mut check);
        if !in_records {
            return;
        }
        // No other thread frees this thread's record, so a list of just that needs no counted scan.
        // The loads pair with the stores in `Registry::link` and `Registry::unlink`.
        if let Some(own) = own_record
            && ptr::eq(own, self.records.load(SeqCst))
            && own.next.load(SeqCst).is_null()
        {
            own.for_each_slot_of(object.as_ptr(), check);
        } else {
            self.scan(object, check);
        }
        // Relaxed: it is only a hint, and the next write sees it.
        if self.untidy.load(Relaxed) && self.is_own() {
            registry::try_tidy();
        }
    }

    /// Visits every record's slots in which `object` may be.
    #[inline(always)]
    fn scan(&self, object: HeaderPtr, mut visit: impl FnMut(&HazardSlot)) {
        let _scan = self.scans.begin(object.as_ptr().addr());
        let mut link = &self.records;
        // The load pairs with the stores in `Registry::link` and `Registry::unlink`.
        // SAFETY: by the invariant a link is null or leads to a record that outlasts `_scan`.
        while let Some(record) = unsafe { link.load(SeqCst).as_ref() } {
            record.for_each_slot_of(object.as_ptr(), &mut visit);
            link = &record.next;
        }
    }
}
