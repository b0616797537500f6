//! [`ThinRetained`]: a [`Retained`] of a [`HeaderSlice`], without the length in the pointer.
//!
//! Each operation widens the pointer and calls `Retained`'s, so counting and dropping are written
//! once.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;

use super::{HeaderSlice, Retained};
use crate::forward::forward_to_value;
use crate::object::{Native, Object};

/// A one-word handle to a header and a slice in one object.
///
/// The slice's length is stored in the object, so a tree's node takes one allocation and one word
/// in its parent. Otherwise it behaves as a `Retained<HeaderSlice<H, T>>`. `From` converts either
/// way without touching the count; use the wide form for a [`Weak`](crate::Weak) or a
/// [`Slot`](crate::Slot). It cannot be tracked, so the cycle collector does not look inside it.
///
/// ```
/// use autorelease::ThinRetained;
///
/// #[derive(Clone)]
/// struct Node(ThinRetained<&'static str, Node>);
///
/// let leaf = Node(ThinRetained::new("1", []));
/// let sum = Node(ThinRetained::new("+", [leaf.clone(), leaf]));
/// assert_eq!(*sum.0.header(), "+");
/// assert_eq!(sum.0.items()[1].0.retain_count(), 2);
/// assert_eq!(size_of::<Option<Node>>(), size_of::<usize>());
/// ```
#[repr(transparent)]
#[doc(alias = "ThinArc")]
pub struct ThinRetained<H, T> {
    /// # Invariants
    ///
    /// It is the pointer of a `Retained<HeaderSlice<H, T>>` without its length, and this handle
    /// owns that one's count.
    start: NonNull<usize>,
    owns: PhantomData<Retained<HeaderSlice<H, T>>>,
}

// SAFETY: it stands for a `Retained<HeaderSlice<H, T>>`, which is `Send` under these bounds.
unsafe impl<H: Send + Sync, T: Send + Sync> Send for ThinRetained<H, T> {}
// SAFETY: it stands for a `Retained<HeaderSlice<H, T>>`, which is `Sync` under these bounds.
unsafe impl<H: Send + Sync, T: Send + Sync> Sync for ThinRetained<H, T> {}

impl<H, T> ThinRetained<H, T> {
    /// Makes an object with a count of 1.
    ///
    /// An iterator that knows its length fills the object directly. Any other, or one that is
    /// wrong about its length, goes through a `Vec` and gives the same result.
    ///
    /// # Panics
    ///
    /// If the object would be larger than `isize::MAX` bytes.
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn new(header: H, items: impl IntoIterator<Item = T>) -> Self {
        HeaderSlice::collect(header, items.into_iter()).into()
    }

    /// Makes an object with a copy of `items`. For a token's text, it is faster than
    /// [`ThinRetained::new`].
    ///
    /// ```
    /// let token = autorelease::ThinRetained::from_slice("keyword", b"fn");
    /// assert_eq!(token.items(), b"fn");
    /// ```
    ///
    /// # Panics
    ///
    /// If the object would be larger than `isize::MAX` bytes.
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn from_slice(header: H, items: &[T]) -> Self
    where
        T: Copy,
    {
        // SAFETY: `T` is `Copy`.
        unsafe { HeaderSlice::from_bytes_of(header, items) }.into()
    }

    /// The header.
    #[inline(always)]
    pub fn header(&self) -> &H {
        &self.header
    }

    /// The items.
    #[inline(always)]
    pub fn items(&self) -> &[T] {
        &self.items
    }

    /// Adds one to the count, and returns the handle that owns it. It is the same as `clone`.
    #[inline(always)]
    #[must_use = "dropping the new handle undoes the retain"]
    pub fn retain(&self) -> Self {
        self.with_wide(Retained::retain).into()
    }

    /// The count now. Other threads may change it at any time.
    #[inline]
    pub fn retain_count(&self) -> usize {
        self.with_wide(Retained::retain_count)
    }

    /// Takes one from the count. At zero, the value is dropped before this returns.
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn release(this: Self) {
        Retained::release(this.into_wide());
    }

    /// Whether two handles lead to the same object.
    #[inline]
    pub fn ptr_eq(this: &Self, other: &Self) -> bool {
        this.start == other.start
    }

    /// [`retain_count`](Self::retain_count), by `Arc`'s name for it.
    #[inline]
    pub fn strong_count(this: &Self) -> usize {
        this.retain_count()
    }

    /// The object's address, in one word. It is valid while the object is alive.
    #[inline]
    pub fn as_ptr(this: &Self) -> *const () {
        this.start.as_ptr().cast()
    }

    /// Turns the handle into a one-word pointer, which keeps the handle's count.
    #[inline]
    #[must_use = "losing the pointer leaks the object"]
    pub fn into_raw(this: Self) -> *const () {
        Self::as_ptr(&ManuallyDrop::new(this))
    }

