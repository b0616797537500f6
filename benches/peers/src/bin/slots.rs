//! Slots, against arc-swap and a lock.

use std::hint::black_box;
use std::sync::{Arc, Barrier};

use arc_swap::{ArcSwap, ArcSwapOption, Cache};
use autorelease::{AutoreleasePool, OptionSlot, Retained, Slot};
use parking_lot::RwLock;
use peers::timers::{beside, time_shared};
use peers::work::Record;
use peers::{Suite, Timer, for_scale, on_threads, ours, peer, repeat};

peers::use_mimalloc!();

const VALUE: Record = [1; 3];

/// One field of each kind.
struct Fields {
    slot: Slot<Record>,
    swap: ArcSwap<Record>,
    lock: RwLock<Arc<Record>>,
}

impl Fields {
    fn new() -> Self {
        Self {
            slot: Slot::new(Retained::new(VALUE)),
            swap: ArcSwap::from_pointee(VALUE),
            lock: RwLock::new(Arc::new(VALUE)),
        }
    }
}

/// Reads each of `fields` in one pool.
fn reads<'a>(
    suite: &mut Suite,
    work: &str,
    threads: usize,
    fields: impl ExactSizeIterator<Item = &'a Fields> + Clone + Sync,
) {
    macro_rules! each {
        ($field:ident => $read:expr) => {
            for $field in fields.clone() {
                black_box($read[0]);
            }
        };
    }
    let in_a_pool = || AutoreleasePool::scope(|pool| each!(field => field.slot.get(pool)));
    let mut sides = vec![
        ours(on_threads(threads, in_a_pool)),
        peer(
            "arc-swap",
            on_threads(threads, || each!(field => field.swap.load())),
        ),
        for_scale(
            "RwLock",
            on_threads(threads, || each!(field => field.lock.read())),
        ),
    ];
    let first = fields.clone().next().unwrap();
    if threads == 1 && fields.clone().all(|field| std::ptr::eq(field, first)) {
        // A cache belongs to one thread and one field, and shares nothing while nobody writes.
        let (mut cache, count) = (Cache::new(&first.swap), fields.len());
        let cached = repeat(move || (0..count).for_each(|_| _ = black_box(cache.load()[0])));
        sides.push(for_scale("its Cache", cached));
    }
    suite.row(work, fields.len(), || sides);
}

fn writes(suite: &mut Suite, work: &str, field: &Fields, readers: usize) {
    fn timer<'a>(
        readers: usize,
        read: impl Fn() -> u64 + Sync + 'a,
        write: impl Fn() + 'a,
    ) -> Timer<'a> {
        Box::new(move |times| {
            beside(
                readers,
                || _ = black_box(read()),
                || time_shared(times, &write),
            )
        })
    }
    let Fields { slot, swap, lock } = field;
    suite.row(work, 1, || {
        let get = || slot.get(&AutoreleasePool::new())[0];
        [
            ours(timer(readers, get, || slot.set(Retained::new(VALUE)))),
            peer(
                "arc-swap",
                timer(readers, || swap.load()[0], || swap.store(Arc::new(VALUE))),
            ),
            for_scale(
                "RwLock",
                timer(
                    readers,
                    || lock.read()[0],
                    || *lock.write() = Arc::new(VALUE),
                ),
            ),
        ]
    });
}

fn on_each_thread(suite: &mut Suite, fields: &[Fields], threads: usize) {
    let field = &fields[0];
    reads(
        suite,
        "open a pool, read once, drain",
        threads,
        std::iter::once(field),
    );
    reads(
        suite,
        "16 reads in one pool",
        threads,
        std::iter::repeat_n(field, 16),
    );
    reads(suite, "1000 slots in one pool", threads, fields.iter());
    suite.row("load", 1, || {
        [
            ours(on_threads(threads, || field.slot.load())),
            peer("arc-swap", on_threads(threads, || field.swap.load_full())),
            for_scale("RwLock", on_threads(threads, || field.lock.read().clone())),
        ]
    });
    suite.row("with", 1, || {
        [
            ours(on_threads(threads, || field.slot.with(|value| value[0]))),
            peer("arc-swap", on_threads(threads, || field.swap.load()[0])),
        ]
    });
    suite.row("make and drop a node with two slots", 1, || {
        let slots = || Retained::new([OptionSlot::from(Retained::new(VALUE)), OptionSlot::empty()]);
        let swaps = || Arc::new([ArcSwapOption::from_pointee(VALUE), ArcSwapOption::empty()]);
        [
            ours(on_threads(threads, slots)),
            peer("arc-swap", on_threads(threads, swaps)),
        ]
    });
}

fn main() {
    let suite = &mut Suite::from_args();
    let fields = Vec::from_iter((0..1_000).map(|_| Fields::new()));
    let field = &fields[0];
    suite.section("Slots, one thread");
    on_each_thread(suite, &fields, 1);
    writes(suite, "write", field, 0);
    suite.uncounted_section("Slots, two threads");
    on_each_thread(suite, &fields, 2);
    writes(suite, "write beside a reader", field, 1);

    // Last, because both sides keep what they set up for each thread.
    suite.uncounted_section("Slots, many threads");
    const IDLE: usize = 64;
    let meet = Barrier::new(IDLE + 1);
    std::thread::scope(|threads| {
        for _ in 0..IDLE {
            threads.spawn(|| {
                black_box((
                    field.slot.get(&AutoreleasePool::new())[0],
                    field.swap.load()[0],
                ));
                meet.wait();
                meet.wait();
            });
        }
        meet.wait();
        writes(suite, "write with 64 idle readers", field, 0);
        meet.wait();
    });
}
