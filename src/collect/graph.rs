//! What a scan learns: who points at whom, and which counts the scan cannot account for.

use std::ops::Range;

#[derive(Clone, Copy, Default)]
struct Vertex {
    /// Its count, less the edges found to it.
    unexplained: i64,
    /// Where its edges end. They start where the previous vertex's end.
    end: usize,
    /// How many items its trace went through.
    work: u32,
    live: bool,
}

pub(super) struct Graph {
    vertices: Vec<Vertex>,
    targets: Vec<u32>,
    /// Live, with edges yet to be followed.
    frontier: Vec<u32>,
}

impl Graph {
    pub(super) fn new(len: usize) -> Self {
        Self {
            vertices: vec![Vertex::default(); len],
            targets: Vec::with_capacity(len),
            frontier: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn add_count(&mut self, vertex: usize, count: usize) {
        self.vertices[vertex].unexplained += count as i64;
    }

    /// Adds an edge from the first vertex that has not been ended.
    #[inline]
    pub(super) fn add_edge(&mut self, target: usize) {
        self.vertices[target].unexplained -= 1;
        self.targets.push(target as u32);
    }

    #[inline]
    pub(super) fn end_vertex(&mut self, vertex: usize, work: usize) {
        self.vertices[vertex].end = self.targets.len();
        self.vertices[vertex].work = work.try_into().unwrap_or(u32::MAX);
    }

    #[inline]
    pub(super) fn work_of(&self, vertex: usize) -> usize {
        self.vertices[vertex].work as usize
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
        start..self.vertices[vertex].end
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
        }
    }

    /// Marks live what is held from outside, and what has more edges than counts: edges moved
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
