//! The constructors of tracked objects.

use super::entry::{Entry, SharedEntry};
use super::{Trace, local};
use crate::runtime::hooks::Origin;
use crate::{Retained, Weak};

impl<T: Trace> Retained<T> {
    /// Makes an object that any thread's collection may free, should it end up in a garbage
    /// cycle. Outside one it dies at its last release, like any other.
    ///
    /// [`collect`](crate::collect) lists where it differs from a plain object.
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn tracked(value: T) -> Self
    where
        T: Send + Sync,
    {
        let (object, entry) = Entry::new(Origin::here::<T>(), value);
        // SAFETY: `T` is `Send` and `Sync`.
        let entry = unsafe { SharedEntry::new(entry) };
        local::with(|state| state.add_shared(entry, size_of::<T>()));
        object
    }

    /// Like [`tracked`](Self::tracked), for a value that need not be `Send` or `Sync`. Only this
    /// thread's collections look at it, the last of them when the thread ends.
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn tracked_local(value: T) -> Self {
        let (object, entry) = Entry::new(Origin::here::<T>(), value);
        local::with(|state| state.add_local(entry, size_of::<T>()));
        object
    }

    /// Like [`new_cyclic`](Self::new_cyclic), for a [`tracked`](Self::tracked) object.
    ///
    /// ```
    /// use autorelease::{OptionSlot, Retained, Weak, collect, trace_fields};
    ///
    /// struct Node { me: Weak<Node>, next: OptionSlot<Node> }
    /// trace_fields!(Node { next });
    ///
    /// let node = Retained::tracked_cyclic(|me| Node { me: me.clone(), next: OptionSlot::empty() });
    /// node.next.set(node.me.upgrade());
    /// drop(node);
    /// assert_eq!(collect::now().freed, 1);
    /// ```
    #[inline]
    #[doc(alias = "new_cyclic")]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn tracked_cyclic<F: FnOnce(&Weak<T>) -> T>(make: F) -> Self
    where
        T: Send + Sync,
    {
        let (header, entry) = Entry::unborn::<T>(Origin::here::<T>());
        // SAFETY: `T` is `Send` and `Sync`.
        let entry = unsafe { SharedEntry::new(entry) };
        // The entry goes in first, so that the block is freed even if `make` panics.
        local::with(|state| state.add_shared(entry, size_of::<T>()));
        // SAFETY: the block was made for a `T`, with no value and a weak reference to hand over.
        unsafe { Self::init_cyclic(header, make) }
    }

    /// Like [`new_cyclic`](Self::new_cyclic), for a [`tracked_local`](Self::tracked_local) object.
    #[inline]
    #[doc(alias = "new_cyclic")]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn tracked_local_cyclic<F: FnOnce(&Weak<T>) -> T>(make: F) -> Self {
        let (header, entry) = Entry::unborn::<T>(Origin::here::<T>());
        local::with(|state| state.add_local(entry, size_of::<T>()));
        // SAFETY: the block was made for a `T`, with no value and a weak reference to hand over.
        unsafe { Self::init_cyclic(header, make) }
    }
}
