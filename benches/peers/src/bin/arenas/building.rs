//! Values that grow in a pool, against bumpalo's. A pool has 16 of them.

use std::fmt::Write;
use std::hint::black_box;

use autorelease::AutoreleasePool;
use bumpalo::Bump;
use peers::work::text;
use peers::{Suite, look, ours, peer, repeat};

const VALUES: usize = 16;

/// Times are for one whole value.
#[inline(always)]
fn row(
    suite: &mut Suite,
    work: &str,
    in_pool: impl Fn(&AutoreleasePool),
    in_arena: impl Fn(&Bump),
) {
    let mut arena = Bump::new();
    let pooled = repeat(|| AutoreleasePool::scope(|pool| (0..VALUES).for_each(|_| in_pool(pool))));
    let bumped = repeat(|| {
        (0..VALUES).for_each(|_| in_arena(&arena));
        arena.reset();
    });
    suite.row(work, VALUES, || [ours(pooled), peer("bumpalo", bumped)]);
}

pub fn compare(suite: &mut Suite) {
    suite.section("Building values in a pool");
    for length in [6, 500] {
        let seeds = || 0..black_box(length);
        let numbers = || seeds().map(|seed| seed as u32 * 3);
        row(
            suite,
            &format!("a string of {length} pieces"),
            |pool| {
                let mut string = pool.string();
                seeds().for_each(|seed| string.push_str(text(seed)));
                look(&*string.finish());
            },
            |arena| {
                let mut string = bumpalo::collections::String::new_in(arena);
                seeds().for_each(|seed| string.push_str(text(seed)));
                look(string.into_bump_str());
            },
        );
        row(
            suite,
            &format!("a slice of {length}, from an iterator"),
            |pool| look(&*pool.alloc_iter(numbers())),
            |arena| look(arena.alloc_slice_fill_iter(numbers())),
        );
        row(
            suite,
            &format!("a vector of {length}, by push"),
            |pool| {
                let mut vector = allocator_api2::vec::Vec::new_in(pool);
                numbers().for_each(|number| vector.push(number));
                look(vector.leak());
            },
            |arena| {
                let mut vector = bumpalo::collections::Vec::new_in(arena);
                numbers().for_each(|number| vector.push(number));
                look(vector.into_bump_slice());
            },
        );
    }
    row(
        suite,
        "a formatted string",
        |pool| look(&*pool.alloc_fmt(format_args!("user {}", black_box(1138)))),
        |arena| {
            let mut string = bumpalo::collections::String::new_in(arena);
            write!(string, "user {}", black_box(1138)).unwrap();
            look(string.into_bump_str());
        },
    );
}
