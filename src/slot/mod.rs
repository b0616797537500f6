//! Slots: strong fields that threads read and replace at once.

mod cache;
mod optional;
mod read;
mod required;
mod stored;

use std::fmt;

pub use optional::OptionSlot;
pub use read::PoolFor;
pub use required::Slot;

pub(crate) use cache::ReadCache;
pub(crate) use read::try_withdraw;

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
