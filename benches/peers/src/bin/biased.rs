//! Biased counts. They have a process to themselves, since `biased::enable` cannot be undone.

use autorelease::{Retained, biased};
use peers::pointers::{BiasedRc, Family, Local, Std, Triomphe};
use peers::work::interpreter::{self, interpret};
use peers::work::objects::{clone_and_drop, new_and_drop, pipeline};
use peers::work::{Payload, Record, persistent};
use peers::{Suite, Timer, baseline, repeat, rpds_sides, sides};

peers::use_mimalloc!();

const CHILDREN: usize = 32;

/// Copies a node, as a persistent collection does, and drops the copy.
fn clone_a_node<F: Family>() -> Timer<'static> {
    let node: [_; CHILDREN] = std::array::from_fn(|seed| F::new(Record::make(seed)));
    repeat(move || node.clone())
}

fn main() {
    biased::enable().unwrap();
    let suite = &mut Suite::from_args();

    suite.section("Biased, on the owner");
    suite.row(
        "clone + drop",
        1,
        || sides!(clone_and_drop(); BiasedRc; Std, Local),
    );
    suite.row(
        "clone + drop a node of 32",
        CHILDREN,
        || sides!(clone_a_node(); BiasedRc; Std, Local),
    );
    suite.row(
        "new + drop",
        1,
        || sides!(new_and_drop(); BiasedRc; Std, Local),
    );
    suite.row(
        "rpds vector",
        persistent::UNITS,
        || rpds_sides!(vector; ArcTK),
    );
    suite.row(
        "rpds hash trie",
        persistent::UNITS,
        || rpds_sides!(hash_trie; ArcTK),
    );
    suite.row(
        "interpreter",
        interpreter::UNITS,
        || sides!(interpret(); Local),
    );
    suite.uncounted_section("Biased, objects and pools");
    baseline::objects_and_pools(suite);
    assert!(
        biased::is_biased(&Retained::new(0)),
        "the rows above lost their bias"
    );

    // Last, because a thread that has had its bias revoked goes without for a while.
    suite.uncounted_section("Biased, across threads");
    for batch in [1, 32, 1_000] {
        let work = format!("a pipeline whose consumer clones, batches of {batch}");
        suite.row(
            &work,
            batch,
            || sides!(pipeline(batch, true); Triomphe; BiasedRc),
        );
    }
    baseline::shared_objects(suite);
}
