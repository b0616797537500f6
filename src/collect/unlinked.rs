//! [`Unlinked`], the list of values whose drop a scan puts off.

use std::fmt;
use std::mem::{self, MaybeUninit};
use std::panic::{self, AssertUnwindSafe};

use crate::pool::{self, Panic};
use crate::runtime::stack;

/// Room for a handle, or for a `Vec` of them.
type Words = MaybeUninit<[*mut (); 3]>;

/// A value with its type erased. Dropping this does not drop the value.
///
/// # Invariants
///
/// `words` holds a value of the type that `drop` was made for.
struct Erased {
    words: Words,
    drop: unsafe fn(*mut Words),
}

impl Erased {
    #[inline(always)]
    fn new<V: 'static>(value: V) -> Self {
        /// # Safety
        ///
        /// A `V` fits in [`Words`].
        #[inline(always)]
        unsafe fn inline<V>(value: V) -> Erased {
            let mut words = Words::uninit();
            // SAFETY: the caller has checked the size and the alignment.
            unsafe { words.as_mut_ptr().cast::<V>().write(value) };
            Erased {
                words,
                // SAFETY: by the invariant `words` holds a `V`, and `release` calls this once.
                drop: |words| unsafe { words.cast::<V>().drop_in_place() },
            }
        }
        // SAFETY: the first branch has checked that a `V` fits, and a thin box is one word.
        unsafe {
            if size_of::<V>() <= size_of::<Words>() && align_of::<V>() <= align_of::<Words>() {
                inline(value)
            } else {
                inline(Box::new(value))
            }
        }
    }
}

/// Keeps what [`Trace::unlink`](super::Trace::unlink) removes until no cell is locked, and then
/// drops it.
pub struct Unlinked(Vec<Erased>);

impl Unlinked {
    pub(super) const fn new() -> Self {
        Self(Vec::new())
    }

    /// Takes `value`, to drop it before the collection returns.
    #[inline]
    pub fn push<V: 'static>(&mut self, value: V) {
        if mem::needs_drop::<V>() {
            self.0.push(Erased::new(value));
        }
    }

    /// Drops it all, newest first, and returns the first panic.
    pub(super) fn release(&mut self) -> Option<Panic> {
        let mut first = None;
        while !self.0.is_empty() {
            let drop_the_rest = || {
                while let Some(mut value) = self.0.pop() {
                    // SAFETY: it is the function for these words, which have left the list.
                    unsafe { (value.drop)(&raw mut value.words) };
                }
            };
            let run = AssertUnwindSafe(|| stack::with_room(drop_the_rest));
            if let Err(payload) = panic::catch_unwind(run) {
                pool::keep_first(&mut first, payload);
            }
        }
        first
    }
}

impl Drop for Unlinked {
    fn drop(&mut self) {
        pool::resume(self.release());
    }
}

impl fmt::Debug for Unlinked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unlinked").finish_non_exhaustive()
    }
}
