//! Sizes, auto traits and variance. Most of this is checked by compiling it.

use std::cell::Cell;
use std::error::Error;
use std::fmt::Debug;
use std::marker::PhantomPinned;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::rc::Rc;
use std::sync::{Arc, MutexGuard};

use autorelease::{
    AutoreleasePool, Autoreleased, DetachedPool, NoPoolError, PoolString, Pooled, Retained,
    SharedPool, ThinRetained, Weak,
};

/// Whether a type has a trait. The inherent constant wins wherever its bound holds.
macro_rules! has {
    ($type:ty: $bound:path) => {{
        struct Test<T: ?Sized>(std::marker::PhantomData<T>);
        #[allow(dead_code, reason = "one of the two is used")]
        trait Otherwise {
            const HAS: bool = false;
        }
        impl<T: ?Sized> Otherwise for Test<T> {}
        #[allow(dead_code, reason = "one of the two is used")]
        impl<T: ?Sized + $bound> Test<T> {
            const HAS: bool = true;
        }
        <Test<$type>>::HAS
    }};
}

macro_rules! send_and_sync {
    ($type:ty) => {
        [has!($type: Send), has!($type: Sync)]
    };
}

const BOTH: [bool; 2] = [true; 2];
const NEITHER: [bool; 2] = [false; 2];

type OnlySend = Cell<u8>;
type OnlySync = MutexGuard<'static, u8>;

#[test]
fn handles_are_the_size_of_a_reference() {
    fn check<T: ?Sized>() {
        let sizes = [
            size_of::<Retained<T>>(),
            size_of::<Option<Retained<T>>>(),
            size_of::<Weak<T>>(),
            size_of::<Option<Weak<T>>>(),
            size_of::<Pooled<'_, T>>(),
            size_of::<Option<Pooled<'_, T>>>(),
            size_of::<Pooled<'_, T, Arc<T>>>(),
            size_of::<Option<Pooled<'_, T, Arc<T>>>>(),
        ];
        assert_eq!(sizes, [size_of::<&T>(); 8]);
    }
    check::<[u64; 9]>();
    check::<u8>();
    check::<str>();
    check::<dyn Error>();
    check::<dyn Debug>();
}

#[test]
fn a_thin_handle_is_one_word_with_a_niche() {
    type Thin = ThinRetained<u128, String>;
    let sizes = [size_of::<Thin>(), size_of::<Option<Thin>>()];
    assert_eq!(sizes, [size_of::<usize>(); 2]);
}

#[test]
fn a_guard_is_one_word_and_an_autoreleased_handle_five_at_most() {
    assert_eq!(size_of::<Option<AutoreleasePool>>(), size_of::<usize>());
    #[cfg(not(feature = "diagnostics"))]
    assert!(size_of::<Autoreleased<u8>>() <= 5 * size_of::<u64>());
}

#[test]
fn handles_have_arcs_auto_traits() {
    macro_rules! auto_traits {
        ($type:ty) => {
            (send_and_sync!($type), has!($type: Unpin), has!($type: UnwindSafe), has!($type: RefUnwindSafe))
        };
    }
    macro_rules! compare {
        ($($value:ty),*) => {$(
            let name = stringify!($value);
            assert_eq!(auto_traits!(Retained<$value>), auto_traits!(Arc<$value>), "{name}");
            assert_eq!(auto_traits!(Weak<$value>), auto_traits!(std::sync::Weak<$value>), "{name}");
        )*};
    }
    macro_rules! compare_thin {
        ($($value:ty),*) => {$(
            let thin = [auto_traits!(ThinRetained<$value, u8>), auto_traits!(ThinRetained<u8, $value>)];
            assert_eq!(thin, [auto_traits!(Arc<$value>); 2], stringify!($value));
        )*};
    }
    compare_thin!(u8, OnlySend, OnlySync, PhantomPinned, &'static mut u8);
    compare!(
        u8,
        str,
        OnlySend,
        OnlySync,
        Rc<u8>,
        PhantomPinned,
        &'static mut u8
    );
    compare!(dyn Debug, dyn Debug + Send + Sync);
    compare!(dyn Error, dyn Error + Send + Sync);
    assert_eq!(
        auto_traits!(Retained<OnlySend>),
        (NEITHER, true, false, false)
    );
}

#[test]
fn a_pool_stays_on_its_thread_and_has_one_owner() {
    assert_eq!(send_and_sync!(AutoreleasePool), NEITHER);
    assert_eq!(
        [
            has!(AutoreleasePool: Clone),
            has!(AutoreleasePool: UnwindSafe)
        ],
        [false, true]
    );
}

#[test]
fn a_detached_pool_may_move_and_a_shared_one_may_be_shared_too() {
    assert_eq!(send_and_sync!(DetachedPool), [true, false]);
    assert_eq!(send_and_sync!(SharedPool), BOTH);
}

#[test]
fn a_string_crosses_threads_only_in_a_shared_pool() {
    assert_eq!(send_and_sync!(PoolString<'static>), NEITHER);
    assert_eq!(send_and_sync!(PoolString<'static, DetachedPool>), NEITHER);
    assert_eq!(send_and_sync!(PoolString<'static, SharedPool>), BOTH);
}

#[test]
fn an_autoreleased_handle_stays_on_its_thread() {
    assert_eq!(send_and_sync!(Autoreleased<u8>), NEITHER);
    assert_eq!(send_and_sync!(Autoreleased<u8, Arc<u8>>), NEITHER);
}

#[test]
fn pooled_crosses_threads_only_where_its_handle_is_both_send_and_sync() {
    assert_eq!(send_and_sync!(Pooled<'static, u8>), BOTH);
    assert_eq!(send_and_sync!(Pooled<'static, str, Arc<str>>), BOTH);
    assert_eq!(send_and_sync!(Pooled<'static, u8, Rc<u8>>), NEITHER);
    assert_eq!(send_and_sync!(Pooled<'static, OnlySend>), NEITHER);
    assert_eq!(send_and_sync!(Pooled<'static, OnlySync>), NEITHER);
}

#[test]
fn pooled_is_copy_whatever_it_points_at() {
    assert_eq!(
        [
            has!(Pooled<'static, String>: Copy),
            has!(Pooled<'static, dyn Debug>: Copy)
        ],
        BOTH
    );
}

#[test]
fn the_no_pool_error_is_an_error_for_any_value() {
    struct NotDebug;
    type Refused = NoPoolError<Retained<NotDebug>>;
    let _: fn(Refused) -> Box<dyn Error + Send + Sync> = Into::into;
}

#[test]
fn handles_are_covariant() {
    type Handles<'a> = (
        Retained<&'a str>,
        Weak<&'a str>,
        ThinRetained<&'a str, &'a str>,
        Autoreleased<&'a str>,
        Pooled<'a, &'a str>,
    );
    fn shorten<'a>(handles: Option<Handles<'static>>) -> Option<Handles<'a>> {
        handles
    }
    shorten(None);
}

#[test]
fn a_shortened_handle_may_borrow() {
    fn shorten<'a>(
        handles: (Retained<&'static str>, Weak<&'static str>),
    ) -> (Retained<&'a str>, Weak<&'a str>) {
        handles
    }
    let local = String::from("local");
    let (mut strong, _weak) = shorten((Retained::new("static"), Weak::new()));
    *Retained::get_mut(&mut strong).unwrap() = &local;
    assert_eq!(*strong, "local");
}
