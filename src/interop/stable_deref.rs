//! The marker traits by which self-referential structs know that a value does not move.

use stable_deref_trait::{CloneStableDeref, StableDeref};

use crate::Retained;

// SAFETY: the value is in its own block, which stays put however the handle moves.
unsafe impl<T: ?Sized> StableDeref for Retained<T> {}
// SAFETY: a clone points at the same block.
unsafe impl<T: ?Sized> CloneStableDeref for Retained<T> {}
