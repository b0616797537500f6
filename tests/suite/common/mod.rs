//! Fixtures that the tests share.
#![allow(
    dead_code,
    reason = "which of them are used depends on the binary and the features"
)]

pub mod allocator;
pub mod exit;
#[cfg(unix)]
pub mod fork;
pub mod logger;
#[cfg(all(target_os = "linux", target_env = "gnu", not(autorelease_check)))]
pub mod plugin;
#[cfg(target_os = "linux")]
pub mod resident;

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::process::{Command, Output};
use std::sync::Arc;
use std::thread::{self, ThreadId};

use autorelease::{Object, Retained};
use parking_lot::Mutex;
use proptest::test_runner::{Config, RngAlgorithm, RngSeed};

/// Whether a sanitizer or an emulator is on. It changes the process's footprint and slows everything.
pub const INSTRUMENTED: bool = cfg!(any(
    autorelease_asan,
    autorelease_tsan,
    autorelease_emulated
));

/// `full`, or `small` if [`INSTRUMENTED`]. TSan cannot follow a chain of more than 20,000 drops.
pub const fn scaled(full: usize, small: usize) -> usize {
    if INSTRUMENTED { small } else { full }
}

/// A record of which [`Probe`]s were dropped, in what order and on which threads.
#[derive(Clone, Debug, Default)]
pub struct Drops(Arc<Mutex<Vec<(u32, ThreadId, usize)>>>);

impl Drops {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn probe(&self, id: u32) -> Probe {
        let drops = self.clone();
        Probe { id, drops }
    }

    pub fn ids(&self) -> Vec<u32> {
        self.0.lock().iter().map(|&(id, ..)| id).collect()
    }

    pub fn threads(&self) -> Vec<ThreadId> {
        self.0.lock().iter().map(|&(_, thread, _)| thread).collect()
    }

    /// Like `threads`, for drops at thread exit: see [`exit::system_thread`].
    pub fn system_threads(&self) -> Vec<usize> {
        self.0.lock().iter().map(|&(.., thread)| thread).collect()
    }
}

/// A value that records its drop.
#[derive(Debug)]
pub struct Probe {
    pub id: u32,
    drops: Drops,
}

impl Drop for Probe {
    fn drop(&mut self) {
        let record = (self.id, exit::thread_id(), exit::system_thread());
        self.drops.0.lock().push(record);
    }
}

/// A value that runs a closure when dropped.
pub struct OnDrop<F: FnOnce()>(Option<F>);

pub fn on_drop<F: FnOnce()>(action: F) -> OnDrop<F> {
    OnDrop(Some(action))
}

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

/// Makes an object of `value` and autoreleases it.
pub fn temporary<T: 'static>(value: T) {
    Retained::new(value).autorelease();
}

/// Unwinds with `message` without going through the panic hook, so that output stays readable.
pub fn quiet_panic(message: impl Into<String>) -> ! {
    panic::resume_unwind(Box::new(message.into()))
}

/// The message that `work` panics with.
#[track_caller]
pub fn panic_message(work: impl FnOnce()) -> String {
    let payload: Box<dyn Any> = panic::catch_unwind(AssertUnwindSafe(work)).expect_err("no panic");
    match payload.downcast::<String>() {
        Ok(message) => *message,
        Err(other) => other.downcast::<&str>().unwrap().to_string(),
    }
}

/// Runs `work` on a new thread with a 64 KiB stack.
pub fn on_small_stack<R: Send + 'static>(work: impl FnOnce() -> R + Send + 'static) -> R {
    let builder = thread::Builder::new().stack_size(scaled(64 << 10, 1 << 20));
    builder.spawn(work).unwrap().join().unwrap()
}

/// Runs `work` on a new thread, and waits until its thread-local destructors have run too.
pub fn on_thread<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    let ended = thread::scope(|scope| scope.spawn(work).join());
    ended.unwrap_or_else(|payload| panic::resume_unwind(payload))
}

/// Like [`on_thread`], for work that leaks on purpose: LeakSanitizer overlooks what that one
/// thread allocates.
pub fn on_leaky_thread<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    on_thread(|| {
        #[cfg(autorelease_asan)]
        {
            unsafe extern "C" {
                safe fn __lsan_disable();
            }
            __lsan_disable();
        }
        work()
    })
}

/// Seeded, quick, and writing no files.
pub fn proptest_config(cases: u32) -> Config {
    Config {
        cases: if INSTRUMENTED { cases / 4 } else { cases },
        rng_seed: RngSeed::Fixed(0x6175_746f),
        // The default generator is most of the time in a debug build.
        rng_algorithm: RngAlgorithm::XorShift,
        failure_persistence: None,
        ..Config::default()
    }
}

/// Runs `body` as the only test of a new process, with `env` set, and returns how that ended.
/// Inside that process it returns `None`.
pub fn in_child(env: &[(&str, &str)], body: impl FnOnce()) -> Option<Output> {
    const CHILD: &str = "AUTORELEASE_TEST_CHILD";
    if std::env::var_os(CHILD).is_some() {
        body();
        return None;
    }
    // Under an emulator, the child has to be started through it too.
    let runner = std::env::var("AUTORELEASE_TEST_RUNNER").unwrap_or_default();
    let exe = std::env::current_exe().unwrap();
    let mut words = runner.split_whitespace().chain(exe.to_str());
    let mut command = Command::new(words.next().unwrap());
    command
        .args(words)
        .env(CHILD, "1")
        .envs(env.iter().copied());
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]);
    Some(command.output().unwrap())
}

/// Runs `body` in a process of its own, for tests that read or change process-wide state.
/// What it writes to stderr is passed on.
#[track_caller]
pub fn alone(body: impl FnOnce()) {
    if let Some(child) = in_child(&[], body) {
        let [out, errors] =
            [&child.stdout, &child.stderr].map(|text| String::from_utf8_lossy(text));
        assert!(
            child.status.success() && out.contains("1 passed"),
            "{}\n{out}\n{errors}",
            child.status
        );
        eprint!("{errors}");
    }
}
