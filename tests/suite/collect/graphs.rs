//! The collector against plain reachability, on random graphs and on very long ones.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use autorelease::collect::{self, Tracer};
use autorelease::{OptionSlot, Retained, Trace, Weak, trace_fields, with_pool};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use crate::common::{Drops, alone, on_small_stack, proptest_config, scaled};

/// Lets a handle into a set, a heap or a map's key. All keys are equal.
struct Key<T>(T);
trace_fields!(impl[T: Trace] Key<T> { 0 });

impl<T> Ord for Key<T> {
    fn cmp(&self, _: &Self) -> Ordering {
        Ordering::Equal
    }
}

impl<T> PartialOrd for Key<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Key<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Key<T> {}

impl<T> Hash for Key<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// An edge to make. The cell and the container are taken modulo the number of kinds.
#[derive(Clone, Copy, Debug)]
struct Plan {
    from: usize,
    to: usize,
    cell: usize,
    container: usize,
}

/// A cell with the function that puts an edge in it.
struct Field<C, N: 'static>(C, fn(&C, Retained<N>, usize));

trait Fill<N>: Trace {
    fn fill(&self, to: Retained<N>, container: usize);
}

impl<C: Trace, N> Fill<N> for Field<C, N> {
    fn fill(&self, to: Retained<N>, container: usize) {
        self.1(&self.0, to, container);
    }
}

impl<C: Trace, N> Trace for Field<C, N> {
    fn trace<'a>(&'a self, tracer: &mut Tracer<'a>) {
        self.0.trace(tracer);
    }
}

/// Defines nodes whose every edge has a cell of its own, so that no kind can hide behind another.
macro_rules! nodes {
    ([$($bounds:tt)*], cells: [$($cell:expr),*], containers: [$($container:expr),*], $make:expr) => {
        use std::any::Any;
        use std::collections::*;
        use std::sync::{Mutex, OnceLock, RwLock};

        use autorelease::{Slot, unsize};

        use super::*;

        type Content = Box<dyn Trace $($bounds)*>;
        type Erased = dyn Any $($bounds)*;
        type AnyField = Box<dyn Fill<Node> $($bounds)*>;

        pub struct Node {
            fields: Vec<AnyField>,
            _probe: crate::common::Probe,
        }
        trace_fields!(Node { fields });

        fn contain(to: Retained<Node>, kind: usize) -> Content {
            let kinds: &[fn(Retained<Node>) -> Content] = &[
                |to| Box::new(Some(to)),
                |to| Box::new(vec![to]),
                |to| Box::new(VecDeque::from([to])),
                |to| Box::new(LinkedList::from([to])),
                |to| Box::new(BTreeSet::from([Key(to)])),
                |to| Box::new(HashSet::from([Key(to)])),
                |to| Box::new(BinaryHeap::from([Key(to)])),
                |to| Box::new(BTreeMap::from([(0, to)])),
                |to| Box::new(BTreeMap::from([(Key(to), 0)])),
                |to| Box::new(HashMap::from([("name", to)])),
                |to| Box::new(HashMap::from([(Key(to), ())])),
                |to| Box::new(OnceLock::from(to)),
                |to| Box::new([None, Some(to)]),
                |to| Box::new(Box::<[_]>::from([None, Some(to)])),
                |to| Box::new(Ok::<_, ()>(Some(to))),
                |to| Box::new(Err::<(), _>(Some(to))),
                |to| Box::new((Some(to),)),
                |to| Box::new((1.5, Some(to))),
                |to| Box::new((Retained::downgrade(&to), 'c', Some(to))),
                |to| Box::new((String::new(), true, Retained::new(0), Some(to))),
                |to| Box::new(Key(Some(to))),
                |to| Box::new(Mutex::new(Some(to))),
                |to| Box::new(vec![OptionSlot::from(to)]),
                |to| Box::new(Some(Slot::new(to))),
                |to| Box::new(Some(unsize!(to => Erased))),
                $($container),*
            ];
            kinds[kind % kinds.len()](to)
        }

        fn nothing() -> Content {
            Box::new(())
        }

        fn field<C: Trace $($bounds)*>(cell: C, fill: fn(&C, Retained<Node>, usize)) -> AnyField {
            Box::new(Field(cell, fill))
        }

        fn empty_field(plan: &Plan) -> AnyField {
            let kinds: &[fn() -> AnyField] = &[
                // These two cannot be emptied.
                || field(OnceLock::new(), |it, to, _| assert!(it.set(to).is_ok())),
                || field(Slot::new(unsize!(Retained::new(()) => Erased)), |it, to, _| {
                    it.set(unsize!(to => Erased));
                }),
                || field(OptionSlot::empty(), |it, to, _| it.set(Some(to))),
                || field(OptionSlot::empty(), |it, to, _| it.set(Some(unsize!(to => Erased)))),
                || field(Mutex::new(nothing()), |it, to, kind| *it.lock().unwrap() = contain(to, kind)),
                || field(RwLock::new(nothing()), |it, to, kind| *it.write().unwrap() = contain(to, kind)),
                || field(parking_lot::Mutex::new(nothing()), |it, to, kind| *it.lock() = contain(to, kind)),
                || field(parking_lot::RwLock::new(nothing()), |it, to, kind| *it.write() = contain(to, kind)),
                || field(parking_lot_0_12::Mutex::new(nothing()), |it, to, kind| *it.lock() = contain(to, kind)),
                || field(parking_lot_0_12::RwLock::new(nothing()), |it, to, kind| *it.write() = contain(to, kind)),
                $($cell),*
            ];
            // Every cycle has an edge that does not lead to a later node.
            let kinds = if plan.to > plan.from { kinds } else { &kinds[2..] };
            kinds[plan.cell % kinds.len()]()
        }

        pub fn build(len: usize, plans: &[Plan], drops: &Drops) -> Vec<Retained<Node>> {
            let plans_of = |id| plans.iter().filter(move |plan| plan.from == id);
            let make: fn(usize, Node) -> Retained<Node> = $make;
            let nodes = Vec::from_iter((0..len).map(|id| {
                let fields = plans_of(id).map(empty_field).collect();
                make(id, Node { fields, _probe: drops.probe(id as u32) })
            }));
            for (id, node) in nodes.iter().enumerate() {
                for (field, plan) in node.fields.iter().zip(plans_of(id)) {
                    field.fill(nodes[plan.to].retain(), plan.container);
                }
            }
            nodes
        }
    };
}

