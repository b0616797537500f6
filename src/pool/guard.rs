//! [`AutoreleasePool`] and [`with_pool`]: a frame on this thread's stack.

use std::panic::Location;

use super::alloc::Pool;
use super::frame::Frame;
use super::methods::pool_methods;
use super::panics::Panic;
use super::stack::{self, NodeRef};
use crate::runtime::hooks::Site;

/// Runs `work` in a new pool, drains the pool, and returns what `work` did.
///
/// ```
/// use autorelease::{Object, Retained, with_pool};
///
/// let kept = with_pool(|| {
///     let name = Retained::new(String::from("a")).autorelease();
///     name.retain()
/// });
/// assert_eq!(kept.retain_count(), 1);
/// ```
#[inline(always)]
#[track_caller]
#[doc(alias = "autoreleasepool")]
pub fn with_pool<R>(work: impl FnOnce() -> R) -> R {
    AutoreleasePool::scope(|_| work())
}

/// An open pool on this thread. Dropping it drains it.
///
/// While it is the newest open pool, [`autorelease`](crate::Object::autorelease) puts objects in
/// it. Pools may close in any order, and a drain touches its own pool alone.
///
/// ```
/// use autorelease::AutoreleasePool;
///
/// let mut pool = AutoreleasePool::new();
/// for row in 0..3 {
///     let label = pool.alloc_fmt(format_args!("row {row}"));
///     assert!(label.starts_with("row"));
///     pool.clear();
/// }
/// ```
#[must_use = "a pool drains as soon as it is dropped"]
#[doc(alias = "NSAutoreleasePool")]
pub struct AutoreleasePool {
    /// Open until the guard is dropped.
    node: NodeRef,
}

impl AutoreleasePool {
    /// Opens a pool on top of this thread's stack.
    #[inline(always)]
    #[track_caller]
    pub fn new() -> Self {
        Self::open_at(Location::caller())
    }

    #[inline(always)]
    fn open_at(site: Site) -> Self {
        Self {
            node: stack::open(site),
        }
    }

    /// Like [`with_pool`], and lends the pool to `work`.
    ///
    /// ```
    /// use autorelease::AutoreleasePool;
    ///
    /// let longest = AutoreleasePool::scope(|pool| {
    ///     let words = ["a", "pool"].map(|word| pool.alloc_str(word));
    ///     words.iter().max_by_key(|word| word.len()).unwrap().retain()
    /// });
    /// assert_eq!(&*longest, "pool");
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn scope<R>(work: impl FnOnce(&Self) -> R) -> R {
        Self::scope_at(Location::caller(), work)
    }

    #[inline(always)]
    pub(crate) fn scope_at<R>(site: Site, work: impl FnOnce(&Self) -> R) -> R {
        let pool = Self::open_at(site);
        let result = work(&pool);
        pool.drain();
        result
    }

    #[inline]
    fn length(&self) -> usize {
        self.frame().len()
    }

    #[inline(always)]
    fn drain_all(&mut self) -> Option<Panic> {
        // SAFETY: `&mut self` ends every borrow of the pool.
        unsafe { self.frame().drain() }
    }
}

// SAFETY: the guard is not `Sync`, and only `drain_all` and its drop drain its frame.
unsafe impl Pool for AutoreleasePool {
    #[inline(always)]
    fn frame(&self) -> &Frame {
        self.node.frame()
    }
}

pool_methods!(AutoreleasePool, handle: [], value: []);

impl Drop for AutoreleasePool {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the guard opened the node, and everything that it lent borrowed the guard.
        unsafe { stack::close(self.node, false) };
    }
}

/// Runs `work` in a new pool. The pools that it leaves open leave the stack when it ends.
#[inline(always)]
pub(crate) fn isolated<R>(site: Site, work: impl FnOnce() -> R) -> R {
    struct Isolated(NodeRef);
    impl Drop for Isolated {
        #[inline(always)]
        fn drop(&mut self) {
            // SAFETY: the guard opened the node, and lent nothing.
            unsafe { stack::close(self.0, true) };
        }
    }
    let pool = Isolated(stack::open(site));
    let result = work();
    drop(pool);
    result
}
