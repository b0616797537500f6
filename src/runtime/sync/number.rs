//! A small number for each thread, by which threads spread over shards.

use std::cell::OnceCell;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::local;

local! {
    static NUMBER: OnceCell<usize> = OnceCell::new();
}

/// Threads are numbered in the order that they first ask.
#[inline]
pub(crate) fn thread_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NUMBER.with(|number| *number.get_or_init(|| NEXT.fetch_add(1, Ordering::Relaxed)))
}
