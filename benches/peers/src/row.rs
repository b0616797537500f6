//! A row's results, as they are printed and saved.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Ours,
    Peer,
    /// Shown, but left out of the ratio, because it does not do the same job.
    ForScale,
}

#[derive(Serialize, Deserialize)]
pub struct Figure {
    pub role: Role,
    pub name: String,
    /// For one object or call.
    pub nanoseconds: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub section: String,
    pub work: String,
    pub figures: Vec<Figure>,
}

/// What a callgrind dump counted. It is saved as the dump's description.
#[derive(Serialize, Deserialize)]
pub struct Counted {
    pub section: String,
    pub work: String,
    pub side: String,
    pub units: usize,
}

impl Row {
    fn fastest(&self, role: Role) -> Option<&Figure> {
        let figures = self.figures.iter().filter(|figure| figure.role == role);
        figures.min_by(|a, b| a.nanoseconds.total_cmp(&b.nanoseconds))
    }

    pub fn ours(&self) -> &Figure {
        self.fastest(Role::Ours).expect("every row has our side")
    }

    pub fn fastest_peer(&self) -> Option<&Figure> {
        self.fastest(Role::Peer)
    }

    pub fn ratio(&self) -> Option<f64> {
        Some(self.fastest_peer()?.nanoseconds / self.ours().nanoseconds)
    }

    /// The figures that are not in the ratio, with commas between them.
    pub fn others(&self) -> String {
        let fastest = self.fastest_peer().map(|peer| &peer.name);
        let is_other =
            |figure: &&Figure| figure.role != Role::Ours && Some(&figure.name) != fastest;
        Vec::from_iter(self.figures.iter().filter(is_other).map(Figure::to_string)).join(", ")
    }
}

impl Figure {
    pub fn time(&self) -> String {
        match self.nanoseconds {
            time @ 1e6.. => format!("{:.1} ms", time / 1e6),
            time @ 1e4.. => format!("{:.0} µs", time / 1e3),
            time @ 100.0.. => format!("{time:.0} ns"),
            time @ 10.0.. => format!("{time:.1} ns"),
            time => format!("{time:.2} ns"),
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{} {}", self.name, self.time()))
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "  {:<56} ours {:>8}", self.work, self.ours().time())?;
        if let Some((peer, ratio)) = self.fastest_peer().zip(self.ratio()) {
            write!(f, "  {peer:>21}  {ratio:5.2}x")?;
        }
        match self.others().as_str() {
            "" => Ok(()),
            others => write!(f, "  ({others})"),
        }
    }
}
