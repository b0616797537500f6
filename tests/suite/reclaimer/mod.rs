//! Pools that are drained on another thread.

mod handover;
mod real_time;
