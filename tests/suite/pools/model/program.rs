//! The steps of a program, and what it can see.

use std::ops::Range;

use proptest::collection::vec;
use proptest::prelude::*;

use crate::pools::Hint;

/// Objects are numbered in the order that they are made.
pub type Id = usize;
pub type FrameId = usize;

/// Chooses from a list, counting back from the newest. On an empty list the step does nothing.
#[derive(Clone, Copy, Debug)]
pub struct Pick(usize);

impl Pick {
    pub fn index<T>(self, list: &[T]) -> Option<usize> {
        (!list.is_empty()).then(|| list.len() - 1 - self.0 % list.len())
    }

    pub fn of<T>(self, list: &[T]) -> Option<&T> {
        list.get(self.index(list)?)
    }

    pub fn take<T>(self, list: &mut Vec<T>) -> Option<T> {
        Some(list.remove(self.index(list)?))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Destructor {
    pub script: Vec<Op>,
    pub then_panics: bool,
}

#[derive(Clone, Debug)]
pub enum Op {
    New(Option<Destructor>),
    Retain(Pick),
    Release(Pick),
    /// Autoreleases a strong handle, and holds the result.
    Autorelease(Pick),
    TryAutorelease(Pick),
    /// Makes an object and autoreleases it, holding nothing.
    Temporary(Option<Destructor>),
    /// Enough plain temporaries to regrow a buffer.
    Burst(usize),
    RetainHeld(Pick),
    DropHeld(Pick),
    Add {
        pool: Pick,
        strong: Pick,
    },
    Alloc(Pick, Option<Destructor>),
    /// Allocs enough objects of one shape to cross windows, chunks and pages. Those at the
    /// positions in `survivors` are retained.
    AllocMany {
        pool: Pick,
        shape: Shape,
        len: usize,
        survivors: Vec<usize>,
    },
    /// Links that many nodes in a ring, by `alloc_borrowing`.
    AllocRing(Pick, usize),
    /// The iterator allocs a `nested` slice of its own before each of its first [`NESTED`] items.
    AllocIter {
        pool: Pick,
        len: usize,
        hint: Hint,
        nested: Option<Hint>,
        then_panics: bool,
    },
    /// Starts a text in a `PoolString`, or else in a vector whose allocator is the pool.
    Begin {
        pool: Pick,
        as_vector: bool,
    },
    Grow(Pick, usize),
    /// Gives a vector's spare capacity back.
    Shrink(Pick),
    Finish(Pick),
    Abandon(Pick),
    RetainLent(Pick),
    Downgrade(Pick),
    Upgrade(Pick),
    DropWeak(Pick),
    Open,
    Clear(Pick),
    Drain(Pick),
    /// Drops a guard while unwinding.
    Unwind(Pick),
    ForgetPool(Pick),
    ForgetHeld(Pick),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Plain,
    /// With a destructor that does nothing but report.
    Scripted,
    /// A slice of that many words.
    Words(usize),
}

pub const NESTED: usize = 2;
/// The length of a text that has only just begun.
pub const ID_DIGITS: usize = 7;

/// A program's main part. Half of them start with a frame that is using runs already.
pub fn body(forgets: bool) -> impl Strategy<Value = Vec<Op>> {
    let fill = Op::AllocMany {
        pool: Pick(0),
        shape: Shape::Plain,
        len: 10,
        survivors: Vec::new(),
    };
    let start = prop_oneof![Just(Vec::new()), Just(vec![Op::Open, fill])];
    (start, vec(op(forgets, 2), 0..70)).prop_map(|(start, rest)| [start, rest].concat())
}

fn arena_op(pick: BoxedStrategy<Pick>) -> impl Strategy<Value = Op> {
    let pick = || pick.clone();
    let hint = || prop::sample::select(&Hint::ALL[..]);
    // The last two are either side of the largest size class.
    let words = prop::sample::select(&[1, 2, 3, 7, 15, 16, 40, 130, 1_023, 1_024][..]);
    let shape = prop_oneof![
        1 => Just(Shape::Plain),
        1 => Just(Shape::Scripted),
        3 => words.clone().prop_map(Shape::Words),
    ];
    let len = prop_oneof![30 => 1..20_usize, 15 => 60..200_usize, 1 => 2_000..6_000_usize];
    let many = (pick(), shape, len, vec(any::<usize>(), 0..4));
    let many = many.prop_map(|(pool, shape, len, survivors)| {
        let len = match shape {
            Shape::Words(words) => len.min(20_000 / words),
            _ => len,
        };
        let survivors = survivors.iter().map(|position| position % len).collect();
        Op::AllocMany {
            pool,
            shape,
            len,
            survivors,
        }
    });
    let iter = (
        pick(),
        words,
        hint(),
        prop::option::of(hint()),
        prop::bool::weighted(0.15),
    );
    let iter = iter.prop_map(|(pool, len, hint, nested, then_panics)| Op::AllocIter {
        pool,
        len,
        hint,
        nested,
        then_panics,
    });
    let more = prop_oneof![20 => 0..40_usize, 10 => 100..400_usize, 2 => 8_000..9_000_usize, 1 => Just(70_000)];
    prop_oneof![
        6 => many,
        1 => (pick(), 1..12_usize).prop_map(|(pool, len)| Op::AllocRing(pool, len)),
        4 => iter,
        4 => (pick(), any::<bool>()).prop_map(|(pool, as_vector)| Op::Begin { pool, as_vector }),
        6 => (pick(), more).prop_map(|(text, more)| Op::Grow(text, more)),
        1 => pick().prop_map(Op::Shrink),
        2 => pick().prop_map(Op::Finish),
        1 => pick().prop_map(Op::Abandon),
    ]
}

/// The payload of the panic that [`Op::Unwind`] starts.
pub const UNWIND: Id = Id::MAX;

/// `depth` is how many levels of destructors may have scripts.
pub fn op(forgets: bool, depth: u32) -> BoxedStrategy<Op> {
    let script = match depth {
        0 => Just(Vec::new()).boxed(),
        _ => vec(op(forgets, depth - 1), 0..5).boxed(),
    };
    let destructor =
        (script, prop::bool::weighted(0.2)).prop_map(|(script, then_panics)| Destructor {
            script,
            then_panics,
        });
    let value = prop::option::weighted(0.7, destructor).boxed();
    let pick = || prop_oneof![Just(0), 0..8_usize].prop_map(Pick);
    let ordinary = prop_oneof![
        10 => value.clone().prop_map(Op::New),
        4 => pick().prop_map(Op::Retain),
        3 => pick().prop_map(Op::Release),
        7 => pick().prop_map(Op::Autorelease),
        2 => pick().prop_map(Op::TryAutorelease),
        6 => value.clone().prop_map(Op::Temporary),
        1 => (1..40_usize).prop_map(Op::Burst),
        1 => pick().prop_map(Op::RetainHeld),
        7 => pick().prop_map(Op::DropHeld),
        3 => (pick(), pick()).prop_map(|(pool, strong)| Op::Add { pool, strong }),
        4 => (pick(), value).prop_map(|(pool, value)| Op::Alloc(pool, value)),
        25 => arena_op(pick().boxed()),
        4 => pick().prop_map(Op::RetainLent),
        4 => pick().prop_map(Op::Downgrade),
        2 => pick().prop_map(Op::Upgrade),
        1 => pick().prop_map(Op::DropWeak),
        8 => Just(Op::Open),
        3 => pick().prop_map(Op::Clear),
        4 => pick().prop_map(Op::Drain),
        1 => pick().prop_map(Op::Unwind),
    ];
    if !forgets {
        return ordinary.boxed();
    }
    prop_oneof![
        40 => ordinary,
        1 => pick().prop_map(Op::ForgetPool),
        1 => pick().prop_map(Op::ForgetHeld),
    ]
    .boxed()
}

#[derive(Debug, PartialEq)]
pub enum Event {
    Dropped(Id),
    /// A step ended in the panic of this object's destructor.
    Panicked(Id),
    Stepped(View),
}

/// What a program can see. It has no weak handles of its own, which would keep every release off
/// the path for a sole owner.
#[derive(Debug, PartialEq)]
pub struct View {
    /// Each handle's object, and its count unless it is unsettled.
    pub strong: Vec<(Id, Option<usize>)>,
    pub held: Vec<(Id, Option<usize>)>,
    pub lent: Vec<(Id, Option<usize>)>,
    /// Strong and weak counts.
    pub weak: Vec<Option<(usize, usize)>>,
    pub rings: Vec<Range<Id>>,
    /// The unfinished texts, and their lengths.
    pub texts: Vec<(Id, usize)>,
    pub pool_lens: Vec<usize>,
}

impl View {
    /// A step that lets go of something, until there is nothing left.
    pub fn next_cleanup(&self) -> Option<Op> {
        let steps = [
            (self.pool_lens.len(), Op::Drain(Pick(1))),
            (self.held.len(), Op::DropHeld(Pick(0))),
            (self.strong.len(), Op::Release(Pick(0))),
            (self.weak.len(), Op::DropWeak(Pick(0))),
        ];
        steps
            .into_iter()
            .find(|(left, _)| *left > 0)
            .map(|(_, op)| op)
    }
}
