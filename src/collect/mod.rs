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
mod unlinked;

pub use report::{Cycle, Cycles, Edge};
pub use schedule::{Collection, cycles, now};
pub use trace::{Trace, Tracer};
pub use unlinked::Unlinked;

pub(crate) use registry::at_fork;
pub(crate) use schedule::ThreadState;
pub(crate) use schedule::after_drain;

#[cfg(feature = "diagnostics")]
pub(crate) use schedule::wait;
