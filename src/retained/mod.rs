//! [`Retained`], the crate's pointer with atomic reference counting, and its relatives.
//!
//! An *object* is a value in a *block* of the heap, with its counts in a *header* just before it.
//! A *handle* points at the value and owns one count. This folder gives those a safe, typed
//! interface; [`runtime::header`](crate::runtime::header) has the counts themselves.
//!
//! ```text
//!                  [ header | value               ]
//! Retained<T> --------------^    one strong count: keeps the value alive
//! Weak<T> ------------------^    one weak count: keeps only the block allocated
//!
//!                  [ header | len | H | T, T, T.. ]
//! ThinRetained<H, T> -------^    one strong count; the length is not in the pointer
//! ```
//!
//! | File | Job |
//! | --- | --- |
//! | this one | Making a sized object, retaining, releasing, and dropping the value |
//! | [`weak`], [`thin`] | The other two handles |
//! | [`slice`](mod@slice), [`header_slice`], [`format`](mod@format), [`fill`] | Making unsized objects |
//! | [`uninit`] | Objects whose value is written later |
//! | [`unique`] | Writing to a value, or taking it, through the only handle |
//! | [`pointers`], [`unsize`] | Changing a handle's type, or making it a raw pointer |
//! | [`convert`], [`traits`] | std's traits, as `Arc` has them |

mod convert;
pub(crate) mod fill;
pub(crate) mod format;
mod header_slice;
mod pointers;
mod slice;
mod thin;
mod traits;
mod uninit;
mod unique;
pub(crate) mod unsize;
mod weak;

use std::alloc::Layout;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::pin::Pin;
use std::ptr::NonNull;

pub use header_slice::HeaderSlice;
pub use thin::ThinRetained;
pub use unique::CopyOnWrite;
pub use weak::Weak;

use crate::object::{Native, Object};
use crate::runtime::header::Counts;
use crate::runtime::header::HeaderPtr;
use crate::runtime::heap::Inlining;
use crate::runtime::hooks::{Origin, Record};
use crate::runtime::stack;

/// An atomically counted pointer that owns one count of its object.
///
/// It has [`Arc`](std::sync::Arc)'s functions under the same names. It allocates faster, has a
/// one-word header, and drops a chain of any length without overflowing the stack. The
/// [guide](crate::guide#replacing-arc) lists the few things that only `Arc` can do.
///
/// ```
/// use autorelease::Retained;
///
/// let first = Retained::new(vec![1, 2, 3]);
/// let second = first.retain();
/// assert_eq!(second.retain_count(), 2);
/// Retained::release(first);
/// assert_eq!(second.retain_count(), 1);
/// ```
#[repr(transparent)]
#[doc(alias = "Arc", alias = "strong")]
pub struct Retained<T: ?Sized> {
    /// # Invariants
    ///
    /// It points at the live value of a block made for that value's layout, may reach the whole
    /// block, and owns one strong count.
    value: NonNull<T>,
    owns: PhantomData<T>,
}

// SAFETY: other handles share the value (`Sync`), and any of them may drop or take it (`Send`).
unsafe impl<T: ?Sized + Send + Sync> Send for Retained<T> {}
// SAFETY: a shared handle can be cloned into an owned one, so the bounds are the same.
unsafe impl<T: ?Sized + Send + Sync> Sync for Retained<T> {}

impl<T> Retained<T> {
    /// Makes an object with a count of 1.
    #[inline(always)]
    #[doc(alias = "alloc", alias = "init")]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn new(value: T) -> Self {
        Self::new_as(Origin::here::<T>(), value)
    }

    #[inline(always)]
    pub(crate) fn new_as(origin: Origin, value: T) -> Self {
        let place =
            HeaderPtr::allocate(origin, Layout::new::<T>(), Counts::for_this_thread(), false)
                .value();
        // SAFETY: the block was made for a `T`, with the one count that the handle takes.
        unsafe {
            place.cast().write(value);
            Self::from_value_ptr(place.cast())
        }
    }

    /// Makes an object whose value never moves again.
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn pin(value: T) -> Pin<Self> {
        // SAFETY: only an unpinned handle can move the value out, and there is none.
        unsafe { Pin::new_unchecked(Self::new(value)) }
    }
}

