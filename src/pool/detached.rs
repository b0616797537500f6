//! [`DetachedPool`]: a frame that is on no thread's stack.

use std::panic::Location;

use super::alloc::Pool;
use super::errors::PoolFullError;
use super::frame::{Frame, fits};
use super::methods::pool_methods;
use super::panics::{self, Panic};
use super::pooled::Pooled;
use crate::object::Object;
use crate::reclaimer::RealTime;
use crate::runtime::hooks::Site;
use crate::slot::ReadCache;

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
    /// Every entry may be released on any thread, and none is reserved.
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

    /// An empty pool that takes `capacity` objects by [`try_add`](Self::try_add), now and after each
    /// [`clear`](Self::clear).
    ///
    /// ```
    /// use autorelease::{DetachedPool, Retained};
    ///
    /// let pool = DetachedPool::with_capacity(1);
    /// assert!(pool.try_add(Retained::new(1)).is_ok());
    /// assert!(pool.try_add(Retained::new(2)).is_err());
    /// ```
    ///
    /// # Panics
    ///
    /// If its buffer would be larger than `isize::MAX` bytes.
    #[track_caller]
    pub fn with_capacity(capacity: usize) -> Self {
        Self::around(Frame::with_capacity(
            Location::caller(),
            capacity,
            ReadCache::new(),
        ))
    }

    /// Like [`add`](Self::add), but it never allocates. It is meant for a pool from
    /// [`with_capacity`](Self::with_capacity) or [`Reclaimer::pool`](crate::Reclaimer::pool).
    ///
    /// It does not compile for a handle that is wider than a reference to its target.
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
            let fits = fits::<O, *const O::Target>();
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
        let entries = capacity.saturating_add(ReadCache::RESERVED_READS);
        Self::around(Frame::with_capacity(
            site,
            entries,
            ReadCache::with_reserve(entries),
        ))
    }

    /// An empty pool whose buffers can stand in for this one's.
    pub(crate) fn spare(&self) -> Self {
        let (site, entries) = (self.frame.opened_at(), self.frame.initial_capacity());
        let reads = match self.frame.reads().is_reserved() {
            true => ReadCache::with_reserve(entries),
            false => ReadCache::new(),
        };
        Self::around(Frame::with_capacity(site, entries, reads))
    }

    #[inline]
    pub(crate) fn swap_entries(&mut self, other: &mut Self) {
        std::mem::swap(&mut self.frame, &mut other.frame);
    }

    /// Like `clear`, but passes every destructor's panic to `report`, which must not unwind.
    pub(crate) fn clear_reporting(&mut self, report: impl FnMut(Panic)) {
        // SAFETY: `&mut self` ends every borrow of the pool.
        unsafe { self.frame.drain_reporting(report) };
    }

    #[inline]
    fn length(&self) -> usize {
        self.frame.len()
    }

    #[inline(always)]
    fn drain_all(&mut self) -> Option<Panic> {
        // SAFETY: `&mut self` ends every borrow of the pool.
        unsafe { self.frame.drain() }
    }
}

// SAFETY: the pool is not `Sync`, and its frame drains or is swapped only through `&mut self`.
unsafe impl Pool for DetachedPool {
    #[inline(always)]
    fn frame(&self) -> &Frame {
        &self.frame
    }
}

pool_methods!(DetachedPool, handle: [+ Send], value: [+ Send + Sync]);

impl Drop for DetachedPool {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: everything that the pool lent borrowed it, and the frame is only dropped after this.
        panics::resume(unsafe { self.frame.drain_for_good() });
    }
}
