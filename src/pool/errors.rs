//! The errors that give a handle back.
#![forbid(unsafe_code)]

use std::fmt;

macro_rules! gives_back {
    ($($(#[$attribute:meta])* $error:ident;)*) => {$(
        #[derive(thiserror::Error)]
        $(#[$attribute])*
        pub struct $error<O>(
            /// The handle that no pool has taken.
            pub O,
        );

        impl<O> $error<O> {
            /// The handle that no pool has taken.
            pub fn into_inner(self) -> O {
                self.0
            }
        }

        impl<O> fmt::Debug for $error<O> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($error)).finish_non_exhaustive()
            }
        }
    )*};
}

gives_back! {
    /// The error of [`try_autorelease`](crate::Object::try_autorelease): the thread has no pool open.
    #[error("no autorelease pool is open on this thread")]
    NoPoolError;

    /// The error of [`try_add`](crate::DetachedPool::try_add): the pool would have to grow.
    #[error("the pool is at its capacity")]
    PoolFullError;
}
