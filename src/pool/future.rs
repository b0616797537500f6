//! A pool for each poll of a future.
#![forbid(unsafe_code)]

use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::pool;
use crate::runtime::hooks::Site;

/// Gives a future's every poll a pool, on any executor.
pub trait PoolFutureExt: Future + Sized {
    /// Runs each poll of this future, and its drop, in a new pool.
    ///
    /// A pool that a poll opens and leaves open stops being a target of `autorelease`, so one
    /// task never collects another's objects. To keep objects across an `.await`, retain them
    /// or use a [`DetachedPool`](crate::DetachedPool).
    ///
    /// ```
    /// use autorelease::{Object, PoolFutureExt, Retained};
    ///
    /// let task = async { Retained::new(7).autorelease().retain() }.pooled();
    /// let runtime = tokio::runtime::Runtime::new().unwrap();
    /// let result = runtime.block_on(runtime.spawn(task)).unwrap();
    /// assert_eq!((*result, result.retain_count()), (7, 1));
    /// ```
    #[inline]
    #[track_caller]
    fn pooled(self) -> PooledFuture<Self> {
        PooledFuture {
            future: Some(self),
            site: Location::caller(),
        }
    }
}

impl<F: Future> PoolFutureExt for F {}

pin_project_lite::pin_project! {
    /// The future that [`PoolFutureExt::pooled`] returns. It is `Send` if `F` is.
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct PooledFuture<F> {
        #[pin]
        future: Option<F>,
        site: Site,
    }

    impl<F> PinnedDrop for PooledFuture<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            pool::isolated(this.site, || this.future.set(None));
        }
    }
}

impl<F: Future> Future for PooledFuture<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let future = this
            .future
            .as_pin_mut()
            .expect("it is there until the drop");
        let result = pool::isolated(this.site, || future.poll(context));
        pool::after_drain::run();
        result
    }
}
