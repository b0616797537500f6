//! The traits that every handle forwards to its value.

/// Implements formatting, comparison, hashing and borrowing for a type that derefs to `T`.
macro_rules! forward_to_value {
    ([$($generics:tt)*] $handle:ty) => {
        impl<$($generics)*> std::fmt::Debug for $handle where T: std::fmt::Debug {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                T::fmt(self, f)
            }
        }

        impl<$($generics)*> std::fmt::Display for $handle where T: std::fmt::Display {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                T::fmt(self, f)
            }
        }

        impl<$($generics)*> std::fmt::Pointer for $handle {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Pointer::fmt(&std::ptr::from_ref::<T>(self), f)
            }
        }

        #[allow(clippy::partialeq_ne_impl, reason = "`T` may have its own")]
        impl<$($generics)*> PartialEq for $handle where T: PartialEq {
            #[inline]
            fn eq(&self, other: &Self) -> bool {
                T::eq(self, other)
            }
            $crate::forward::forward_to_value!(@compare ne);
        }

        impl<$($generics)*> Eq for $handle where T: Eq {}

        #[allow(clippy::non_canonical_partial_ord_impl, reason = "`T` may not be `Ord`")]
        impl<$($generics)*> PartialOrd for $handle where T: PartialOrd {
            #[inline]
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
                T::partial_cmp(self, other)
            }
            $crate::forward::forward_to_value!(@compare lt le gt ge);
        }

        impl<$($generics)*> Ord for $handle where T: Ord {
            #[inline]
            fn cmp(&self, other: &Self) -> std::cmp::Ordering {
                T::cmp(self, other)
            }
        }

        impl<$($generics)*> std::hash::Hash for $handle where T: std::hash::Hash {
            #[inline]
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                T::hash(self, state);
            }
        }

        impl<$($generics)*> AsRef<T> for $handle {
            #[inline]
            fn as_ref(&self) -> &T {
                self
            }
        }

        impl<$($generics)*> std::borrow::Borrow<T> for $handle {
            #[inline]
            fn borrow(&self) -> &T {
                self
            }
        }

        /// Moving the handle does not move the value.
        impl<$($generics)*> Unpin for $handle {}
    };
    (@compare $($name:ident)*) => {$(
        #[inline]
        fn $name(&self, other: &Self) -> bool {
            T::$name(self, other)
        }
    )*};
}

pub(crate) use forward_to_value;
