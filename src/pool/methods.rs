//! The methods that every kind of pool has.

/// Implements them for a [`Pool`](super::Pool) that has `new`, `length` and `drain_all`. `handle` and
/// `value` are the bounds that let a release run wherever that pool may drain.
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
                // SAFETY: the bounds allow the drop at any later time, wherever this pool drains.
                unsafe { $crate::pool::alloc::add(self, object) }
            }

            /// Makes an object that this pool owns. For a value that borrows, such as one that contains a
            /// `Pooled`, use [`alloc_borrowing`](Self::alloc_borrowing).
            #[inline(always)]
            #[cfg_attr(feature = "diagnostics", track_caller)]
            pub fn alloc<T: 'static $($value)*>(&self, value: T) -> $crate::Pooled<'_, T> {
                // SAFETY: the bounds allow the drop at any later time, wherever this pool drains.
                unsafe { $crate::pool::alloc::alloc(self, value) }
            }

            /// Like [`alloc`](Self::alloc), for a value that is `Copy` and so may borrow.
            #[inline(always)]
            #[cfg_attr(feature = "diagnostics", track_caller)]
            pub fn alloc_copy<T: Copy $($value)*>(&self, value: T) -> $crate::Pooled<'_, T> {
                self.alloc_borrowing(value)
            }

            /// Like [`alloc`](Self::alloc), for any value that has no destructor and so may borrow:
            /// from this pool too, and through a `Cell`.
            ///
            /// A type that has a destructor, or a field with one, is refused when the program is
            /// built. (`cargo check` does not get that far.)
            ///
            /// ```
            #[doc = concat!("use autorelease::{", stringify!($pool), ", Pooled};")]
            /// use std::cell::Cell;
            ///
            /// struct Node<'p> { id: u32, next: Cell<Option<Pooled<'p, Node<'p>>>> }
            ///
            #[doc = concat!("let pool = ", stringify!($pool), "::new();")]
            /// let first = pool.alloc_borrowing(Node { id: 1, next: Cell::new(None) });
            /// let second = pool.alloc_borrowing(Node { id: 2, next: Cell::new(Some(first)) });
            /// first.next.set(Some(second));
            /// assert_eq!(first.next.get().unwrap().id, 2);
            /// ```
            #[inline(always)]
            #[cfg_attr(feature = "diagnostics", track_caller)]
            pub fn alloc_borrowing<T>(&self, value: T) -> $crate::Pooled<'_, T> {
                const { $crate::pool::alloc::require_no_drop_glue::<T>() };
                // SAFETY: the release of a value with no drop glue never uses it, on any thread.
                unsafe { $crate::pool::alloc::alloc(self, value) }
            }

            /// Collects values that have no destructor into one object that this pool owns. The
            /// iterator may itself use the pool.
            ///
            /// ```
            #[doc = concat!("let pool = autorelease::", stringify!($pool), "::new();")]
            /// let words = pool.alloc_iter("to be".split(' ').map(|word| pool.alloc_str(word)));
            /// assert_eq!(&*words[1], "be");
            /// ```
            #[inline(always)]
            #[cfg_attr(feature = "diagnostics", track_caller)]
            pub fn alloc_iter<T>(&self, items: impl IntoIterator<Item = T>) -> $crate::Pooled<'_, [T]> {
                const { $crate::pool::alloc::require_no_drop_glue::<T>() };
                // SAFETY: it has just been checked that `T` has no drop glue.
                unsafe { $crate::pool::alloc::alloc_iter(self, items.into_iter()) }
            }

            /// Copies a slice into one object that this pool owns.
            #[inline(always)]
            #[cfg_attr(feature = "diagnostics", track_caller)]
            pub fn alloc_slice_copy<T>(&self, elements: &[T]) -> $crate::Pooled<'_, [T]>
            where
                T: Copy $($value)*,
            {
                // SAFETY: `Copy` elements have no drop glue, and copying their bytes clones them.
                unsafe { $crate::pool::alloc::alloc_bytes_of(self, elements) }
            }

            /// Copies a string into one object that this pool owns.
            #[inline(always)]
            #[cfg_attr(feature = "diagnostics", track_caller)]
            pub fn alloc_str(&self, text: &str) -> $crate::Pooled<'_, str> {
                $crate::pool::alloc::alloc_str(self, text)
            }

            /// Formats [`format_args!`] into one object that this pool owns.
            #[inline]
            #[doc(alias = "stringWithFormat")]
            #[cfg_attr(feature = "diagnostics", track_caller)]
            pub fn alloc_fmt(&self, arguments: std::fmt::Arguments<'_>) -> $crate::Pooled<'_, str> {
                // Diagnostics want the caller's line, which a closure cannot pass on.
                if $crate::runtime::hooks::ENABLED {
                    return self.add($crate::Retained::format(arguments));
                }
                $crate::retained::format::with_formatted(arguments, |text| self.alloc_str(text))
            }

            /// Starts an empty string that grows in this pool.
            #[inline(always)]
            pub fn string(&self) -> $crate::PoolString<'_, Self> {
                $crate::PoolString::new(self)
            }

            /// How many releases the pool has put off: one for each `add`, `alloc` and `autorelease`.
            #[inline]
            pub fn len(&self) -> usize {
                self.length()
            }

            /// Whether the pool has put off no release.
            #[inline]
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// Releases every object, as [`drain`](Self::drain) does, and leaves the pool open.
            ///
            /// # Panics
            ///
            /// With the first panic of a destructor, once all the rest have run.
            #[inline(always)]
            pub fn clear(&mut self) {
                $crate::pool::panics::resume(self.drain_all());
            }

            /// Releases every object and closes the pool. Releases go newest first, except that objects
            /// which an `alloc` made and which have no destructor may go last.
            ///
            /// With the `collect` feature it then collects cycles if that is due, which dropping the
            /// pool does not.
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
