//! archery's pointer kind, by which a collection is generic over its counted pointer.

use std::fmt;
use std::ptr::{self, NonNull};

use archery::SharedPointerKind;

use crate::Retained;

/// The pointer kind that puts [`Retained`] under persistent collections such as rpds's.
///
/// ```
/// use autorelease::RetainedK;
///
/// let empty = rpds::List::<u32, RetainedK>::new_with_ptr_kind();
/// let one = empty.push_front(1);
/// assert_eq!((empty.len(), one.first()), (0, Some(&1)));
/// ```
#[repr(transparent)]
pub struct RetainedK {
    /// # Invariants
    ///
    /// It is the pointer of a `Retained<T>`, for the `T` that it was made with, and owns its count.
    value: NonNull<()>,
}

// SAFETY: every use of the value is an unsafe call, and `SharedPointer`, which makes those
// calls, is `Send` and `Sync` only where `T` is both.
unsafe impl Send for RetainedK {}
// SAFETY: no safe method reaches the value or its counts through a shared reference.
unsafe impl Sync for RetainedK {}

impl RetainedK {
    #[inline(always)]
    fn erase<T>(handle: Retained<T>) -> Self {
        let value = Retained::into_value_ptr(handle).cast();
        Self { value }
    }

    /// # Safety
    ///
    /// It was made with this `T`.
    #[inline(always)]
    unsafe fn handle<T>(&self) -> &Retained<T> {
        // SAFETY: both types are transparent wrappers of that pointer.
        unsafe { &*ptr::from_ref(self).cast() }
    }

    /// # Safety
    ///
    /// It was made with this `T`.
    #[inline(always)]
    unsafe fn handle_mut<T>(&mut self) -> &mut Retained<T> {
        // SAFETY: both types are transparent wrappers of that pointer.
        unsafe { &mut *ptr::from_mut(self).cast() }
    }
}

// SAFETY: the value is written, moved or dropped only by the methods that say they do so.
unsafe impl SharedPointerKind for RetainedK {
    #[inline(always)]
    fn new<T>(value: T) -> Self {
        Self::erase(Retained::new(value))
    }

    #[inline(always)]
    fn from_box<T>(value: Box<T>) -> Self {
        Self::erase::<T>(Retained::from(value))
    }

    #[inline(always)]
    unsafe fn as_ptr<T>(&self) -> *const T {
        self.value.as_ptr().cast()
    }

    #[inline(always)]
    unsafe fn deref<T>(&self) -> &T {
        // SAFETY: the trait's callers pass the `T` that it was made with.
        unsafe { self.handle::<T>() }
    }

    #[inline(always)]
    unsafe fn try_unwrap<T>(self) -> Result<T, Self> {
        // SAFETY: the trait's callers pass the `T` that it was made with. `self` has no destructor,
        // so its count moves to the handle.
        let handle = unsafe { Retained::from_value_ptr(self.value.cast::<T>()) };
        Retained::try_unwrap(handle).map_err(Self::erase)
    }

    #[inline(always)]
    unsafe fn get_mut<T>(&mut self) -> Option<&mut T> {
        // SAFETY: the trait's callers pass the `T` that it was made with.
        Retained::get_mut(unsafe { self.handle_mut() })
    }

    #[inline(always)]
    unsafe fn make_mut<T: Clone>(&mut self) -> &mut T {
        // SAFETY: the trait's callers pass the `T` that it was made with.
        Retained::make_mut(unsafe { self.handle_mut() })
    }

    #[inline(always)]
    unsafe fn strong_count<T>(&self) -> usize {
        // SAFETY: the trait's callers pass the `T` that it was made with.
        unsafe { self.handle::<T>() }.retain_count()
    }

    #[inline(always)]
    unsafe fn clone<T>(&self) -> Self {
        // SAFETY: the trait's callers pass the `T` that it was made with.
        Self::erase(unsafe { self.handle::<T>() }.retain())
    }

    #[inline(always)]
    unsafe fn drop<T>(&mut self) {
        // SAFETY: the trait's callers pass the `T` that it was made with, and do not use it again.
        unsafe { ptr::drop_in_place(self.handle_mut::<T>()) };
    }
}

impl fmt::Debug for RetainedK {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("RetainedK")
    }
}
