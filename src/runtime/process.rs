//! What `fork` and unloading a library do to the crate's global state.
//!
//! A forked child never uses or frees the states of the threads that it lacks, so their cached blocks
//! stay allocated there.

/// The three moments at which `fork` calls the crate.
#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(
    any(not(unix), autorelease_loom),
    allow(dead_code, reason = "nothing forks")
)]
pub(crate) enum Fork {
    /// Before the process is copied.
    Prepare,
    /// Afterwards, in the parent.
    Parent,
    /// Afterwards, in the child, where only the forking thread exists.
    Child,
}

/// Gives each owner of global state its turn. Locks are taken in the order in which they nest:
/// a layer's before those of the layers below it.
///
/// # Safety
///
/// Each `Parent` or `Child` call follows one `Prepare` call on the same thread.
#[cfg_attr(
    any(not(unix), autorelease_loom),
    allow(dead_code, reason = "nothing forks")
)]
pub(super) unsafe fn at_fork(moment: Fork) {
    // First, since it waits for scans, whose `Trace`s may need any other lock.
    // SAFETY: the caller pairs the calls.
    #[cfg(feature = "collect")]
    unsafe {
        crate::collect::at_fork(moment)
    };
    // SAFETY: the caller pairs the calls.
    unsafe { crate::reclaimer::at_fork(moment) };
    // SAFETY: the caller pairs the calls, and a child has no other thread.
    unsafe { super::hazard::at_fork(moment) };
    // SAFETY: the caller pairs the calls.
    #[cfg(feature = "diagnostics")]
    unsafe {
        crate::diagnostics::recording::at_fork(moment)
    };
    // SAFETY: the caller pairs the calls.
    #[cfg(feature = "biased")]
    unsafe {
        super::header::bias::at_fork(moment)
    };
    // SAFETY: the caller pairs the calls.
    unsafe { super::heap::at_fork(moment) };
}

/// The part of unloading that frees objects' blocks, and so may give this thread a state.
#[allow(dead_code, reason = "only glibc unloads the crate")]
pub(super) fn before_unload() {
    #[cfg(feature = "collect")]
    crate::collect::before_unload();
    #[cfg(feature = "diagnostics")]
    crate::diagnostics::recording::before_unload();
}

/// Frees the global state of a library that is being unloaded. Objects that are alive stay valid.
///
/// # Safety
///
/// No thread has a state, and none will run this copy of the crate again.
#[allow(dead_code, reason = "only glibc unloads the crate")]
pub(super) unsafe fn unload() {
    super::stack::unload();
    super::hazard::unload();
    // SAFETY: a seat is part of a thread's state, and no thread has one.
    #[cfg(feature = "biased")]
    unsafe {
        super::header::bias::unload()
    };
    super::heap::close();
}
