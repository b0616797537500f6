//! Shapes of work away from the usual one.

use std::hint::black_box;

use autorelease::{AutoreleasePool, Object, Retained, with_pool};
use peers::pointers::{Family, Ours, Std, Triomphe};
use peers::work::objects::new_and_drop_of;
use peers::work::temporaries::{by_alloc, by_autorelease, in_vectors, keep};
use peers::work::{Payload, Record, WithDrop, random};
use peers::{Side, Suite, Timer, look, ours, peer, repeat, sides};

fn against_triomphe<'a>(retained: Timer<'a>, triomphe: Timer<'a>) -> [Side<'a>; 2] {
    [ours(retained), peer(Triomphe::NAME, triomphe)]
}

fn payload<T: Payload>(suite: &mut Suite, name: &str) {
    suite.row(&format!("{name}: new + drop"), 1, || {
        against_triomphe(
            new_and_drop_of::<Ours, T>(),
            new_and_drop_of::<Triomphe, T>(),
        )
    });
    suite.row(&format!("{name}: autorelease, 300 a pool"), 300, || {
        against_triomphe(by_autorelease::<T>(300), in_vectors::<Triomphe, T>(300))
    });
}

fn arcs_in_a_pool(count: usize) -> Timer<'static> {
    repeat(move || {
        let pool = AutoreleasePool::new();
        (0..count).for_each(|seed| look(&*pool.add(Std::new(Record::make(seed)))));
    })
}

fn one_pool_a_call() -> Timer<'static> {
    #[inline(never)]
    fn call(seed: usize) {
        with_pool(|| look(&*Retained::new(Record::make(seed)).autorelease()));
    }
    repeat(|| call(black_box(1)))
}

fn one_a_call<F: Family>() -> Timer<'static> {
    #[inline(never)]
    fn call<F: Family>(seed: usize, vector: &mut Vec<F::Ptr<Record>>) {
        keep(vector, F::new(Record::make(seed)));
        vector.clear();
    }
    let mut vector = Vec::new();
    repeat(move || call::<F>(black_box(1), &mut vector))
}

const TURNS: usize = 150;

/// No two neighbours in the pool are released by the same function.
fn two_types_in_a_pool() -> Timer<'static> {
    repeat(|| {
        let pool = AutoreleasePool::new();
        for seed in 0..TURNS {
            look(&*pool.alloc(WithDrop::<Record>::make(seed)));
            look(&*pool.alloc(WithDrop::<[u64; 5]>::make(seed)));
        }
    })
}

fn two_types_in_vectors<F: Family>() -> Timer<'static> {
    let (mut first, mut second) = (Vec::new(), Vec::new());
    repeat(move || {
        for seed in 0..TURNS {
            keep(&mut first, F::new(WithDrop::<Record>::make(seed)));
            keep(&mut second, F::new(WithDrop::<[u64; 5]>::make(seed)));
        }
        first.clear();
        second.clear();
    })
}

const DEPTH: usize = 1_000;
const PER_LEVEL: usize = 5;

fn nest_pools(depth: usize) {
    AutoreleasePool::scope(|pool| {
        (0..PER_LEVEL).for_each(|seed| _ = black_box(pool.alloc(Record::make(seed))));
        if depth > 1 {
            nest_pools(depth - 1);
        }
    });
}

fn nest_in_one_vector(depth: usize, stack: &mut Vec<triomphe::Arc<Record>>) {
    let start = stack.len();
    (0..PER_LEVEL).for_each(|seed| stack.push(black_box(Triomphe::new(Record::make(seed)))));
    if depth > 1 {
        nest_in_one_vector(depth - 1, stack);
    }
    stack.truncate(start);
}

/// Runs `timer` in a heap where a random tenth of a million objects has survived.
fn among_survivors<F: Family>(mut timer: Timer<'static>) -> Timer<'static> {
    let mut pick = random(7);
    let mut survivors = Vec::from_iter((0..1_000_000).map(|seed| F::new(Record::make(seed))));
    survivors.retain(|_| pick(10) == 0);
    Box::new(move |times| {
        black_box(&survivors);
        timer(times)
    })
}

/// Replaces a random one of `live` objects: frees land all over the heap.
fn churn<F: Family>(live: usize) -> Timer<'static> {
    let mut pick = random(11);
    let mut objects = Vec::from_iter((0..live).map(|seed| F::new(Record::make(seed))));
    repeat(move || objects[pick(live)] = F::new(Record::make(live)))
}

/// Makes and drops strings whose length is known only at run time.
fn varying_lengths<F: Family>() -> Timer<'static> {
    let mut seed = 0;
    repeat(move || {
        seed += 1;
        F::Text::from(peers::work::text(seed))
    })
}

pub fn compare(suite: &mut Suite) {
    suite.section("Other shapes");
    payload::<WithDrop<Record>>(suite, "24 B with Drop");
    payload::<[u64; 25]>(suite, "200 B");
    payload::<[u64; 512]>(suite, "4 KiB");
    suite.row(
        "strings of varying length: new + drop",
        1,
        || sides!(varying_lengths(); Triomphe),
    );
    suite.row("1 a pool, in a function that is not inlined", 1, || {
        against_triomphe(one_pool_a_call(), one_a_call::<Triomphe>())
    });
    suite.row("two types with Drop, in turns", 2 * TURNS, || {
        against_triomphe(two_types_in_a_pool(), two_types_in_vectors::<Triomphe>())
    });
    suite.row("pools nested 1000 deep", DEPTH * PER_LEVEL, || {
        let mut stack = Vec::new();
        against_triomphe(
            repeat(|| nest_pools(DEPTH)),
            repeat(move || nest_in_one_vector(DEPTH, &mut stack)),
        )
    });
    suite.row("20000 a pool, among survivors", 20_000, || {
        against_triomphe(
            among_survivors::<Ours>(by_alloc::<Record>(20_000)),
            among_survivors::<Triomphe>(in_vectors::<Triomphe, Record>(20_000)),
        )
    });
    for live in [5_000, 2_000_000] {
        suite.row(
            &format!("replace a random one of {live}"),
            1,
            || sides!(churn(live); Triomphe),
        );
    }
    suite.row("300 Arcs a pool", 300, || {
        [
            ours(arcs_in_a_pool(300)),
            peer("Arc", in_vectors::<Std, Record>(300)),
        ]
    });
}
