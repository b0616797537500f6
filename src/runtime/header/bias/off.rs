//! Stands in for this folder when the `biased` feature is off: every count word is shared.

use super::count::{Counts, UNIQUE};

#[inline(always)]
pub(super) fn first_word() -> u64 {
    UNIQUE
}

#[inline(always)]
pub(super) const fn is_biased(_: u64) -> bool {
    false
}

#[inline(always)]
pub(super) fn is_unique(_: u64) -> bool {
    false
}

#[inline(always)]
pub(super) fn strong_count(_: u64) -> Option<usize> {
    None
}

/// # Safety
///
/// It has no preconditions with the feature off.
#[inline(always)]
pub(super) unsafe fn try_retain(_: &Counts) -> bool {
    false
}

/// # Safety
///
/// It has no preconditions with the feature off.
#[inline(always)]
pub(super) unsafe fn try_release(_: &Counts, _: u64) -> bool {
    false
}

#[inline(always)]
pub(super) fn when_shared<R>(counts: &Counts, operation: impl FnOnce(&Counts) -> R) -> R {
    operation(counts)
}

#[inline(always)]
pub(super) fn is_last(word: u64) -> bool {
    word == UNIQUE
}

#[inline(always)]
pub(super) fn died_unique(word: u64) -> bool {
    word == UNIQUE
}

#[inline(always)]
pub(super) fn share(_: &Counts) {}

/// # Safety
///
/// It has no preconditions with the feature off.
#[inline(always)]
pub(super) unsafe fn share_owned(_: &Counts) {}

pub(crate) fn end() {}
