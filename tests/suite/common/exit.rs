//! Work that runs while a thread ends, on either side of the crate's own exit routine.

use std::cell::{Cell, RefCell};
use std::thread::{self, ThreadId};

use autorelease::{AutoreleasePool, Retained};

/// When a destructor runs, relative to the crate's exit routine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Turn {
    /// Before it, unless [`order_is_fixed`] is false.
    Before,
    After,
}

pub const TURNS: [Turn; 2] = [Turn::Before, Turn::After];

/// Whether [`Turn::Before`] can be relied on. Key-based thread-locals are destroyed in an order
/// that depends on which one the whole process used first.
pub fn order_is_fixed() -> bool {
    !cfg!(windows) && std::env::var_os("AUTORELEASE_TEST_KEY_TLS").is_none()
}

/// Runs its jobs when it is dropped.
#[derive(Default)]
struct Jobs(Vec<Box<dyn FnOnce()>>);

impl Drop for Jobs {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|job| job());
    }
}

struct Schedule {
    turn: Turn,
    jobs: Jobs,
}

impl Drop for Schedule {
    fn drop(&mut self) {
        if self.turn == Turn::After {
            drop_in_a_later_round(std::mem::take(&mut self.jobs));
        }
    }
}

thread_local! {
    static SCHEDULE: RefCell<Schedule> = const {
        RefCell::new(Schedule { turn: Turn::Before, jobs: Jobs(Vec::new()) })
    };
    static THREAD_ID: Cell<Option<ThreadId>> = const { Cell::new(None) };
}

/// A pthread key's destructor runs after those of native thread-locals. This one sets its key once
/// more, so that it also runs after the other keys' destructors.
#[cfg(unix)]
fn drop_in_a_later_round(jobs: Jobs) {
    drop_from_a_key(jobs, false);
}

#[cfg(unix)]
fn drop_from_a_key(jobs: Jobs, in_the_first_round: bool) {
    struct Waiting {
        jobs: Jobs,
        has_waited: bool,
    }

    fn set(jobs: Jobs, has_waited: bool) {
        static KEY: std::sync::LazyLock<libc::pthread_key_t> = std::sync::LazyLock::new(|| {
            let mut key = 0;
            // SAFETY: `key` can be written, and `destroy` takes what `set` stores.
            assert_eq!(
                unsafe { libc::pthread_key_create(&mut key, Some(destroy)) },
                0
            );
            key
        });
        let waiting = Box::into_raw(Box::new(Waiting { jobs, has_waited }));
        // SAFETY: the key exists and is never deleted.
        assert_eq!(
            unsafe { libc::pthread_setspecific(*KEY, waiting.cast()) },
            0
        );
    }

    unsafe extern "C" fn destroy(waiting: *mut libc::c_void) {
        // SAFETY: `set` stored this box, and the system hands each value over once.
        let waiting = unsafe { Box::from_raw(waiting.cast::<Waiting>()) };
        if !waiting.has_waited {
            set(waiting.jobs, true);
        }
    }

    set(jobs, in_the_first_round);
}

/// std destroys a thread-local that is first used in a destructor after the ones already in use.
#[cfg(not(unix))]
fn drop_in_a_later_round(jobs: Jobs) {
    thread_local!(static LATER: Cell<Option<Jobs>> = const { Cell::new(None) });
    LATER.set(Some(jobs));
}

/// This thread's id. After [`take_turn`] it works even where `thread::current` no longer does.
pub fn thread_id() -> ThreadId {
    THREAD_ID.get().unwrap_or_else(|| thread::current().id())
}

/// The system's id for this thread. With key-based thread-locals, std gives a thread a new
/// `ThreadId` as it ends, and this one stays the same.
pub fn system_thread() -> usize {
    cfg_select! {
        // SAFETY: it has no precondition.
        unix => { unsafe { libc::pthread_self() as usize } }
        windows => {
            #[link(name = "kernel32")]
            unsafe extern "system" {
                safe fn GetCurrentThreadId() -> u32;
            }
            GetCurrentThreadId() as usize
        }
    }
}

/// Fixes the turn of [`at_exit`]'s jobs. Call it before the thread first uses the crate.
pub fn take_turn(turn: Turn) {
    THREAD_ID.set(Some(thread::current().id()));
    // std destroys native thread-locals in the reverse order of their first use.
    if turn == Turn::Before {
        AutoreleasePool::new().add(Retained::new(0));
    }
    SCHEDULE.with_borrow_mut(|schedule| schedule.turn = turn);
}

/// Runs `job` while the thread ends. A panic there aborts, so assert after the join.
pub fn at_exit(job: impl FnOnce() + 'static) {
    SCHEDULE.with_borrow_mut(|schedule| schedule.jobs.0.push(Box::new(job)));
}

/// Runs `job` from a pthread key's destructor, as a C library would. Call it once a thread at most.
#[cfg(unix)]
pub fn at_exit_from_c(job: impl FnOnce() + 'static) {
    drop_from_a_key(Jobs(vec![Box::new(job)]), true);
}
