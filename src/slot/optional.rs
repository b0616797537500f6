//! [`OptionSlot`], which is also the implementation of [`Slot`](super::Slot).

use std::fmt;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::ptr;

use super::Mismatch;
use super::read::{Announcement, PoolFor};
use super::stored::Stored;
use crate::pool::Pooled;
use crate::retained::Retained;
use crate::runtime::hazard::{self, Source};
use crate::runtime::header::HeaderPtr;
use crate::runtime::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::runtime::sync::const_fn;

/// A [`Slot`](crate::Slot) that may be empty.
///
/// ```
/// use autorelease::{AutoreleasePool, OptionSlot, Retained};
///
/// static MOTTO: OptionSlot<str> = OptionSlot::empty();
///
/// MOTTO.set(Some(Retained::from("carpe diem")));
/// let pool = AutoreleasePool::new();
/// let motto = MOTTO.get(&pool).unwrap();
/// drop(MOTTO.take());
/// assert_eq!(&*motto, "carpe diem");
/// ```
pub struct OptionSlot<T: ?Sized> {
    /// # Invariants
    ///
    /// It is null or holds a `Stored<T>`. Whatever leaves it goes through `settled`.
    source: Source,
    /// `*mut T` makes it invariant: it is written through shared references.
    owns: PhantomData<(Retained<T>, *mut T)>,
}

// SAFETY: it owns a `Retained<T>`, so it has the same bounds.
unsafe impl<T: ?Sized + Send + Sync> Send for OptionSlot<T> {}
// SAFETY: a shared slot passes `Retained<T>`s in and out, atomically.
unsafe impl<T: ?Sized + Send + Sync> Sync for OptionSlot<T> {}

impl<T: ?Sized> Unpin for OptionSlot<T> {}

#[inline(always)]
fn word<T: ?Sized>(stored: Option<&Stored<T>>) -> *mut () {
    stored.map_or(ptr::null_mut(), |stored| stored.header().as_ptr())
}

impl<T: ?Sized> OptionSlot<T> {
    const_fn! {
        /// An empty slot.
        #[inline]
        #[must_use]
        pub fn empty() -> Self {
            Self {
                source: Source::new(ptr::null_mut()),
                owns: PhantomData,
            }
        }
    }

    /// A slot that holds `object`.
    #[inline]
    pub fn new(object: Option<Retained<T>>) -> Self {
        let stored = ManuallyDrop::new(object.map(Stored::new));
        Self {
            source: Source::new(word(stored.as_ref())),
            owns: PhantomData,
        }
    }

