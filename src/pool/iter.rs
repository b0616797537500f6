//! A pool for each step of a loop.
#![forbid(unsafe_code)]

use std::convert::Infallible;
use std::panic::Location;

use crate::AutoreleasePool;

/// Runs a loop's body in pools, so that its temporaries do not pile up.
///
/// Over a channel's `iter()`, with `every` at 1, it is an event loop: each event's temporaries
/// die before the wait for the next.
///
/// ```
/// use autorelease::PoolIteratorExt;
///
/// let mut bytes = 0;
/// (0..10_000).for_each_pooled(100, |pool, row| {
///     bytes += pool.alloc_fmt(format_args!("{row}")).len();
///     assert!(pool.len() <= 100);
/// });
/// assert_eq!(bytes, 38_890);
/// ```
pub trait PoolIteratorExt: Iterator + Sized {
    /// Calls `body` for each item, with a new pool for each `every` items. The iterator's own
    /// `next` runs in the pool too.
    ///
    /// # Panics
    ///
    /// If `every` is 0.
    #[inline]
    #[track_caller]
    fn for_each_pooled(mut self, every: usize, mut body: impl FnMut(&AutoreleasePool, Self::Item)) {
        let Ok(()) = self.try_for_each_pooled(every, |pool, item| {
            body(pool, item);
            Ok::<(), Infallible>(())
        });
    }

    /// Like [`for_each_pooled`](Self::for_each_pooled), but stops at the first error.
    ///
    /// # Errors
    ///
    /// That error, once the pool has drained. The remaining items stay in the iterator.
    ///
    /// # Panics
    ///
    /// If `every` is 0.
    #[inline]
    #[track_caller]
    fn try_for_each_pooled<E>(
        &mut self,
        every: usize,
        mut body: impl FnMut(&AutoreleasePool, Self::Item) -> Result<(), E>,
    ) -> Result<(), E> {
        assert!(
            every != 0,
            "`every` is how many items share a pool, so it must be at least 1"
        );
        let site = Location::caller();
        loop {
            let end = AutoreleasePool::scope_at(site, |pool| {
                (0..every).find_map(|_| match self.next() {
                    Some(item) => body(pool, item).err().map(Err),
                    None => Some(Ok(())),
                })
            });
            if let Some(result) = end {
                return result;
            }
        }
    }
}

impl<I: Iterator> PoolIteratorExt for I {}
