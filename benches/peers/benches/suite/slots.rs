//! Slots, against arc-swap and a lock.

use std::hint::black_box;
use std::sync::{Arc, Barrier};

use arc_swap::{ArcSwap, ArcSwapOption, Cache};
use autorelease::{AutoreleasePool, OptionSlot, Retained, Slot};
use parking_lot::RwLock;

use super::harness::{Suite, Timer, beside, on_threads, repeat, time_shared};
use super::pointers::Record;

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
    target: f64,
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
    let ours = on_threads(threads, || {
        AutoreleasePool::scope(|pool| each!(field => field.slot.get(pool)))
    });
    let mut peers = vec![
        (
            "arc-swap",
            on_threads(threads, || each!(field => field.swap.load())),
        ),
        (
            "RwLock",
            on_threads(threads, || each!(field => field.lock.read())),
        ),
    ];
    let first = fields.clone().next().unwrap();
    if fields.clone().all(|field| std::ptr::eq(field, first)) {
        // A cache belongs to one thread and one field, and shares nothing while nobody writes.
        let (mut cache, count) = (Cache::new(&first.swap), fields.len());
        peers.push((
            "its Cache",
            repeat(move || (0..count).for_each(|_| _ = black_box(cache.load()[0]))),
        ));
    }
    suite.row(
        &format!("{work}, {threads} thread(s)"),
        fields.len(),
        Some(target),
        ours,
        peers,
    );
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
    let ours = timer(
        readers,
        || slot.get(&AutoreleasePool::new())[0],
        || slot.set(Retained::new(VALUE)),
    );
    let peers = [
        (
            "arc-swap",
            timer(readers, || swap.load()[0], || swap.store(Arc::new(VALUE))),
        ),
        (
            "RwLock",
            timer(
                readers,
                || lock.read()[0],
                || *lock.write() = Arc::new(VALUE),
            ),
        ),
    ];
    suite.row(work, 1, Some(2.0), ours, peers);
}

pub fn compare(suite: &mut Suite) {
    let fields = Vec::from_iter((0..1_000).map(|_| Fields::new()));
    let field = &fields[0];
    for threads in [1, 2] {
        reads(
            suite,
            "open a pool, read once, drain",
            1.0,
            threads,
            std::iter::once(field),
        );
        reads(
            suite,
            "16 reads in one pool",
            3.0,
            threads,
            std::iter::repeat_n(field, 16),
        );
        reads(suite, "1000 slots in one pool", 1.0, threads, fields.iter());
        let peers = [
            ("arc-swap", on_threads(threads, || field.swap.load_full())),
            ("RwLock", on_threads(threads, || field.lock.read().clone())),
        ];
        let ours = on_threads(threads, || field.slot.load());
        suite.row(
            &format!("load, {threads} thread(s)"),
            1,
            Some(1.0),
            ours,
            peers,
        );
        let peer = [("arc-swap", on_threads(threads, || field.swap.load()[0]))];
        let ours = on_threads(threads, || field.slot.with(|value| value[0]));
        suite.row(&format!("with, {threads} thread(s)"), 1, None, ours, peer);

        let ours = on_threads(threads, || {
            Retained::new([OptionSlot::from(Retained::new(VALUE)), OptionSlot::empty()])
        });
        let peer = on_threads(threads, || {
            Arc::new([ArcSwapOption::from_pointee(VALUE), ArcSwapOption::empty()])
        });
        let work = format!("make and drop a node with two slots, {threads} thread(s)");
        suite.row(&work, 1, Some(3.0), ours, [("arc-swap", peer)]);
    }
    writes(suite, "write", field, 0);
    writes(suite, "write beside a reader", field, 1);

    // Last, because both sides keep what they set up for each thread.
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
