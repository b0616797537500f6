//! Threads, stacks and the process around the crate.

mod deep_drop;
mod thread_exit;