mod shared {
    nodes!([+ Send + Sync], cells: [], containers: [], |_, node| Retained::tracked(node));
}

mod mixed {
    nodes!([+ Send + Sync], cells: [], containers: [], |id, node| match id % 2 {
        0 => Retained::tracked(node),
        _ => Retained::tracked_local(node),
    });
}

mod local {
    use std::cell::{Cell, OnceCell, RefCell};

    nodes!(
        [],
        cells: [
            || field(RefCell::new(nothing()), |it, to, kind| *it.borrow_mut() = contain(to, kind)),
            || field(Cell::new(None), |it, to, kind| it.set(Some(contain(to, kind))))
        ],
        containers: [|to| Box::new(OnceCell::from(to)), |to| Box::new(RefCell::new(vec![to]))],
        |_, node| Retained::tracked_local(node)
    );
}

/// The count that each node has if exactly the unreachable ones are gone.
fn expected_counts(roots: &[bool], plans: &[Plan]) -> Vec<usize> {
    let mut counts = Vec::from_iter(roots.iter().map(|&root| usize::from(root)));
    let mut frontier = Vec::from_iter((0..roots.len()).filter(|&id| roots[id]));
    while let Some(from) = frontier.pop() {
        for plan in plans.iter().filter(|plan| plan.from == from) {
            counts[plan.to] += 1;
            if counts[plan.to] == 1 {
                frontier.push(plan.to);
            }
        }
    }
    counts
}

