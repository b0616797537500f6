//! The hooks with diagnostics off. `diagnostics::recording` documents them.
#![allow(
    clippy::extra_unused_type_parameters,
    reason = "the signatures are those of `diagnostics::recording`"
)]

use std::alloc::Layout;
use std::ptr::NonNull;

use super::{Manual, Site};

pub(crate) struct Origin;

impl Origin {
    pub(crate) const INTERNAL: Self = Self;

    #[inline(always)]
    pub(crate) fn here<T: ?Sized>() -> Self {
        Self
    }
}

pub(crate) struct Record;

impl Record {
    #[inline(always)]
    pub(crate) fn born(_: Origin, _: usize) -> Self {
        Self
    }

    #[inline(always)]
    pub(crate) fn died(&self) {}

    #[inline(always)]
    pub(crate) unsafe fn quarantine(_: NonNull<Self>, _: NonNull<u8>, _: Layout) -> bool {
        false
    }

    #[inline(always)]
    pub(crate) fn check(&self, _: Manual, _: impl Fn() -> usize) {}

    #[inline(always)]
    pub(crate) fn released_by_caller(_: NonNull<Self>, release: impl FnOnce()) {
        release();
    }
}

#[derive(Clone, Copy)]
pub(crate) struct EntryMetadata;

impl EntryMetadata {
    pub(crate) const NONE: Self = Self;

    #[inline(always)]
    pub(crate) unsafe fn deferred<T: ?Sized>(_: impl FnOnce() -> Option<NonNull<Record>>) -> Self {
        Self
    }

    #[inline(always)]
    pub(crate) unsafe fn send(self, _: impl FnOnce() -> Option<Site>, release: impl FnOnce()) {
        release();
    }
}

pub(crate) struct HighWater;

impl HighWater {
    pub(crate) const fn new() -> Self {
        Self
    }

    #[inline(always)]
    pub(crate) fn reach(&self, _: usize) {}

    #[inline(always)]
    pub(crate) fn reset(&self) {}
}
