//! Times the sides of a comparison in turns, under criterion, and saves a row for the report.

use std::fs::{self, File};
use std::hint::black_box;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};

use super::clock::{counts_instructions, stopwatch};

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
    stopwatch(
        #[inline(always)]
        || {
            for _ in 0..times {
                black_box(work());
            }
        },
    )
}

/// Like [`repeat`], for work that is borrowed.
#[inline(always)]
#[expect(clippy::redundant_closure)]
pub fn time_shared<R>(times: u64, work: &impl Fn() -> R) -> Duration {
    time(
        times,
        #[inline(always)]
        || work(),
    )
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
            || time_shared(times, &work),
        )
    })
}

pub struct Suite {
    criterion: Criterion,
    section: String,
    rows: File,
}

impl Suite {
    /// Rows go to `target/tmp/compare/NAME.times`, or under callgrind to `NAME.counts`.
    pub fn new(name: &str) -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compare");
        fs::create_dir_all(&folder).unwrap();
        let kind = if counts_instructions() {
            "counts"
        } else {
            "times"
        };
        let criterion = Criterion::default()
            .sample_size(SAMPLES)
            .nresamples(1001)
            .warm_up_time(Duration::from_millis(15))
            .measurement_time(Duration::from_millis(50))
            .configure_from_args();
        Self {
            criterion,
            section: String::new(),
            rows: File::create(folder.join(name).with_extension(kind)).unwrap(),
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
        let (names, mut timers): (Vec<_>, Vec<_>) = sides.unzip();
        let costs = if counts_instructions() {
            target.map(|_| Vec::from_iter(timers[..2].iter_mut().map(|timer| count(timer, units))))
        } else {
            self.time_in_turns(work, &names, &mut timers)
        };
        let Some(costs) = costs else { return };
        let target = target.map(|ratio| ratio.to_string()).unwrap_or_default();
        let mut line = format!("{}\t{work}\t{target}", self.section);
        for (name, cost) in names.iter().zip(costs) {
            line += &format!("\t{name}\t{}", cost / units as f64);
        }
        writeln!(self.rows, "{line}").unwrap();
    }

    /// Each side's nanoseconds for one run, or `None` if a filter leaves the row out.
    fn time_in_turns(
        &mut self,
        work: &str,
        names: &[&str],
        timers: &mut [Timer<'_>],
    ) -> Option<Vec<f64>> {
        let mut medians = vec![Vec::new(); timers.len()];
        let mut group = self
            .criterion
            .benchmark_group(format!("{}: {work}", self.section));
        group.sampling_mode(SamplingMode::Flat);
        let start = Instant::now();
        for round in (1..=ROUNDS).take_while(|&round| round == 1 || start.elapsed() < ROW_TIME) {
            for (side, timer) in timers.iter_mut().enumerate() {
                let mut runs = Vec::new();
                group.bench_function(format!("{} {round}", names[side]), |bencher| {
                    bencher.iter_custom(|times| {
                        let elapsed = timer(times);
                        runs.push(elapsed.as_nanos() as f64 / times as f64);
                        elapsed
                    });
                });
                // The runs before these are criterion's warm-up.
                let mut samples = runs.split_off(runs.len().saturating_sub(SAMPLES));
                samples.sort_by(f64::total_cmp);
                medians[side].extend(samples.get(samples.len() / 2).copied());
            }
        }
        group.finish();
        let best = |medians: Vec<f64>| medians.into_iter().reduce(f64::min);
        medians.into_iter().map(best).collect()
    }
}

/// The instructions of one run. The least of several leaves out the warming up, and the turns
/// that callgrind gave to a background thread.
fn count(timer: &mut Timer<'_>, units: usize) -> f64 {
    let (times, tries) = ((200 / units).max(1), (500_000 / units).clamp(1, 4));
    let least = (0..tries).map(|_| timer(times as u64)).min().unwrap();
    least.as_nanos() as f64 / times as f64
}

/// A small seeded generator, the same for every side.
pub fn random(seed: u64) -> impl FnMut(usize) -> usize {
    let mut generator = fastrand::Rng::with_seed(seed);
    move |below| generator.usize(..below)
}
