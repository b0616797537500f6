//! The crate with its default features, as a peer for the builds that have more. They start it.

peers::use_mimalloc!();

fn main() {
    peers::baseline::serve(&std::env::args().nth(1).expect("a workload's name"));
}
