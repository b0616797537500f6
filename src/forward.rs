//! The traits that every handle forwards to its value.
#![forbid(unsafe_code)]

/// Implements formatting, comparison, hashing and borrowing for a type that derefs to `T`.
///
/// With `=> Value`, the type derefs to `Value` instead, and gets no `Display`.
macro_rules! forward_to_value {
    ([$($generics:tt)*] $handle:ty) => {
        $crate::forward::forward_to_value!([$($generics)*] $handle => T);

        impl<$($generics)*> std::fmt::Display for $handle where T: std::fmt::Display {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                T::fmt(self, f)
            }
        }
    };
    ([$($generics:tt)*] $handle:ty => $value:ty) => {
        impl<$($generics)*> std::fmt::Debug for $handle where $value: std::fmt::Debug {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                <$value>::fmt(self, f)
            }
        }

        impl<$($generics)*> std::fmt::Pointer for $handle {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Pointer::fmt(&std::ptr::from_ref::<$value>(self), f)
            }
        }

        #[allow(clippy::partialeq_ne_impl, reason = "the value may have its own")]
        impl<$($generics)*> PartialEq for $handle where $value: PartialEq {
            #[inline]
            fn eq(&self, other: &Self) -> bool {
                <$value>::eq(self, other)
            }
            $crate::forward::forward_to_value!(@compare $value, ne);
        }

        impl<$($generics)*> Eq for $handle where $value: Eq {}

        #[allow(clippy::non_canonical_partial_ord_impl, reason = "the value may not be `Ord`")]
        impl<$($generics)*> PartialOrd for $handle where $value: PartialOrd {
            #[inline]
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
                <$value>::partial_cmp(self, other)
            }
            $crate::forward::forward_to_value!(@compare $value, lt le gt ge);
        }

        impl<$($generics)*> Ord for $handle where $value: Ord {
            #[inline]
            fn cmp(&self, other: &Self) -> std::cmp::Ordering {
                <$value>::cmp(self, other)
            }
        }

        impl<$($generics)*> std::hash::Hash for $handle where $value: std::hash::Hash {
            #[inline]
            fn hash<State: std::hash::Hasher>(&self, state: &mut State) {
                <$value>::hash(self, state);
            }
        }

        impl<$($generics)*> AsRef<$value> for $handle {
            #[inline]
            fn as_ref(&self) -> &$value {
                self
            }
        }

        impl<$($generics)*> std::borrow::Borrow<$value> for $handle {
            #[inline]
            fn borrow(&self) -> &$value {
                self
            }
        }

        /// Moving the handle does not move the value.
        impl<$($generics)*> Unpin for $handle {}
    };
    (@compare $value:ty, $($name:ident)*) => {$(
        #[inline]
        fn $name(&self, other: &Self) -> bool {
            <$value>::$name(self, other)
        }
    )*};
}

pub(crate) use forward_to_value;
