//! A queue of boxes that neither allocates nor waits: a Treiber stack that is emptied all at once.
//!
//! Nothing is ever popped singly from the shared stack, so it has no ABA problem.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::{mem, ptr};

use crate::runtime::sync::atomic::AtomicPtr;
use crate::runtime::sync::atomic::Ordering::{Acquire, Relaxed, Release};

struct Node<T> {
    value: T,
    /// It means something only while the node is in a list.
    next: *mut Node<T>,
}

/// A boxed value, with the link that it needs to be sent.
pub(crate) struct Parcel<T>(Box<Node<T>>);

/// Parcels that any thread may send and any thread may take.
///
/// # Invariants
///
/// It owns a list of boxes, which runs from the newest to null.
pub(crate) struct Mailbox<T> {
    newest: AtomicPtr<Node<T>>,
    owns: PhantomData<Parcel<T>>,
}

/// The parcels taken from a mailbox, oldest first.
///
/// # Invariants
///
/// It owns a list of boxes, which ends in null.
pub(crate) struct Parcels<T>(*mut Node<T>);

// SAFETY: it owns a `T`, and never follows its link.
unsafe impl<T: Send> Send for Parcel<T> {}
// SAFETY: it owns its `T`s.
unsafe impl<T: Send> Send for Parcels<T> {}
// SAFETY: a shared mailbox moves `T`s between threads, atomically, and never lends one.
unsafe impl<T: Send> Sync for Mailbox<T> {}

impl<T> Parcel<T> {
    pub(crate) fn new(value: T) -> Self {
        let next = ptr::null_mut();
        Self(Box::new(Node { value, next }))
    }
}

impl<T> Deref for Parcel<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T> DerefMut for Parcel<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0.value
    }
}

impl<T> Mailbox<T> {
    pub(crate) fn new() -> Self {
        Self {
            newest: AtomicPtr::new(ptr::null_mut()),
            owns: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn send(&self, parcel: Parcel<T>) {
        let node = Box::into_raw(parcel.0);
        // Releases the parcel to the swap in `take_all`.
        self.newest.update(Release, Relaxed, |newest| {
            // SAFETY: the box is this thread's alone until the update succeeds.
            unsafe { (*node).next = newest };
            node
        });
    }

    #[inline]
    pub(crate) fn take_all(&self) -> Parcels<T> {
        // Acquires from the update in every `send`.
        let mut newer = self.newest.swap(ptr::null_mut(), Acquire);
        let mut reversed = Parcels::default();
        while !newer.is_null() {
            // SAFETY: by the invariant it is a box, and the swap has made the whole list ours.
            let older = unsafe { mem::replace(&mut (*newer).next, reversed.0) };
            reversed.0 = mem::replace(&mut newer, older);
        }
        reversed
    }
}

impl<T> Drop for Mailbox<T> {
    fn drop(&mut self) {
        drop(self.take_all());
    }
}

impl<T> Default for Parcels<T> {
    fn default() -> Self {
        Self(ptr::null_mut())
    }
}

impl<T> Iterator for Parcels<T> {
    type Item = Parcel<T>;

    #[inline]
    fn next(&mut self) -> Option<Parcel<T>> {
        // SAFETY: by the invariant it is a box, and the list lets go of it below.
        let node = (!self.0.is_null()).then(|| unsafe { Box::from_raw(self.0) })?;
        self.0 = node.next;
        Some(Parcel(node))
    }
}

impl<T> Drop for Parcels<T> {
    fn drop(&mut self) {
        self.for_each(drop);
    }
}
