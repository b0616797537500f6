//! A thread's way to its hazard record.

use std::cell::Cell;
use std::ptr::{self, NonNull};

use super::atomic::Readers;
use super::domain::Domain;
use super::record::Record;
use super::registry;
use crate::runtime::thread;

/// The hazard pointers' part of a thread's state.
///
/// # Invariants
///
/// Either `readers` is [`Readers::NO_FIELD`] and there is no record, or it stands for this copy's
/// records and `record` is this thread's. So one comparison tells a reader both that it has a
/// record and that a field's writers scan it.
pub(crate) struct ThreadState {
    readers: Cell<Readers>,
    record: Cell<*mut Record>,
}

impl ThreadState {
    pub(crate) const fn new() -> Self {
        Self {
            readers: Cell::new(Readers::NO_FIELD),
            record: Cell::new(ptr::null_mut()),
        }
    }

    /// Gives up the thread's record. Reads that are still open stay protected.
    ///
    /// # Safety
    ///
    /// No call into the crate is using the record.
    pub(crate) unsafe fn exit(&self) {
        self.readers.set(Readers::NO_FIELD);
        if let Some(record) = NonNull::new(self.record.take()) {
            // SAFETY: by the invariant it is from `join`, and the thread has just forgotten it.
            unsafe { registry::leave(record) };
        }
    }
}

/// This thread's record, if it has one and the writers of a field with these `readers` scan it.
///
/// # Safety
///
/// `readers` is not `NO_FIELD`, as no field's is. The caller stops using the result before it returns or runs users'
/// code, apart from the slots that it has filled.
#[inline(always)]
pub(super) unsafe fn record_for<'a>(readers: Readers) -> Option<&'a Record> {
    // SAFETY: nothing is written, so the shared empty state will do, and the borrow ends here.
    let state = &unsafe { thread::current_or_empty() }.hazards;
    // SAFETY: no field has `NO_FIELD`, so by the invariant a match means that there is a record.
    // Only this thread's exit gives it up.
    (state.readers.get() == readers).then(|| unsafe { &*state.record.get() })
}

/// Gives this thread a record if it has none.
#[inline]
pub(super) fn join() {
    thread::with(|local| {
        let state = &local.hazards;
        if state.record.get().is_null() {
            state.record.set(registry::join().as_ptr());
            state.readers.set(Readers::in_records(Domain::own()));
        }
    });
}

pub(super) fn own_record() -> Option<NonNull<Record>> {
    NonNull::new(thread::if_attached(|local| local.hazards.record.get())?)
}
