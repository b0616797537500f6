//! A loop makes 100,000 temporaries. How often its pool drains sets its peak memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use autorelease::{Autoreleased, Object, Retained, with_pool};

const TEMPORARIES: usize = 100_000;
const BUFFER_BYTES: usize = 1024;
const BAR_WIDTH: usize = 50;

/// Like many Cocoa methods, it returns an object that the caller need not release.
fn load_thumbnail(index: usize) -> Autoreleased<Vec<u8>> {
    Retained::new(vec![index as u8; BUFFER_BYTES]).autorelease()
}

fn run_loop(drain_every: usize) {
    for start in (0..TEMPORARIES).step_by(drain_every) {
        with_pool(|| {
            for index in start..start + drain_every {
                black_box(load_thumbnail(index));
            }
        });
    }
}

fn main() {
    // The object heap's first segment is taken once and kept, whatever the loop does.
    run_loop(1);

    println!("Peak heap memory for {TEMPORARIES} temporaries of {BUFFER_BYTES} bytes\n");
    // Smallest first, so that no run lives on memory that a larger one left with the heap.
    let peaks = [
        ("drained every iteration", 1),
        ("drained every 10,000", 10_000),
        ("one pool", TEMPORARIES),
    ]
    .map(|(name, every)| (name, every, peak_during(|| run_loop(every))));

    let [.., (_, _, largest)] = peaks;
    let cell = largest / BAR_WIDTH;
    for (name, every, peak) in peaks.into_iter().rev() {
        let bar = match (peak + cell / 2) / cell {
            0 => "▏".to_owned(),
            cells => "█".repeat(cells),
        };
        println!("{name:<24} {:>7} KiB {bar}", peak.div_ceil(1024));

        // A pool holds its own temporaries, and none from the pools before it.
        let buffers = every * BUFFER_BYTES;
        assert!((buffers..buffers * 3 / 2).contains(&peak));
    }
}

/// The most bytes that `work` had allocated at any one time.
fn peak_during(work: impl FnOnce()) -> usize {
    let before = LIVE_BYTES.load(Relaxed);
    PEAK_BYTES.store(before, Relaxed);
    work();
    PEAK_BYTES.load(Relaxed) - before
}

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);
static PEAK_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let live = LIVE_BYTES.fetch_add(layout.size(), Relaxed) + layout.size();
        PEAK_BYTES.fetch_max(live, Relaxed);
        // SAFETY: the caller's duties are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's duties are the same.
        unsafe { System.dealloc(block, layout) }
    }
}
