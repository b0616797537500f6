//! Pools, against arenas that are reused and reset.

mod building;
mod requests;
mod rivals;

use autorelease::DetachedPool;
use peers::work::temporaries::{Mixed, Shape, Strings, by_alloc};
use peers::work::{Record, WithDrop};
use peers::{Side, Suite, Timer, ours, repeat, round_in_pool};

peers::use_mimalloc!();

const COUNTS: [usize; 7] = [1, 16, 92, 1_000, 13_000, 100_000, 5_000_000];

fn cleared<S: Shape>(count: usize) -> Timer<'static> {
    let mut pool = DetachedPool::new();
    repeat(move || {
        round_in_pool!(S, count, pool);
        pool.clear();
    })
}

fn rows(
    suite: &mut Suite,
    shape: &str,
    counts: &[usize],
    pool: fn(usize) -> Timer<'static>,
    arenas: fn(usize) -> [Side<'static>; 2],
) {
    for &count in counts {
        suite.row(&format!("{shape}, {count} a pool"), count, || {
            let [first, second] = arenas(count);
            [ours(pool(count)), first, second]
        });
    }
}

fn main() {
    type Dropped = WithDrop<Record>;
    let suite = &mut Suite::from_args();
    let (one_type, mixed) = (rivals::plain::<Record, 8>, rivals::plain::<Mixed, 8>);
    let (strings, dropped) = (rivals::plain::<Strings, 1>, rivals::dropping::<Dropped>);

    suite.section("AutoreleasePool::scope, against arenas");
    rows(suite, "one type", &COUNTS, by_alloc::<Record>, one_type);
    rows(suite, "mixed", &COUNTS[1..], by_alloc::<Mixed>, mixed);
    rows(suite, "strings", &COUNTS, by_alloc::<Strings>, strings);
    rows(suite, "destructors", &COUNTS, by_alloc::<Dropped>, dropped);

    suite.section("DetachedPool and clear, against arenas");
    rows(
        suite,
        "one type",
        &[1, 16, 1_000, 100_000, 5_000_000],
        cleared::<Record>,
        one_type,
    );
    rows(suite, "mixed", &[16, 1_000], cleared::<Mixed>, mixed);
    rows(suite, "strings", &[16, 1_000], cleared::<Strings>, strings);
    rows(
        suite,
        "destructors",
        &[1, 16, 1_000],
        cleared::<Dropped>,
        dropped,
    );

    requests::compare(suite);
    building::compare(suite);
}
