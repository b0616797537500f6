//! A tracked object's mark: how other threads tell a collection that the object is in use.
//!
//! ```text
//! idle -> watched -> sealed -> condemned -> idle
//!           `-----------`-----------------> idle
//! ```
//!
//! The collector *watches* a suspect before it reads its count. From then on any new way of
//! reaching the object *touches* it, which ends the watch: a retain, an upgrade, a slot's read or
//! write. The collector *seals* the suspects that are still watched, and *condemns* those that no
//! unsealed object leads to. An upgrade waits out a seal, and fails on a condemned object.

use crate::runtime::sync::atomic::AtomicU32;
use crate::runtime::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::runtime::sync::{model_seq_cst, yield_now};

const IDLE: u32 = 0;
const WATCHED: u32 = 1;
const SEALED: u32 = 2;
const CONDEMNED: u32 = 3;
/// Added to an idle state for each upgrade that is under way.
const UPGRADING: u32 = 4;

#[derive(Default)]
#[repr(align(8))]
pub(crate) struct Mark {
    /// Only the collector changes a sealed or condemned state.
    state: AtomicU32,
    /// Its position in the last pass that looked at it. A pass checks it before trusting it.
    index: AtomicU32,
}

impl Mark {
    #[inline]
    pub(crate) fn touch(&self) {
        model_seq_cst();
        // Pairs with the exchange in `watch`: either the scan sees the slot operation that came
        // before this, or this sees the watch.
        if self.state.load(SeqCst) == WATCHED {
            let _ = self.state.compare_exchange(WATCHED, IDLE, Relaxed, Relaxed);
        }
    }

    /// Runs `upgrade` unless the object is condemned. It cannot be watched meanwhile, so the
    /// new count is either seen by a collection or comes after a touch.
    pub(crate) fn admit(&self, upgrade: impl FnOnce() -> bool) -> bool {
        let enter = |state| match state {
            SEALED | CONDEMNED => None,
            WATCHED => Some(UPGRADING),
            _ => Some(state + UPGRADING),
        };
        // Acquires from the store in `acquit`.
        while let Err(state) = self.state.try_update(Acquire, Relaxed, enter) {
            if state == CONDEMNED {
                return false;
            }
            // The collector runs nobody else's code between sealing and deciding.
            yield_now();
        }
        let upgraded = upgrade();
        // Releases the new count to the exchange in `watch`.
        self.state.fetch_sub(UPGRADING, Release);
        upgraded
    }
}

#[cfg_attr(
    not(feature = "collect"),
    expect(dead_code, reason = "the collector's side")
)]
impl Mark {
    /// If an upgrade is under way the object stays idle, and so cannot be sealed.
    #[inline]
    pub(crate) fn watch(&self) {
        // Pairs with the load in `touch`, and acquires from `admit`.
        let _ = self.state.compare_exchange(IDLE, WATCHED, SeqCst, Relaxed);
        model_seq_cst();
    }

    /// Returns whether the object has gone untouched since it was watched.
    #[inline]
    pub(crate) fn seal(&self) -> bool {
        // Relaxed: a touch that matters happened before a count, lock or slot that was acquired.
        self.state
            .compare_exchange(WATCHED, SEALED, Relaxed, Relaxed)
            .is_ok()
    }

    /// The object must be sealed.
    #[inline]
    pub(crate) fn condemn(&self) {
        self.state.store(CONDEMNED, Relaxed);
    }

    /// Returns the object to idle from any state.
    #[inline]
    pub(crate) fn acquit(&self) {
        match self.state.load(Relaxed) {
            // Releases the pass to the update in `admit`.
            SEALED | CONDEMNED => self.state.store(IDLE, Release),
            _ => self.touch(),
        }
    }

    #[inline]
    pub(crate) fn index(&self) -> usize {
        self.index.load(Relaxed) as usize
    }

    #[inline]
    pub(crate) fn set_index(&self, index: u32) {
        self.index.store(index, Relaxed);
    }
}
