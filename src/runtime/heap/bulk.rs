//! Freeing many pages as one event.
//!
//! A large drain frees the pages of a segment at different times. If the page cache were trimmed
//! after each, it would break up segments that are about to be wholly empty.

use super::central::Central;
use crate::runtime::thread;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trim {
    AtOnce,
    Deferred,
    /// It is deferred, and the cache is over its limit.
    Due,
}

/// While this exists, the pages that its thread frees stay in the page cache.
pub(crate) struct Bulk(());

impl Bulk {
    pub(crate) fn begin() -> Self {
        thread::with(|local| {
            let trim = &local.heap.trim;
            if trim.get() == Trim::AtOnce {
                trim.set(Trim::Deferred);
            }
        });
        Self(())
    }
}

impl Drop for Bulk {
    /// It ends any outer one too. So coroutines that interleave them cannot defer for ever.
    fn drop(&mut self) {
        if thread::with(|local| local.heap.trim.replace(Trim::AtOnce)) == Trim::Due {
            Central::get().trim();
        }
    }
}

/// Whether this thread will trim `central`'s cache later, so that the caller need not.
pub(super) fn defers_trim(central: &Central) -> bool {
    // SAFETY: a new state's trim is `AtOnce`, so only the thread's own is written.
    let trim = &unsafe { thread::current_or_empty() }.heap.trim;
    let defers = trim.get() != Trim::AtOnce && std::ptr::eq(central, Central::get());
    if defers {
        trim.set(Trim::Due);
    }
    defers
}