    /// Borrows the object until `pool` drains. See [`Slot::get`](crate::Slot::get).
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn get<'pool>(&self, pool: &'pool impl PoolFor<T>) -> Option<Pooled<'pool, T>>
    where
        T: 'static,
    {
        // SAFETY: `PoolFor` and `'static` let a `T` be dropped at the drain, and the result
        // borrows the pool until then.
        unsafe {
            let value = pool.destination().read(&self.source)?;
            Some(Pooled::from_value_ptr(value))
        }
    }

    /// Retains the object.
    #[inline]
    pub fn load(&self) -> Option<Retained<T>> {
        // Announcing a box spares it a retain and a release.
        if !Stored::<T>::THIN
            && let Some(announcement) = self.announce()
        {
            return Some(announcement.retain());
        }
        self.load_stored().map(Stored::into_retained)
    }

    #[inline(always)]
    fn load_stored(&self) -> Option<Stored<T>> {
        // SAFETY: `load` added a count to what the slot held.
        hazard::load(&self.source).map(|head| unsafe { Stored::from_slot(head) })
    }

    /// `None` if the slot is empty, or if this read has to count.
    #[inline(always)]
    fn announce(&self) -> Option<Announcement<T>> {
        let seen = hazard::peek(&self.source)?;
        // SAFETY: the type's invariant, and this thread's bucket.
        unsafe { Announcement::new(&self.source, hazard::bucket(seen)?, seen) }
    }

    /// Lends the value to `read`, with no pool. `read` may use this slot, and write to it.
    #[inline]
    pub fn with<R>(&self, read: impl FnOnce(Option<&T>) -> R) -> R {
        let (announcement, counted) = match self.announce() {
            None => (None, self.load_stored()),
            announcement => (announcement, None),
        };
        let announced = announcement.as_ref().map(Announcement::get);
        read(announced.or(counted.as_ref().map(Stored::get)))
    }

    /// Stores `new`, and releases what the slot held.
    #[inline]
    pub fn set(&self, new: Option<Retained<T>>) {
        drop(self.swap_stored(new));
    }

    /// Stores `new`, and returns what the slot held.
    #[inline]
    pub fn swap(&self, new: Option<Retained<T>>) -> Option<Retained<T>> {
        self.swap_stored(new).map(Stored::into_retained)
    }

    /// Empties the slot, and returns what it held.
    #[inline]
    pub fn take(&self) -> Option<Retained<T>> {
        self.swap(None)
    }

    #[inline(always)]
    fn swap_stored(&self, new: Option<Retained<T>>) -> Option<Stored<T>> {
        let new = ManuallyDrop::new(new.map(Stored::new));
        // Releases the object to `peek`, and pairs with the announcement as `settle` needs.
        let old = self.source.swap(word(new.as_ref()), SeqCst);
        // SAFETY: it has just left the slot.
        unsafe { self.settled(old) }
    }

    /// Stores `new` if the slot holds the very object `expected`, and returns what it held.
    ///
    /// # Errors
    ///
    /// If it holds something else. The error has that, and `new`.
    pub fn compare_and_swap(
        &self,
        expected: Option<&T>,
        new: Option<Retained<T>>,
    ) -> Result<Option<Retained<T>>, Mismatch<Option<Retained<T>>>> {
        let address = |value: Option<&T>| value.map(|value| ptr::from_ref(value).cast::<()>());
        let new = new.map(Stored::new);
        loop {
            // The count keeps the address from being reused before the exchange.
            let current = self.load_stored();
            if address(current.as_ref().map(Stored::get)) != address(expected) {
                let [current, new] = [current, new].map(|side| side.map(Stored::into_retained));
                return Err(Mismatch { current, new });
            }
            let (from, to) = (word(current.as_ref()), word(new.as_ref()));
            // As in `swap_stored`.
            if let Ok(old) = self.source.compare_exchange(from, to, SeqCst, Relaxed) {
                mem::forget(new);
                // SAFETY: it has just left the slot.
                return Ok(unsafe { self.settled(old) }.map(Stored::into_retained));
            }
        }
    }

    /// Stores what `change` makes of the current value, and returns the object replaced. If
    /// another write comes between, `change` runs again.
    pub fn update(
        &self,
        change: impl FnMut(Option<&T>) -> Option<Retained<T>>,
    ) -> Option<Retained<T>> {
        self.update_into(change)
    }

    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub(super) fn update_into<N: Into<Retained<T>>>(
        &self,
        mut change: impl FnMut(Option<&T>) -> Option<N>,
    ) -> Option<Retained<T>> {
        let mut current = self.load();
        loop {
            #[allow(
                clippy::manual_map,
                reason = "`map` would hide the user's line from reports"
            )]
            let new = match change(current.as_deref()) {
                Some(value) => Some(value.into()),
                None => None,
            };
            match self.compare_and_swap(current.as_deref(), new) {
                Ok(old) => return old,
                Err(mismatch) => current = mismatch.current,
            }
        }
    }

    /// Ends the slot, and returns what it held.
    #[inline]
    pub fn into_inner(self) -> Option<Retained<T>> {
        let this = ManuallyDrop::new(self);
        // SAFETY: the slot is never used again, so its object leaves it here.
        unsafe { this.settled(this.source.load(Relaxed)) }.map(Stored::into_retained)
    }

    /// Shows `edge` the value's object if the slot's count is the only way to it through this
    /// slot. The result, if any, is a count that the caller must drop.
    #[cfg(feature = "collect")]
    pub(crate) fn examine(
        &self,
        hold: &hazard::Hold,
        edge: &mut dyn FnMut(HeaderPtr),
    ) -> Option<impl Sized + use<T>> {
        // SAFETY: `examine` keeps the `Stored<T>` object live during the look, and returns one
        // only with a count.
        unsafe {
            let paid = hold.examine(&self.source, |stored| {
                if Stored::<T>::THIN || stored.counts().is_unique() {
                    edge(HeaderPtr::of(Stored::<T>::value(stored)));
                }
            });
            paid.map(|head| Stored::<T>::from_head(head))
        }
    }

    /// Takes over the slot's count, once its uncounted readers have counts of their own.
    ///
    /// # Safety
    ///
    /// The caller has just taken `old` out of this slot.
    #[inline(always)]
    unsafe fn settled(&self, old: *mut ()) -> Option<Stored<T>> {
        if old.is_null() {
            return None;
        }
        // SAFETY: by the invariant it is a `Stored<T>`, whose count is now the caller's.
        unsafe {
            let head = HeaderPtr::from_ptr(old);
            hazard::settle(&self.source, head);
            Some(Stored::from_slot(head))
        }
    }
}

impl<T: ?Sized> Drop for OptionSlot<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the slot is never used again, so its object leaves it here.
        drop(unsafe { self.settled(self.source.load(Relaxed)) });
    }
}

impl<T: ?Sized> Default for OptionSlot<T> {
    #[inline]
    fn default() -> Self {
        Self::empty()
    }
}

impl<T: ?Sized> From<Option<Retained<T>>> for OptionSlot<T> {
    #[inline]
    fn from(object: Option<Retained<T>>) -> Self {
        Self::new(object)
    }
}

impl<T: ?Sized> From<Retained<T>> for OptionSlot<T> {
    #[inline]
    fn from(object: Retained<T>) -> Self {
        Self::new(Some(object))
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for OptionSlot<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with(|value| f.debug_tuple("OptionSlot").field(&value).finish())
    }
}
