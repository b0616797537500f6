//! [`Autoreleased`], the handle that `autorelease` returns.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::panic::Location;

use super::entry::{Entry, note_deferral};
use super::frame::Ticket;
use super::stack::{self, NodeRef};
use super::warnings;
use crate::forward::forward_to_value;
use crate::object::Object;
use crate::probe::Note;
use crate::retained::Retained;

/// An object whose release waits for a pool to drain.
///
/// The object lives until the pool has drained and this handle has been dropped, whichever is
/// later. So the handle can be returned and stored freely, though not sent to another thread.
///
/// ```
/// use autorelease::{Autoreleased, Object, Retained, with_pool};
///
/// fn greeting(name: &str) -> Autoreleased<String> {
///     Retained::new(format!("hello, {name}")).autorelease()
/// }
///
/// with_pool(|| assert_eq!(*greeting("you"), "hello, you"));
/// ```
pub struct Autoreleased<T: ?Sized, O: Object<Target = T> = Retained<T>> {
    /// # Invariants
    ///
    /// It was made as a `'static` type, and is never written through, so it may be dropped at
    /// any later time whatever lifetime variance has given it since.
    object: ManuallyDrop<O>,
    /// The vacancy that `object` fills when this is dropped.
    place: Option<(NodeRef, Ticket)>,
    note: Note,
    target: PhantomData<*const T>,
}

/// The error of [`Object::try_autorelease`]: the thread has no pool open.
#[derive(thiserror::Error)]
#[error("no autorelease pool is open on this thread")]
pub struct NoPoolError<O>(
    /// The handle that was not autoreleased.
    pub O,
);

impl<O> NoPoolError<O> {
    /// The handle that was not autoreleased.
    pub fn into_inner(self) -> O {
        self.0
    }
}

impl<O> fmt::Debug for NoPoolError<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NoPoolError").finish_non_exhaustive()
    }
}

impl<T: ?Sized, O: Object<Target = T> + 'static> Autoreleased<T, O> {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn new(object: O) -> Self {
        let this = Self::reserving(object);
        if this.place.is_none() {
            warnings::no_pool(Location::caller(), type_name::<O>());
        }
        this
    }

    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub(crate) fn try_new(object: O) -> Result<Self, NoPoolError<O>> {
        let this = Self::reserving(object);
        if this.place.is_some() {
            return Ok(this);
        }
        let mut this = ManuallyDrop::new(this);
        // SAFETY: `this` is not used again, and its count is still held.
        unsafe {
            this.note.send(|| None, || ());
            Err(NoPoolError(ManuallyDrop::take(&mut this.object)))
        }
    }

    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn reserving(object: O) -> Self {
        let note = note_deferral(&object);
        let mut this = Self {
            object: ManuallyDrop::new(object),
            place: None,
            note,
            target: PhantomData,
        };
        this.place = stack::reserve(note);
        this
    }
}

impl<T: ?Sized, O: Object<Target = T>> Autoreleased<T, O> {
    /// Adds one to the count, and returns the handle that holds it.
    #[inline]
    #[must_use = "dropping the new handle undoes the retain"]
    pub fn retain(&self) -> O {
        O::retain(&self.object)
    }

    /// The count now, the pending release included. Other threads may change it at any time.
    #[inline]
    pub fn retain_count(&self) -> usize {
        O::retain_count(&self.object)
    }
}

impl<T: ?Sized, O: Object<Target = T>> Drop for Autoreleased<T, O> {
    #[inline(always)]
    fn drop(&mut self) {
        let note = self.note;
        // SAFETY: the object, the place and the note are used only here. The frame drains on
        // this thread, at a time that the invariant allows.
        unsafe {
            let object = ManuallyDrop::take(&mut self.object);
            let unplaced = match self.place {
                Some(place) => {
                    stack::redeem(place, object, |object| Entry::of_object(object).noted(note))
                }
                None => Some(object),
            };
            if let Some(object) = unplaced {
                note.send(|| None, || drop(object));
            }
        }
    }
}

impl<T: ?Sized, O: Object<Target = T>> Deref for Autoreleased<T, O> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.object
    }
}

forward_to_value!([T: ?Sized, O: Object<Target = T>] Autoreleased<T, O>);
