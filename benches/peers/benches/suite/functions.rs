//! `Arc`'s functions, one row each, with the same source on both sides.

use std::any::Any;
use std::ffi::CStr;
use std::fmt::Debug;
use std::hint::black_box;
use std::path::Path;

use super::harness::{Suite, Timer, repeat};
use super::pointers::Record;

const ALLOCATES: f64 = 2.0;
const OTHER: f64 = 0.95;

/// Each row is a name, a target, some set-up, and the expression to time.
macro_rules! rows {
    ($($name:literal, $target:ident, { $($setup:tt)* } $work:expr;)*) => {
        vec![$({ $($setup)* ($name, $target, repeat(move || $work)) }),*]
    };
}

macro_rules! side {
    ($side:ident, $($home:ident)::+, $pointer:ident, |$handle:ident, $type:ident| $unsize:expr) => {
        fn $side() -> Vec<(&'static str, f64, Timer<'static>)> {
            use $($home)::+::{$pointer as Arc, Weak};
            fn record() -> Record {
                [black_box(1); 3]
            }
            fn unsize<T: Any + Debug + Send + Sync>($handle: Arc<T>) -> Arc<dyn Any + Send + Sync> {
                type $type = dyn Any + Send + Sync;
                $unsize
            }
            rows! {
                "new_cyclic", ALLOCATES, {} Arc::new_cyclic(|_| record());
                "pin", ALLOCATES, {} Arc::pin(record());
                "new_uninit", ALLOCATES, {} Arc::<Record>::new_uninit();
                "new_zeroed", ALLOCATES, {} Arc::<Record>::new_zeroed();
                "new_uninit_slice", ALLOCATES, {} Arc::<[u32]>::new_uninit_slice(black_box(9));
                "new_zeroed_slice", ALLOCATES, {} Arc::<[u32]>::new_zeroed_slice(black_box(9));
                "default", ALLOCATES, {} Arc::<Record>::default();
                "default str", OTHER, {} Arc::<str>::default();
                "from &str", ALLOCATES, {} Arc::<str>::from(black_box("a short string"));
                "from &CStr", ALLOCATES, {} Arc::<CStr>::from(black_box(c"a short string"));
                "from &Path", ALLOCATES, {} Arc::<Path>::from(black_box(Path::new("docs/guide.md")));
                "from &[u32]", ALLOCATES, {} Arc::<[u32]>::from(black_box(&[7; 11][..]));
                "from array", ALLOCATES, {} Arc::<[u64]>::from(record());
                "collect", ALLOCATES, {} Arc::<[u32]>::from_iter(0..black_box(11));
                "collect, length unknown", OTHER, {} Arc::<[u32]>::from_iter((0..black_box(22)).filter(|n| n % 2 == 0));
                "make a String, then from", OTHER, {} Arc::<str>::from(String::from(black_box("a short string")));
                "make a Vec, then from", OTHER, {} Arc::<[u64]>::from(black_box(record().to_vec()));
                "make a Box, then from", OTHER, {} Arc::<Record>::from(black_box(Box::new(record())));
                "from 64 KiB of bytes", OTHER, { let bytes = vec![1_u8; 1 << 16]; } Arc::<[u8]>::from(&bytes[..]);
                "new, as dyn", ALLOCATES, {} unsize(Arc::new(record()));
                "new, as dyn, downcast", ALLOCATES, {} black_box(unsize(Arc::new(record()))).downcast::<Record>();
                "new, try_unwrap", ALLOCATES, {} Arc::try_unwrap(black_box(Arc::new(record()))).map(|value| value[0]);
                "new, into_inner", ALLOCATES, {} Arc::into_inner(black_box(Arc::new(record()))).map(|value| value[0]);
                "new, outlived by a Weak", ALLOCATES, {} Arc::downgrade(&black_box(Arc::new(record())));
                "make_mut, shared", ALLOCATES, { let object = Arc::new(record()); } Arc::make_mut(&mut object.clone())[0];
                "make_mut, with a Weak", ALLOCATES, { let mut object = Arc::new(record()); }
                    (Arc::downgrade(&object), Arc::make_mut(&mut object)[0]);
                "make_mut, unique", OTHER, { let mut object = Arc::new(record()); } Arc::make_mut(black_box(&mut object))[0];
                "get_mut", OTHER, { let mut object = Arc::new(record()); } Arc::get_mut(black_box(&mut object)).is_some();
                "unwrap_or_clone, shared", OTHER, { let object = Arc::new(record()); } Arc::unwrap_or_clone(object.clone());
                "clone a dyn", OTHER, { let object = unsize(Arc::new(record())); } object.clone();
                "downgrade", OTHER, { let object = Arc::new(record()); } Arc::downgrade(&object);
                "upgrade", OTHER, { let object = Arc::new(record()); let weak = Arc::downgrade(&object); }
                    (weak.upgrade(), object.len());
                "clone a Weak", OTHER, { let weak: Weak<_> = Arc::downgrade(&Arc::new(record())); } weak.clone();
                "both counts", OTHER, { let object = Arc::new(record()); } Arc::strong_count(&object) + Arc::weak_count(&object);
                "increment, decrement", OTHER, { let object = Arc::new(record()); } {
                    let pointer = black_box(Arc::as_ptr(&object));
                    // SAFETY: `object` keeps it alive, and the two calls balance.
                    unsafe { (Arc::increment_strong_count(pointer), Arc::decrement_strong_count(pointer)) }
                };
                "== of two strs", OTHER, { let pair = [(); 2].map(|()| Arc::<str>::from("a short string")); }
                    black_box(&pair[0]) == black_box(&pair[1]);
            }
        }
    };
}

side!(
    ours,
    autorelease,
    Retained,
    |handle, Target| autorelease::unsize!(handle => Target)
);
side!(theirs, std::sync, Arc, |handle, Target| handle
    as Arc<Target>);

pub fn compare(suite: &mut Suite) {
    for ((name, target, ours), (_, _, theirs)) in ours().into_iter().zip(theirs()) {
        suite.row(name, 1, Some(target), ours, [("Arc", theirs)]);
    }
}
