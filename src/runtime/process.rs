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
