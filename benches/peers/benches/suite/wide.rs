//! Shapes of work away from the usual one, against triomphe.

use std::hint::black_box;
use std::time::Duration;

use autorelease::{AutoreleasePool, Object, Retained, with_pool};

use super::basics::new_and_drop;
use super::harness::{Suite, Timer, random, repeat};
use super::pointers::{Family, Local, Ours, Record, Std, Triomphe};
use super::temporaries::{
    Droppy, Payload, Round, by_add, by_alloc, by_autorelease, in_arena, in_vectors, keep, look,
};

const PEER: &str = Triomphe::NAME;

fn payload<T: Payload>(suite: &mut Suite, name: &str) {
    const COUNT: usize = 300;
    let (round, peer) = (
        Round::<false>(COUNT),
        [(PEER, new_and_drop::<Triomphe, T>())],
    );
    suite.row(
        &format!("{name}: new + drop"),
        1,
        None,
        new_and_drop::<Ours, T>(),
        peer,
    );
    for (way, ours) in [
        ("alloc", by_alloc::<T, _>(round)),
        ("autorelease", by_autorelease::<T, _>(round)),
    ] {
        let peer = [in_vectors::<Triomphe, T, _>(round)];
        suite.row(
            &format!("{name}: {COUNT} a pool, by {way}"),
            COUNT,
            None,
            ours,
            peer,
        );
    }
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
            look(&*pool.alloc(Droppy::<Record>::make(seed)));
            look(&*pool.alloc(Droppy::<[u64; 5]>::make(seed)));
        }
    })
}

fn two_types_in_vectors<F: Family>() -> Timer<'static> {
    let (mut first, mut second) = (Vec::new(), Vec::new());
    repeat(move || {
        for seed in 0..TURNS {
            keep(&mut first, F::new(Droppy::<Record>::make(seed)));
            keep(&mut second, F::new(Droppy::<[u64; 5]>::make(seed)));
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

/// Calls a workload of `benches/plugin`, whose path is in `AUTORELEASE_PLUGIN`.
fn in_plugin(library: &libloading::Library, name: &str) -> Timer<'static> {
    // SAFETY: the plugin exports that name with this type, and outlives the timer's use.
    let call = unsafe {
        *library
            .get::<extern "C" fn(usize)>(name.as_bytes())
            .unwrap()
    };
    Box::new(move |times| -> Duration { super::harness::time(times, || call(16)) })
}

pub fn compare(suite: &mut Suite) {
    payload::<[u64; 1]>(suite, "8 B");
    payload::<Droppy<Record>>(suite, "24 B with Drop");
    payload::<[u64; 25]>(suite, "200 B");
    payload::<Droppy<[u64; 110]>>(suite, "880 B with Drop");
    payload::<[u64; 512]>(suite, "4 KiB");

    for count in [3, 70, 30_000, 1_000_000, 10_000_000] {
        let round = Round::<false>(count);
        let peers = [
            in_vectors::<Triomphe, Record, _>(round),
            in_arena::<Record, _>(round),
        ];
        suite.row(
            &format!("{count} a pool, by alloc"),
            count,
            None,
            by_alloc::<Record, _>(round),
            peers,
        );
    }
    let peer = [(PEER, one_a_call::<Triomphe>())];
    suite.row(
        "1 a pool, in a function that is not inlined",
        1,
        None,
        one_pool_a_call(),
        peer,
    );
    let peer = [(PEER, two_types_in_vectors::<Triomphe>())];
    suite.row(
        "two types with Drop, in turns",
        2 * TURNS,
        None,
        two_types_in_a_pool(),
        peer,
    );

    let mut stack = Vec::new();
    let peer = [(PEER, repeat(|| nest_in_one_vector(DEPTH, &mut stack)))];
    suite.row(
        "pools nested 1000 deep",
        DEPTH * PER_LEVEL,
        None,
        repeat(|| nest_pools(DEPTH)),
        peer,
    );

    let round = Round::<false>(20_000);
    let ours = among_survivors::<Ours>(by_alloc::<Record, _>(round));
    let peer = among_survivors::<Triomphe>(in_vectors::<Triomphe, Record, _>(round).1);
    suite.row(
        "20000 a pool, among survivors",
        20_000,
        None,
        ours,
        [(PEER, peer)],
    );
    for live in [5_000, 2_000_000] {
        let work = format!("replace a random one of {live}");
        suite.row(
            &work,
            1,
            None,
            churn::<Ours>(live),
            [(PEER, churn::<Triomphe>(live))],
        );
    }

    let round = Round::<false>(300);
    suite.row(
        "300 Arcs a pool",
        300,
        None,
        by_add::<Std, Record>(300),
        [in_vectors::<Std, Record, _>(round)],
    );
    suite.row(
        "300 Rcs a pool",
        300,
        None,
        by_add::<Local, Record>(300),
        [in_vectors::<Local, Record, _>(round)],
    );

    if let Some(path) = std::env::var_os("AUTORELEASE_PLUGIN") {
        // SAFETY: it is this project's own library. It is never unloaded.
        let plugin =
            std::mem::ManuallyDrop::new(unsafe { libloading::Library::new(path) }.unwrap());
        for (work, units, name) in [("new + drop", 1, "one"), ("16 a pool", 16, "many")] {
            let [ours, peer] =
                ["ours", "peer"].map(|side| in_plugin(&plugin, &format!("{side}_{name}")));
            suite.row(
                &format!("call into a cdylib: {work}"),
                units,
                None,
                ours,
                [(PEER, peer)],
            );
        }
    }
}
