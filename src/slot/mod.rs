//! Slots: strong fields that threads read and replace at once.
//!
//! The algorithm is hazard pointers with debts, in [`crate::runtime::hazard`]. This folder gives it
//! a public face, and lets a pool own a read.
//!
//! ```text
//! Slot<T> -> OptionSlot<T> -> AtomicHandle<Stored<T>> -> the object, or a box of a wide handle
//! ```
//!
//! | Term | Meaning |
//! | --- | --- |
//! | protected read | A hazard pointer keeps the object. The pool's entry is its guard. |
//! | counted read | A retain keeps the object. It serves pools that move between threads, threads with no hazard slot free, and slots that another copy of the crate read first. |
//! | read cache | The set of objects that a pool has counted, so that it adds none twice |

mod cache;
mod optional;
mod read;
mod required;
mod stored;

use std::fmt;

pub use optional::OptionSlot;
pub use read::PoolFor;
pub use required::Slot;

pub(crate) use crate::runtime::hazard::try_withdraw;
pub(crate) use cache::ReadCache;

/// The error of `compare_and_swap`: the slot did not hold the expected object.
#[derive(thiserror::Error)]
#[error("the slot no longer holds the expected object")]
pub struct Mismatch<V> {
    /// What the slot held instead.
    pub current: V,
    /// What was not stored.
    pub new: V,
}

impl<V> fmt::Debug for Mismatch<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mismatch").finish_non_exhaustive()
    }
}
