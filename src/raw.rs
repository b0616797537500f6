//! Counting by hand, for code at an FFI boundary.
//!
//! These take the pointer from [`Retained::into_raw`], which comes with one count. They cost
//! what the safe calls cost. With the `diagnostics` feature they panic on an over-release, and
//! with zombies on, on a dead object.
//!
//! ```
//! use autorelease::{Retained, raw, with_pool};
//!
//! let object = Retained::into_raw(Retained::new(7));
//! // SAFETY: each release is matched by the creation or a retain.
//! unsafe {
//!     raw::retain(object);
//!     with_pool(|| drop(raw::autorelease(object)));
//!     assert_eq!(raw::retain_count(object), 1);
//!     raw::release(object);
//! }
//! ```

use std::mem::ManuallyDrop;

use crate::runtime::hooks::Manual;
use crate::{Autoreleased, Object, Retained};

/// Adds one to the count.
///
/// # Safety
///
/// `object` came from [`Retained::into_raw`] and is alive. If `T` is not `Send` and `Sync`, this
/// is the thread that its other handles are on.
#[inline]
#[cfg_attr(feature = "diagnostics", track_caller)]
pub unsafe fn retain<T: ?Sized>(object: *const T) {
    // SAFETY: `object` came from `into_raw` and is alive, and this thread may own a handle to it.
    unsafe { Retained::increment_strong_count(object) };
}

/// Takes one from the count. At zero, the value is dropped before this returns.
///
/// # Safety
///
/// As for [`retain`], and the caller gives up one count.
#[inline]
#[cfg_attr(feature = "diagnostics", track_caller)]
pub unsafe fn release<T: ?Sized>(object: *const T) {
    // SAFETY: `object` came from `into_raw`, and the caller gives up a count that this thread may
    // release.
    unsafe { Retained::decrement_strong_count(object) };
}

/// Puts off one release until the thread's newest open pool drains.
///
/// The result may be ignored. With no pool open, though, dropping it sends the release.
///
/// # Safety
///
/// As for [`release`].
#[inline]
#[track_caller]
pub unsafe fn autorelease<T: ?Sized + 'static>(object: *const T) -> Autoreleased<T> {
    // SAFETY: `object` came from `into_raw`, and the caller gives up a count.
    unsafe { Retained::from_raw_for(Manual::Autorelease, object) }.autorelease()
}

/// The count now.
///
/// # Safety
///
/// As for [`retain`].
#[inline]
#[cfg_attr(feature = "diagnostics", track_caller)]
pub unsafe fn retain_count<T: ?Sized>(object: *const T) -> usize {
    // SAFETY: the handle is only borrowed from the caller: it is never dropped.
    ManuallyDrop::new(unsafe { Retained::from_raw_for(Manual::RetainCount, object) }).retain_count()
}
