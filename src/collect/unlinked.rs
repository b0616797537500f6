//! What a scan puts off until it has ended: dropping values, and passing on panics.

use std::panic::{self, AssertUnwindSafe};
use std::ptr::NonNull;
use std::{fmt, mem};

use super::buffer;
use super::entry::Entry;
use super::erased::{ErasedStack, Item};
use crate::Retained;
use crate::pool::{self, Panic};
use crate::runtime::stack;

/// Keeps what [`Trace::unlink`](super::Trace::unlink) removes until no cell is locked, and then
/// drops it.
pub struct Unlinked {
    values: ErasedStack<'static>,
    /// The scan's panics, oldest first. A payload too may have a destructor.
    panics: Vec<Panic>,
    /// # Invariants
    ///
    /// It is empty, except while [`Unlinked::adopting`] has the batch on loan.
    batch: NonNull<[Entry]>,
    /// For each entry there, how many handles to it have been given up, and not yet released.
    adopted: Vec<u32>,
}

impl Unlinked {
    pub(super) const fn new() -> Self {
        Self {
            values: ErasedStack::new(),
            panics: Vec::new(),
            batch: NonNull::from_ref(&[]),
            adopted: Vec::new(),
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

    /// Like `push`, but a handle to the garbage is only counted. Releasing all of an object's
    /// handles at once takes no atomic instruction.
    #[inline]
    pub(super) fn push_handle<T: ?Sized + 'static>(&mut self, handle: Retained<T>) {
        let header = Retained::header(&handle);
        // SAFETY: the handle keeps the block allocated, and by the invariant the batch is valid.
        let (mark, batch) = unsafe { (header.mark_if_tracked(), self.batch.as_ref()) };
        if let Some(index) = mark.filter(|it| it.is_condemned()).map(|it| it.index())
            && batch.get(index).is_some_and(|it| it.header() == header)
        {
            self.adopted[index] += 1;
            mem::forget(handle);
        } else {
            self.push(handle);
        }
    }

    /// Runs `work`, and adopts the handles to condemned objects of `batch` that it gives up.
    ///
    /// # Safety
    ///
    /// `work` does not move the value out of the reference that it is given.
    pub(super) unsafe fn adopting(&mut self, batch: &[Entry], work: impl FnOnce(&mut Self)) {
        struct Loan<'a>(&'a mut Unlinked);
        impl Drop for Loan<'_> {
            fn drop(&mut self) {
                self.0.batch = NonNull::from_ref(&[]);
            }
        }
        (self.batch, self.adopted) = (batch.into(), buffer::filled(0, batch.len()));
        let loan = Loan(self);
        work(loan.0);
    }

    pub(super) fn take_adopted(&mut self) -> Vec<u32> {
        mem::take(&mut self.adopted)
    }

    pub(super) fn postpone(&mut self, panic: Panic) {
        self.panics.push(panic);
    }

    pub(super) fn has_panicked(&self) -> bool {
        !self.panics.is_empty()
    }

    /// Drops the values, newest first, and then calls `step` until it returns false. It calls
    /// `progress` after each, goes on after a panic, and returns the first.
    pub(super) fn release(
        mut self,
        mut step: impl FnMut() -> bool,
        progress: impl Fn(),
    ) -> Option<Panic> {
        let mut first = None;
        for payload in self.panics {
            pool::keep_first(&mut first, payload);
        }
        let mut drop_the_rest = || {
            stack::with_room(|| {
                while self.values.pop(None) {
                    progress();
                }
                while step() {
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
