//! The instruction counts in callgrind's dumps.

use std::fs;
use std::path::Path;

use peers::row::{Counted, Figure, Row};

use crate::Result;

/// Each side that was counted, in order, with its instructions for one object or call.
pub struct Counts(Vec<(Counted, f64)>);

impl Counts {
    pub fn read(folder: &Path) -> Result<Self> {
        let mut counts = Vec::new();
        for file in fs::read_dir(folder)? {
            let path = file?.path();
            if path
                .extension()
                .is_none_or(|extension| extension != "callgrind")
            {
                continue;
            }
            let mut counted = None::<Counted>;
            for line in fs::read_to_string(path)?.lines() {
                if let Some(description) = line.strip_prefix("desc: Trigger: Client Request: ") {
                    counted = Some(serde_json::from_str(description)?);
                } else if let Some(total) = line.strip_prefix("totals: ")
                    && let Some(counted) = counted.take()
                {
                    let each = total.parse::<f64>()? / counted.units as f64;
                    counts.push((counted, each));
                }
            }
        }
        Ok(Self(counts))
    }

    pub fn get(&self, row: &Row, side: &Figure) -> Option<f64> {
        let wanted = (&row.section, &row.work, &side.name);
        let mut counts = self.0.iter();
        Some(
            counts
                .find(|(it, _)| (&it.section, &it.work, &it.side) == wanted)?
                .1,
        )
    }

    pub fn print(&self) {
        for sides in self
            .0
            .chunk_by(|(a, _), (b, _)| (&a.section, &a.work) == (&b.section, &b.work))
        {
            let counts = sides
                .iter()
                .map(|(counted, count)| format!("{} {count:.1}", counted.side));
            let Counted { section, work, .. } = &sides[0].0;
            println!("{section}: {work}: {}", Vec::from_iter(counts).join(", "));
        }
    }
}
