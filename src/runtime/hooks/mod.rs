//! The points at which the core reports to the `diagnostics` feature.
//!
//! | Type | Where it is | Told of |
//! | --- | --- | --- |
//! | [`Origin`] | an argument of every allocation | the type and the user's line |
//! | [`Record`] | in every block | allocation, the value's end, deallocation, manual counting |
//! | [`EntryMetadata`] | in every entry | a release being deferred, and being sent |
//! | [`HighWater`] | in every frame | each push |
//!
//! With the feature off they are empty types whose functions do nothing.

cfg_select! {
    feature = "diagnostics" => {
        pub(crate) use crate::diagnostics::recording::{HighWater, EntryMetadata, Origin, Record};
    }
    _ => {
        mod off;
        pub(crate) use off::{HighWater, EntryMetadata, Origin, Record};
    }
}

/// Whether the `diagnostics` feature is on.
pub(crate) const ENABLED: bool = cfg!(feature = "diagnostics");

/// A line of the user's program.
pub(crate) type Site = &'static std::panic::Location<'static>;

/// A call that counts by hand.
#[derive(Clone, Copy)]
pub(crate) enum Manual {
    Retain,
    Release,
    Autorelease,
    RetainCount,
    FromRaw,
}
