//! rpds's collections, keeping every version while they grow and shrink.

use archery::{ArcK, ArcTK, SharedPointerKind};
use autorelease::RetainedK;
use rpds::{HashTrieMap, List, RedBlackTreeMap, Vector};

use super::harness::{Suite, Timer, repeat};

const SIZE: u32 = 1_000;

fn versions<C>(empty: C, insert: fn(&C, u32) -> C, remove: fn(&C, u32) -> C) -> Timer<'static>
where
    C: Clone + 'static,
{
    let mut kept = Vec::new();
    repeat(move || {
        kept.push(empty.clone());
        for change in [insert, remove] {
            for key in 0..SIZE {
                kept.push(change(
                    kept.last().unwrap(),
                    key.wrapping_mul(2_654_435_761),
                ));
            }
        }
        kept.clear();
    })
}

fn collections<K: SharedPointerKind + 'static>() -> [(&'static str, Timer<'static>); 4] {
    let list = List::<u32, K>::new_with_ptr_kind();
    let vector = Vector::<u32, K>::new_with_ptr_kind();
    let tree = RedBlackTreeMap::<u32, u32, K>::new_with_ptr_kind();
    let trie =
        HashTrieMap::<u32, u32, K, _>::new_with_hasher_and_ptr_kind(rustc_hash::FxBuildHasher);
    [
        (
            "list",
            versions(list, List::push_front, |list, _| list.drop_first().unwrap()),
        ),
        (
            "vector",
            versions(vector, Vector::push_back, |vector, _| {
                vector.drop_last().unwrap()
            }),
        ),
        (
            "red-black tree",
            versions(
                tree,
                |map, key| map.insert(key, key),
                |map, key| map.remove(&key),
            ),
        ),
        (
            "hash trie",
            versions(
                trie,
                |map, key| map.insert(key, key),
                |map, key| map.remove(&key),
            ),
        ),
    ]
}

pub fn compare(suite: &mut Suite) {
    for (peer, target, theirs) in [
        ("ArcK", 1.5, collections::<ArcK>()),
        ("ArcTK", 1.0, collections::<ArcTK>()),
    ] {
        for ((name, ours), (_, theirs)) in collections::<RetainedK>().into_iter().zip(theirs) {
            let work = format!("rpds {name}, against {peer}");
            suite.row(
                &work,
                2 * SIZE as usize,
                Some(target),
                ours,
                [(peer, theirs)],
            );
        }
    }
}
