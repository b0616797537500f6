//! The pointer types that workloads are written over.

use std::ops::Deref;

pub trait Family: 'static {
    const NAME: &'static str;
    type Ptr<T>: Deref<Target = T> + Clone;
    type Text: Deref<Target = str> + for<'a> From<&'a str>;

    fn new<T>(value: T) -> Self::Ptr<T>;
}

macro_rules! family {
    ($($family:ident = $name:literal, $($path:ident)::+;)*) => {$(
        pub struct $family;

        impl Family for $family {
            const NAME: &'static str = $name;
            type Ptr<T> = $($path)::+<T>;
            type Text = $($path)::+<str>;

            #[inline(always)]
            fn new<T>(value: T) -> Self::Ptr<T> {
                $($path)::+::new(value)
            }
        }
    )*};
}

family! {
    Ours = "ours", autorelease::Retained;
    Std = "Arc", std::sync::Arc;
    Local = "Rc", std::rc::Rc;
    Triomphe = "triomphe", triomphe::Arc;
    BiasedRc = "biasedrc", biasedrc::Brc;
}

/// The sides of a row whose workload is generic: `sides!(tree(13); Triomphe, Std; Local)` gives
/// ours, two peers, and one for scale.
#[macro_export]
macro_rules! sides {
    ($work:ident $arguments:tt; $($peer:ty),+ $(; $($other:ty),+)?) => {[
        $crate::ours($work::<$crate::pointers::Ours> $arguments),
        $($crate::peer(<$peer as $crate::pointers::Family>::NAME, $work::<$peer> $arguments),)+
        $($($crate::for_scale(<$other as $crate::pointers::Family>::NAME, $work::<$other> $arguments),)+)?
    ]};
}
