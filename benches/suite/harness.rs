//! Times the sides of a comparison in turns, under criterion, and saves a row for the report.

use std::fs::{self, File};
use std::hint::black_box;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};

/// Each side is timed this many times, in turns, and its best round counts. On a shared machine a
/// neighbour can halve the speed for seconds.
const ROUNDS: usize = 7;
/// A slow row gets fewer rounds.
const ROW_TIME: Duration = Duration::from_secs(4);
const SAMPLES: usize = 10;

/// Runs a workload that many times, and returns how long that took.
pub type Timer<'a> = Box<dyn FnMut(u64) -> Duration + 'a>;

/// Passing `&mut work` on would leave it to chance whether a side pays for a call.
#[expect(clippy::redundant_closure)]
pub fn repeat<'a, R>(mut work: impl FnMut() -> R + 'a) -> Timer<'a> {
    Box::new(move |times| {
        time(
            times,
            #[inline(always)]
            || work(),
        )
    })
}

#[inline(always)]
pub fn time<R>(times: u64, mut work: impl FnMut() -> R) -> Duration {
    let start = Instant::now();
    for _ in 0..times {
        black_box(work());
    }
    start.elapsed()
}

/// Runs `measure` while `others` threads repeat `background`.
pub fn beside<R>(others: usize, background: impl Fn() + Sync, measure: impl FnOnce() -> R) -> R {
    let stop = AtomicBool::new(false);
    let started = std::sync::Barrier::new(others + 1);
    std::thread::scope(|threads| {
        for _ in 0..others {
            threads.spawn(|| {
                started.wait();
                while !stop.load(Ordering::Relaxed) {
                    background();
                }
            });
        }
        started.wait();
        let result = measure();
        stop.store(true, Ordering::Relaxed);
        result
    })
}

/// Times `work` on one thread while `threads - 1` others do the same.
pub fn on_threads<'a, R>(threads: usize, work: impl Fn() -> R + Sync + 'a) -> Timer<'a> {
    Box::new(move |times| {
        beside(
            threads - 1,
            || drop(black_box(work())),
            || time(times, &work),
        )
    })
}

pub struct Suite {
    criterion: Criterion,
    section: String,
    rows: File,
}

impl Suite {
    /// Rows go to `target/tmp/compare/NAME.tsv`.
    pub fn new(name: &str) -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compare");
        fs::create_dir_all(&folder).unwrap();
        let criterion = Criterion::default()
            .sample_size(SAMPLES)
            .nresamples(1001)
            .warm_up_time(Duration::from_millis(15))
            .measurement_time(Duration::from_millis(50))
            .configure_from_args();
        Self {
            criterion,
            section: String::new(),
            rows: File::create(folder.join(name).with_extension("tsv")).unwrap(),
        }
    }

    pub fn section(&mut self, title: &str) {
        self.section = title.into();
    }

    /// Compares `ours` with the first of `peers`; the rest are for scale. One run of a workload
    /// is `units` objects or calls. `target` is the least ratio that meets the goal.
    pub fn row<'a>(
        &mut self,
        work: &str,
        units: usize,
        target: Option<f64>,
        ours: Timer<'a>,
        peers: impl IntoIterator<Item = (&'static str, Timer<'a>)>,
    ) {
        let sides = std::iter::once(("autorelease", ours)).chain(peers);
        let mut sides = Vec::from_iter(sides.map(|(name, timer)| (name, timer, Vec::new())));
        let mut group = self
            .criterion
            .benchmark_group(format!("{}: {work}", self.section));
        group.sampling_mode(SamplingMode::Flat);
        let start = Instant::now();
        for round in (1..=ROUNDS).take_while(|&round| round == 1 || start.elapsed() < ROW_TIME) {
            for (name, timer, medians) in &mut sides {
                let mut runs = Vec::new();
                group.bench_function(format!("{name} {round}"), |bencher| {
                    bencher.iter_custom(|times| {
                        let elapsed = timer(times);
                        runs.push(elapsed.as_nanos() as f64 / times as f64 / units as f64);
                        elapsed
                    });
                });
                // The runs before these are criterion's warm-up.
                let mut samples = runs.split_off(runs.len().saturating_sub(SAMPLES));
                samples.sort_by(f64::total_cmp);
                medians.extend(samples.get(samples.len() / 2).copied());
            }
        }
        group.finish();
        let target = target.map(|ratio| ratio.to_string()).unwrap_or_default();
        let mut line = format!("{}\t{work}\t{target}", self.section);
        for (name, _, medians) in sides {
            let Some(median) = medians.into_iter().reduce(f64::min) else {
                return; // A filter left this row out.
            };
            line += &format!("\t{name}\t{median}");
        }
        writeln!(self.rows, "{line}").unwrap();
    }
}

/// A small seeded generator, the same for every side.
pub fn random(seed: u64) -> impl FnMut(usize) -> usize {
    let mut generator = fastrand::Rng::with_seed(seed);
    move |below| generator.usize(..below)
}
