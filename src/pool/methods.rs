//! The methods that every kind of pool has.

/// Implements them for a type with a `frame` method, which drains only through `&mut self` or
/// `self`. `handle` and `value` are the bounds that let a release run wherever that may be.
macro_rules! pool_methods {
    ($pool:ident, handle: [$($handle:tt)*], value: [$($value:tt)*]) => {
        impl $pool {
            /// Hands a count to this pool, even if a newer one is open, and borrows the object.
            #[inline(always)]
            #[doc(alias = "addObject")]
            #[cfg_attr(feature = "diagnostics", track_caller)]
            pub fn add<O>(&self, object: O) -> $crate::Pooled<'_, O::Target, O>
            where
                O: $crate::Object + 'static $($handle)*,
            {
                // SAFETY: the result borrows the pool, and the bounds allow any later drop.
                unsafe { $crate::Pooled::add(self.frame(), object) }
            }

            /// Makes an object that this pool owns.
            #[inline(always)]
            #[cfg_attr(feature = "diagnostics", track_caller)]
            pub fn alloc<T: 'static $($value)*>(&self, value: T) -> $crate::Pooled<'_, T> {
                self.add($crate::Retained::new(value))
            }

            /// Like [`alloc`](Self::alloc), for a value that has no destructor and so may borrow.
            #[inline(always)]
            #[cfg_attr(feature = "diagnostics", track_caller)]
            pub fn alloc_copy<T: Copy $($value)*>(&self, value: T) -> $crate::Pooled<'_, T> {
                // SAFETY: the result borrows the pool, and the release never uses the value.
                unsafe { $crate::Pooled::add(self.frame(), $crate::Retained::new(value)) }
            }

            /// Copies a slice into one object that this pool owns.
            #[inline(always)]
            #[cfg_attr(feature = "diagnostics", track_caller)]
            pub fn alloc_slice_copy<T>(&self, elements: &[T]) -> $crate::Pooled<'_, [T]>
            where
                T: Copy $($value)*,
            {
                // SAFETY: the result borrows the pool, and the release never uses the elements.
                unsafe { $crate::Pooled::add(self.frame(), $crate::Retained::copy_of(elements)) }
            }

            /// Copies a string into one object that this pool owns.
            #[inline(always)]
            #[cfg_attr(feature = "diagnostics", track_caller)]
            pub fn alloc_str(&self, text: &str) -> $crate::Pooled<'_, str> {
                self.add($crate::Retained::<str>::from(text))
            }

            /// Formats [`format_args!`] into one object that this pool owns.
            #[inline]
            #[doc(alias = "stringWithFormat")]
            #[cfg_attr(feature = "diagnostics", track_caller)]
            pub fn alloc_fmt(&self, arguments: std::fmt::Arguments<'_>) -> $crate::Pooled<'_, str> {
                self.add($crate::Retained::format(arguments))
            }

            /// How many entries the pool has.
            #[inline]
            pub fn len(&self) -> usize {
                self.frame().len()
            }

            /// Whether the pool has no entries.
            #[inline]
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// Sends every release, newest first, and leaves the pool open.
            ///
            /// # Panics
            ///
            /// With the first panic of a destructor, once all the rest have run.
            #[inline]
            pub fn clear(&mut self) {
                // SAFETY: `&mut self` ends every borrow of the pool.
                let panic = unsafe { self.frame().drain() };
                self.frame().reuse();
                $crate::pool::panics::resume(panic);
            }

            /// Sends every release, newest first, and closes the pool. With the `collect` feature
            /// it then collects cycles if that is due, which dropping the pool does not.
            ///
            /// # Panics
            ///
            /// With the first panic of a destructor, once all the rest have run.
            #[inline(always)]
            pub fn drain(self) {
                drop(self);
                $crate::pool::after_drain::run();
            }
        }

        impl Default for $pool {
            #[inline]
            #[track_caller]
            fn default() -> Self {
                Self::new()
            }
        }

        // A panic leaves a pool's entries whole, and the pool gives no access to their values.
        impl std::panic::UnwindSafe for $pool {}
        impl std::panic::RefUnwindSafe for $pool {}

        impl std::fmt::Debug for $pool {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($pool)).field("len", &self.len()).finish()
            }
        }
    };
}

pub(super) use pool_methods;
