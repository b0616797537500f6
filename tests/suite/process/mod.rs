//! Threads, stacks and the process around the crate.

mod deep_drop;
mod exit;
#[cfg(all(
    target_os = "linux",
    not(any(autorelease_asan, autorelease_tsan, autorelease_emulated))
))]
mod linux;
mod thread_exit;
