//! The census of objects.
#![forbid(unsafe_code)]

use std::any::type_name;
use std::cmp::Reverse;
use std::fmt;
use std::ops::Sub;
use std::panic::Location;

use rustc_hash::FxHashMap;

use super::table;
use crate::diagnostics::recording::sites::AllocationSite;
use crate::diagnostics::recording::tally::Tally;
use crate::diagnostics::recording::zombies;

/// A number of objects, and the bytes of their blocks. In a difference, either may be negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    /// How many objects.
    pub objects: i64,
    /// Their values and headers, but not what the values own.
    pub bytes: i64,
}

/// The objects of one type, or of one type from one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The type that they were made as.
    pub type_name: &'static str,
    /// The line that made them. `None` in [`LiveObjects::by_type`].
    pub site: Option<&'static Location<'static>>,
    /// Alive now.
    pub live: Amount,
    /// The most that were alive at once.
    pub peak: Amount,
    /// Ever made.
    pub total: Amount,
}

/// The dead objects whose memory zombie mode keeps from reuse. They are not counted as live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Zombies {
    /// How many.
    pub objects: usize,
    /// Their memory, histories included.
    pub bytes: usize,
    /// The most that `bytes` may be.
    pub limit: usize,
}

/// A snapshot of the process's objects, most live bytes first.
///
/// `later - earlier` has the rows that changed, and by how much.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LiveObjects {
    /// One row a type.
    pub by_type: Vec<Usage>,
    /// One row for each line and type.
    pub by_site: Vec<Usage>,
    /// `None` if zombies are off.
    pub zombies: Option<Zombies>,
}

/// Counts every thread's objects. It takes time by the number of lines, not of objects.
///
/// ```
/// use autorelease::{Retained, diagnostics::live_objects};
///
/// struct Cell;
/// let before = live_objects();
/// let cells = [Retained::new(Cell), Retained::new(Cell)];
/// let change = live_objects() - before;
/// assert_eq!(change.of::<Cell>().unwrap().live.objects, 2);
/// println!("{change}");
/// ```
#[must_use]
pub fn live_objects() -> LiveObjects {
    let sites = AllocationSite::all();
    let types = FxHashMap::from_iter(sites.iter().map(|((name, _), site)| (*name, &site.of_type)));
    let by_type = types
        .into_iter()
        .map(|(name, tally)| Usage::read(name, None, tally));
    let by_site = sites
        .iter()
        .map(|&((name, line), ref site)| Usage::read(name, Some(line), &site.of_site));
    LiveObjects {
        by_type: sorted(by_type),
        by_site: sorted(by_site),
        zombies: zombies::are_on().then(|| {
            let (objects, bytes, limit) = zombies::usage();
            Zombies {
                objects,
                bytes,
                limit,
            }
        }),
    }
}

fn sorted(rows: impl Iterator<Item = Usage>) -> Vec<Usage> {
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|row| (Reverse(row.live.bytes), row.type_name, row.site));
    rows
}

impl Usage {
    fn read(
        type_name: &'static str,
        site: Option<&'static Location<'static>>,
        tally: &Tally,
    ) -> Self {
        let (objects, bytes) = (tally.objects.read(), tally.bytes.read());
        let [live, peak, total] = std::array::from_fn(|index| Amount {
            objects: objects[index] as i64,
            bytes: bytes[index] as i64,
        });
        Self {
            type_name,
            site,
            live,
            peak,
            total,
        }
    }

    fn amounts(&self) -> [Amount; 3] {
        [self.live, self.peak, self.total]
    }
}

impl LiveObjects {
    /// The row of `T` in [`by_type`](Self::by_type), if it has one.
    #[must_use]
    pub fn of<T: ?Sized>(&self) -> Option<Usage> {
        self.by_type
            .iter()
            .find(|row| row.type_name == type_name::<T>())
            .copied()
    }

    /// The live objects of all types.
    #[must_use]
    pub fn live(&self) -> Amount {
        Amount {
            objects: self.by_type.iter().map(|row| row.live.objects).sum(),
            bytes: self.by_type.iter().map(|row| row.live.bytes).sum(),
        }
    }
}

fn difference(later: &[Usage], earlier: &[Usage]) -> Vec<Usage> {
    let mut rows = FxHashMap::from_iter(later.iter().map(|row| ((row.type_name, row.site), *row)));
    for old in earlier {
        let [live, peak, total] = [Amount::default(); 3];
        let row = rows.entry((old.type_name, old.site)).or_insert(Usage {
            live,
            peak,
            total,
            ..*old
        });
        for (new, old) in [&mut row.live, &mut row.peak, &mut row.total]
            .into_iter()
            .zip(old.amounts())
        {
            new.objects -= old.objects;
            new.bytes -= old.bytes;
        }
    }
    sorted(
        rows.into_values()
            .filter(|row| row.amounts() != [Amount::default(); 3]),
    )
}

impl Sub for &LiveObjects {
    type Output = LiveObjects;

    fn sub(self, earlier: Self) -> LiveObjects {
        LiveObjects {
            by_type: difference(&self.by_type, &earlier.by_type),
            by_site: difference(&self.by_site, &earlier.by_site),
            zombies: self.zombies,
        }
    }
}

impl Sub for LiveObjects {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        &self - &earlier
    }
}

impl fmt::Display for LiveObjects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sections = [
            ("type", "", &self.by_type),
            ("line", "made at", &self.by_site),
        ];
        for (title, last, rows) in sections {
            writeln!(f, "objects by {title}")?;
            let heading = [
                "live", "bytes", "peak", "bytes", "total", "bytes", "type", last,
            ];
            let rows = rows.iter().map(|row| {
                std::array::from_fn(|column| match column {
                    0 | 2 | 4 => row.amounts()[column / 2].objects.to_string(),
                    1 | 3 | 5 => row.amounts()[column / 2].bytes.to_string(),
                    6 => row.type_name.to_owned(),
                    _ => row.site.map(Location::to_string).unwrap_or_default(),
                })
            });
            table::write(f, heading, 6, rows)?;
        }
        self.zombies
            .map_or(Ok(()), |zombies| writeln!(f, "{zombies}"))
    }
}

impl fmt::Display for Zombies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            objects,
            bytes,
            limit,
        } = self;
        write!(
            f,
            "zombies are on: {objects} dead objects take {bytes} bytes, of at most {limit}"
        )
    }
}
