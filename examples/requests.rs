//! A server builds a small graph for each request, and now and then keeps a piece of it.
//!
//! Each request gets a *pool*: an arena whose objects are cheap to make, and which all die together
//! when the pool *drains* at the request's end. An object that has to live longer is *retained*.
//! That adds one to its count, as cloning an `Arc` does, and copies nothing.

use std::iter::successors;

use autorelease::{AutoreleasePool, Pooled, Retained};

const REQUESTS: usize = 100_000;
const STEPS: [&str; 8] = [
    "accept",
    "parse",
    "route",
    "authorize",
    "load",
    "render",
    "compress",
    "send",
];
/// One request in this many is sampled for the log.
const SAMPLE_EVERY: usize = 64;

/// One step of a request, linked to the step before it.
///
/// A `Pooled<'pool, T>` is used like a `&'pool T`: it is `Copy`, it touches no count, and the
/// compiler rejects any use of it after the drain.
struct Step<'pool> {
    name: Pooled<'pool, str>,
    previous: Option<Pooled<'pool, Step<'pool>>>,
}

/// Builds a request's chain of steps in `pool`, and returns the last.
fn plan(pool: &AutoreleasePool, request: usize) -> Option<Pooled<'_, Step<'_>>> {
    STEPS.iter().fold(None, |previous, step| {
        // The text is formatted into the pool, with no `String` on the way.
        let name = pool.alloc_fmt(format_args!("{step} #{request}"));
        // `alloc` takes only `'static` values, since the drain runs their destructors. A `Step`
        // has no destructor, so it may borrow, even from its own pool.
        Some(pool.alloc_borrowing(Step { name, previous }))
    })
}

fn main() {
    // A `Retained<str>` is like an `Arc<str>`. It borrows from no pool.
    let mut samples: Vec<Retained<str>> = Vec::new();
    let mut name_bytes = 0;

    for request in 0..REQUESTS {
        // The pool drains when the closure returns, and the next request reuses its memory.
        AutoreleasePool::scope(|pool| {
            let last = plan(pool, request).expect("a request has steps");
            let chain = successors(Some(last), |step| step.previous);
            name_bytes += chain.map(|step| step.name.len()).sum::<usize>();

            // A name links to nothing, so it can outlive the pool. A `Step` cannot: it borrows the
            // one before it. To keep a whole graph, link it with `Retained` instead.
            if request % SAMPLE_EVERY == 0 {
                samples.push(last.name.retain());
            }
        });
    }

    // The pools have let go of the sampled names, so each now has one owner, on any thread.
    assert_eq!((&*samples[1], samples[1].retain_count()), ("send #64", 1));
    println!("{REQUESTS} requests made {name_bytes} bytes of names.");
    let log = std::thread::spawn(move || {
        println!(
            "{} names outlived their pools. The first are {:?}.",
            samples.len(),
            &samples[..3]
        );
    });
    log.join().expect("printing does not panic");
}
