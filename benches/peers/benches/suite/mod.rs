//! The workloads, each written once over the pointer type, and the harness that compares them.
#![allow(dead_code, reason = "each benchmark binary uses some of it")]

pub mod basics;
pub mod clock;
#[cfg(feature = "collect")]
pub mod cycles;
pub mod functions;
pub mod harness;
pub mod interpreter;
pub mod loops;
#[cfg(feature = "archery")]
pub mod persistent;
pub mod pointers;
pub mod slots;
pub mod temporaries;
pub mod wide;
