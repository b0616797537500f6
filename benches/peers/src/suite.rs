//! Measures the sides of each row that the command line selects, and prints a line for it.
//!
//! The arguments are `[--once] [REGEX]`. The expression is matched against "section: work".
//! `--once` runs each side a single time, to check that it works. Rows are also appended to the
//! file that `PEERS_RESULTS` names. Under callgrind, nothing is timed: each side gets a dump.

use std::ffi::CString;
use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use crabgrind::callgrind;
use crabgrind::valgrind::{RunningMode, running_mode};
use criterion::{Criterion, SamplingMode};
use gag::Gag;
use regex::Regex;

use crate::row::{Counted, Figure, Role, Row};
use crate::timers::Timer;

/// The sides take this many turns each, and each one's best counts. On a shared machine a
/// neighbour can halve the speed for a while.
const ROUNDS: usize = 7;
/// No round starts after a row has taken this long.
const ROW_TIME: Duration = Duration::from_secs(2);
const SAMPLES: usize = 10;

pub struct Side<'a> {
    role: Role,
    name: &'static str,
    timer: Timer<'a>,
}

pub fn ours(timer: Timer<'_>) -> Side<'_> {
    Side::new(Role::Ours, "ours", timer)
}

pub fn peer<'a>(name: &'static str, timer: Timer<'a>) -> Side<'a> {
    Side::new(Role::Peer, name, timer)
}

pub fn for_scale<'a>(name: &'static str, timer: Timer<'a>) -> Side<'a> {
    Side::new(Role::ForScale, name, timer)
}

impl<'a> Side<'a> {
    fn new(role: Role, name: &'static str, timer: Timer<'a>) -> Self {
        Self { role, name, timer }
    }

    fn figure(&self, nanoseconds: f64) -> Figure {
        Figure {
            role: self.role,
            name: self.name.into(),
            nanoseconds,
        }
    }
}

#[derive(PartialEq)]
enum Mode {
    Time,
    Once,
    Count,
}

pub struct Suite {
    mode: Mode,
    filter: Regex,
    results: Option<File>,
    section: &'static str,
    section_is_counted: bool,
    printed_section: &'static str,
}

impl Suite {
    pub fn from_args() -> Self {
        let (mut mode, mut filter) = (Mode::Time, String::new());
        for argument in std::env::args().skip(1) {
            match argument.as_str() {
                "--once" => mode = Mode::Once,
                _ if filter.is_empty() && !argument.starts_with('-') => filter = argument,
                _ => panic!("unexpected {argument:?}: the arguments are [--once] [REGEX]"),
            }
        }
        if running_mode() != RunningMode::Native {
            mode = Mode::Count;
        }
        let append = |path| File::options().create(true).append(true).open(path);
        Self {
            mode,
            filter: Regex::new(&filter).unwrap(),
            results: std::env::var_os("PEERS_RESULTS").map(|path| append(path).unwrap()),
            section: "",
            section_is_counted: false,
            printed_section: "",
        }
    }

    pub fn section(&mut self, title: &'static str) {
        (self.section, self.section_is_counted) = (title, true);
    }

    /// Starts a section whose instructions would mean nothing, such as one whose threads spin.
    pub fn uncounted_section(&mut self, title: &'static str) {
        (self.section, self.section_is_counted) = (title, false);
    }

    /// Whether to measure this work, which belongs to the current section.
    pub fn selects(&self, work: &str) -> bool {
        (self.mode != Mode::Count || self.section_is_counted)
            && self.filter.is_match(&format!("{}: {work}", self.section))
    }

    /// Measures a row. One run of a side's workload is `units` objects or calls.
    pub fn row<'a, S>(&mut self, work: &str, units: usize, sides: impl FnOnce() -> S)
    where
        S: Into<Vec<Side<'a>>>,
    {
        // Millions of objects are slow to count, and take the same instructions as thousands.
        if self.selects(work) && (self.mode != Mode::Count || units <= 100_000) {
            self.measure(work, units, &mut sides().into());
        }
    }

    /// Records a time that the caller has measured, and that has no peer.
    pub fn record(&mut self, work: &str, time: Duration) {
        let nanoseconds = time.as_nanos() as f64;
        self.emit(
            work,
            vec![Figure {
                role: Role::Ours,
                name: "ours".into(),
                nanoseconds,
            }],
        );
    }

    fn measure(&mut self, work: &str, units: usize, sides: &mut [Side<'_>]) {
        let times = match self.mode {
            Mode::Count => {
                return sides
                    .iter_mut()
                    .for_each(|side| self.count(work, units, side));
            }
            Mode::Once => Vec::from_iter(
                sides
                    .iter_mut()
                    .map(|side| (side.timer)(1).as_nanos() as f64),
            ),
            Mode::Time => best_of_rounds(sides),
        };
        let figures = sides
            .iter()
            .zip(times)
            .map(|(side, time)| side.figure(time / units as f64));
        self.emit(work, figures.collect());
    }

    fn count(&self, work: &str, units: usize, side: &mut Side<'_>) {
        let times = 10_000_usize.div_ceil(units);
        let counted = Counted {
            section: self.section.into(),
            work: work.into(),
            side: side.name.into(),
            units: times * units,
        };
        let description = CString::new(serde_json::to_vec(&counted).unwrap()).unwrap();
        // An arena needs a few runs to reach its final size.
        (side.timer)(3);
        callgrind::zero_stats();
        (side.timer)(times as u64);
        callgrind::dump_stats(description.as_c_str());
    }

    fn emit(&mut self, work: &str, figures: Vec<Figure>) {
        if std::mem::replace(&mut self.printed_section, self.section) != self.section {
            println!("{}", self.section);
        }
        let row = Row {
            section: self.section.into(),
            work: work.into(),
            figures,
        };
        println!("{row}");
        if let Some(file) = &mut self.results {
            writeln!(file, "{}", serde_json::to_string(&row).unwrap()).unwrap();
        }
    }
}

/// Each side's nanoseconds for one run.
fn best_of_rounds(sides: &mut [Side<'_>]) -> Vec<f64> {
    let (start, mut best) = (Instant::now(), vec![f64::INFINITY; sides.len()]);
    for _ in (0..ROUNDS).take_while(|_| start.elapsed() < ROW_TIME) {
        for (side, best) in sides.iter_mut().zip(&mut best) {
            *best = best.min(median(&mut side.timer));
        }
    }
    best
}

/// The median of criterion's samples, in nanoseconds for one run.
fn median(timer: &mut Timer<'_>) -> f64 {
    // criterion has no silent mode. The workload is not muted, so that its panics are seen.
    let mute = || Some((Gag::stdout().unwrap(), Gag::stderr().unwrap()));
    let mut muted = mute();
    let mut runs = Vec::new();
    Criterion::default()
        .output_directory(&std::env::current_exe().unwrap().with_file_name("criterion"))
        .sample_size(SAMPLES)
        .nresamples(10)
        .warm_up_time(Duration::from_millis(8))
        .measurement_time(Duration::from_millis(30))
        .benchmark_group("side")
        .sampling_mode(SamplingMode::Flat)
        .bench_function("round", |bencher| {
            bencher.iter_custom(|times| {
                drop(muted.take());
                let elapsed = timer(times);
                muted = mute();
                runs.push(elapsed.as_nanos() as f64 / times as f64);
                elapsed
            });
        });
    // The runs before these are the warm-up.
    let mut samples = runs.split_off(runs.len() - SAMPLES);
    samples.sort_by(f64::total_cmp);
    samples[SAMPLES / 2]
}
