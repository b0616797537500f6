//! [`DetachedPool`]: a frame that is on no thread's stack.

use std::panic::Location;

use super::entry;
use super::errors::PoolFullError;
use super::frame::Frame;
use super::methods::pool_methods;
use super::panics::{self, Panic};
use super::pooled::Pooled;
use crate::object::Object;
use crate::reclaimer::RealTime;
use crate::runtime::hooks::Site;

/// A pool that can move between threads, so that a task may own one across `.await`.
///
/// It has [`AutoreleasePool`](crate::AutoreleasePool)'s methods, for objects that are `Send`.
/// It is never on a thread's stack, so `autorelease` never puts anything in it.
///
/// ```
/// use autorelease::DetachedPool;
///
/// let pool = DetachedPool::new();
/// let kept = pool.alloc_str("request 7").retain();
/// std::thread::spawn(move || pool.drain()).join().unwrap();
/// assert_eq!(kept.retain_count(), 1);
/// ```
#[must_use = "a pool drains as soon as it is dropped"]
pub struct DetachedPool {
    /// # Invariants
    ///
    /// Every entry may be released on any thread, and none is a vacancy.
    frame: Frame,
    pub(crate) real_time: RealTime,
}

// SAFETY: by the invariant the entries may go anywhere, and nothing else points at the frame.
unsafe impl Send for DetachedPool {}

impl DetachedPool {
    /// An empty pool. It allocates nothing until it is used.
    #[inline]
    #[track_caller]
    pub fn new() -> Self {
        Self::around(Frame::new(Location::caller()))
    }

    /// Like [`add`](Self::add), but it never allocates. It is meant for a pool from
    /// [`Reclaimer::pool`](crate::Reclaimer::pool).
    ///
    /// It does not compile for a handle that would have to be boxed: one that is wider than a
    /// reference to its target.
    ///
    /// ```compile_fail,E0080
    #[doc = include_str!("../../tests/compile_fail/when_built/wide_handle.rs")]
    /// ```
    ///
    /// # Errors
    ///
    /// If the pool is at its capacity. The error gives the handle back.
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn try_add<O>(&self, object: O) -> Result<Pooled<'_, O::Target, O>, PoolFullError<O>>
    where
        O: Object + Send + 'static,
    {
        const {
            let fits = entry::fits::<O, *const O::Target>();
            assert!(
                fits,
                "this handle is too wide to be added without allocating"
            );
        }
        if self.frame.has_room_for_object() {
            Ok(self.add(object))
        } else {
            Err(PoolFullError(object))
        }
    }

    #[inline]
    fn around(frame: Frame) -> Self {
        Self {
            frame,
            real_time: RealTime::default(),
        }
    }

    /// A pool that takes `capacity` objects, and reads slots, without allocating.
    pub(crate) fn real_time(site: Site, capacity: usize) -> Self {
        Self::around(Frame::with_reserve(site, capacity))
    }

    /// An empty pool whose buffers can stand in for this one's.
    pub(crate) fn spare(&self) -> Self {
        Self::around(self.frame.like())
    }

    #[inline]
    pub(crate) fn swap_entries(&mut self, other: &mut Self) {
        std::mem::swap(&mut self.frame, &mut other.frame);
    }

    /// Like `clear`, but passes every destructor's panic to `report`, which must not unwind.
    pub(crate) fn clear_reporting(&mut self, report: impl FnMut(Panic)) {
        // SAFETY: `&mut self` ends every borrow of the pool.
        unsafe { self.frame.drain_reporting(report) };
        self.frame.reuse();
    }

    #[inline(always)]
    pub(crate) fn frame(&self) -> &Frame {
        &self.frame
    }
}

pool_methods!(DetachedPool, handle: [+ Send], value: [+ Send + Sync]);

impl Drop for DetachedPool {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: everything that the pool lent borrowed it.
        panics::resume(unsafe { self.frame.drain() });
    }
}
