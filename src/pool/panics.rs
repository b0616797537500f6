//! What becomes of destructors' panics.
#![forbid(unsafe_code)]

use std::any::Any;
use std::mem;
use std::panic::{self, AssertUnwindSafe};

use crate::runtime::thread;

/// The payload of the first destructor that panicked in a drain.
pub(crate) type Panic = Box<dyn Any + Send>;

/// Carries on with a drain's first panic, unless that would abort the process.
#[inline(always)]
pub(crate) fn resume(panic: Option<Panic>) {
    #[cold]
    fn resume(payload: Panic) {
        if std::thread::panicking() || thread::in_thread_destructor() {
            return discard(payload);
        }
        panic::resume_unwind(payload);
    }
    if let Some(payload) = panic {
        resume(payload);
    }
}

#[cold]
pub(crate) fn keep_first(first: &mut Option<Panic>, payload: Panic) {
    match first {
        None => *first = Some(payload),
        Some(_) => discard(payload),
    }
}

/// Drops a panic's payload, whose own destructor may panic.
#[cold]
pub(crate) fn discard(payload: Panic) {
    if let Err(second) = panic::catch_unwind(AssertUnwindSafe(|| drop(payload))) {
        mem::forget(second);
    }
}
