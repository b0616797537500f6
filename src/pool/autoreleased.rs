//! [`Autoreleased`], the handle that `autorelease` returns.

use std::any::type_name;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::panic::Location;

use super::errors::NoPoolError;
use super::frame::{Entry, Ticket, metadata_for};
use super::stack::{self, NodeRef};
use super::warnings;
use crate::forward::forward_to_value;
use crate::object::Object;
use crate::retained::Retained;
use crate::runtime::hooks::{EntryMetadata, Site};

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
    /// The reserved entry that `object` fills when this is dropped. With no pool, both are `NONE`.
    node: NodeRef,
    ticket: Ticket,
    metadata: EntryMetadata,
    target: PhantomData<*const T>,
}

impl<T: ?Sized, O: Object<Target = T> + 'static> Autoreleased<T, O> {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn new(object: O) -> Self {
        if let Some(top) = stack::top_if_it_has_room() {
            // SAFETY: it is the top open node, and was just found to have room.
            return unsafe { Self::in_pool(object, Some(top)) };
        }
        let (object, top) = Self::make_room_or_warn(object, Location::caller());
        // SAFETY: it is the top open node, if there is one, and room has just been made in it.
        unsafe { Self::in_pool(object, top) }
    }

    /// It takes the object, so that the fast path need not be ready to drop it.
    #[cold]
    #[inline(never)]
    fn make_room_or_warn(object: O, site: Site) -> (O, Option<NodeRef>) {
        let top = stack::make_room_on_top();
        if top.is_none() {
            warnings::no_pool(site, type_name::<O>());
        }
        (object, top)
    }

    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub(crate) fn try_new(object: O) -> Result<Self, NoPoolError<O>> {
        match stack::top_if_it_has_room().or_else(stack::make_room_on_top) {
            None => Err(NoPoolError(object)),
            // SAFETY: it is the top open node, and was just found to have room.
            top => Ok(unsafe { Self::in_pool(object, top) }),
        }
    }

    /// # Safety
    ///
    /// The node is open and has room.
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    unsafe fn in_pool(object: O, node: Option<NodeRef>) -> Self {
        let metadata = metadata_for(&object);
        let (node, ticket) = match node {
            // SAFETY: the caller passes an open node that has room.
            Some(node) => (node, unsafe { node.frame().reserve(metadata) }),
            None => (NodeRef::NONE, Ticket::NONE),
        };
        Self {
            object: ManuallyDrop::new(object),
            node,
            ticket,
            metadata,
            target: PhantomData,
        }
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
        // SAFETY: the object is taken once, here, and these are the handle's own parts.
        unsafe {
            let object = ManuallyDrop::take(&mut self.object);
            if self.node.frame().is_current(self.ticket) {
                fill(self.ticket, object, self.metadata);
            } else {
                fill_or_release(self.node, self.ticket, object, self.metadata);
            }
        }
    }
}

/// # Safety
///
/// These are the parts of an `Autoreleased`, and its ticket is current or valid.
#[inline(always)]
unsafe fn fill<O: Object>(ticket: Ticket, object: O, metadata: EntryMetadata) {
    // SAFETY: the frame drains on this thread, at a time that the handle's invariant allows.
    unsafe { ticket.fill(Entry::of_object(object).with_metadata(metadata)) };
}

/// # Safety
///
/// These are the parts of an `Autoreleased`, which is not used again.
#[cold]
#[inline(never)]
unsafe fn fill_or_release<O: Object>(
    node: NodeRef,
    ticket: Ticket,
    object: O,
    metadata: EntryMetadata,
) {
    // SAFETY: the ticket is that frame's and is used once. The node is not used after it may have
    // been freed, and the count that the metadata was told of is `object`'s.
    unsafe {
        if !ticket.is_none() {
            if node.frame().is_valid(ticket) {
                return fill(ticket, object, metadata);
            }
            node.free_if_unused();
        }
        metadata.send(|| None, || drop(object));
    }
}

impl<T: ?Sized, O: Object<Target = T>> Deref for Autoreleased<T, O> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.object
    }
}

/// It retains the object, and does not copy the value. The pool's release is still to come.
impl<T: ?Sized> From<Autoreleased<T>> for Retained<T> {
    #[inline]
    fn from(autoreleased: Autoreleased<T>) -> Self {
        autoreleased.retain()
    }
}

forward_to_value!([T: ?Sized, O: Object<Target = T>] Autoreleased<T, O>);
