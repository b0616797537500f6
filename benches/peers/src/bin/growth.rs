//! How time and memory grow with the job, and the footprint of a minute of mixed load.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use autorelease::{AutoreleasePool, Object, Retained, Slot, with_pool};
use parking_lot::Mutex;

fn resident_mib() -> f64 {
    memory_stats::memory_stats().unwrap().physical_mem as f64 / f64::from(1 << 20)
}

// Each job returns the resident memory at its height.

fn objects(count: usize) -> f64 {
    let pool = AutoreleasePool::new();
    (0..count).for_each(|seed| _ = pool.alloc([seed; 3]));
    resident_mib()
}

/// All open at once, and closed oldest first.
fn pools(count: usize) -> f64 {
    let open = |seed| {
        let pool = AutoreleasePool::new();
        pool.alloc([seed; 3]);
        pool
    };
    let _pools = Vec::from_iter((0..count).map(open));
    resident_mib()
}

fn threads(count: usize) -> f64 {
    let (meet, slot) = (Barrier::new(count + 1), Slot::new(Retained::new(0)));
    thread::scope(|scope| {
        for _ in 0..count {
            scope.spawn(|| {
                let pool = AutoreleasePool::new();
                (0..100).for_each(|seed| _ = pool.alloc([seed + *slot.get(&pool); 3]));
                meet.wait();
                meet.wait();
            });
        }
        meet.wait();
        let resident = resident_mib();
        meet.wait();
        resident
    })
}

fn chain(count: usize) -> f64 {
    struct Link(Option<Retained<Link>>, Option<std::sync::mpsc::Sender<f64>>);
    impl Drop for Link {
        fn drop(&mut self) {
            if let (None, Some(deepest)) = (&self.0, &self.1) {
                deepest.send(resident_mib()).unwrap();
            }
        }
    }
    let (deepest, resident) = std::sync::mpsc::channel();
    drop((0..count).fold(Link(None, Some(deepest)), |next, _| {
        Link(Some(Retained::new(next)), None)
    }));
    resident.recv().unwrap()
}

/// Eight threads make temporaries of many sizes, swap survivors with each other, and use a slot.
fn mixed_load() {
    let survivors = Vec::from_iter((0..50_000).map(|_| Mutex::new(Retained::<[u8]>::default())));
    let (slot, stop) = (
        Slot::new(Retained::<str>::from("start")),
        AtomicBool::new(false),
    );
    let request = |random: &mut fastrand::Rng| {
        let pool = AutoreleasePool::new();
        let longest = 1 << random.usize(4..12);
        for _ in 0..1 << random.usize(..12) {
            let bytes = pool.alloc_slice_copy(&[0; 2048][..random.usize(..longest)]);
            if random.usize(..50) == 0 {
                *survivors[random.usize(..survivors.len())].lock() = bytes.retain();
            }
        }
        let name = with_pool(|| Retained::new(slot.get(&pool).len().to_string()).autorelease());
        slot.set(Retained::from(name.as_str()));
    };
    thread::scope(|scope| {
        for seed in 0..8 {
            let (request, stop) = (&request, &stop);
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(seed);
                while !stop.load(Ordering::Relaxed) {
                    request(&mut random);
                }
            });
        }
        for tens in 1..=6 {
            thread::sleep(Duration::from_secs(10));
            println!("mixed load, {tens}0 s: {:.1} MiB", resident_mib());
        }
        stop.store(true, Ordering::Relaxed);
    });
}

const JOBS: [(&str, Job, usize); 4] = [
    ("objects in a pool", objects, 1_000_000),
    ("open pools", pools, 10_000),
    ("threads", threads, 100),
    ("links in a chain", chain, 1_000_000),
];

type Job = fn(usize) -> f64;

/// Each job runs in a process of its own, so that none finds memory that another left warm.
fn main() {
    let numbers = Vec::from_iter(std::env::args().filter_map(|word| word.parse::<usize>().ok()));
    if let [job, count] = numbers[..] {
        let (before, start) = (resident_mib(), Instant::now());
        let grown = JOBS[job].1(count) - before;
        return println!(
            "{count} {}: {:.1?}, {grown:.1} MiB",
            JOBS[job].0,
            start.elapsed()
        );
    }
    for (job, (_, _, count)) in JOBS.into_iter().enumerate() {
        for count in [count, 10 * count] {
            let mut child = std::process::Command::new(std::env::current_exe().unwrap());
            assert!(
                child
                    .args([job, count].map(|number| number.to_string()))
                    .status()
                    .unwrap()
                    .success()
            );
        }
    }
    mixed_load();
}
