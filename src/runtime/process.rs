//! What `fork` and unloading a library do to the crate's global state.

/// The three moments at which `fork` calls the crate.
#[derive(Clone, Copy, PartialEq)]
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
unsafe fn at_fork(moment: Fork) {
    let _ = moment;
    // SAFETY: the caller pairs the calls.
    #[cfg(feature = "collect")]
    unsafe {
        crate::collect::at_fork(moment)
    };
}
