//! rpds's collections, keeping every version while they grow and shrink.

use archery::SharedPointerKind;
use rpds::{HashTrieMap, List, RedBlackTreeMap, Vector};

use crate::{Timer, repeat};

const SIZE: u32 = 1_000;
/// Times are given for each insertion or removal.
pub const UNITS: usize = 2 * SIZE as usize;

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

pub fn list<K: SharedPointerKind + 'static>() -> Timer<'static> {
    let empty = List::<u32, K>::new_with_ptr_kind();
    versions(empty, List::push_front, |list, _| {
        list.drop_first().unwrap()
    })
}

pub fn vector<K: SharedPointerKind + 'static>() -> Timer<'static> {
    let empty = Vector::<u32, K>::new_with_ptr_kind();
    versions(empty, Vector::push_back, |vector, _| {
        vector.drop_last().unwrap()
    })
}

pub fn red_black_tree<K: SharedPointerKind + 'static>() -> Timer<'static> {
    let empty = RedBlackTreeMap::<u32, u32, K>::new_with_ptr_kind();
    versions(
        empty,
        |map, key| map.insert(key, key),
        |map, key| map.remove(&key),
    )
}

pub fn hash_trie<K: SharedPointerKind + 'static>() -> Timer<'static> {
    let empty =
        HashTrieMap::<u32, u32, K, _>::new_with_hasher_and_ptr_kind(rustc_hash::FxBuildHasher);
    versions(
        empty,
        |map, key| map.insert(key, key),
        |map, key| map.remove(&key),
    )
}

/// The sides of a row, for one of the functions above and the peers' kinds of pointer.
#[macro_export]
macro_rules! rpds_sides {
    ($collection:ident; $($peer:ident),+) => {[
        $crate::ours($crate::work::persistent::$collection::<autorelease::RetainedK>()),
        $($crate::peer(stringify!($peer), $crate::work::persistent::$collection::<archery::$peer>()),)+
    ]};
}