impl<T: ?Sized> Retained<T> {
    /// Adds one to the count, and returns the handle that owns it. It is the same as `clone`.
    #[inline(always)]
    #[must_use = "dropping the new handle undoes the retain"]
    pub fn retain(&self) -> Self {
        // SAFETY: this handle keeps the object alive, and the new one takes the count added.
        unsafe {
            Self::header(self).retain();
            Self::from_value_ptr(self.value)
        }
    }

    /// The count now. Other threads may change it at any time.
    #[inline]
    #[doc(alias = "retainCount")]
    pub fn retain_count(&self) -> usize {
        Self::strong_and_weak(self).0
    }

    /// Takes one from the count. At zero, the value is dropped before this returns.
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn release(this: Self) {
        Record::released_by_caller(Self::header(&this).record(), || drop(this));
    }

    /// [`retain_count`](Self::retain_count), by `Arc`'s name for it.
    #[inline]
    pub fn strong_count(this: &Self) -> usize {
        this.retain_count()
    }

    /// How many [`Weak`] handles the object has now.
    #[inline]
    pub fn weak_count(this: &Self) -> usize {
        Self::strong_and_weak(this).1
    }

    /// Whether two handles lead to the same object.
    #[inline]
    pub fn ptr_eq(this: &Self, other: &Self) -> bool {
        Self::header(this) == Self::header(other)
    }

    /// # Safety
    ///
    /// `value` meets the type's invariants, and the caller hands over the count.
    #[inline(always)]
    pub(crate) unsafe fn from_value_ptr(value: NonNull<T>) -> Self {
        Self {
            value,
            owns: PhantomData,
        }
    }

    #[inline(always)]
    pub(crate) fn value_ptr(this: &Self) -> NonNull<T> {
        this.value
    }

    /// Ends the object's bias, if it has one.
    #[inline(always)]
    pub(crate) fn into_shared(this: Self) -> Self {
        // SAFETY: the handle owns a strong reference, and was passed by value, so it is not lent.
        unsafe { Self::header(&this).share() };
        this
    }

    /// Hands the count to the caller.
    #[inline(always)]
    pub(crate) fn into_value_ptr(this: Self) -> NonNull<T> {
        ManuallyDrop::new(this).value
    }

    #[inline(always)]
    pub(crate) fn header(this: &Self) -> HeaderPtr {
        // SAFETY: by the invariant it points at the value of an allocated block.
        unsafe { HeaderPtr::of(this.value) }
    }

    #[inline(always)]
    fn strong_and_weak(this: &Self) -> (usize, usize) {
        Self::counts(this).get()
    }

    #[cfg(feature = "biased")]
    pub(crate) fn is_biased_here(this: &Self) -> bool {
        crate::runtime::header::bias::is_owned_here(Self::counts(this))
    }

    /// Whether the object has no other handle, strong or weak.
    #[inline(always)]
    fn is_unique(this: &Self) -> bool {
        Self::counts(this).is_unique()
    }

    #[inline(always)]
    fn counts(this: &Self) -> &Counts {
        // SAFETY: the handle's count keeps the block for as long as it is borrowed.
        unsafe { Self::header(this).counts() }
    }

    /// # Safety
    ///
    /// `value` was a handle's pointer, and the caller has released that handle's count, which was
    /// the object's last strong one.
    #[inline(never)]
    pub(crate) unsafe fn destroy(value: NonNull<T>) {
        // SAFETY: the caller released the last strong count, and exactly one of these runs.
        unsafe {
            if stack::has_room() {
                Self::destroy_nested(value);
            } else {
                Self::destroy_with_room(value);
            }
        }
    }

