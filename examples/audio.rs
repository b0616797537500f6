//! An audio thread renders blocks while another thread swaps its patch.
//!
//! The audio thread is then often the last to hold the old patch. If it drains its own pool, it
//! pays for the destructor in the middle of a block. With a reclaimer it never does.
//!
//! Run it with `--release`. The thread has no real-time priority here, so on a busy machine the
//! system still interrupts a few blocks.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use autorelease::{DetachedPool, Reclaimer, Retained, Slot};

const BLOCKS: u32 = 1_000;
const BLOCKS_PER_PATCH: u32 = 50;
const SWAPS: u32 = BLOCKS / BLOCKS_PER_PATCH;
/// The wait for the sound card to want another block.
const PERIOD: Duration = Duration::from_micros(500);

/// Many small allocations, so that it is slow to free.
struct Patch {
    number: u32,
    wavetables: Vec<Vec<f32>>,
    obituaries: Sender<String>,
}

impl Patch {
    fn new(number: u32, obituaries: &Sender<String>) -> Retained<Self> {
        let wave = Vec::from_iter((0..32_u8).map(|at| f32::from(at).sin()));
        Retained::new(Self {
            number,
            wavetables: vec![wave; 20_000],
            obituaries: obituaries.clone(),
        })
    }

    fn render(&self, block: &mut [f32]) {
        for (at, sample) in block.iter_mut().enumerate() {
            *sample = self.wavetables[at][at % 32];
        }
    }
}

impl Drop for Patch {
    fn drop(&mut self) {
        let name = thread::current().name().unwrap_or_default().to_owned();
        _ = self.obituaries.send(name);
    }
}

struct Run {
    block_times: Vec<Duration>,
    /// The thread on which each replaced patch died.
    died_on: Vec<String>,
}

/// Plays all the blocks. `end_block` gets rid of what the pool has.
fn play(mut pool: DetachedPool, mut end_block: impl FnMut(&mut DetachedPool) + Send) -> Run {
    let (obituaries, died_on) = mpsc::channel();
    let slot = Slot::new(Patch::new(0, &obituaries));
    let next_patches = Vec::from_iter((1..=SWAPS).map(|number| Patch::new(number, &obituaries)));
    let mut block_times = Vec::with_capacity(BLOCKS as usize);
    // A real swap lands in the middle of a block by chance. These two make sure of it.
    let (wanted, swapped) = (AtomicU32::new(0), AtomicU32::new(0));
    let wait_for = |counter: &AtomicU32, number| {
        while counter.load(Ordering::Acquire) < number {
            thread::sleep(PERIOD);
        }
    };

    let audio = || {
        let mut samples = [0.0; 128];
        for block in 1..=BLOCKS {
            let start = Instant::now();
            let patch = slot.get(&pool);
            patch.render(&mut samples);
            std::hint::black_box(&samples);
            let rendering = start.elapsed();
            if block % BLOCKS_PER_PATCH == 0 {
                wanted.store(patch.number + 1, Ordering::Release);
                wait_for(&swapped, patch.number + 1);
            }
            let start = Instant::now();
            end_block(&mut pool);
            block_times.push(rendering + start.elapsed());
            thread::sleep(PERIOD);
        }
    };
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("audio".into());
        builder.spawn_scoped(scope, audio).unwrap();
        for patch in next_patches {
            let number = patch.number;
            wait_for(&wanted, number);
            slot.set(patch);
            swapped.store(number, Ordering::Release);
        }
    });
    // If the reclaimer was behind at the last block, the rest drains here.
    drop(pool);
    let died_on = died_on.iter().take(SWAPS as usize).collect();
    Run {
        block_times,
        died_on,
    }
}

/// Prints the run, and returns how many patches died on the audio thread.
fn report(title: &str, run: &Run) -> usize {
    println!("{title}");
    let bounds = [0, 4, 16, 64, 256, 1_024, u128::MAX];
    for pair in bounds.windows(2) {
        let within = |time: &&Duration| (pair[0]..pair[1]).contains(&time.as_micros());
        let blocks = run.block_times.iter().filter(within).count();
        let bar = "#".repeat(blocks.div_ceil(20));
        println!("  from {:>4} µs {blocks:>5} {bar}", pair[0]);
    }
    let on_audio = run.died_on.iter().filter(|name| *name == "audio").count();
    println!(
        "  slowest block: {:?}",
        run.block_times.iter().max().unwrap()
    );
    println!("  {on_audio} of {SWAPS} old patches died on the audio thread\n");
    on_audio
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let inline = play(DetachedPool::new(), DetachedPool::clear);
    assert_eq!(report("Block times, inline drops", &inline), SWAPS as usize);

    let reclaimer = Reclaimer::spawn()?;
    // If the reclaimer is behind, the entries stay in the pool and go with a later block's.
    let handed_off = play(reclaimer.pool(0), |pool| _ = reclaimer.submit(pool));
    assert_eq!(report("Block times, with a reclaimer", &handed_off), 0);
    Ok(reclaimer.shutdown()?)
}
