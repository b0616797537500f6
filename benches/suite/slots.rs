//! Slots, against arc-swap and a lock.

use std::hint::black_box;
use std::sync::{Arc, Barrier};

use arc_swap::{ArcSwap, ArcSwapOption, Cache};
use autorelease::{AutoreleasePool, OptionSlot, Retained, Slot};
use parking_lot::RwLock;

use super::harness::{Suite, Timer, beside, on_threads, repeat, time};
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

/// Reads each of `fields`, `repeats` times over, in one pool.
fn reads(
    suite: &mut Suite,
    work: &str,
    target: f64,
    threads: usize,
    fields: &[Fields],
    repeats: usize,
) {
    #[inline(always)]
    fn each(fields: &[Fields], repeats: usize, read: impl Fn(&Fields) -> u64) {
        for _ in 0..repeats {
            for field in fields {
                black_box(read(field));
            }
        }
    }
    let ours = on_threads(threads, || {
        AutoreleasePool::scope(|pool| {
            each(
                fields,
                repeats,
                #[inline(always)]
                |field| field.slot.get(pool)[0],
            )
        });
    });
    let mut peers = vec![
        (
            "arc-swap",
            on_threads(threads, || {
                each(
                    fields,
                    repeats,
                    #[inline(always)]
                    |field| field.swap.load()[0],
                )
            }),
        ),
        (
            "RwLock",
            on_threads(threads, || {
                each(
                    fields,
                    repeats,
                    #[inline(always)]
                    |field| field.lock.read()[0],
                )
            }),
        ),
    ];
    if let [field] = fields {
        // A cache belongs to one thread and one field, and shares nothing while nobody writes.
        let mut cache = Cache::new(&field.swap);
        peers.push((
            "its Cache",
            repeat(move || (0..repeats).for_each(|_| _ = black_box(cache.load()[0]))),
        ));
    }
    suite.row(
        &format!("{work}, {threads} thread(s)"),
        fields.len() * repeats,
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
        Box::new(move |times| beside(readers, || _ = black_box(read()), || time(times, &write)))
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
            &fields[..1],
            1,
        );
        reads(
            suite,
            "16 reads in one pool",
            3.0,
            threads,
            &fields[..1],
            16,
        );
        reads(suite, "1000 slots in one pool", 1.0, threads, &fields, 1);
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
