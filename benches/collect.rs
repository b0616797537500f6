//! The collector against its peers.

mod suite;

use suite::harness::Suite;

fn main() {
    // dumpster and rust-cc recurse along a graph's edges.
    let deep = std::thread::Builder::new().stack_size(4 << 30);
    let run = || {
        let suite = &mut Suite::new("3-collect");
        suite.section("Cycles");
        suite::cycles::compare(suite);
    };
    deep.spawn(run).unwrap().join().unwrap();
}
