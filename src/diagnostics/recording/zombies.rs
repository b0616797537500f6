//! Zombie mode: whether it is on, and the quarantine that keeps dead objects' memory from reuse.

use std::alloc::Layout;
use std::collections::VecDeque;
use std::io::{self, Write};
use std::ptr::NonNull;
use std::sync::atomic::AtomicU8;
// The mode publishes nothing. `quarantine` reads it under the lock that `set` takes afterwards.
use std::sync::atomic::Ordering::Relaxed;

use super::Record;
use super::lock::Lock;
use crate::runtime::heap;

const VARIABLE: &str = "AUTORELEASE_ZOMBIES";

/// No thread has finished reading the variable.
const UNREAD: u8 = 0;
const OFF: u8 = 1;
const ON: u8 = 2;

/// It is not a `Once`, which a child would wait for if it was forked during the first call.
static MODE: AtomicU8 = AtomicU8::new(UNREAD);

static QUARANTINE: Lock<Quarantine> = Lock::new(Quarantine {
    zombies: VecDeque::new(),
    bytes: 0,
    limit: 64 << 20,
});

pub(crate) fn are_on() -> bool {
    if MODE.load(Relaxed) == UNREAD {
        read_variable();
    }
    MODE.load(Relaxed) == ON
}

/// Several threads may read it. The one that sets the mode reports it.
#[cold]
fn read_variable() {
    let value = std::env::var_os(VARIABLE).unwrap_or_default();
    let mode = match value.to_ascii_lowercase().to_str() {
        Some("1" | "true" | "yes" | "on") => Some(ON),
        Some("" | "0" | "false" | "no" | "off") => Some(OFF),
        _ => None,
    };
    match (
        MODE.compare_exchange(UNREAD, mode.unwrap_or(OFF), Relaxed, Relaxed),
        mode,
    ) {
        (Ok(_), Some(ON)) => announce(),
        (Ok(_), None) => report(format!(
            "{VARIABLE} is {value:?}; set it to 1 or 0. Zombies are off."
        )),
        _ => {}
    }
}

fn announce() {
    let (_, _, limit) = usage();
    report(format!(
        "zombies are on; up to {limit} bytes of dead objects are kept in quarantine"
    ));
}

/// Writes to stderr, not the log: a program with no logger must still learn why it has grown.
fn report(message: String) {
    let line = format!("autorelease: {message}\n");
    // A `File` bypasses std's lock on stderr, which `fork` may have copied while it was locked.
    #[cfg(unix)]
    let stderr = std::os::fd::AsFd::as_fd(&io::stderr())
        .try_clone_to_owned()
        .map(std::fs::File::from);
    #[cfg(not(unix))]
    let stderr = io::Result::Ok(io::stderr());
    // An allocation cannot fail for want of a stderr.
    _ = stderr.and_then(|mut stderr| stderr.write_all(line.as_bytes()));
}

pub(crate) fn set(on: bool) {
    are_on();
    if !on {
        free_all();
    } else if MODE.swap(ON, Relaxed) != ON {
        announce();
    }
}

/// Turns zombies off, and frees the quarantine.
pub(super) fn free_all() {
    MODE.store(OFF, Relaxed);
    drop(QUARANTINE.with(|quarantine| {
        quarantine.bytes = 0;
        std::mem::take(&mut quarantine.zombies)
    }));
}

pub(crate) fn set_limit(bytes: usize) {
    drop(QUARANTINE.with(|quarantine| {
        quarantine.limit = bytes;
        quarantine.shrink_to(bytes)
    }));
}

/// The quarantine's objects, bytes and limit.
pub(crate) fn usage() -> (usize, usize, usize) {
    QUARANTINE.with(|quarantine| (quarantine.zombies.len(), quarantine.bytes, quarantine.limit))
}

/// The block of a dead object. Dropping it frees the block, which must not happen under a [`Lock`].
///
/// # Invariants
///
/// It owns `block`, which came from the heap with `layout`, and the `record` in it.
struct Zombie {
    record: NonNull<Record>,
    block: NonNull<u8>,
    layout: Layout,
    /// What it counts for against the limit.
    bytes: usize,
}

// SAFETY: its value is gone, and any thread may drop a record and free a block.
unsafe impl Send for Zombie {}

impl Drop for Zombie {
    fn drop(&mut self) {
        // SAFETY: by the invariant both are this zombie's, and the record goes before its memory.
        unsafe {
            self.record.drop_in_place();
            heap::free(self.block, self.layout, heap::Inlining::Most);
        }
    }
}

struct Quarantine {
    /// Oldest first.
    zombies: VecDeque<Zombie>,
    /// The sum of their `bytes`.
    bytes: usize,
    limit: usize,
}

impl Quarantine {
    /// Takes out the oldest zombies until the rest fit in `bytes`.
    #[must_use = "drop them after unlocking"]
    fn shrink_to(&mut self, bytes: usize) -> Vec<Zombie> {
        let mut evicted = Vec::new();
        while self.bytes > bytes
            && let Some(zombie) = self.zombies.pop_front()
        {
            self.bytes -= zombie.bytes;
            evicted.push(zombie);
        }
        evicted
    }
}

/// Takes the block and its record if zombies are on and it fits, and returns whether it did.
/// `history` is how many bytes the record owns.
///
/// # Safety
///
/// The caller owns `block`, which came from the heap with `layout`, and the `record` in it. It
/// gives both up if this returns true.
pub(super) unsafe fn quarantine(
    record: NonNull<Record>,
    block: NonNull<u8>,
    layout: Layout,
    history: usize,
) -> bool {
    let bytes = layout.size() + history + size_of::<Zombie>();
    let evicted = QUARANTINE.with(|quarantine| {
        let room = quarantine.limit.checked_sub(bytes)?;
        (MODE.load(Relaxed) == ON).then(|| {
            let evicted = quarantine.shrink_to(room);
            quarantine.bytes += bytes;
            // INVARIANT: the caller gives up the block and the record.
            quarantine.zombies.push_back(Zombie {
                record,
                block,
                layout,
                bytes,
            });
            evicted
        })
    });
    evicted.is_some()
}
