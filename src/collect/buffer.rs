//! Vectors for a collection's own use, which may be as large as the heap and live for a moment.

#![forbid(unsafe_code)]

use crate::runtime::heap;

/// An empty vector which, if it is large, is quick to fill and leaves the process when freed.
/// Faulting in small pages would otherwise be half the cost of a large collection.
pub(super) fn with_capacity<T>(capacity: usize) -> Vec<T> {
    const LARGE: usize = 2 << 20;
    /// glibc may keep a smaller block resident after it is freed. What is not touched is free.
    const LEAST: usize = if cfg!(target_env = "gnu") {
        33 << 20
    } else {
        0
    };

    if capacity <= LARGE / size_of::<T>() {
        return Vec::with_capacity(capacity);
    }
    let mut buffer = Vec::new();
    // The surplus is not worth failing for, under a limit on address space.
    if buffer
        .try_reserve_exact(capacity.max(LEAST / size_of::<T>()))
        .is_err()
    {
        buffer.reserve_exact(capacity);
    }
    heap::prefer_huge_pages(buffer.spare_capacity_mut());
    buffer
}

pub(super) fn filled<T: Clone>(value: T, len: usize) -> Vec<T> {
    let mut buffer = with_capacity(len);
    buffer.resize(len, value);
    buffer
}
