//! The dump of this thread's pools.
#![forbid(unsafe_code)]

use std::cmp::Reverse;
use std::fmt;
use std::panic::Location;

use rustc_hash::FxHashMap;

use super::table;
use crate::pool::{self, Snapshot};

/// The entries of one type that one line put in a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entries {
    /// The type of the objects.
    pub type_name: &'static str,
    /// The line of the `autorelease`, `add`, `alloc` or slot read.
    pub site: &'static Location<'static>,
    /// How many entries.
    pub count: usize,
}

/// A pool that is open on this thread.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenPool {
    /// The line that opened it.
    pub opened_at: &'static Location<'static>,
    /// How many entries it has.
    pub len: usize,
    /// The most that it has had.
    pub high_water: usize,
    /// Most entries first.
    pub entries: Vec<Entries>,
}

/// This thread's pools.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pools {
    /// Oldest first, after any that a [pooled](crate::PoolFutureExt::pooled) future left open.
    pub open: Vec<OpenPool>,
    /// The lines that have autoreleased with no pool open, and how often. Most first.
    pub without_pool: Vec<(&'static Location<'static>, usize)>,
}

/// Describes the pools that are open on this thread.
///
/// ```
/// use autorelease::{AutoreleasePool, diagnostics::pools};
///
/// let pool = AutoreleasePool::new();
/// pool.alloc(1_u8);
/// assert_eq!(pools().open[0].entries[0].type_name, "u8");
/// ```
#[must_use]
#[doc(alias = "_objc_autoreleasePoolPrint")]
pub fn pools() -> Pools {
    let mut without_pool = pool::sites_without_pool();
    without_pool.sort_by_key(|&(site, count)| (Reverse(count), site));
    Pools {
        open: pool::open_frames().into_iter().map(describe).collect(),
        without_pool,
    }
}

fn describe(frame: Snapshot) -> OpenPool {
    let mut counts = FxHashMap::default();
    for added in frame.entries.iter().filter_map(|metadata| metadata.added) {
        *counts.entry(added).or_insert(0) += 1;
    }
    let row = |((type_name, site), count)| Entries {
        type_name,
        site,
        count,
    };
    let mut entries = Vec::from_iter(counts.into_iter().map(row));
    entries.sort_by_key(|row| (Reverse(row.count), row.type_name, row.site));
    OpenPool {
        opened_at: frame.opened_at,
        len: frame.len,
        high_water: frame.high_water,
        entries,
    }
}

impl fmt::Display for OpenPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            opened_at,
            len,
            high_water,
            entries,
        } = self;
        let noun = if *len == 1 { "entry" } else { "entries" };
        writeln!(
            f,
            "pool opened at {opened_at}: {len} {noun}, at most {high_water}"
        )?;
        if entries.is_empty() {
            return Ok(());
        }
        let row = |row: &Entries| {
            [
                row.count.to_string(),
                row.type_name.into(),
                row.site.to_string(),
            ]
        };
        table::write(
            f,
            ["entries", "type", "added at"],
            1,
            entries.iter().map(row),
        )
    }
}

impl fmt::Display for Pools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} pool(s) open on this thread", self.open.len())?;
        self.open.iter().try_for_each(|pool| pool.fmt(f))?;
        if self.without_pool.is_empty() {
            return Ok(());
        }
        writeln!(f, "autoreleased with no pool open")?;
        let rows = self
            .without_pool
            .iter()
            .map(|(site, count)| [count.to_string(), site.to_string()]);
        table::write(f, ["times", "at"], 1, rows)
    }
}
