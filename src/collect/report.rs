//! Garbage cycles, as text and as Graphviz.

#![forbid(unsafe_code)]

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use petgraph::algo::kosaraju_scc;
use petgraph::dot::Dot;
use petgraph::graph::{DiGraph, NodeIndex};

use super::graph::Graph;

/// A strong handle from one object of a [`Cycle`] to another.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Edge {
    /// The index of the object that holds it.
    pub from: usize,
    /// The index of the object that it leads to.
    pub to: usize,
    /// The fields that lead to it, joined by dots.
    pub field: String,
}

/// Garbage objects that all lead to each other. It displays as one way round.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cycle {
    /// The type of each object.
    pub objects: Vec<&'static str>,
    /// The handles between them, in the order of `from`.
    pub edges: Vec<Edge>,
}

/// What [`cycles`](super::cycles) found. It displays cycles that look alike once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cycles {
    /// Largest first. Garbage that only hangs from a cycle is left out.
    pub cycles: Vec<Cycle>,
}

impl Cycles {
    pub(super) fn new(graph: &Graph, type_names: &[&'static str]) -> Self {
        let fields = graph.fields.as_deref().unwrap_or_default();
        let garbage = (0..graph.len()).filter(|&from| !graph.is_live(from));
        let edges_of = |from| {
            graph
                .edges_of(from)
                .map(move |edge| (from as u32, graph.target(edge) as u32))
        };
        let components = kosaraju_scc(&DiGraph::<(), ()>::from_edges(garbage.flat_map(edges_of)));

        let mut cycles = Vec::new();
        for mut members in components {
            members.sort_unstable();
            let position = |vertex| members.binary_search(&NodeIndex::new(vertex)).ok();
            let mut edges = Vec::new();
            for (from, member) in members
                .iter()
                .enumerate()
                .filter(|(_, at)| !graph.is_live(at.index()))
            {
                edges.extend(graph.edges_of(member.index()).filter_map(|edge| {
                    let to = position(graph.target(edge))?;
                    Some(Edge {
                        from,
                        to,
                        field: fields[edge].clone(),
                    })
                }));
            }
            if !edges.is_empty() {
                let objects = members
                    .iter()
                    .map(|member| type_names[member.index()])
                    .collect();
                cycles.push(Cycle { objects, edges });
            }
        }
        cycles.sort_by_key(|cycle| Reverse(cycle.objects.len()));
        Self { cycles }
    }

    /// Every object and edge of every cycle, in Graphviz's DOT language.
    #[must_use]
    pub fn to_dot(&self) -> String {
        let mut graph = DiGraph::new();
        for cycle in &self.cycles {
            let nodes =
                Vec::from_iter(cycle.objects.iter().map(|name| graph.add_node(short(name))));
            for edge in &cycle.edges {
                graph.add_edge(nodes[edge.from], nodes[edge.to], printable(&edge.field));
            }
        }
        // Graphviz reads character entities even in quoted labels.
        Dot::new(&graph).to_string().replace('&', "&amp;")
    }
}

/// A type's name without module paths.
fn short(type_name: &str) -> String {
    let in_name = |letter: char| letter.is_alphanumeric() || "_{}".contains(letter);
    let mut kept = String::new();
    for piece in type_name.split_inclusive("::") {
        kept += match piece.strip_suffix("::") {
            // What follows `<A as B>` would run into it without the colons.
            Some(path) if !path.ends_with('>') => path.trim_end_matches(in_name),
            _ => piece,
        };
    }
    printable(&kept)
}

/// Escapes control characters, which a hand-written `Trace` may put in a name.
fn printable(name: &str) -> String {
    let mut text = String::with_capacity(name.len());
    for letter in name.chars() {
        if letter.is_control() {
            text.extend(letter.escape_debug());
        } else {
            text.push(letter);
        }
    }
    text
}

impl Cycle {
    /// Follows each object's first edge until one repeats, and returns the loop.
    fn one_loop(&self) -> Vec<&Edge> {
        let mut seen_at = vec![None; self.objects.len()];
        let (mut path, mut at) = (Vec::new(), 0);
        while let Some(edge) = self
            .edges
            .get(self.edges.partition_point(|edge| edge.from < at))
        {
            if let Some(start) = seen_at[at].replace(path.len()) {
                return path.split_off(start);
            }
            path.push(edge);
            at = edge.to;
        }
        path
    }
}

impl fmt::Display for Cycle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// A longer loop is cut short.
        const STEPS: usize = 12;
        let path = self.one_loop();
        for edge in path.iter().take(STEPS) {
            let dot = if edge.field.is_empty() { "" } else { "." };
            write!(
                f,
                "{}{dot}{} -> ",
                short(self.objects[edge.from]),
                printable(&edge.field)
            )?;
        }
        if path.len() > STEPS {
            write!(f, "({} more) -> ", path.len() - STEPS)?;
        }
        let start = path.first().map_or("", |edge| self.objects[edge.from]);
        write!(f, "{} ({} object(s))", short(start), self.objects.len())
    }
}

impl fmt::Display for Cycles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut alike = BTreeMap::new();
        for cycle in &self.cycles {
            *alike
                .entry((Reverse(cycle.objects.len()), cycle.to_string()))
                .or_insert(0_usize) += 1;
        }
        writeln!(f, "{} garbage cycle(s)", self.cycles.len())?;
        alike
            .iter()
            .try_for_each(|((_, cycle), count)| writeln!(f, "  {count} x {cycle}"))
    }
}
