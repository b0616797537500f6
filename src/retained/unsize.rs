//! [`unsize!`](crate::unsize), the coercion that stable Rust gives only to std's pointers.

use std::marker::PhantomData;
use std::ptr::NonNull;

use super::{Retained, Weak};

/// Turns a [`Retained`] or a [`Weak`] into one of a trait object or a slice.
///
/// It allows what the compiler would for an `Arc`, upcasts included, and nothing else. The
/// object and its counts stay as they are.
///
/// ```
/// use autorelease::{Retained, unsize};
/// use std::fmt::Display;
///
/// let number = Retained::new(7);
/// let weak = unsize!(Retained::downgrade(&number) => dyn Display);
/// let shown = unsize!(number => dyn Display);
/// assert_eq!(shown.to_string(), weak.upgrade().unwrap().to_string());
/// ```
#[macro_export]
macro_rules! unsize {
    ($handle:expr => $target:ty) => {
        match $crate::__private::Split::split($handle) {
            (pointer, kind) => {
                // Not a cast: only an unsizing coercion gets through.
                let pointer: *const $target = pointer;
                // SAFETY: it is the pointer that `split` returned with `kind`, unsized.
                unsafe { kind.join(pointer) }
            }
        }
    };
}

/// Remembers which kind of handle was split: `Retained<()>` or `Weak<()>`.
#[derive(Debug)]
pub struct Kind<H>(PhantomData<H>);

/// A handle that [`unsize!`] takes apart.
#[diagnostic::on_unimplemented(
    message = "`unsize!` takes a `Retained` or a `Weak`, not `{Self}`",
    note = "unsize first, and then `add` or `autorelease` the result"
)]
pub trait Split: Sealed {
    /// The value's type.
    type Value: ?Sized;
    /// The kind of handle.
    type Family;

    /// Gives the handle's count to the pointer.
    fn split(self) -> (*const Self::Value, Kind<Self::Family>);
}

/// Keeps other crates from pairing a genuine [`Kind`] with a pointer of their own.
pub trait Sealed {}

impl<T: ?Sized> Sealed for Retained<T> {}
impl<T: ?Sized> Sealed for Weak<T> {}

impl<T: ?Sized> Split for Retained<T> {
    type Value = T;
    type Family = Retained<()>;

    #[inline(always)]
    fn split(self) -> (*const T, Kind<Retained<()>>) {
        (Self::into_raw(self), Kind(PhantomData))
    }
}

impl<T: ?Sized> Split for Weak<T> {
    type Value = T;
    type Family = Weak<()>;

    #[inline(always)]
    fn split(self) -> (*const T, Kind<Weak<()>>) {
        (self.into_raw(), Kind(PhantomData))
    }
}

impl Kind<Retained<()>> {
    /// # Safety
    ///
    /// `pointer` came from `split` with this value, and has at most been unsized.
    #[inline(always)]
    pub unsafe fn join<U: ?Sized>(self, pointer: *const U) -> Retained<U> {
        // SAFETY: unsizing keeps the address and the layout.
        unsafe { Retained::from_value_ptr(NonNull::new_unchecked(pointer.cast_mut())) }
    }
}

impl Kind<Weak<()>> {
    /// # Safety
    ///
    /// `pointer` came from `split` with this value, and has at most been unsized.
    #[inline(always)]
    pub unsafe fn join<U: ?Sized>(self, pointer: *const U) -> Weak<U> {
        // SAFETY: unsizing keeps the address and the layout.
        unsafe { Weak::from_raw(pointer) }
    }
}
