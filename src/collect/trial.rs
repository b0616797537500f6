//! Trial deletion over a batch: the survey, which guesses, and the trial, which decides.

#![forbid(unsafe_code)]

use std::panic::{self, AssertUnwindSafe};

use super::batch::Batch;
use super::graph::Graph;
use super::{Trace, Tracer, Unlinked};

/// How many objects a survey pins and freezes at a time.
const STRIDE: usize = 256;

/// Guesses which objects are garbage. Other threads can fool it either way.
pub(super) fn survey(batch: &mut Batch, unlinked: &mut Unlinked, progress: impl Fn()) -> Graph {
    let len = batch.entries().len();
    for (index, entry) in batch.entries().iter().enumerate() {
        entry.set_index(index);
    }
    let mut graph = Graph::new(len);
    for start in (0..len).step_by(STRIDE) {
        let candidates = batch.mark(start..len.min(start + STRIDE));
        Tracer::run(&candidates, &mut graph, unlinked, &progress).thaw(false, &progress);
        candidates.unpin(unlinked);
        if unlinked.has_panicked() {
            graph.keep_all();
            break;
        }
    }
    graph.keep_roots();
    graph
}

/// Works out which objects no thread can reach, condemns them, and empties the cells between them.
pub(super) fn condemn(batch: &mut Batch, unlinked: &mut Unlinked, progress: impl Fn()) -> Graph {
    let mut graph = Graph::new(batch.entries().len());
    let candidates = batch.mark(0..graph.len());
    let tracer = Tracer::run(&candidates, &mut graph, unlinked, &progress);
    tracer.graph.keep_roots();
    candidates.confirm(tracer.graph, true);
    tracer.thaw(true, &progress);
    candidates.unpin(unlinked);
    graph
}

/// Finds the garbage that [`condemn`] would, with the names of its fields and of its types.
pub(super) fn describe(
    batch: &mut Batch,
    unlinked: &mut Unlinked,
    progress: impl Fn(),
) -> (Graph, Vec<&'static str>) {
    let mut graph = Graph::new(batch.entries().len());
    graph.fields = Some(Vec::new());
    let candidates = batch.mark(0..graph.len());
    let tracer = Tracer::run(&candidates, &mut graph, unlinked, &progress);
    tracer.graph.keep_roots();
    candidates.confirm(tracer.graph, false);
    tracer.thaw(false, &progress);
    let name_all = || {
        let name = |(index, object): (usize, Option<(u32, &dyn Trace)>)| match object {
            Some((_, value)) if !graph.is_live(index) => value.type_name(),
            _ => "",
        };
        candidates.values().map(name).collect()
    };
    let type_names = panic::catch_unwind(AssertUnwindSafe(name_all)).unwrap_or_else(|payload| {
        unlinked.postpone(payload);
        graph.keep_all();
        Vec::new()
    });
    candidates.unpin(unlinked);
    (graph, type_names)
}
