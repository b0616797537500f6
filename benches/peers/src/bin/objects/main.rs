//! `Retained` and `autorelease`, against the fastest counted pointer: triomphe on mimalloc.

mod plugin;
mod shapes;
mod thin;

use peers::pointers::Triomphe;
use peers::work::Record;
use peers::work::objects::{
    clone_and_drop, contended_clone_and_drop, new_and_drop, pipeline, tree,
};
use peers::work::temporaries::{Mixed, Shape, by_autorelease, in_vectors};
use peers::{Suite, ours, peer, sides};

peers::use_mimalloc!();

fn temporaries<S: Shape>(suite: &mut Suite, shape: &str, counts: &[usize]) {
    for &count in counts {
        suite.row(&format!("{shape}, {count} a pool"), count, || {
            [
                ours(by_autorelease::<S>(count)),
                peer("triomphe", in_vectors::<Triomphe, S>(count)),
            ]
        });
    }
}

fn main() {
    let suite = &mut Suite::from_args();
    suite.section("Objects");
    suite.row("new + drop", 1, || sides!(new_and_drop(); Triomphe));
    suite.row("clone + drop", 1, || sides!(clone_and_drop(); Triomphe));
    for depth in [7, 13, 21] {
        let nodes = (1 << depth) - 1;
        suite.row(
            &format!("tree of {nodes}"),
            nodes,
            || sides!(tree(depth); Triomphe),
        );
    }

    suite.uncounted_section("Objects, two threads");
    suite.row(
        "dropped on another thread",
        500,
        || sides!(pipeline(500, false); Triomphe),
    );
    suite.row(
        "clone + drop, two threads on one object",
        1,
        || sides!(contended_clone_and_drop(); Triomphe),
    );

    suite.section("autorelease, against a Vec");
    temporaries::<Record>(
        suite,
        "one type",
        &[1, 16, 70, 1_000, 100_000, 700_000, 5_000_000],
    );
    temporaries::<Mixed>(suite, "mixed", &[16, 1_000, 100_000]);

    thin::compare(suite);
    shapes::compare(suite);
    plugin::compare(suite);
}
