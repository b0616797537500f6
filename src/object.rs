//! The [`Object`] trait, and std's counted pointers as objects.

use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use crate::pool::{Autoreleased, NoPoolError};
use crate::retained::Retained;

/// A handle to something with a retain count.
///
/// It is implemented for [`Retained`], [`Arc`] and [`Rc`]. Implement it for a
/// foreign counted type, such as a COM or GLib object, and that type works in pools too.
///
/// `retain`, `release` and `retain_count` are associated functions, because methods would hide
/// the value's own: `semaphore.release()` on an `Arc<Semaphore>` would drop the handle.
///
/// ```
/// use autorelease::{Object, with_pool};
/// use std::sync::Arc;
///
/// let shared = Arc::new("config");
/// with_pool(|| {
///     Object::retain(&shared).autorelease();
///     assert_eq!(Object::retain_count(&shared), 2);
/// });
/// assert_eq!(Object::retain_count(&shared), 1);
/// ```
///
/// # Safety
///
/// - A handle holds one count, and dropping it is one release.
/// - The target stays valid, at one address, until the handle is dropped, however the handle
///   moves. So the target is not inside the handle.
/// - A bitwise copy of a live handle works as a `&Self`. So the handle's own bytes hold no
///   `Cell` or the like, and no `Box` or `&mut`.
pub unsafe trait Object: Deref + Sized {
    /// Adds one to the count, and returns the handle that holds it.
    #[must_use = "dropping the new handle undoes the retain"]
    fn retain(this: &Self) -> Self;

    /// The count now. Other threads may change it at any time.
    #[doc(alias = "retainCount")]
    fn retain_count(this: &Self) -> usize;

    /// Takes one from the count, now. It is the same as dropping the handle.
    #[inline]
    fn release(this: Self) {
        drop(this);
    }

    /// Puts off this handle's release until the thread's newest open pool drains.
    ///
    /// The count stays as it is. With no pool open, the returned handle sends the release when
    /// it is dropped, and a warning is logged once for each call site and thread.
    #[inline(always)]
    #[track_caller]
    fn autorelease(self) -> Autoreleased<Self::Target, Self>
    where
        Self: 'static,
    {
        Autoreleased::new(self)
    }

    /// Like [`autorelease`](Object::autorelease), but insists on a pool.
    ///
    /// # Errors
    ///
    /// If this thread has no pool open. The error gives the handle back.
    #[inline]
    #[track_caller]
    fn try_autorelease(self) -> Result<Autoreleased<Self::Target, Self>, NoPoolError<Self>>
    where
        Self: 'static,
    {
        Autoreleased::try_new(self)
    }

    /// Set for the crate's own handles. Other crates cannot name its type, so they cannot set it.
    #[doc(hidden)]
    const __NATIVE: Option<Native<Self>> = None;
}

/// Says that a handle is a [`Retained`] in another form, so that pools can treat it as one.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Native<O: Deref> {
    pub(crate) into: fn(O) -> Retained<O::Target>,
    pub(crate) from: fn(Retained<O::Target>) -> O,
}

macro_rules! std_object {
    ($($pointer:ident),*) => {$(
        // SAFETY: it is one pointer to a counted allocation that never moves.
        unsafe impl<T: ?Sized> Object for $pointer<T> {
            #[inline]
            fn retain(this: &Self) -> Self {
                Self::clone(this)
            }

            #[inline]
            fn retain_count(this: &Self) -> usize {
                Self::strong_count(this)
            }
        }
    )*};
}

std_object!(Arc, Rc);
