//! [`OptionSlot`], which is also the implementation of [`Slot`](super::Slot).

use std::{fmt, ptr};

use super::Mismatch;
use super::read::PoolFor;
use super::stored::Stored;
use crate::pool::Pooled;
use crate::retained::Retained;
use crate::runtime::hazard::AtomicHandle;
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
    field: AtomicHandle<Stored<T>>,
}

// SAFETY: it owns a `Retained<T>`, so it has the same bounds.
unsafe impl<T: ?Sized + Send + Sync> Send for OptionSlot<T> {}
// SAFETY: a shared slot passes `Retained<T>`s in and out, atomically.
unsafe impl<T: ?Sized + Send + Sync> Sync for OptionSlot<T> {}

impl<T: ?Sized> Unpin for OptionSlot<T> {}

impl<T: ?Sized> OptionSlot<T> {
    const_fn! {
            /// An empty slot.
            #[inline]
            #[must_use]
            pub fn empty() -> Self {
                Self {
    field: AtomicHandle::empty(),
                }
            }
        }

    /// A slot that holds `object`.
    #[inline]
    pub fn new(object: Option<Retained<T>>) -> Self {
        Self {
            field: AtomicHandle::new(object.map(Stored::new)),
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
            let value = pool.destination().read(&self.field)?;
            Some(Pooled::from_value_ptr(value))
        }
    }

    /// Retains the object.
    #[inline]
    pub fn load(&self) -> Option<Retained<T>> {
        // Protecting a box spares it a retain and a release.
        if !Stored::<T>::THIN
            && let Some(guard) = self.field.protect()
        {
            return Some(guard.retain());
        }
        self.field.load().map(Stored::into_retained)
    }

    /// Lends the value to `read`, with no pool. `read` may use this slot, and write to it.
    #[inline]
    pub fn with<R>(&self, read: impl FnOnce(Option<&T>) -> R) -> R {
        let guard = self.field.protect();
        let counted = if guard.is_none() {
            self.load_for_want_of_a_guard()
        } else {
            None
        };
        read(guard.as_deref().or(counted.as_ref()).map(Stored::get))
    }

    /// Counts this time, and sees to it that the next read need not.
    #[inline]
    fn load_for_want_of_a_guard(&self) -> Option<Stored<T>> {
        self.field.peek()?;
        self.field.prepare_to_protect();
        self.field.load()
    }

    /// Stores `new`, and releases what the slot held.
    #[inline]
    pub fn set(&self, new: Option<Retained<T>>) {
        drop(self.field.swap(new.map(Stored::new)));
    }

    /// Stores `new`, and returns what the slot held.
    #[inline]
    pub fn swap(&self, new: Option<Retained<T>>) -> Option<Retained<T>> {
        self.field
            .swap(new.map(Stored::new))
            .map(Stored::into_retained)
    }

    /// Empties the slot, and returns what it held.
    #[inline]
    pub fn take(&self) -> Option<Retained<T>> {
        self.swap(None)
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
        let mut new = new.map(Stored::new);
        loop {
            // The count keeps the address from being reused before the exchange.
            let current = self.field.load();
            if address(current.as_ref().map(Stored::get)) != address(expected) {
                let [current, new] = [current, new].map(|side| side.map(Stored::into_retained));
                return Err(Mismatch { current, new });
            }
            match self.field.compare_exchange(current.as_ref(), new) {
                Ok(old) => return Ok(old.map(Stored::into_retained)),
                Err(unstored) => new = unstored,
            }
        }
    }

    /// Stores what `change` makes of the current value, and returns the object replaced. If
    /// another write comes between, `change` runs again.
    pub fn update(
        &self,
        mut change: impl FnMut(Option<&T>) -> Option<Retained<T>>,
    ) -> Option<Retained<T>> {
        let (Ok(old) | Err(old)) = self.try_update(|value| Some(change(value)));
        old
    }

    /// Like [`update`](Self::update), but `change` may return `None` to leave the slot as it is.
    /// `Some(None)` empties it.
    ///
    /// ```
    /// use autorelease::{OptionSlot, Retained};
    ///
    /// let leader = OptionSlot::<str>::empty();
    /// let elect = |name| leader.try_update(|now| now.is_none().then(|| Some(Retained::from(name))));
    /// assert!(elect("first").is_ok());
    /// assert_eq!(elect("second").unwrap_err().as_deref(), Some("first"));
    /// ```
    ///
    /// # Errors
    ///
    /// If `change` declines. The error is the object that it was shown.
    #[doc(alias = "fetch_update")]
    pub fn try_update(
        &self,
        change: impl FnMut(Option<&T>) -> Option<Option<Retained<T>>>,
    ) -> Result<Option<Retained<T>>, Option<Retained<T>>> {
        self.try_update_into(change)
    }

    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub(super) fn try_update_into<N: Into<Retained<T>>>(
        &self,
        mut change: impl FnMut(Option<&T>) -> Option<Option<N>>,
    ) -> Result<Option<Retained<T>>, Option<Retained<T>>> {
        let mut current = self.load();
        loop {
            let new = match change(current.as_deref()) {
                Some(Some(value)) => Some(value.into()),
                Some(None) => None,
                None => return Err(current),
            };
            match self.compare_and_swap(current.as_deref(), new) {
                Ok(old) => return Ok(old),
                Err(mismatch) => current = mismatch.current,
            }
        }
    }

    /// Ends the slot, and returns what it held.
    #[inline]
    pub fn into_inner(self) -> Option<Retained<T>> {
        self.field.into_inner().map(Stored::into_retained)
    }

    /// Shows `edge` the value's object, alive for the call, if the slot's count is the only way to
    /// it through this slot. Writers wait meanwhile, so `edge` must run no users' code.
    #[cfg(feature = "collect")]
    #[inline]
    pub(crate) fn examine(&self, edge: impl FnMut(crate::runtime::header::HeaderPtr)) {
        (self.field).examine(|stored| stored.sole_edge().into_iter().for_each(edge));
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
