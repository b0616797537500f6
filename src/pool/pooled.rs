//! [`Pooled`], a borrow of an object that a pool owns.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::{self, NonNull};

use super::frame::{Entry, Frame, metadata_for};
use crate::forward::forward_to_value;
use crate::object::Object;
use crate::retained::Retained;
use crate::runtime::bytes::with_metadata_of;
use crate::runtime::header::HeaderPtr;

/// An object that a pool keeps alive, borrowed for as long as the pool is.
///
/// It is the size of a `&T`, in an `Option` too. It is `Copy`, and it touches no count.
/// [`retain`](Self::retain) it to keep the object past the drain.
///
/// ```
/// use autorelease::AutoreleasePool;
///
/// let pool = AutoreleasePool::new();
/// let point = pool.alloc([1, 2]);
/// let kept = point.retain();
/// pool.drain(); // `point` cannot be used after this line
/// assert_eq!((*kept, kept.retain_count()), ([1, 2], 1));
/// ```
pub struct Pooled<'pool, T: ?Sized, O = Retained<T>> {
    /// # Invariants
    ///
    /// For one of the crate's own objects, it is the pointer of a `Retained<T>` that stays alive for
    /// `'pool`. A foreign handle's bits may be anything, zero included. So for one of those it is the
    /// address of the pool's `O`, which stays there for `'pool`.
    pointer: NonNull<T>,
    borrows: PhantomData<(&'pool (), *const O)>,
}

// SAFETY: it is a shared borrow of an `O` (`Sync`) and its target, and it can make an `O` on the
// other thread that outlives the pool's (`Send`).
unsafe impl<T: ?Sized + Sync, O: Send + Sync> Send for Pooled<'_, T, O> {}
// SAFETY: it is `Copy`, so sharing it is sending it.
unsafe impl<T: ?Sized + Sync, O: Send + Sync> Sync for Pooled<'_, T, O> {}

impl<'pool, T: ?Sized, O: Object<Target = T>> Pooled<'pool, T, O> {
    /// Hands `object` to `frame`.
    ///
    /// # Safety
    ///
    /// The frame is not drained during `'pool`. Dropping `object` is sound whenever, and on
    /// whichever thread, it is drained.
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub(super) unsafe fn add(frame: &Frame, object: O) -> Self {
        // A foreign `deref` is users' code, so it runs before room is made.
        let target = NonNull::from(&*object);
        let object = frame.make_room_for(object);
        let metadata = metadata_for(&object);
        // SAFETY: room has just been made. The entry keeps the object alive, and stays where it is,
        // until the drain.
        let pointer = unsafe {
            let entry = |entry: Entry| entry.lent().with_metadata(metadata);
            if let Some(native) = O::__NATIVE {
                let object = (native.into)(object);
                let pointer = Retained::value_ptr(&object);
                frame.push(entry(Entry::of_object(object)));
                pointer
            } else {
                let place = frame.push(entry(Entry::of_value(object)));
                with_metadata_of(Entry::value_at::<O>(place).cast(), target)
            }
        };
        Self {
            pointer,
            borrows: PhantomData,
        }
    }

    #[inline(always)]
    fn with_handle<R>(&self, work: impl FnOnce(&O) -> R) -> R {
        // SAFETY: the type's invariant. The handle that is made here is never dropped.
        unsafe {
            match O::__NATIVE {
                Some(native) => work(&ManuallyDrop::new((native.from)(Retained::from_value_ptr(
                    self.pointer,
                )))),
                None => work(self.pointer.cast::<O>().as_ref()),
            }
        }
    }

    /// The value, borrowed from the pool rather than from this handle.
    #[inline(always)]
    pub fn get(this: Self) -> &'pool T {
        let value = match O::__NATIVE {
            Some(_) => this.pointer.as_ptr(),
            None => this.with_handle(|handle| ptr::from_ref::<T>(handle)),
        };
        // SAFETY: `Object` keeps the target at one address while the pool's handle is live.
        unsafe { &*value }
    }

    /// Adds one to the count, and returns a handle that may outlive the pool.
    #[inline]
    #[must_use = "dropping the new handle undoes the retain"]
    pub fn retain(&self) -> O {
        if O::__NATIVE.is_some() {
            let layout = std::alloc::Layout::for_value::<T>(self);
            // SAFETY: by the invariant it is a live object, with this layout.
            unsafe { HeaderPtr::of(self.pointer).note_escape(layout) };
        }
        self.with_handle(O::retain)
    }

    /// The count now. Other threads may change it at any time.
    #[inline]
    pub fn retain_count(&self) -> usize {
        self.with_handle(O::retain_count)
    }
}

impl<T: ?Sized> Pooled<'_, T> {
    /// # Safety
    ///
    /// `value` is a `Retained`'s pointer, and the object lives for as long as the result.
    #[inline(always)]
    pub(crate) unsafe fn from_value_ptr(value: NonNull<T>) -> Self {
        Self {
            pointer: value,
            borrows: PhantomData,
        }
    }
}

impl<T: ?Sized, O> Clone for Pooled<'_, T, O> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized, O> Copy for Pooled<'_, T, O> {}

impl<T: ?Sized, O: Object<Target = T>> Deref for Pooled<'_, T, O> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        Pooled::get(*self)
    }
}

impl<'pool, T: 'pool> IntoIterator for Pooled<'pool, [T]> {
    type Item = &'pool T;
    type IntoIter = std::slice::Iter<'pool, T>;

    /// ```
    /// let pool = autorelease::AutoreleasePool::new();
    /// assert_eq!(pool.alloc_iter(1..=3).into_iter().sum::<i32>(), 6);
    /// ```
    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        Pooled::get(self).iter()
    }
}

/// It retains the object, and does not copy the value.
impl<T: ?Sized> From<Pooled<'_, T>> for Retained<T> {
    #[inline]
    fn from(pooled: Pooled<'_, T>) -> Self {
        pooled.retain()
    }
}

forward_to_value!([T: ?Sized, O: Object<Target = T>] Pooled<'_, T, O>);
