//! Rounds of temporaries, which all die at the round's end.

use std::ops::Deref;

use autorelease::{AutoreleasePool, Object, Retained, with_pool};

use super::{Payload, Record};
use crate::pointers::Family;
use crate::{Timer, look, repeat};

/// What a round is made of. Every payload is a shape: a round of that type alone.
pub trait Shape: 'static {
    type Main: Payload;
    const KIND: Kind;
}

pub enum Kind {
    OneType,
    Mixed,
    Strings,
}

impl<T: Payload> Shape for T {
    type Main = T;
    const KIND: Kind = Kind::OneType;
}

/// Values of type `T`, of 8 bytes and of 72, and strings, in turns.
pub struct Mixed<T = Record>(T);

impl<T: Payload> Shape for Mixed<T> {
    type Main = T;
    const KIND: Kind = Kind::Mixed;
}

pub struct Strings;

impl Shape for Strings {
    type Main = Record;
    const KIND: Kind = Kind::Strings;
}

/// Makes a round of `count` objects. It takes an expression that stores a value of any type, or
/// one for each of the three types, and then one that stores a string.
#[macro_export]
macro_rules! round {
    ($shape:ty, $count:expr, |$value:ident| $store:expr, |$text:ident| $store_text:expr) => {
        $crate::round!($shape, $count, |$value| $store, $store, $store, |$text| {
            $store_text
        })
    };
    (
        $shape:ty, $count:expr, |$value:ident| $main:expr, $small:expr, $large:expr,
        |$text:ident| $store_text:expr
    ) => {{
        use $crate::work::Payload as _;
        use $crate::work::temporaries::{Kind, Shape};
        let is_mixed = matches!(<$shape as Shape>::KIND, Kind::Mixed);
        for seed in 0..if is_mixed { $count / 4 } else { $count } {
            if !matches!(<$shape as Shape>::KIND, Kind::Strings) {
                let $value = <$shape as Shape>::Main::make(seed);
                $main;
            }
            if is_mixed {
                let $value = <[u64; 1]>::make(seed);
                $small;
                let $value = <[u64; 9]>::make(seed);
                $large;
            }
            if !matches!(<$shape as Shape>::KIND, Kind::OneType) {
                let $text = $crate::work::text(seed);
                $store_text;
            }
        }
    }};
}

/// A round in any of our pools.
#[macro_export]
macro_rules! round_in_pool {
    ($shape:ty, $count:expr, $pool:expr) => {
        $crate::round!(
            $shape,
            $count,
            |value| $crate::look(&*$pool.alloc(value)),
            |text| $crate::look(&*$pool.alloc_str(text))
        )
    };
}

pub fn by_alloc<S: Shape>(count: usize) -> Timer<'static> {
    repeat(move || AutoreleasePool::scope(|pool| round_in_pool!(S, count, pool)))
}

pub fn by_autorelease<S: Shape>(count: usize) -> Timer<'static> {
    repeat(move || {
        with_pool(|| {
            round!(
                S,
                count,
                |value| look(&*Retained::new(value).autorelease()),
                |text| look(&*Retained::<str>::from(text).autorelease())
            )
        })
    })
}

#[inline(always)]
pub fn keep<P: Deref>(vector: &mut Vec<P>, pointer: P) {
    look(&*pointer);
    vector.push(pointer);
}

/// A counted peer's best form: a reused vector for each type, so that it needs no enum or `dyn`.
pub fn in_vectors<F: Family, S: Shape>(count: usize) -> Timer<'static> {
    let (mut main, mut small, mut large, mut texts) = (vec![], vec![], vec![], vec![]);
    repeat(move || {
        round!(
            S,
            count,
            |value| keep(&mut main, F::new(value)),
            keep(&mut small, F::new(value)),
            keep(&mut large, F::new(value)),
            |text| keep(&mut texts, F::Text::from(text))
        );
        main.clear();
        if !matches!(S::KIND, Kind::OneType) {
            small.clear();
            large.clear();
            texts.clear();
        }
    })
}
