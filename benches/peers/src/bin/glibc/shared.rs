//! `SharedPool`, against `Arc`s in a vector.

use autorelease::SharedPool;
use peers::pointers::Std;
use peers::work::temporaries::{Mixed, Shape, in_vectors};
use peers::work::{Payload, Record};
use peers::{Suite, look, ours, peer, repeat, round_in_pool};
use rayon::prelude::*;

fn uncontended<S: Shape>(suite: &mut Suite, shape: &str, count: usize) {
    let mut pool = SharedPool::new();
    let pooled = repeat(move || {
        round_in_pool!(S, count, pool);
        pool.clear();
    });
    suite.row(&format!("{shape}, {count} a pool"), count, || {
        [ours(pooled), peer("Arc", in_vectors::<Std, S>(count))]
    });
}

pub fn compare(suite: &mut Suite) {
    suite.section("SharedPool, against Arc on glibc");
    uncontended::<Record>(suite, "one type", 16);
    uncontended::<Record>(suite, "one type", 1_000);
    uncontended::<Mixed>(suite, "mixed", 1_000);

    const COUNT: usize = 50_000;
    suite.uncounted_section("SharedPool, against Arc on glibc");
    let records = || (0..COUNT).into_par_iter().map(Record::make);
    let (mut pool, mut arcs) = (SharedPool::new(), Vec::new());
    let pooled = repeat(move || {
        records().for_each(|record| look(&*pool.alloc(record)));
        pool.clear();
    });
    let counted = repeat(move || {
        arcs.par_extend(records().map(std::sync::Arc::new));
        arcs.par_drain(..).for_each(drop);
    });
    suite.row("filled by rayon's workers", COUNT, || {
        [ours(pooled), peer("Arc", counted)]
    });
}
