//! [`Slot`], an [`OptionSlot`] that is never empty.

#![forbid(unsafe_code)]

use std::fmt;

use super::{Mismatch, OptionSlot, PoolFor};
use crate::pool::Pooled;
use crate::retained::Retained;

/// A strong field that threads read and replace at once: Objective-C's atomic property.
///
/// Readers and writers never wait for each other, and no destructor runs under a lock. `T` may
/// be a trait object, a `str` or a slice.
///
/// ```
/// use autorelease::{AutoreleasePool, Retained, Slot};
///
/// let limit = Slot::new(Retained::new(10));
/// AutoreleasePool::scope(|pool| {
///     let before = limit.get(pool);
///     limit.set(Retained::new(20));
///     assert_eq!((*before, *limit.get(pool)), (10, 20));
/// });
/// ```
#[doc(alias = "ArcSwap", alias = "atomic")]
pub struct Slot<T: ?Sized>(pub(crate) OptionSlot<T>);

#[inline(always)]
fn filled<V>(content: Option<V>) -> V {
    content.expect("a Slot is never empty")
}

impl<T: ?Sized> Slot<T> {
    /// A slot that holds `object`.
    #[inline]
    pub fn new(object: Retained<T>) -> Self {
        Self(OptionSlot::new(Some(object)))
    }

    /// Borrows the object until `pool` drains, whatever writers do meanwhile.
    ///
    /// As a rule it touches no count, so readers on different threads share nothing that they
    /// write. Reading the slot again in one pool adds no entry, unless it has been written.
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn get<'pool>(&self, pool: &'pool impl PoolFor<T>) -> Pooled<'pool, T>
    where
        T: 'static,
    {
        filled(self.0.get(pool))
    }

    /// Retains the object. This is the form to hold across an `.await`.
    #[inline]
    pub fn load(&self) -> Retained<T> {
        filled(self.0.load())
    }

    /// Lends the value to `read`, with no pool. `read` may use this slot, and write to it.
    #[inline]
    pub fn with<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        self.0.with(|value| read(filled(value)))
    }

    /// Stores `new`, and releases what the slot held.
    #[inline]
    pub fn set(&self, new: Retained<T>) {
        self.0.set(Some(new));
    }

    /// Stores `new`, and returns what the slot held.
    #[inline]
    pub fn swap(&self, new: Retained<T>) -> Retained<T> {
        filled(self.0.swap(Some(new)))
    }

    /// Stores `new` if the slot holds the very object `expected`, and returns what it held.
    ///
    /// # Errors
    ///
    /// If it holds something else. The error has that, and `new`.
    pub fn compare_and_swap(
        &self,
        expected: &T,
        new: Retained<T>,
    ) -> Result<Retained<T>, Mismatch<Retained<T>>> {
        match self.0.compare_and_swap(Some(expected), Some(new)) {
            Ok(old) => Ok(filled(old)),
            Err(Mismatch { current, new }) => Err(Mismatch {
                current: filled(current),
                new: filled(new),
            }),
        }
    }

    /// Stores what `change` makes of the current value, and returns the object replaced. If
    /// another write comes between, `change` runs again.
    ///
    /// ```
    /// use autorelease::{Retained, Slot};
    ///
    /// let hits = Slot::new(Retained::new(0));
    /// hits.update(|hits| hits + 1);
    /// assert_eq!(*hits.load(), 1);
    /// ```
    #[doc(alias = "rcu")]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn update<N: Into<Retained<T>>>(&self, mut change: impl FnMut(&T) -> N) -> Retained<T> {
        let (Ok(old) | Err(old)) = self.try_update(|value| Some(change(value)));
        old
    }

    /// Like [`update`](Self::update), but `change` may return `None` to leave the slot as it is.
    ///
    /// ```
    /// use autorelease::{Retained, Slot};
    ///
    /// let seats = Slot::new(Retained::new(1_u32));
    /// let book = || seats.try_update(|seats| seats.checked_sub(1));
    /// assert_eq!(*book().unwrap(), 1);
    /// assert_eq!(*book().unwrap_err(), 0);
    /// ```
    ///
    /// # Errors
    ///
    /// If `change` declines. The error is the object that it was shown.
    #[doc(alias = "fetch_update")]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn try_update<N: Into<Retained<T>>>(
        &self,
        mut change: impl FnMut(&T) -> Option<N>,
    ) -> Result<Retained<T>, Retained<T>> {
        let outcome = self
            .0
            .try_update_into(|value| change(filled(value)).map(Some));
        outcome.map(filled).map_err(filled)
    }

    /// Ends the slot, and returns what it held.
    #[inline]
    pub fn into_inner(self) -> Retained<T> {
        filled(self.0.into_inner())
    }
}

impl<T: ?Sized> Default for Slot<T>
where
    Retained<T>: Default,
{
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn default() -> Self {
        Self::new(Retained::default())
    }
}

impl<T: ?Sized> From<Retained<T>> for Slot<T> {
    #[inline]
    fn from(object: Retained<T>) -> Self {
        Self::new(object)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Slot<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with(|value| f.debug_tuple("Slot").field(&value).finish())
    }
}
