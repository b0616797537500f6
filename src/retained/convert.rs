//! `From`, `TryFrom` and `Default`, as `Arc` has them.

use std::borrow::Cow;
use std::ffi::{CStr, CString, OsStr, OsString};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::ptr::NonNull;

use super::Retained;

/// Implements `From` with a body that only calls other constructors.
macro_rules! from {
    ($([$($generics:tt)*] $source:ty => $target:ty, |$value:ident| $body:expr;)*) => {$(
        impl<$($generics)*> From<$source> for Retained<$target> {
            #[inline]
            #[cfg_attr(feature = "diagnostics", track_caller)]
            fn from($value: $source) -> Self {
                $body
            }
        }
    )*};
}

from! {
    [T] T => T, |value| Self::new(value);
    [T, const N: usize] [T; N] => [T], |array| crate::unsize!(Retained::new(array) => [T]);
    [T: Clone] &mut [T] => [T], |elements| Self::from(&*elements);
}

/// The conversions of a string type and its owned form.
macro_rules! from_text {
    ($($text:ty, $owned:ty;)*) => {$(
        impl From<&$text> for Retained<$text> {
            #[inline(always)]
            #[cfg_attr(feature = "diagnostics", track_caller)]
            fn from(text: &$text) -> Self {
                // SAFETY: `text` is live, and its type is only bytes, so copying them clones it.
                unsafe { Self::move_from(NonNull::from(text)) }
            }
        }

        from! {
            [] &mut $text => $text, |text| Self::from(&*text);
            [] $owned => $text, |text| Self::from(&*text);
        }
    )*};
}

from_text! {
    str, String;
    CStr, CString;
    OsStr, OsString;
    Path, PathBuf;
}

impl<T: ?Sized> From<Box<T>> for Retained<T> {
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn from(boxed: Box<T>) -> Self {
        // SAFETY: `ManuallyDrop` has the layout of its content. The box is rebuilt around it,
        // so that it frees its memory and leaves the value to the new object.
        unsafe {
            let boxed = Box::from_raw(Box::into_raw(boxed) as *mut ManuallyDrop<T>);
            Self::move_from(NonNull::from(&**boxed))
        }
    }
}

impl<T> From<Vec<T>> for Retained<[T]> {
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn from(mut elements: Vec<T>) -> Self {
        // SAFETY: the vector forgets the elements that the new object takes.
        unsafe {
            let object = Self::move_from(NonNull::from(elements.as_slice()));
            elements.set_len(0);
            object
        }
    }
}

impl<'a, B> From<Cow<'a, B>> for Retained<B>
where
    B: ToOwned + ?Sized,
    Self: From<&'a B> + From<B::Owned>,
{
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn from(cow: Cow<'a, B>) -> Self {
        match cow {
            Cow::Borrowed(borrowed) => Self::from(borrowed),
            Cow::Owned(owned) => Self::from(owned),
        }
    }
}

impl From<Retained<str>> for Retained<[u8]> {
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn from(text: Retained<str>) -> Self {
        // SAFETY: a `str` has the layout of its bytes. They can be written only through a
        // unique handle, when no `str` handle is left.
        unsafe { Retained::cast(text, |text| text as *mut [u8]) }
    }
}

impl<T, const N: usize> TryFrom<Retained<[T]>> for Retained<[T; N]> {
    type Error = Retained<[T]>;

    #[inline]
    fn try_from(slice: Retained<[T]>) -> Result<Self, Self::Error> {
        if slice.len() != N {
            return Err(slice);
        }
        // SAFETY: `N` elements have the layout of the array.
        Ok(unsafe { Retained::cast(slice, <*mut _>::cast) })
    }
}

macro_rules! default {
    ($([$($generics:tt)*] $type:ty = $value:expr;)*) => {$(
        impl<$($generics)*> Default for $type {
            #[inline]
            #[cfg_attr(feature = "diagnostics", track_caller)]
            fn default() -> Self {
                $value
            }
        }
    )*};
}

default! {
    [T: Default] Retained<T> = Self::new(T::default());
    [T] Retained<[T]> = Self::from([]);
    [] Retained<str> = Self::from("");
    [] Retained<CStr> = Self::from(c"");
}

impl<T: ?Sized> Default for Pin<Retained<T>>
where
    Retained<T>: Default,
{
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn default() -> Self {
        let mut object = Retained::<T>::default();
        // Another crate cannot implement `Default` for `Retained<_>`, so this is a new object.
        debug_assert!(Retained::get_mut(&mut object).is_some());
        // SAFETY: there is no unpinned handle to move the value out through.
        unsafe { Pin::new_unchecked(object) }
    }
}
