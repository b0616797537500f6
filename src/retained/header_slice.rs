//! [`HeaderSlice`], the value of a [`ThinRetained`](super::ThinRetained), and how one is made.

use std::alloc::Layout;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use super::fill::{claimed_len, fill};
use super::{CopyOnWrite, Retained};
use crate::runtime::bytes::copy_bytes;
use crate::runtime::header::{self, Counts, HeaderPtr};
use crate::runtime::hooks::Origin;

/// A header and a slice in one value. [`ThinRetained::new`](crate::ThinRetained::new) makes one.
///
/// It compares and hashes as the pair `(header, items)` does.
#[repr(C)]
pub struct HeaderSlice<H, T> {
    /// # Invariants
    ///
    /// It equals `items.len()`. Safe code cannot change either: the value is unsized, so it
    /// cannot be assigned or swapped.
    len: usize,
    /// The part that every object of this type has one of.
    pub header: H,
    /// The part whose length is chosen when the object is made.
    pub items: [T],
}

/// A `HeaderSlice<H, T>` with only its length written. `repr(C)` gives the two one layout.
type Room<H, T> = HeaderSlice<MaybeUninit<H>, MaybeUninit<T>>;

impl<H, T> HeaderSlice<H, T> {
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

    /// The wide pointer to the value that starts at `start`.
    ///
    /// # Safety
    ///
    /// `start` points at a `HeaderSlice` whose `len` is written.
    #[inline(always)]
    pub(super) unsafe fn at(start: NonNull<usize>) -> NonNull<Self> {
        // SAFETY: `len` is the first field, and the caller says that it is written. The cast
        // keeps the address, which is not null, and makes `len` the length of `items`.
        unsafe {
            let wide = ptr::slice_from_raw_parts_mut(start.as_ptr(), start.read());
            NonNull::new_unchecked(wide as *mut Self)
        }
    }

    /// What [`Layout::for_value`] gives for a value with `len` items.
    #[inline(always)]
    fn layout(len: usize) -> Option<Layout> {
        let (fixed, _) = Layout::new::<usize>().extend(Layout::new::<H>()).ok()?;
        let (whole, _) = fixed.extend(Layout::array::<T>(len).ok()?).ok()?;
        Some(whole.pad_to_align())
    }

    #[inline(always)]
    fn allocate(origin: Origin, len: usize) -> Retained<Room<H, T>> {
        let Some(layout) = Self::layout(len) else {
            header::too_large()
        };
        let start = HeaderPtr::allocate(origin, layout, Counts::for_this_thread(), false)
            .value()
            .cast();
        // SAFETY: the block is new, has the layout of a `Room` of `len` items, and has the one
        // count that the handle takes. `len` is the only field that needs a value.
        unsafe {
            start.write(len);
            Retained::from_value_ptr(Room::at(start))
        }
    }

    /// Makes an object, directly if `items` is right about its length.
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub(super) fn collect(header: H, items: impl Iterator<Item = T>) -> Retained<Self> {
        let Some(len) = claimed_len(&items) else {
            return Self::from_vec(header, Vec::from_iter(items));
        };
        let mut room = Self::allocate(Origin::here::<Self>(), len);
        // SAFETY: the object is new, so no other handle can read it.
        match fill(unsafe { &mut room.value.as_mut().items }, items) {
            // SAFETY: `room` is still unique, and `fill` wrote every item.
            Ok(()) => unsafe { Self::finish(room, header) },
            Err(all) => Self::from_vec(header, all),
        }
    }

    #[inline(never)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn from_vec(header: H, mut items: Vec<T>) -> Retained<Self> {
        // SAFETY: the vector forgets the items once they have moved.
        unsafe {
            let object = Self::from_bytes_of(header, &items);
            items.set_len(0);
            object
        }
    }

    /// # Safety
    ///
    /// Unless `T` is `Copy`, the caller gives the items up when this returns.
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub(super) unsafe fn from_bytes_of(header: H, items: &[T]) -> Retained<Self> {
        let mut room = Self::allocate(Origin::here::<Self>(), items.len());
        // SAFETY: the object is new and so unique, with a place for each item.
        unsafe {
            let places = NonNull::from(&mut room.value.as_mut().items);
            copy_bytes(
                NonNull::from(items).cast(),
                places.cast(),
                size_of_val(items),
            );
            Self::finish(room, header)
        }
    }

    /// # Safety
    ///
    /// `room` is the object's only handle, and every item is initialized.
    #[inline(always)]
    unsafe fn finish(mut room: Retained<Room<H, T>>, header: H) -> Retained<Self> {
        // SAFETY: no other handle can read the value. With the header written, every field is
        // initialized, and the two types have one layout.
        unsafe {
            room.value.as_mut().header.write(header);
            Retained::cast(room, |room| room as *mut Self)
        }
    }

    #[inline(always)]
    fn parts(&self) -> (&H, &[T]) {
        (&self.header, &self.items)
    }
}

impl<H: Clone, T: Clone> CopyOnWrite for HeaderSlice<H, T> {
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn to_retained(value: &Self) -> Retained<Self> {
        Self::collect(value.header.clone(), value.items.iter().cloned())
    }
}

impl<H: fmt::Debug, T: fmt::Debug> fmt::Debug for HeaderSlice<H, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HeaderSlice")
            .field("header", &self.header)
            .field("items", &&self.items)
            .finish()
    }
}

impl<H: PartialEq, T: PartialEq> PartialEq for HeaderSlice<H, T> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.parts() == other.parts()
    }
}

impl<H: Eq, T: Eq> Eq for HeaderSlice<H, T> {}

impl<H: PartialOrd, T: PartialOrd> PartialOrd for HeaderSlice<H, T> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.parts().partial_cmp(&other.parts())
    }
}

impl<H: Ord, T: Ord> Ord for HeaderSlice<H, T> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.parts().cmp(&other.parts())
    }
}

impl<H: Hash, T: Hash> Hash for HeaderSlice<H, T> {
    #[inline]
    fn hash<State: Hasher>(&self, state: &mut State) {
        self.parts().hash(state);
    }
}