    /// Makes a handle that takes over one count of the object behind a pointer.
    ///
    /// To borrow the object instead, put the result in a `ManuallyDrop`:
    ///
    /// ```
    /// use autorelease::ThinRetained;
    /// use std::mem::ManuallyDrop;
    ///
    /// let pointer = ThinRetained::into_raw(ThinRetained::new('+', [1, 2]));
    /// // SAFETY: the pointer has one count. The first handle only borrows it, and the second takes it.
    /// unsafe {
    ///     let borrowed = ManuallyDrop::new(ThinRetained::<char, i32>::from_raw(pointer));
    ///     assert_eq!(borrowed.items(), [1, 2]);
    ///     assert_eq!(ThinRetained::<char, i32>::from_raw(pointer).retain_count(), 1);
    /// }
    /// ```
    ///
    /// # Safety
    ///
    /// `pointer` came from [`into_raw`](Self::into_raw) or [`as_ptr`](Self::as_ptr) with the same `H`
    /// and `T`, not from a reference to the value, and the object is alive. If the result is dropped,
    /// the caller gives up one count.
    #[inline]
    pub unsafe fn from_raw(pointer: *const ()) -> Self {
        Self {
            // SAFETY: it was a handle's pointer, so it is not null.
            start: unsafe { NonNull::new_unchecked(pointer.cast_mut().cast()) },
            owns: PhantomData,
        }
    }

    /// Lends the value for writing, if the object has no other handle, strong or weak.
    ///
    /// ```
    /// use autorelease::ThinRetained;
    ///
    /// let mut row = ThinRetained::new("unsorted", [3, 1, 2]);
    /// let value = ThinRetained::get_mut(&mut row).unwrap();
    /// value.items.sort();
    /// value.header = "sorted";
    /// assert_eq!(row.items(), [1, 2, 3]);
    /// ```
    #[inline]
    pub fn get_mut(this: &mut Self) -> Option<&mut HeaderSlice<H, T>> {
        let is_unique = this.with_wide(Retained::is_unique);
        // SAFETY: no other handle exists, and none can be made while this one is borrowed.
        is_unique.then(|| unsafe { this.value_ptr().as_mut() })
    }

    /// Lends the value for writing, copying it first if the object has other handles.
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn make_mut(this: &mut Self) -> &mut HeaderSlice<H, T>
    where
        H: Clone,
        T: Clone,
    {
        if Self::get_mut(this).is_none() {
            *this = Self::new(this.header.clone(), this.items.iter().cloned());
        }
        // SAFETY: the handle was unique or is new, and no other can be made while it is borrowed.
        unsafe { this.value_ptr().as_mut() }
    }

    #[inline(always)]
    fn value_ptr(&self) -> NonNull<HeaderSlice<H, T>> {
        // SAFETY: by the invariant it points at a `HeaderSlice`, which this count keeps alive.
        unsafe { HeaderSlice::at(self.start) }
    }

    #[inline(always)]
    fn with_wide<R>(&self, work: impl FnOnce(&Retained<HeaderSlice<H, T>>) -> R) -> R {
        // SAFETY: the wide handle borrows this one's count: it is only lent, and never dropped.
        work(&ManuallyDrop::new(unsafe {
            Retained::from_value_ptr(self.value_ptr())
        }))
    }

    #[inline(always)]
    fn into_wide(self) -> Retained<HeaderSlice<H, T>> {
        // SAFETY: this handle is forgotten, so the wide one takes over its count.
        unsafe { Retained::from_value_ptr(ManuallyDrop::new(self).value_ptr()) }
    }
}

impl<H, T> From<Retained<HeaderSlice<H, T>>> for ThinRetained<H, T> {
    #[inline(always)]
    fn from(wide: Retained<HeaderSlice<H, T>>) -> Self {
        Self {
            start: Retained::into_value_ptr(wide).cast(),
            owns: PhantomData,
        }
    }
}

impl<H, T> From<ThinRetained<H, T>> for Retained<HeaderSlice<H, T>> {
    #[inline(always)]
    fn from(thin: ThinRetained<H, T>) -> Self {
        thin.into_wide()
    }
}

impl<H, T> Drop for ThinRetained<H, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: this handle is not used again, so the wide one takes over its count.
        drop(unsafe { Retained::from_value_ptr(self.value_ptr()) });
    }
}

impl<H, T> Clone for ThinRetained<H, T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        self.retain()
    }
}

impl<H: Default, T> Default for ThinRetained<H, T> {
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn default() -> Self {
        Self::new(H::default(), [])
    }
}

impl<H, T> Deref for ThinRetained<H, T> {
    type Target = HeaderSlice<H, T>;

    #[inline(always)]
    fn deref(&self) -> &HeaderSlice<H, T> {
        // SAFETY: the handle's count keeps the value alive for as long as it is borrowed.
        unsafe { self.value_ptr().as_ref() }
    }
}

forward_to_value!([H, T] ThinRetained<H, T> => HeaderSlice<H, T>);

// SAFETY: it is one pointer that owns one count of a block that never moves.
unsafe impl<H, T> Object for ThinRetained<H, T> {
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
        into: Retained::from,
        from: Self::from,
    });
}
