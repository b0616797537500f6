//! Against what a program has by default: `Arc` on the system's allocator.

mod functions;
mod shared;

use peers::pointers::Std;
use peers::work::Record;
use peers::work::objects::{
    clone_and_drop, contended_clone_and_drop, new_and_drop, pipeline, tree,
};
use peers::work::temporaries::{by_alloc, by_autorelease, in_vectors};
use peers::{Suite, ours, peer, sides};

fn main() {
    let suite = &mut Suite::from_args();
    let arcs = |count| peer("Arc", in_vectors::<Std, Record>(count));

    suite.section("Against Arc on glibc");
    suite.row("new + drop", 1, || sides!(new_and_drop(); Std));
    suite.row("clone + drop", 1, || sides!(clone_and_drop(); Std));
    suite.row("tree of 8191", 8191, || sides!(tree(13); Std));
    for count in [1, 1_000] {
        suite.row(&format!("alloc, {count} a pool"), count, || {
            [ours(by_alloc::<Record>(count)), arcs(count)]
        });
        suite.row(&format!("autorelease, {count} a pool"), count, || {
            [ours(by_autorelease::<Record>(count)), arcs(count)]
        });
    }
    functions::compare(suite);
    shared::compare(suite);

    suite.uncounted_section("Against Arc on glibc, two threads");
    suite.row(
        "dropped on another thread",
        500,
        || sides!(pipeline(500, false); Std),
    );
    suite.row(
        "clone + drop, two threads on one object",
        1,
        || sides!(contended_clone_and_drop(); Std),
    );
}
