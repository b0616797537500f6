//! The pointer types that workloads are written over.

use std::ops::Deref;

/// The usual payload: 24 bytes.
pub type Record = [u64; 3];

pub trait Family: 'static {
    const NAME: &'static str;
    type Ptr<T: ?Sized>: Deref<Target = T> + Clone;

    fn new<T>(value: T) -> Self::Ptr<T>;
    fn text(text: &str) -> Self::Ptr<str>;
}

macro_rules! family {
    ($($family:ident = $name:literal, $($path:ident)::+;)*) => {$(
        pub struct $family;

        impl Family for $family {
            const NAME: &'static str = $name;
            type Ptr<T: ?Sized> = $($path)::+<T>;

            #[inline(always)]
            fn new<T>(value: T) -> Self::Ptr<T> {
                $($path)::+::new(value)
            }

            #[inline(always)]
            fn text(text: &str) -> Self::Ptr<str> {
                text.into()
            }
        }
    )*};
}

family! {
    Ours = "autorelease", autorelease::Retained;
    Std = "Arc", std::sync::Arc;
    Local = "Rc", std::rc::Rc;
    Triomphe = "triomphe", triomphe::Arc;
}
