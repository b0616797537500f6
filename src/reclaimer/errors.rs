//! The reclaimer's errors.

#![forbid(unsafe_code)]

use super::BATCHES;

/// The error of [`Reclaimer::submit`](super::Reclaimer::submit). The entries are still in the pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the reclaimer is behind: it has yet to drain this pool's last {BATCHES} submissions")]
#[non_exhaustive]
pub struct BehindError;

/// The error of [`Reclaimer::shutdown`](super::Reclaimer::shutdown). Every other release was still sent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{count} destructor(s) panicked on the reclaimer's thread, the first with: {first}")]
#[non_exhaustive]
pub struct DestructorsPanicked {
    /// How many panics there were.
    pub count: usize,
    /// The message of the first.
    pub first: String,
}
