//! Rounds of temporaries: in a pool, in reused vectors of a peer's pointers, or in an arena.

use std::hint::black_box;

use autorelease::{AutoreleasePool, Object, Retained, with_pool};
use bumpalo::Bump;

use super::harness::{Timer, repeat};
use super::pointers::Family;

const TEXT: &str = "GET /api/v2/users/1138/orders?page=3&sort=date";

pub trait Payload: Send + Sync + 'static {
    fn make(seed: usize) -> Self;
}

impl<const WORDS: usize> Payload for [u64; WORDS] {
    #[inline(always)]
    fn make(seed: usize) -> Self {
        [seed as u64; WORDS]
    }
}

/// A payload with a destructor that does nothing but cannot be left out.
pub struct Droppy<T>(T);

impl<T: Payload> Payload for Droppy<T> {
    #[inline(always)]
    fn make(seed: usize) -> Self {
        Self(T::make(seed))
    }
}

impl<T> Drop for Droppy<T> {
    #[inline]
    fn drop(&mut self) {
        black_box(&self.0);
    }
}

/// How many objects a round makes. A mixed round has three types of payload, and strings.
#[derive(Clone, Copy)]
pub struct Round<const MIXED: bool>(pub usize);

/// Makes a round's objects with one function for each type.
#[inline(always)]
fn fill<T: Payload, const MIXED: bool>(
    round: Round<MIXED>,
    mut main: impl FnMut(T),
    mut small: impl FnMut([u64; 1]),
    mut large: impl FnMut([u64; 9]),
    mut text: impl FnMut(&str),
) {
    for seed in 0..if MIXED { round.0 / 4 } else { round.0 } {
        main(T::make(seed));
        if MIXED {
            small(Payload::make(seed));
            large(Payload::make(seed));
            text(&TEXT[..5 + seed * 7 % 32]);
        }
    }
}

/// Has the value's address escape, so that it must really be made.
#[inline(always)]
pub fn look<T: ?Sized>(value: &T) {
    black_box(std::ptr::from_ref(value).cast::<u8>());
}

#[inline(always)]
pub fn keep<P: std::ops::Deref>(vector: &mut Vec<P>, pointer: P) {
    look(&*pointer);
    vector.push(pointer);
}

pub fn by_alloc<T: Payload, const MIXED: bool>(round: Round<MIXED>) -> Timer<'static> {
    repeat(move || {
        AutoreleasePool::scope(|pool| {
            fill::<T, _>(
                round,
                #[inline(always)]
                |value| look(&*pool.alloc(value)),
                #[inline(always)]
                |value| look(&*pool.alloc(value)),
                #[inline(always)]
                |value| look(&*pool.alloc(value)),
                #[inline(always)]
                |text| look(&*pool.alloc_str(text)),
            );
        });
    })
}

pub fn by_autorelease<T: Payload, const MIXED: bool>(round: Round<MIXED>) -> Timer<'static> {
    repeat(move || {
        with_pool(|| {
            fill::<T, _>(
                round,
                #[inline(always)]
                |value| look(&*Retained::new(value).autorelease()),
                #[inline(always)]
                |value| look(&*Retained::new(value).autorelease()),
                #[inline(always)]
                |value| look(&*Retained::new(value).autorelease()),
                #[inline(always)]
                |text| look(&*Retained::<str>::from(text).autorelease()),
            );
        });
    })
}

/// Another family's objects, added to a pool.
pub fn by_add<F: Family<Ptr<T>: Object + 'static>, T: Payload>(count: usize) -> Timer<'static> {
    repeat(move || {
        let pool = AutoreleasePool::new();
        (0..count).for_each(|seed| look(&*pool.add(F::new(T::make(seed)))));
    })
}

/// The peer's best form: a reused vector for each type, so that it needs no enum or `dyn`.
pub fn in_vectors<F: Family, T: Payload, const MIXED: bool>(
    round: Round<MIXED>,
) -> (&'static str, Timer<'static>) {
    let (mut main, mut small, mut large, mut texts) = (vec![], vec![], vec![], vec![]);
    let timer = repeat(move || {
        fill::<T, _>(
            round,
            #[inline(always)]
            |value| keep(&mut main, F::new(value)),
            #[inline(always)]
            |value| keep(&mut small, F::new(value)),
            #[inline(always)]
            |value| keep(&mut large, F::new(value)),
            #[inline(always)]
            |text| keep(&mut texts, F::text(text)),
        );
        main.clear();
        if MIXED {
            small.clear();
            large.clear();
            texts.clear();
        }
    });
    (F::NAME, timer)
}

pub fn in_arena<T: Payload, const MIXED: bool>(
    round: Round<MIXED>,
) -> (&'static str, Timer<'static>) {
    let mut arena = Bump::new();
    let timer = repeat(move || {
        fill::<T, _>(
            round,
            #[inline(always)]
            |value| look(arena.alloc(value)),
            #[inline(always)]
            |value| look(arena.alloc(value)),
            #[inline(always)]
            |value| look(arena.alloc(value)),
            #[inline(always)]
            |text| look(arena.alloc_str(text)),
        );
        arena.reset();
    });
    ("bumpalo", timer)
}
