//! Whole programs. Each has a row for each kind of rival: an arena, an atomic count, and `Rc`.

mod handler;
mod syntax;

use peers::pointers::{Local, Std, Triomphe};
use peers::work::interpreter::{self, interpret};
use peers::work::persistent;
use peers::{Suite, rpds_sides, sides};

peers::use_mimalloc!();

fn main() {
    let suite = &mut Suite::from_args();
    handler::compare(suite);

    suite.section("Programs");
    suite.row(
        "interpreter, against Arc",
        interpreter::UNITS,
        || sides!(interpret(); Std, Triomphe),
    );
    suite.row(
        "interpreter, against Rc",
        interpreter::UNITS,
        || sides!(interpret(); Local),
    );
    syntax::compare(suite);

    macro_rules! rpds {
        ($($name:literal: $collection:ident),*) => {$(
            let work = |rival| format!("rpds {}, against {rival}", $name);
            suite.row(&work("Arc"), persistent::UNITS, || rpds_sides!($collection; ArcK, ArcTK));
            suite.row(&work("Rc"), persistent::UNITS, || rpds_sides!($collection; RcK));
        )*};
    }
    rpds!("list": list, "vector": vector, "red-black tree": red_black_tree, "hash trie": hash_trie);
}
