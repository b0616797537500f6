//! Autorelease pools of every kind.

/// Declares each test once for each kind of pool, which it knows as `Pool`.
macro_rules! on_every_pool {
    (@module $module:ident, $pool:ident, $($test:item)*) => {
        mod $module {
            use super::*;
            type Pool = autorelease::$pool;
            $($test)*
        }
    };
    ($($test:item)*) => {
        on_every_pool!(@module on_the_stack, AutoreleasePool, $($test)*);
        on_every_pool!(@module detached, DetachedPool, $($test)*);
        on_every_pool!(@module shared, SharedPool, $($test)*);
    };
}

/// Runs `$body` three times: on a new pool, on one that is using runs, and on that one once cleared.
macro_rules! at_every_age {
    ($pool:ident => $body:block) => {{
        let mut pool = Pool::new();
        for age in 0..3 {
            if age == 1 {
                (0..20).for_each(|n| _ = pool.alloc(n));
            }
            let $pool = &pool;
            $body
            pool.clear();
        }
    }};
}

#[cfg(feature = "allocator-api2")]
mod allocator;
mod arena;
mod capacity;
mod detached;
mod drains;
mod foreign_objects;
mod futures;
mod loops;
mod model;
mod panics;
mod shared;
mod survivors;
mod warnings;

use autorelease::{Object, Retained};

fn a_pool_is_open() -> bool {
    Retained::new(()).try_autorelease().is_ok()
}

/// What an iterator claims of its length.
#[derive(Clone, Copy, Debug)]
enum Hint {
    Honest,
    Unknown,
    Zero,
    Short,
    Long,
    /// More than a size class has room for.
    VeryLong,
    /// More than can be allocated, though not more than a `Layout` allows.
    Huge,
    Overflowing,
}

impl Hint {
    const ALL: [Self; 8] = [
        Self::Honest,
        Self::Unknown,
        Self::Zero,
        Self::Short,
        Self::Long,
        Self::VeryLong,
        Self::Huge,
        Self::Overflowing,
    ];

    fn of<I: ExactSizeIterator>(self, items: I) -> impl Iterator<Item = I::Item> {
        struct Claiming<I>(I, (usize, Option<usize>));
        impl<I: Iterator> Iterator for Claiming<I> {
            type Item = I::Item;

            fn next(&mut self) -> Option<I::Item> {
                self.0.next()
            }

            fn size_hint(&self) -> (usize, Option<usize>) {
                self.1
            }
        }
        let claim = match self {
            Self::Honest => items.len(),
            Self::Unknown => return Claiming(items, (0, None)),
            Self::Zero => 0,
            Self::Short => items.len() / 2,
            Self::Long => 2 * items.len() + 3,
            Self::VeryLong => items.len() + 10_000,
            Self::Huge => isize::MAX as usize / 2 / size_of::<I::Item>().max(1),
            Self::Overflowing => usize::MAX,
        };
        Claiming(items, (claim, Some(claim)))
    }
}
