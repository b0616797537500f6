//! Each request builds a chain of named nodes and walks it. Now and then one name is kept.

use std::hint::black_box;
use std::iter::successors;

use autorelease::{AutoreleasePool, Pooled};
use bumpalo::Bump;
use peers::work::text;
use peers::{Suite, Timer, ours, peer, repeat};

const NODES: usize = 8;
/// A kept name replaces the oldest of this many.
const KEPT: usize = 1024;

/// Times `request`, which is given its number and, once in `period`, a place to keep a name.
fn serve<Name: for<'a> From<&'a str> + 'static>(
    period: usize,
    mut request: impl FnMut(usize, Option<&mut Name>) -> usize + 'static,
) -> Timer<'static> {
    let mut kept: [_; KEPT] = std::array::from_fn(|_| Name::from("nobody"));
    let mut turn = 0;
    repeat(move || {
        turn += 1;
        for index in 0..period {
            let place = (index == 0).then(|| &mut kept[turn % KEPT]);
            black_box(request(turn + index, place));
        }
    })
}

fn in_a_pool(period: usize) -> Timer<'static> {
    struct Node<'a> {
        name: Pooled<'a, str>,
        next: Option<Pooled<'a, Node<'a>>>,
    }
    serve(period, |number, place| {
        AutoreleasePool::scope(|pool| {
            let mut head = None;
            for index in 0..NODES {
                let name = pool.alloc_str(text(number + index));
                head = Some(pool.alloc_borrowing(Node { name, next: head }));
            }
            if let Some((place, node)) = place.zip(head) {
                *place = node.name.retain();
            }
            successors(black_box(head), |node| node.next)
                .map(|node| node.name.len())
                .sum()
        })
    })
}

fn in_bumpalo(period: usize) -> Timer<'static> {
    struct Node<'a> {
        name: &'a str,
        next: Option<&'a Node<'a>>,
    }
    let mut arena = Bump::new();
    serve(period, move |number, place| {
        arena.reset();
        let mut head = None;
        for index in 0..NODES {
            let name = arena.alloc_str(text(number + index));
            head = Some(&*arena.alloc(Node { name, next: head }));
        }
        if let Some((place, node)) = place.zip(head) {
            *place = triomphe::Arc::<str>::from(node.name);
        }
        successors(black_box(head), |node| node.next)
            .map(|node| node.name.len())
            .sum()
    })
}

pub fn compare(suite: &mut Suite) {
    suite.section("Requests of 8 named nodes");
    for period in [64, 4] {
        suite.row(
            &format!("a name kept from 1 request in {period}"),
            period,
            || [ours(in_a_pool(period)), peer("bumpalo", in_bumpalo(period))],
        );
    }
}
