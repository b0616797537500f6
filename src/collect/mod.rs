#![doc = include_str!("../../docs/cycles.md")]

mod frozen;
mod graph;
mod impls;
mod macros;
mod pass;
mod registry;
mod report;
mod schedule;
mod trace;

pub use report::{Cycle, Cycles, Edge};
pub use schedule::{Collection, cycles, now};
pub use trace::{Trace, Tracer, Unlinked};

#[cfg(feature = "diagnostics")]
pub(crate) use schedule::wait;
