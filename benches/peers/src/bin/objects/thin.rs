//! Building and dropping a tree whose nodes hold their children inline.

use std::hint::black_box;

use peers::pointers::Triomphe;
use peers::work::nodes::Nodes;
use peers::{Suite, Timer, repeat, sides};

struct Tree<F: Nodes> {
    _node: F::Node<Self>,
}

fn grow<F: Nodes>(width: u32, depth: u32) -> Tree<F> {
    let children = if depth > 1 { width } else { 0 };
    let _node = F::node(depth, (0..children).map(|_| grow::<F>(width, depth - 1)));
    Tree { _node }
}

fn tree<F: Nodes>(width: u32, depth: u32) -> Timer<'static> {
    repeat(move || grow::<F>(width, black_box(depth)))
}

pub fn compare(suite: &mut Suite) {
    suite.section("ThinRetained, against ThinArc");
    for (width, depth) in [(2_u32, 7), (4, 7), (10, 7)] {
        let nodes = (width.pow(depth) - 1) / (width - 1);
        let work = format!("tree of {nodes}, {width} children a node");
        suite.row(
            &work,
            nodes as usize,
            || sides!(tree(width, depth); Triomphe),
        );
    }
}
