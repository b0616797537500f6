//! The rows that the crate is judged by, against any peer.

use std::hint::black_box;
use std::sync::mpsc;

use super::clock::stopwatch;
use super::harness::{Suite, Timer, on_threads, repeat, time};
use super::pointers::{Family, Ours, Record};
use super::temporaries::{Payload, Round, by_alloc, by_autorelease, in_arena, in_vectors};

pub struct Targets {
    pub new_and_drop: f64,
    pub temporaries: f64,
    pub one_temporary: f64,
    pub trees: f64,
    pub across_threads: f64,
}

pub fn new_and_drop<F: Family, T: Payload>() -> Timer<'static> {
    Box::new(|times| {
        let mut seed = 0;
        time(times, || {
            seed += 1;
            F::new(T::make(seed))
        })
    })
}

struct Tree<F: Family> {
    children: Option<[F::Ptr<Self>; 2]>,
    weight: u64,
}

impl<F: Family> Tree<F> {
    fn grow(depth: u32) -> F::Ptr<Self> {
        let children = (depth > 1).then(|| [Self::grow(depth - 1), Self::grow(depth - 1)]);
        F::new(Self {
            children,
            weight: depth.into(),
        })
    }
}

pub fn tree<F: Family>(depth: u32) -> Timer<'static> {
    repeat(move || Tree::<F>::grow(black_box(depth)))
}

const BATCH: usize = 500;

/// The vectors go round, so that the channel's cost is small beside the objects'.
fn across_threads<F: Family<Ptr<Record>: Send>>() -> Timer<'static> {
    Box::new(|times| {
        let (send_full, full) = mpsc::sync_channel::<Vec<F::Ptr<Record>>>(64);
        let (send_empty, empty) = mpsc::channel();
        let consumer = std::thread::spawn(move || {
            for mut batch in full {
                batch.clear();
                send_empty.send(batch).unwrap();
            }
        });
        stopwatch(|| {
            for _ in 0..times {
                let mut batch = empty.try_recv().unwrap_or_default();
                batch.extend((0..BATCH).map(|seed| F::new(Record::make(seed))));
                send_full.send(batch).unwrap();
            }
            drop(send_full);
            consumer.join().unwrap();
        })
    })
}

fn retain_and_release<F: Family<Ptr<Record>: Sync>>(threads: usize) -> Timer<'static> {
    let object = F::new(Record::make(0));
    on_threads(threads, move || object.clone())
}

fn temporaries<P: Family, const MIXED: bool>(suite: &mut Suite, round: Round<MIXED>, target: f64) {
    let (count, kind) = (round.0, if MIXED { " mixed" } else { "" });
    for (way, ours) in [
        ("alloc", by_alloc::<Record, _>(round)),
        ("autorelease", by_autorelease::<Record, _>(round)),
    ] {
        let peers = [
            in_vectors::<P, Record, _>(round),
            in_arena::<Record, _>(round),
        ];
        suite.row(
            &format!("{count}{kind} a pool, by {way}"),
            count,
            Some(target),
            ours,
            peers,
        );
    }
}

pub fn compare<P: Family<Ptr<Record>: Send + Sync>>(suite: &mut Suite, targets: &Targets) {
    let (ours, peer) = (new_and_drop::<Ours, Record>(), new_and_drop::<P, Record>());
    suite.row(
        "new + drop",
        1,
        Some(targets.new_and_drop),
        ours,
        [(P::NAME, peer)],
    );

    temporaries::<P, false>(suite, Round(1), targets.one_temporary);
    for count in [16, 1_000, 100_000] {
        temporaries::<P, false>(suite, Round(count), targets.temporaries);
        temporaries::<P, true>(suite, Round(count), targets.temporaries);
    }
    for depth in [7, 13, 21] {
        let (nodes, peers) = ((1 << depth) - 1, [(P::NAME, tree::<P>(depth))]);
        suite.row(
            &format!("tree of {nodes}"),
            nodes,
            Some(targets.trees),
            tree::<Ours>(depth),
            peers,
        );
    }
    let (ours, peers) = (across_threads::<Ours>(), [(P::NAME, across_threads::<P>())]);
    suite.row(
        "dropped on another thread",
        BATCH,
        Some(targets.across_threads),
        ours,
        peers,
    );
    for threads in [1, 2] {
        let peers = [(P::NAME, retain_and_release::<P>(threads))];
        let work = format!("retain + release, {threads} thread(s)");
        suite.row(
            &work,
            1,
            Some(0.95),
            retain_and_release::<Ours>(threads),
            peers,
        );
    }
}

/// A few of the same rows, to show what a feature costs objects that do not use it.
pub fn sample<P: Family<Ptr<Record>: Sync>>(suite: &mut Suite) {
    let peer = [(P::NAME, new_and_drop::<P, Record>())];
    suite.row("new + drop", 1, None, new_and_drop::<Ours, Record>(), peer);
    for round in [Round::<false>(1), Round(16)] {
        let (work, peer) = (
            format!("{} a pool, by alloc", round.0),
            [in_vectors::<P, Record, _>(round)],
        );
        suite.row(&work, round.0, None, by_alloc::<Record, _>(round), peer);
    }
    let peer = [(P::NAME, retain_and_release::<P>(1))];
    suite.row(
        "retain + release, 1 thread(s)",
        1,
        None,
        retain_and_release::<Ours>(1),
        peer,
    );
}
