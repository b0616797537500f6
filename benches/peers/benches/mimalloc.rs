//! Against the fastest peer: triomphe, with mimalloc as the global allocator for both sides.

mod suite;

use suite::basics::{self, Targets};
use suite::harness::Suite;
use suite::pointers::Triomphe;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let suite = &mut Suite::new("1-mimalloc");
    suite.section("Against triomphe on mimalloc");
    let targets = Targets {
        new_and_drop: 2.0,
        temporaries: 2.0,
        one_temporary: 1.0,
        trees: 2.0,
        across_threads: 1.0,
    };
    basics::compare::<Triomphe>(suite, &targets);
    suite.section("Other shapes, on mimalloc");
    suite::wide::compare(suite);
}
