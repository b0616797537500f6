//! `Arc`'s functions, one row each, with the same source on both sides.

use std::any::Any;
use std::fmt::Debug;
use std::hint::black_box;

use peers::work::Record;
use peers::{Suite, Timer, ours, peer, repeat};

/// Each row is a name, some set-up, and the expression to time.
macro_rules! rows {
    ($($name:literal, { $($setup:tt)* } $work:expr;)*) => {
        vec![$({ $($setup)* ($name, repeat(move || $work)) }),*]
    };
}

macro_rules! side {
    ($side:ident, $($home:ident)::+, $pointer:ident, |$handle:ident, $type:ident| $unsize:expr) => {
        fn $side() -> Vec<(&'static str, Timer<'static>)> {
            use $($home)::+::{$pointer as Arc, Weak};
            fn record() -> Record {
                [black_box(1); 3]
            }
            fn unsize<T: Any + Debug + Send + Sync>($handle: Arc<T>) -> Arc<dyn Any + Send + Sync> {
                type $type = dyn Any + Send + Sync;
                $unsize
            }
            rows! {
                "new_cyclic", {} Arc::new_cyclic(|_| record());
                "new_uninit_slice", {} Arc::<[u32]>::new_uninit_slice(black_box(9));
                "default str", {} Arc::<str>::default();
                "from &str", {} Arc::<str>::from(black_box("a short string"));
                "from &[u32]", {} Arc::<[u32]>::from(black_box(&[7; 11][..]));
                "collect", {} Arc::<[u32]>::from_iter(0..black_box(11));
                "collect, length unknown", {} Arc::<[u32]>::from_iter((0..black_box(22)).filter(|n| n % 2 == 0));
                "make a String, then from", {} Arc::<str>::from(String::from(black_box("a short string")));
                "from 64 KiB of bytes", { let bytes = vec![1_u8; 1 << 16]; } Arc::<[u8]>::from(&bytes[..]);
                "new, as dyn", {} unsize(Arc::new(record()));
                "new, try_unwrap", {} Arc::try_unwrap(black_box(Arc::new(record()))).map(|value| value[0]);
                "new, outlived by a Weak", {} Arc::downgrade(&black_box(Arc::new(record())));
                "make_mut, shared", { let object = Arc::new(record()); } Arc::make_mut(&mut object.clone())[0];
                "make_mut, with a Weak", { let mut object = Arc::new(record()); }
                    (Arc::downgrade(&object), Arc::make_mut(&mut object)[0]);
                "make_mut, unique", { let mut object = Arc::new(record()); } Arc::make_mut(black_box(&mut object))[0];
                "get_mut", { let mut object = Arc::new(record()); } Arc::get_mut(black_box(&mut object)).is_some();
                "downgrade", { let object = Arc::new(record()); } Arc::downgrade(&object);
                "upgrade", { let object = Arc::new(record()); let weak = Arc::downgrade(&object); }
                    (weak.upgrade(), object.len());
                "clone a Weak", { let weak: Weak<_> = Arc::downgrade(&Arc::new(record())); } weak.clone();
                "both counts", { let object = Arc::new(record()); } Arc::strong_count(&object) + Arc::weak_count(&object);
            }
        }
    };
}

side!(
    with_retained,
    autorelease,
    Retained,
    |handle, Target| autorelease::unsize!(handle => Target)
);
side!(with_arc, std::sync, Arc, |handle, Target| handle
    as Arc<Target>);

pub fn compare(suite: &mut Suite) {
    suite.section("Arc's functions, on glibc");
    for ((name, retained), (_, arc)) in with_retained().into_iter().zip(with_arc()) {
        suite.row(name, 1, || [ours(retained), peer("Arc", arc)]);
    }
}
