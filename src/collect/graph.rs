//! What a scan learns: who points at whom, and which counts the scan cannot account for.

#![forbid(unsafe_code)]

use std::ops::Range;

use super::buffer;

#[derive(Clone, Copy, Default)]
struct Vertex {
    /// Where its edges end. They start where the previous vertex's end.
    end: u32,
    /// Its count, less the edges found to it.
    unexplained: u32,
    /// What it cost to trace, or 0 if it is dead.
    work: u32,
    /// Whether it is known not to be garbage. That goes for a dead object too.
    live: bool,
}

pub(super) struct Graph {
    vertices: Vec<Vertex>,
    targets: Vec<u32>,
    /// Live, with edges yet to be followed.
    frontier: Vec<u32>,
    /// How many vertices are live.
    live: usize,
    /// For a report: the fields that lead to each edge.
    pub(super) fields: Option<Vec<String>>,
}

/// Narrows the index of an object or an edge.
#[inline]
pub(super) fn narrow(index: usize) -> u32 {
    index
        .try_into()
        .expect("a collection takes at most 2^32 objects and as many edges")
}

impl Graph {
    pub(super) fn new(len: usize) -> Self {
        Self {
            vertices: buffer::filled(Vertex::default(), len),
            targets: buffer::with_capacity(2 * len),
            frontier: Vec::new(),
            live: 0,
            fields: None,
        }
    }

    #[inline]
    pub(super) fn add_count(&mut self, vertex: usize, count: u32) {
        let vertex = &mut self.vertices[vertex];
        vertex.unexplained = vertex.unexplained.wrapping_add(count);
    }

    /// Adds an edge from the first vertex that has not been ended.
    #[inline]
    pub(super) fn add_edge(&mut self, target: usize) {
        self.add_count(target, 1_u32.wrapping_neg());
        self.targets.push(target as u32);
    }

    #[inline]
    pub(super) fn end_vertex(&mut self, vertex: usize, work: usize) {
        self.vertices[vertex].end = narrow(self.targets.len());
        self.vertices[vertex].work = work.try_into().unwrap_or(u32::MAX);
    }

    /// Each vertex's work, and whether it is live.
    #[inline]
    pub(super) fn verdicts(&self) -> impl Iterator<Item = (usize, bool)> + Clone {
        (self.vertices.iter()).map(|vertex| (vertex.work as usize, vertex.live))
    }

    /// Gives up on finding garbage, since a `Trace` has panicked.
    pub(super) fn keep_all(&mut self) {
        self.vertices.iter_mut().for_each(|it| it.live = true);
        self.frontier.clear();
        self.live = self.len();
    }

    pub(super) fn has_garbage(&self) -> bool {
        self.live < self.len()
    }

    pub(super) fn has_live(&self) -> bool {
        self.live != 0
    }

    pub(super) fn len(&self) -> usize {
        self.vertices.len()
    }

    #[inline]
    pub(super) fn edge_count(&self) -> usize {
        self.targets.len()
    }

    #[inline]
    pub(super) fn edges_of(&self, vertex: usize) -> Range<usize> {
        let start = vertex
            .checked_sub(1)
            .map_or(0, |previous| self.vertices[previous].end);
        start as usize..self.vertices[vertex].end as usize
    }

    #[inline]
    pub(super) fn target(&self, edge: usize) -> usize {
        self.targets[edge] as usize
    }

    #[inline]
    pub(super) fn is_live(&self, vertex: usize) -> bool {
        self.vertices[vertex].live
    }

    /// Marks a vertex live. [`Graph::spread`] passes that on.
    #[inline]
    pub(super) fn keep(&mut self, vertex: usize) {
        if !std::mem::replace(&mut self.vertices[vertex].live, true) {
            self.frontier.push(vertex as u32);
            self.live += 1;
        }
    }

    /// Marks live what is reached from outside, and what has more edges than counts: edges moved
    /// during the scan, or a `Trace` is wrong.
    pub(super) fn keep_roots(&mut self) {
        for vertex in 0..self.vertices.len() {
            if self.vertices[vertex].unexplained != 0 {
                self.keep(vertex);
            }
        }
        self.spread();
    }

    pub(super) fn spread(&mut self) {
        while let Some(vertex) = self.frontier.pop() {
            for edge in self.edges_of(vertex as usize) {
                self.keep(self.target(edge));
            }
        }
    }
}
