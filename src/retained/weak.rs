//! [`Weak`], and the ways to get one.

use std::alloc::Layout;
use std::fmt;
use std::mem::{self, ManuallyDrop};
use std::num::NonZero;
use std::ptr::{self, NonNull};

use super::Retained;
use crate::runtime::header::HeaderPtr;
use crate::runtime::hooks::Origin;

/// A handle that does not keep its object alive. Once the count has been zero, it never upgrades.
///
/// ```
/// use autorelease::Retained;
///
/// let strong = Retained::new("parent");
/// let weak = Retained::downgrade(&strong);
/// assert_eq!(weak.upgrade().as_deref(), Some(&"parent"));
/// drop(strong);
/// assert!(weak.upgrade().is_none());
/// ```
#[repr(transparent)]
pub struct Weak<T: ?Sized> {
    /// # Invariants
    ///
    /// Its address is [`NOWHERE`], or it is a `Retained`'s pointer and owns one weak count.
    value: NonNull<T>,
}

/// No value has this address, as values are aligned.
const NOWHERE: NonZero<usize> = NonZero::<usize>::MAX;

// SAFETY: it upgrades to a `Retained`, so it has the same bounds.
unsafe impl<T: ?Sized + Send + Sync> Send for Weak<T> {}
// SAFETY: a shared `Weak` upgrades to an owned `Retained`, which these bounds make `Send`.
unsafe impl<T: ?Sized + Send + Sync> Sync for Weak<T> {}

impl<T> Retained<T> {
    /// Makes an object that contains weak handles to itself. They upgrade once `make` has returned.
    ///
    /// ```
    /// use autorelease::{Retained, Weak};
    ///
    /// struct Node(Weak<Node>);
    /// let node = Retained::new_cyclic(|me| Node(me.clone()));
    /// assert!(Retained::ptr_eq(&node, &node.0.upgrade().unwrap()));
    /// ```
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn new_cyclic<F: FnOnce(&Weak<T>) -> T>(make: F) -> Self {
        let header = HeaderPtr::allocate_unborn(Origin::here::<T>(), Layout::new::<T>());
        // SAFETY: the block was made for a `T`, with no value and a weak count to hand over.
        unsafe { Self::init_cyclic(header, make) }
    }

    /// # Safety
    ///
    /// The block was made for a `T` and has no value yet. The caller hands over a weak count.
    #[inline(always)]
    pub(crate) unsafe fn init_cyclic(header: HeaderPtr, make: impl FnOnce(&Weak<T>) -> T) -> Self {
        // INVARIANT: it takes the caller's weak count.
        let weak = Weak {
            value: header.value().cast(),
        };
        let value = make(&weak);
        let place = ManuallyDrop::new(weak).value;
        // SAFETY: no handle reads the value while the strong count is zero, and the weak count
        // becomes the one that the strong handles share.
        unsafe {
            place.write(value);
            header.counts().bring_to_life();
            Self::from_value_ptr(place)
        }
    }
}

impl<T: ?Sized> Retained<T> {
    /// Makes a weak handle to this object.
    #[inline]
    #[must_use]
    pub fn downgrade(this: &Self) -> Weak<T> {
        // SAFETY: this handle's count outlasts the call. The new handle owns the weak count added.
        unsafe { Self::counts(this).retain_weak() };
        Weak { value: this.value }
    }
}

impl<T> Weak<T> {
    /// A weak handle to nothing. It does not allocate, and never upgrades.
    #[inline]
    #[must_use]
    pub const fn new() -> Self {
        Self {
            value: NonNull::without_provenance(NOWHERE),
        }
    }
}

impl<T: ?Sized> Weak<T> {
    /// Retains the object if it is still alive.
    #[inline]
    #[must_use]
    pub fn upgrade(&self) -> Option<Retained<T>> {
        // SAFETY: this handle's weak count keeps the block allocated, and the new handle takes the
        // strong count just added.
        unsafe {
            self.header()?
                .upgrade()
                .then(|| Retained::from_value_ptr(self.value))
        }
    }

    /// How many strong handles the object has now.
    #[inline]
    pub fn strong_count(&self) -> usize {
        self.strong_and_weak().0
    }

    /// How many weak handles the object has now, or 0 if it is dead.
    #[inline]
    pub fn weak_count(&self) -> usize {
        self.strong_and_weak().1
    }

    /// Whether both lead to the same object, or both came from [`Weak::new`].
    #[inline]
    pub fn ptr_eq(&self, other: &Self) -> bool {
        ptr::addr_eq(self.as_ptr(), other.as_ptr())
    }

    /// The address of the value. It may be read only while the object is alive.
    #[inline]
    pub fn as_ptr(&self) -> *const T {
        self.value.as_ptr()
    }

    /// Turns the handle into a pointer, for [`Weak::from_raw`] to take back.
    #[inline]
    #[must_use = "losing the pointer leaks the object's memory"]
    pub fn into_raw(self) -> *const T {
        let pointer = self.as_ptr();
        mem::forget(self);
        pointer
    }

    /// Takes back a handle from [`Weak::into_raw`].
    ///
    /// # Safety
    ///
    /// `pointer` came from `into_raw`, perhaps unsized or cast to a type of the same size and
    /// alignment, and it is taken back only once.
    #[inline]
    pub unsafe fn from_raw(pointer: *const T) -> Self {
        // SAFETY: it was a `Weak`'s pointer, so it is not null.
        let value = unsafe { NonNull::new_unchecked(pointer.cast_mut()) };
        Self { value }
    }

    #[inline]
    fn header(&self) -> Option<HeaderPtr> {
        // SAFETY: by the invariant, any other address is that of a block's value.
        (self.value.addr() != NOWHERE).then(|| unsafe { HeaderPtr::of(self.value) })
    }

    #[inline]
    fn strong_and_weak(&self) -> (usize, usize) {
        // SAFETY: the weak count keeps the block for as long as the handle is borrowed.
        self.header()
            .map_or((0, 0), |header| unsafe { header.counts() }.get())
    }
}

impl<T: ?Sized> Clone for Weak<T> {
    #[inline]
    fn clone(&self) -> Self {
        if let Some(header) = self.header() {
            // SAFETY: this handle's weak count keeps the block allocated.
            unsafe { header.counts().retain_weak() };
        }
        Self { value: self.value }
    }
}

impl<T: ?Sized> Drop for Weak<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(header) = self.header() {
            // SAFETY: the handle owns a weak count, and is not used again.
            unsafe { header.release_weak() };
        }
    }
}

impl<T> Default for Weak<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: ?Sized> fmt::Debug for Weak<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(Weak)")
    }
}