/// Builds random graphs, and lets their roots go over four rounds with a collection after each.
fn frees_exactly_the_unreachable<N>(build: fn(usize, &[Plan], &Drops) -> Vec<Retained<N>>) {
    let graphs = (1..24_usize).prop_flat_map(|len| {
        let plan = (0..len, 0..len, 0..1_000_usize, 0..1_000_usize);
        let plan = plan.prop_map(|(from, to, cell, container)| Plan {
            from,
            to,
            cell,
            container,
        });
        let last_round = prop_oneof![4 => Just(0), 1 => 1..4];
        (vec(last_round, len), vec(plan, 0..=2 * len))
    });
    let outcome = TestRunner::new(proptest_config(600)).run(&graphs, |(last_round, plans)| {
        let drops = Drops::new();
        let nodes = build(last_round.len(), &plans, &drops);
        let weaks = Vec::from_iter(nodes.iter().map(Retained::downgrade));
        let mut roots = Vec::from_iter(nodes.into_iter().zip(&last_round));
        for round in 0..4 {
            roots.retain(|&(_, &last)| last > round);
            let dead_before = drops.ids().len();
            let collection = collect::now();

            let is_root = Vec::from_iter(last_round.iter().map(|&last| last > round));
            let counts = expected_counts(&is_root, &plans);
            // Equal counts also mean that no reachable node has lost an edge.
            prop_assert_eq!(
                &Vec::from_iter(weaks.iter().map(Weak::strong_count)),
                &counts
            );
            let mut dead = drops.ids();
            dead.sort_unstable();
            let unreachable = (0..).zip(&counts).filter(|(_, count)| **count == 0);
            prop_assert_eq!(&dead, &Vec::from_iter(unreachable.map(|(id, _)| id)));
            prop_assert_eq!(
                (collection.examined, collection.freed, collection.stuck),
                (counts.len() - dead_before, dead.len() - dead_before, 0)
            );
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_collection_frees_exactly_the_unreachable_shared_objects_once() {
    alone(|| frees_exactly_the_unreachable(shared::build));
}

#[test]
fn a_collection_frees_exactly_the_unreachable_local_objects_once() {
    alone(|| frees_exactly_the_unreachable(local::build));
}

#[test]
fn a_collection_frees_exactly_the_unreachable_among_both_kinds_once() {
    alone(|| frees_exactly_the_unreachable(mixed::build));
}

/// One step of a program whose graph changes as it ages. Numbers pick among the roots.
#[derive(Clone, Copy, Debug)]
enum Step {
    Make {
        shared: bool,
    },
    Link {
        from: usize,
        to: usize,
    },
    Forget(usize),
    /// Tracks this many other objects, draining as it goes.
    Age(usize),
}

struct Vertex(parking_lot::Mutex<Vec<Option<Retained<Vertex>>>>);
trace_fields!(Vertex { 0 });

/// Drains collect parts of the graph, in whichever generations they have reached.
fn run_and_check(steps: &[Step]) {
    let (mut roots, mut weaks, mut plans) = (Vec::new(), Vec::<Weak<Vertex>>::new(), Vec::new());
    let expected = |roots: &[(usize, _)], len: usize, plans: &[Plan]| {
        let is_root = (0..len).map(|id| roots.iter().any(|root| root.0 == id));
        expected_counts(&Vec::from_iter(is_root), plans)
    };
    let age = |objects: usize| {
        for id in 0..objects {
            with_pool(|| [Retained::tracked, Retained::tracked_local][id % 2](0_u8));
        }
    };
    for &step in steps {
        match step {
            Step::Make { shared } => {
                let track = [Retained::tracked_local, Retained::tracked][usize::from(shared)];
                let vertex = track(Vertex(Default::default()));
                weaks.push(Retained::downgrade(&vertex));
                roots.push((weaks.len() - 1, vertex));
            }
            _ if roots.is_empty() => {}
            Step::Link { from, to } => {
                let (from, to) = (&roots[from % roots.len()], &roots[to % roots.len()]);
                from.1.0.lock().push(Some(to.1.retain()));
                plans.push(Plan {
                    from: from.0,
                    to: to.0,
                    cell: 0,
                    container: 0,
                });
            }
            Step::Forget(root) => drop(roots.swap_remove(root % roots.len())),
            Step::Age(objects) => age(objects),
        }
        let counts = expected(&roots, weaks.len(), &plans);
        for (id, weak) in weaks.iter().enumerate().filter(|(id, _)| counts[*id] != 0) {
            let edges = plans.iter().filter(|plan| plan.from == id).count();
            assert_eq!(weak.upgrade().unwrap().0.lock().len(), edges);
        }
    }
    // Long enough for a full collection.
    age(3_000);
    let counts = Vec::from_iter(weaks.iter().map(Weak::strong_count));
    assert_eq!(counts, expected(&roots, weaks.len(), &plans));
}

#[test]
fn drains_keep_the_reachable_and_in_the_end_free_the_rest_whatever_their_ages() {
    let step = prop_oneof![
        3 => any::<bool>().prop_map(|shared| Step::Make { shared }),
        5 => (0..99_usize, 0..99_usize).prop_map(|(from, to)| Step::Link { from, to }),
        2 => (0..99_usize).prop_map(Step::Forget),
        2 => prop_oneof![4 => 0..130_usize, 1 => 0..1_200_usize].prop_map(Step::Age),
    ];
    alone(|| {
        let mut runner = TestRunner::new(proptest_config(60));
        let outcome = runner.run(&vec(step, 0..80), |steps| {
            run_and_check(&steps);
            Ok(())
        });
        outcome.unwrap();
    });
}

/// A ring whose one edge that can be emptied leaves the rest to fall as a chain.
struct Link {
    next: Option<Retained<Link>>,
    closing: Option<OptionSlot<Link>>,
}
trace_fields!(Link { next, closing });

fn ring(len: usize) -> Retained<Link> {
    let last = Retained::tracked(Link {
        next: None,
        closing: Some(OptionSlot::empty()),
    });
    let first = (1..len).fold(last.retain(), |next, _| {
        Retained::tracked(Link {
            next: Some(next),
            closing: None,
        })
    });
    last.closing.as_ref().unwrap().set(Some(first));
    last
}

#[test]
fn a_ring_of_a_million_is_collected_on_a_small_stack() {
    const LEN: usize = scaled(1_000_000, 5_000);
    alone(|| {
        on_small_stack(|| {
            drop(ring(LEN));
            assert_eq!(collect::now().freed, LEN);
        });
    });
}

#[test]
fn a_long_ring_is_kept_and_reported_on_a_small_stack() {
    const LEN: usize = scaled(20_000, 5_000);
    alone(|| {
        on_small_stack(|| {
            let held = ring(LEN);
            assert_eq!(collect::now().freed, 0);
            drop(held);
            assert_eq!(collect::cycles().cycles[0].objects.len(), LEN);
            assert_eq!(collect::now().freed, LEN);
        });
    });
}
