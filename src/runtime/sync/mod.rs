//! Atomics, locks, globals and thread-locals: the real ones, or loom's in the models.

#[cfg(not(autorelease_loom))]
mod lock;
#[cfg_attr(autorelease_loom, path = "model.rs")]
#[cfg_attr(not(autorelease_loom), path = "real.rs")]
mod primitives;

pub(crate) use primitives::*;

/// True in the loom models, which shrink capacities so that every edge is within reach.
pub(crate) const MODEL: bool = cfg!(autorelease_loom);
