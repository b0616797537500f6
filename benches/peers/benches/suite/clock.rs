//! What a piece of work costs: its time or, under callgrind, its instructions.

use std::fs;
use std::hint::black_box;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// The folder that callgrind writes to, if `benches/compare.sh` has started us under it.
static DUMPS: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::var_os("AUTORELEASE_CALLGRIND").map(PathBuf::from));

pub fn counts_instructions() -> bool {
    DUMPS.is_some()
}

/// Under callgrind, a nanosecond of the result stands for one instruction, on any thread.
#[inline(always)]
pub fn stopwatch(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    callgrind_zeroes_here();
    work();
    callgrind_dumps_here();
    let elapsed = start.elapsed();
    take_dump().map_or(elapsed, Duration::from_nanos)
}

// The bodies differ, or the compiler would merge the two.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn callgrind_zeroes_here() {
    black_box(0);
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn callgrind_dumps_here() {
    black_box(1);
}

fn take_dump() -> Option<u64> {
    let mut files = fs::read_dir(DUMPS.as_ref()?).unwrap();
    // The file with no number is the one for the end of the program.
    let dump =
        files.find_map(|file| Some(file.ok()?.path()).filter(|path| path.extension().is_some()));
    let dump = dump.expect("callgrind has written a dump");
    let text = fs::read_to_string(&dump).unwrap();
    fs::remove_file(dump).unwrap();
    let total = text.lines().find_map(|line| line.strip_prefix("totals: "));
    Some(total.expect("a dump has a total").parse().unwrap())
}
