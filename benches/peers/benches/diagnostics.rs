//! What the `diagnostics` feature costs when it is on.

mod suite;

use std::hint::black_box;
use std::sync::Arc;

use autorelease::Retained;
use autorelease::diagnostics::live_objects;
use suite::harness::{Suite, on_threads, repeat};

fn main() {
    let suite = &mut Suite::new("4-diagnostics");
    suite.section("With diagnostics on");
    for threads in [1, 2] {
        let ours = on_threads(threads, || Retained::new([black_box(1_u64); 3]));
        let peer = on_threads(threads, || Arc::new([black_box(1_u64); 3]));
        suite.row(
            &format!("new + drop, {threads} thread(s)"),
            1,
            Some(0.2),
            ours,
            [("Arc", peer)],
        );
    }
    let _live = Vec::from_iter((0..1_000_000).map(Retained::new));
    let report = repeat(|| live_objects().to_string());
    suite.row("a report on a million objects", 1, None, report, []);
}
