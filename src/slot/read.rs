//! Reading a slot into a pool: by a hazard pointer where there is room, and by counting where not.

use std::ptr::NonNull;

use super::stored::Stored;
use crate::pool::{Entry, Frame, Pool};
use crate::runtime::hazard::{AtomicHandle, Handle, Owner, Protection};
use crate::runtime::header::HeaderPtr;
use crate::runtime::hooks::EntryMetadata;
use crate::{AutoreleasePool, DetachedPool, SharedPool};

/// A pool that a `Slot<T>` can be read into: any [`AutoreleasePool`], and a [`DetachedPool`] or a
/// [`SharedPool`] if `T` is `Send` and `Sync`.
pub trait PoolFor<T: ?Sized>: Sealed<T> {}

impl<T: ?Sized, P: Sealed<T>> PoolFor<T> for P {}

pub trait Sealed<T: ?Sized> {
    fn destination(&self) -> Destination<'_>;
}

/// A frame that stays undrained for `'pool`.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
#[derive(Clone, Copy)]
pub struct Destination<'pool> {
    frame: &'pool Frame,
    /// Whether its reads may be hazard pointers.
    ///
    /// # Invariants
    ///
    /// If so, the frame stays on this thread, and at one address for as long as it has entries.
    /// That address is the owner of its hazard pointers.
    may_protect: bool,
    /// The pool, if it has to be told of a new entry.
    shared: Option<&'pool SharedPool>,
}

impl<T: ?Sized> Sealed<T> for AutoreleasePool {
    #[inline(always)]
    fn destination(&self) -> Destination<'_> {
        Destination {
            frame: self.frame(),
            may_protect: true,
            shared: None,
        }
    }
}

impl<T: ?Sized + Send + Sync> Sealed<T> for DetachedPool {
    #[inline(always)]
    fn destination(&self) -> Destination<'_> {
        Destination {
            frame: self.frame(),
            may_protect: false,
            shared: None,
        }
    }
}

impl<T: ?Sized + Send + Sync> Sealed<T> for SharedPool {
    #[inline(always)]
    fn destination(&self) -> Destination<'_> {
        Destination {
            frame: self.frame_in_turn(),
            may_protect: false,
            shared: Some(self),
        }
    }
}

impl<T: ?Sized, P: Sealed<T>> Sealed<T> for &P {
    #[inline(always)]
    fn destination(&self) -> Destination<'_> {
        P::destination(self)
    }
}

impl<T: ?Sized, P: Sealed<T>> Sealed<T> for &mut P {
    #[inline(always)]
    fn destination(&self) -> Destination<'_> {
        P::destination(self)
    }
}

impl Destination<'_> {
    /// Returns the field's value, which lives until the frame drains.
    ///
    /// # Safety
    ///
    /// A `T` may be dropped on whichever thread the frame drains.
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub(super) unsafe fn read<T: ?Sized + 'static>(
        self,
        field: &AtomicHandle<Stored<T>>,
    ) -> Option<NonNull<T>> {
        // A frame that has counted reads may have this object among them.
        let may_add = || self.frame.has_room() && self.frame.reads().is_empty();
        // SAFETY: the caller lets the frame drop a `T`, and `may_add` only checks the frame, for
        // room among other things. Either path has the frame keep the object that it returns.
        unsafe {
            let object = match self.try_protect(field, may_add) {
                Some(outcome) => outcome,
                None => Self::read_slowly(self.frame, self.may_protect, self.shared, field),
            };
            Some(Stored::value(object?))
        }
    }

    /// Has one of the frame's hazard pointers protect the field's object, if it has one. Returns
    /// `None` if the read must be made another way.
    ///
    /// # Safety
    ///
    /// A `T` may be dropped on whichever thread the frame drains. `may_add` runs no users' code,
    /// reads no slot, and agrees only if the frame has room.
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    unsafe fn try_protect<T: ?Sized + 'static>(
        self,
        field: &AtomicHandle<Stored<T>>,
        may_add: impl FnOnce() -> bool,
    ) -> Option<Option<HeaderPtr>> {
        if !self.may_protect {
            return None;
        }
        // SAFETY: the caller vouches for `may_add`.
        match unsafe { field.protect_for(Some(Owner::at(self.frame)), may_add) } {
            Protection::Empty => Some(None),
            // By the invariant, that guard is one of this frame's entries.
            Protection::Existing(object) => Some(Some(object.header())),
            Protection::New(guard) => {
                let object = guard.header();
                // SAFETY: it is a guard, which the drain may drop, and `may_add` saw room for it.
                unsafe { self.push::<T>(Entry::of_read(guard)) };
                Some(Some(object))
            }
            Protection::Declined => None,
        }
    }

    /// Has the frame keep the field's object, whatever that takes. It takes a destination's fields
    /// one by one, in registers: the whole would be put on the stack even on the fast path.
    ///
    /// # Safety
    ///
    /// A `T` may be dropped on whichever thread the frame drains, and the first three arguments are
    /// one destination's.
    #[inline(never)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    unsafe fn read_slowly<T: ?Sized + 'static>(
        frame: &Frame,
        may_protect: bool,
        shared: Option<&SharedPool>,
        field: &AtomicHandle<Stored<T>>,
    ) -> Option<HeaderPtr> {
        let this = Destination {
            frame,
            may_protect,
            shared,
        };
        let reads = frame.reads();
        let seen = field.peek()?.header();
        if reads.contains(seen) {
            return Some(seen);
        }
        // This may run the logger, so it comes before anything is protected.
        frame.make_room();
        if may_protect {
            field.prepare_to_protect();
            // SAFETY: the caller lets the frame drop a `T`, and room was made above.
            if let Some(outcome) = unsafe { this.try_protect(field, || true) } {
                return outcome;
            }
        }
        // A real-time thread must not set up a hazard record.
        let stored = if reads.is_reserved() {
            field.load_shared()
        } else {
            field.load()
        }?;
        let object = stored.header();
        frame.mark_untidy();
        // SAFETY: the frame has just been marked, and a new object's entry is added next.
        if unsafe { reads.insert(object) } {
            // SAFETY: the caller lets the frame drop a `T`, and room was made above.
            unsafe { this.push::<T>(Entry::of_value(stored)) };
            shared.inspect(|pool| pool.note_added(frame));
        }
        // Otherwise the frame has a count already, so dropping this one runs no destructor.
        Some(object)
    }

    /// # Safety
    ///
    /// The frame has room.
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    unsafe fn push<T: ?Sized>(self, read: Entry) {
        // SAFETY: the caller has seen to the room, and the metadata names no object.
        unsafe {
            self.frame.push(
                read.lent()
                    .with_metadata(EntryMetadata::deferred::<T>(|| None)),
            )
        };
    }
}
