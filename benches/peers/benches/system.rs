//! Every feature against its peers, on the system's allocator.

mod suite;

use suite::basics::{self, Targets};
use suite::harness::Suite;
use suite::pointers::Std;

fn main() {
    let suite = &mut Suite::new("2-system");
    suite.section("Against Arc on glibc");
    let targets = Targets {
        new_and_drop: 5.0,
        temporaries: 4.0,
        one_temporary: 2.0,
        trees: 3.0,
        across_threads: 2.0,
    };
    basics::compare::<Std>(suite, &targets);
    suite.section("Arc's functions");
    suite::functions::compare(suite);
    suite.section("Programs");
    suite::interpreter::compare(suite);
    #[cfg(feature = "archery")]
    suite::persistent::compare(suite);
    suite.section("Loops");
    suite::loops::compare(suite);
    suite.section("Slots");
    suite::slots::compare(suite);
}
