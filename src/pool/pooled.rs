//! [`Pooled`], a borrow of an object that a pool owns.

use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Deref;
use std::ptr::{self, NonNull};

use super::entry::{Entry, fits, note_deferral};
use super::frame::Frame;
use crate::forward::forward_to_value;
use crate::object::Object;
use crate::retained::Retained;

/// An object that a pool keeps alive, borrowed for as long as the pool is.
///
/// It is the size of a `&T`, it is `Copy`, and it touches no count. [`retain`](Self::retain) it
/// to keep the object past the drain.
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
    /// If an `O` fits here, this is a bitwise copy of a handle that stays live for `'pool`.
    /// If not, it starts with the address of one.
    handle: MaybeUninit<NonNull<T>>,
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
    pub(crate) unsafe fn add(frame: &'pool Frame, object: O) -> Self {
        let mut handle = MaybeUninit::<NonNull<T>>::uninit();
        let place = handle.as_mut_ptr();
        let object = frame.make_room_for(object);
        let note = note_deferral(&object);
        // SAFETY: there is room. Each arm writes what the invariant asks for, where it fits, and
        // the entry keeps that handle live until the drain. The rest is the caller's duty.
        unsafe {
            let entry = if fits::<O, NonNull<T>>() {
                place.cast::<O>().copy_from_nonoverlapping(&object, 1);
                Entry::of_object(object)
            } else {
                let (entry, address) = Entry::boxed(object);
                place.cast::<NonNull<O>>().write(address);
                entry
            };
            frame.push(entry.lent().noted(note));
        }
        Self {
            handle,
            borrows: PhantomData,
        }
    }

    #[inline(always)]
    fn with_handle<R>(&self, work: impl FnOnce(&O) -> R) -> R {
        let place = self.handle.as_ptr();
        // SAFETY: the type's invariant. `Object` allows a bitwise copy to be used as a `&O`.
        unsafe {
            if fits::<O, NonNull<T>>() {
                work(&ManuallyDrop::new(place.cast::<O>().read()))
            } else {
                work(place.cast::<NonNull<O>>().read().as_ref())
            }
        }
    }

    /// The value, borrowed from the pool rather than from this handle.
    #[inline(always)]
    pub fn get(this: Self) -> &'pool T {
        let value = this.with_handle(|handle| ptr::from_ref::<T>(handle));
        // SAFETY: `Object` keeps the target at one address while the pool's handle is live.
        unsafe { &*value }
    }

    /// Adds one to the count, and returns a handle that may outlive the pool.
    #[inline]
    #[must_use = "dropping the new handle undoes the retain"]
    pub fn retain(&self) -> O {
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
        // INVARIANT: a `Retained` is a transparent wrapper of this pointer.
        Self {
            handle: MaybeUninit::new(value),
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

/// It retains the object, and does not copy the value.
impl<T: ?Sized> From<Pooled<'_, T>> for Retained<T> {
    #[inline]
    fn from(pooled: Pooled<'_, T>) -> Self {
        pooled.retain()
    }
}

forward_to_value!([T: ?Sized, O: Object<Target = T>] Pooled<'_, T, O>);
