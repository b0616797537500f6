//! What a scan puts off until it has ended: dropping values, and passing on panics.

#![forbid(unsafe_code)]

use std::panic::{self, AssertUnwindSafe};
use std::{fmt, mem};

use super::erased::{ErasedStack, Item};
use crate::pool::{self, Panic};
use crate::runtime::stack;

/// Keeps what [`Trace::unlink`](super::Trace::unlink) removes until no cell is locked, and then
/// drops it.
pub struct Unlinked {
    values: ErasedStack<'static>,
    /// The scan's panics, oldest first. A payload too may have a destructor.
    panics: Vec<Panic>,
}

impl Unlinked {
    pub(super) const fn new() -> Self {
        Self {
            values: ErasedStack::new(),
            panics: Vec::new(),
        }
    }

    /// Takes `value`, to drop it before the collection returns.
    #[inline]
    pub fn push<V: 'static>(&mut self, value: V) {
        struct Dropped<V>(V);
        impl<V> Item for Dropped<V> {}

        if mem::needs_drop::<V>() {
            self.values.push(Dropped(value));
        }
    }

    pub(super) fn postpone(&mut self, panic: Panic) {
        self.panics.push(panic);
    }

    pub(super) fn has_panicked(&self) -> bool {
        !self.panics.is_empty()
    }

    /// Drops the values, newest first, calling `progress` after each. Returns the first panic.
    pub(super) fn release(mut self, progress: impl Fn()) -> Option<Panic> {
        let mut first = None;
        for payload in self.panics {
            pool::keep_first(&mut first, payload);
        }
        let mut drop_the_rest = || {
            stack::with_room(|| {
                while self.values.pop(None) {
                    progress();
                }
            });
        };
        while let Err(payload) = panic::catch_unwind(AssertUnwindSafe(&mut drop_the_rest)) {
            pool::keep_first(&mut first, payload);
        }
        first
    }
}

impl fmt::Debug for Unlinked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unlinked").finish_non_exhaustive()
    }
}
