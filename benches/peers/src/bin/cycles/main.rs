//! Making, dropping and collecting cyclic graphs, against dumpster and rust-cc.

mod pauses;

use std::cell::RefCell;
use std::sync::Mutex;

use autorelease::{Retained, collect, trace_fields};
use dumpster::sync::Gc;
use peers::work::random;
use peers::{Suite, Timer, ours, peer, repeat};
use rust_cc::Cc;

peers::use_mimalloc!();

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

fn compare(suite: &mut Suite) {
    suite.section("Cycles");
    for shape in ["pairs", "tree", "random graph"] {
        for size in [1_000, 100_000] {
            suite.row(&format!("{shape} of {size}, tracked"), size, || {
                [
                    ours(make_drop_and_collect::<Retained<Shared>>(shape, size)),
                    peer(
                        "dumpster",
                        make_drop_and_collect::<Gc<Dumpster>>(shape, size),
                    ),
                ]
            });
        }
        // A random graph of a million measures cache misses, for a second a run.
        let sizes = if shape == "random graph" {
            &[1_000, 100_000][..]
        } else {
            &[1_000, 100_000, 1_000_000]
        };
        for &size in sizes {
            suite.row(&format!("{shape} of {size}, tracked_local"), size, || {
                [
                    ours(make_drop_and_collect::<Retained<Local>>(shape, size)),
                    peer("rust-cc", make_drop_and_collect::<Cc<RustCc>>(shape, size)),
                ]
            });
        }
    }
}

fn main() {
    let run = || {
        let suite = &mut Suite::from_args();
        suite.uncounted_section("Untracked objects, with collect on");
        peers::baseline::objects_and_pools(suite);
        compare(suite);
        pauses::measure(suite);
    };
    // dumpster and rust-cc recurse along a graph's edges.
    let deep = std::thread::Builder::new().stack_size(4 << 30);
    deep.spawn(run).unwrap().join().unwrap();
}
