// The README's links lead to files. These come first, and so take their place.
//! [guide]: crate::guide
//! [architecture]: crate::guide::architecture
//! [performance]: crate::guide::performance
#![cfg_attr(feature = "collect", doc = "[cycles]: crate::collect")]
#![cfg_attr(not(feature = "collect"), doc = "[cycles]: #what-else-is-in-it")]
#![cfg_attr(feature = "diagnostics", doc = "[debugging]: crate::diagnostics")]
#![cfg_attr(not(feature = "diagnostics"), doc = "[debugging]: #what-else-is-in-it")]
#![doc = include_str!("../README.md")]
#![warn(
    missing_docs,
    missing_debug_implementations,
    clippy::undocumented_unsafe_blocks
)]
// The models shrink capacities to 0 and 1.
#![cfg_attr(
    autorelease_loom,
    allow(clippy::modulo_one, clippy::absurd_extreme_comparisons)
)]

mod forward;
mod interop;
#[cfg(all(test, autorelease_loom))]
mod models;
mod object;
mod pool;
mod reclaimer;
mod retained;
mod runtime;
mod slot;

#[cfg(feature = "biased")]
pub mod biased;
#[cfg(feature = "collect")]
pub mod collect;
#[cfg(feature = "diagnostics")]
pub mod diagnostics;
pub mod raw;

#[cfg(feature = "collect")]
pub use collect::Trace;
#[cfg(feature = "archery")]
pub use interop::archery::RetainedK;
pub use object::Object;
pub use pool::{
    AutoreleasePool, Autoreleased, DetachedPool, NoPoolError, PoolFullError, PoolFutureExt,
    PoolIteratorExt, PoolString, Pooled, PooledFuture, SharedPool, set_growth_warning, with_pool,
};
pub use reclaimer::{BehindError, DestructorsPanicked, Reclaimer};
pub use retained::{CopyOnWrite, HeaderSlice, Retained, ThinRetained, Weak};
pub use slot::{Mismatch, OptionSlot, PoolFor, Slot};

#[doc = include_str!("../docs/guide.md")]
pub mod guide {
    #[doc = include_str!("../docs/architecture.md")]
    pub mod architecture {}
    #[doc = include_str!("../docs/performance.md")]
    pub mod performance {}
}

/// What the macros expand to. Not part of the interface.
#[doc(hidden)]
pub mod __private {
    pub use crate::retained::unsize::Split;
}
