//! What the `diagnostics` feature costs when it is on.

use autorelease::Retained;
use autorelease::diagnostics::live_objects;
use peers::{Suite, ours, repeat};

peers::use_mimalloc!();

fn main() {
    let suite = &mut Suite::from_args();
    suite.uncounted_section("With diagnostics on");
    peers::baseline::objects_and_pools(suite);
    let _live = Vec::from_iter((0..1_000_000).map(Retained::new));
    suite.row("a report on a million objects", 1, || {
        [ours(repeat(|| live_objects().to_string()))]
    });
}
