//! Making, dropping and collecting cyclic graphs, against dumpster and rust-cc.

use std::cell::RefCell;
use std::sync::Mutex;

use autorelease::{Retained, collect, trace_fields};
use dumpster::sync::Gc;
use rust_cc::Cc;

use super::harness::{Suite, Timer, random, repeat};

trait Graph: Clone + 'static {
    fn node() -> Self;
    fn link(&self, index: usize, to: Self);
    fn collect();
}

/// Room for a parent and two children.
type Links<N> = [Option<N>; 3];

struct Shared(Mutex<Links<Retained<Shared>>>);
trace_fields!(Shared { 0 });

struct Local(RefCell<Links<Retained<Local>>>);
trace_fields!(Local { 0 });

#[derive(dumpster::Trace)]
struct Dumpster(Mutex<Links<Gc<Dumpster>>>);

#[derive(rust_cc::Trace, rust_cc::Finalize)]
struct RustCc(RefCell<Links<Cc<RustCc>>>);

macro_rules! graph {
    ($($pointer:ident::$new:ident($node:ident), |$cell:ident| $open:expr, $collect:expr;)*) => {$(
        impl Graph for $pointer<$node> {
            fn node() -> Self {
                $pointer::$new($node(Default::default()))
            }

            fn link(&self, index: usize, to: Self) {
                let $cell = &self.0;
                $open[index] = Some(to);
            }

            fn collect() {
                $collect;
            }
        }
    )*};
}

graph! {
    Retained::tracked(Shared), |cell| cell.lock().unwrap(), assert_eq!(collect::now().stuck, 0);
    Retained::tracked_local(Local), |cell| cell.borrow_mut(), assert_eq!(collect::now().stuck, 0);
    Gc::new(Dumpster), |cell| cell.lock().unwrap(), dumpster::sync::collect();
    Cc::new(RustCc), |cell| cell.borrow_mut(), rust_cc::collect_cycles();
}

fn build<G: Graph>(shape: &str, size: usize) -> Vec<G> {
    let nodes = Vec::from_iter((0..size).map(|_| G::node()));
    let mut pick = random(3);
    for (index, node) in nodes.iter().enumerate() {
        match shape {
            "pairs" => node.link(0, nodes[index ^ 1].clone()),
            "tree" if index > 0 => {
                let parent = &nodes[(index - 1) / 2];
                parent.link(1 + index % 2, node.clone());
                node.link(0, parent.clone());
            }
            "tree" => {}
            _ => (0..2).for_each(|link| node.link(link, nodes[pick(size)].clone())),
        }
    }
    nodes
}

fn make_drop_and_collect<G: Graph>(shape: &'static str, size: usize) -> Timer<'static> {
    repeat(move || {
        drop(build::<G>(shape, size));
        G::collect();
    })
}

/// The time of one collection of a heap that is all live, or all garbage.
fn pause<G: Graph>(size: usize, live: bool) -> Timer<'static> {
    Box::new(move |times| {
        let kept = Some(build::<G>("tree", size)).filter(|_| live);
        let pause = collect::now().pause;
        drop(kept);
        G::collect();
        pause * times as u32
    })
}

pub fn compare(suite: &mut Suite) {
    for shape in ["pairs", "tree", "random graph"] {
        for size in [1_000, 1_000_000] {
            let [shared, local, dumpster, rust_cc] = [
                make_drop_and_collect::<Retained<Shared>>,
                make_drop_and_collect::<Retained<Local>>,
                make_drop_and_collect::<Gc<Dumpster>>,
                make_drop_and_collect::<Cc<RustCc>>,
            ];
            // dumpster needs seconds and a huge stack for a million, so it gets a tenth of that.
            let fewer = size.min(100_000);
            let peer = [("dumpster", dumpster(shape, fewer))];
            suite.row(
                &format!("{shape} of {fewer}, tracked"),
                fewer,
                Some(5.0),
                shared(shape, fewer),
                peer,
            );
            let peers = [
                ("rust-cc", rust_cc(shape, size)),
                ("tracked", shared(shape, size)),
            ];
            suite.row(
                &format!("{shape} of {size}, tracked_local"),
                size,
                Some(1.0),
                local(shape, size),
                peers,
            );
        }
    }
    for size in [10_000, 100_000, 1_000_000] {
        let [garbage, live] = [false, true].map(|live| pause::<Retained<Shared>>(size, live));
        suite.row(
            &format!("pause for {size} garbage objects"),
            1,
            None,
            garbage,
            [("all live", live)],
        );
    }
}