    /// Kept apart, so that it saves no registers for the outermost drop's bookkeeping.
    ///
    /// # Safety
    ///
    /// `value` was a handle's pointer, and the caller has released that handle's count, which was
    /// the object's last strong one.
    #[inline(never)]
    unsafe fn destroy_nested(value: NonNull<T>) {
        // SAFETY: the caller released the last strong count.
        unsafe { Self::destroy_here(value) };
    }

    /// # Safety
    ///
    /// `value` was a handle's pointer, and the caller has released that handle's count, which was
    /// the object's last strong one.
    #[inline(never)]
    unsafe fn destroy_with_room(value: NonNull<T>) {
        stack::with_room(
            #[inline(always)]
            // SAFETY: the caller released the last strong count, and this closure runs once.
            move || unsafe { Self::destroy_here(value) },
        );
    }

    /// Drops the handle, for a caller that is already inside `stack::with_room`.
    #[inline(always)]
    pub(crate) fn release_with_room(this: Self) {
        let this = ManuallyDrop::new(this);
        // SAFETY: the handle's count keeps the block up to the decrement, and is released once. If
        // it was the last, the value is this thread's to drop.
        unsafe {
            if Self::counts(&this).release() {
                Self::destroy_here(this.value);
            }
        }
    }

    /// # Safety
    ///
    /// `value` was a handle's pointer, and the caller has released that handle's count, which was
    /// the object's last strong one.
    #[inline(always)]
    unsafe fn destroy_here(value: NonNull<T>) {
        /// Deallocates the block if the value's destructor panics.
        struct OnUnwind(NonNull<u8>, Layout);
        impl Drop for OnUnwind {
            #[inline(always)]
            fn drop(&mut self) {
                // SAFETY: the last strong count is gone, the value's drop has ended by unwinding,
                // and the block was made for this layout.
                unsafe { HeaderPtr::of(self.0).deallocate_after_panic(self.1) };
            }
        }
        // SAFETY: being last, the caller owns the value, which is live until dropped here. The
        // header is found afterwards, so that it takes no register meanwhile.
        unsafe {
            let layout = Layout::for_value(value.as_ref());
            let on_unwind = OnUnwind(value.cast(), layout);
            value.drop_in_place();
            mem::forget(on_unwind);
            HeaderPtr::of(value).deallocate(layout, Inlining::Most);
        }
    }

    /// # Safety
    ///
    /// `value` is a handle's pointer, and the value is live.
    #[inline(always)]
    unsafe fn block_of(value: NonNull<T>) -> (HeaderPtr, Layout) {
        // SAFETY: a handle's pointer has a header before it, and the value is live to measure.
        unsafe { (HeaderPtr::of(value), Layout::for_value(value.as_ref())) }
    }
}

impl<T: ?Sized> Drop for Retained<T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the count is this handle's, and the handle is being dropped.
        if !unsafe { Self::counts(self).release() } {
            return;
        }
        // SAFETY: this handle's count was the last strong one, so the value is live and nothing
        // else can reach it.
        unsafe {
            if mem::needs_drop::<T>() {
                Self::destroy(self.value);
            } else {
                let (header, layout) = Self::block_of(self.value);
                header.deallocate(layout, Inlining::Least);
            }
        }
    }
}

impl<T: ?Sized> Clone for Retained<T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        self.retain()
    }
}

impl<T: ?Sized> Deref for Retained<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the handle's count keeps the value live.
        unsafe { self.value.as_ref() }
    }
}

// SAFETY: it is one pointer to a counted block that never moves.
unsafe impl<T: ?Sized> Object for Retained<T> {
    #[inline(always)]
    fn retain(this: &Self) -> Self {
        this.retain()
    }

    #[inline]
    fn retain_count(this: &Self) -> usize {
        this.retain_count()
    }

    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn release(this: Self) {
        Self::release(this);
    }

    const __NATIVE: Option<Native<Self>> = Some(Native {
        into: |this| this,
        from: |this| this,
    });
}
