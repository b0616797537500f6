//! The collector against its peers, and what it costs untracked objects.

mod suite;

use suite::harness::Suite;

fn main() {
    // dumpster and rust-cc recurse along a graph's edges.
    let deep = std::thread::Builder::new().stack_size(4 << 30);
    let run = || {
        let suite = &mut Suite::new("3-collect");
        suite.section("Untracked, with collect on");
        suite::basics::sample::<suite::pointers::Std>(suite);
        suite.section("Cycles");
        suite::cycles::compare(suite);
    };
    deep.spawn(run).unwrap().join().unwrap();
}
