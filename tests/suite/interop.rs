//! Other crates' traits, each under its feature.

#[cfg(feature = "serde")]
mod with_serde {
    use autorelease::{AutoreleasePool, Object, Retained};
    use serde_json::{from_str, to_string};

    /// A type with every kind of handle, over whichever `Arc` and `Weak` are in scope.
    macro_rules! document {
        () => {
            #[derive(Debug, serde::Serialize, serde::Deserialize)]
            pub struct Document {
                pub shared: [Arc<u32>; 2],
                pub title: Arc<str>,
                pub path: Arc<std::path::Path>,
                pub rows: Arc<[Option<Arc<String>>]>,
                pub live: Weak<u32>,
                pub dead: Weak<u32>,
                pub dangling: Weak<u32>,
            }

            pub fn sample() -> Document {
                let number = Arc::new(7);
                Document {
                    live: Arc::downgrade(&number),
                    dead: Arc::downgrade(&Arc::new(8)),
                    dangling: Weak::new(),
                    shared: [number.clone(), number],
                    title: "a \"title\"".into(),
                    path: std::path::Path::new("a/b").into(),
                    rows: [Some(Arc::new("row".into())), None].into(),
                }
            }
        };
    }

    mod arcs {
        use std::sync::{Arc, Weak};
        document!();
    }

    mod ours {
        use autorelease::{Retained as Arc, Weak};
        document!();
    }

    #[test]
    fn the_output_is_arcs() {
        assert_eq!(
            to_string(&ours::sample()).unwrap(),
            to_string(&arcs::sample()).unwrap()
        );
    }

    #[test]
    fn reading_gives_arcs_values_with_sharing_and_weak_links_lost() {
        let json = to_string(&arcs::sample()).unwrap();
        let ours: ours::Document = from_str(&json).unwrap();
        let arcs: arcs::Document = from_str(&json).unwrap();
        assert_eq!(format!("{ours:?}"), format!("{arcs:?}"));
        assert!(!Retained::ptr_eq(&ours.shared[0], &ours.shared[1]));
        assert!(ours.live.upgrade().is_none());
    }

    #[test]
    fn bad_input_gives_arcs_errors() {
        for json in [
            r#"{"title":1}"#,
            r#"{"rows":["a",2]}"#,
            r#"{"live":"x"}"#,
            r#"{"rows":["#,
        ] {
            let ours = from_str::<ours::Document>(json).unwrap_err();
            let arcs = from_str::<arcs::Document>(json).unwrap_err();
            assert_eq!(ours.to_string(), arcs.to_string());
        }
    }

    #[test]
    fn handles_in_pools_are_written_as_their_values() {
        let pool = AutoreleasePool::new();
        let handles = (pool.alloc_str("a"), Retained::new([1, 2]).autorelease());
        assert_eq!(to_string(&handles).unwrap(), r#"["a",[1,2]]"#);
    }
}

#[cfg(feature = "stable_deref_trait")]
mod with_stable_deref_trait {
    use autorelease::Retained;
    use stable_deref_trait::CloneStableDeref;

    #[test]
    fn the_target_stays_put_when_the_handle_moves_or_is_cloned() {
        fn check(handle: impl CloneStableDeref) {
            let address = &raw const *handle;
            let moved = Box::new(handle);
            let copy = (*moved).clone();
            assert!(std::ptr::addr_eq(address, &raw const **moved));
            drop(moved);
            assert!(std::ptr::addr_eq(address, &raw const *copy));
        }
        check(Retained::new(1));
        check(Retained::<str>::from("unsized"));
    }
}

#[cfg(feature = "archery")]
mod with_archery {
    use std::hash::{BuildHasherDefault, DefaultHasher};
    use std::sync::Arc;

    use archery::{ArcK, SharedPointer, SharedPointerKind};
    use autorelease::RetainedK;
    use proptest::prelude::*;
    use rpds::{HashTrieMap, List, RedBlackTreeMap, Vector};

    use crate::common::proptest_config;

    /// A value that counts its copies, through the `Arc` that they all share.
    type Element = (u8, Arc<()>);

    #[derive(Clone, Copy, Debug)]
    enum Edit {
        Add,
        Remove,
        Change,
    }

    trait Collection: Clone {
        fn empty() -> Self;
        fn edit(&mut self, edit: Edit, key: u8, element: Element);
        fn contents(&self) -> Vec<(u8, u8)>;
    }

    impl<P: SharedPointerKind> Collection for List<Element, P> {
        fn empty() -> Self {
            Self::new_with_ptr_kind()
        }

        fn edit(&mut self, edit: Edit, _: u8, element: Element) {
            match edit {
                Edit::Add => self.push_front_mut(element),
                Edit::Remove => _ = self.drop_first_mut(),
                Edit::Change => self.reverse_mut(),
            }
        }

        fn contents(&self) -> Vec<(u8, u8)> {
            self.iter().map(|element| (0, element.0)).collect()
        }
    }

    impl<P: SharedPointerKind> Collection for Vector<Element, P> {
        fn empty() -> Self {
            // Narrow nodes make a short vector several levels deep.
            Self::new_with_bits(2)
        }

        fn edit(&mut self, edit: Edit, key: u8, element: Element) {
            match edit {
                Edit::Add => self.push_back_mut(element),
                Edit::Remove => _ = self.drop_last_mut(),
                Edit::Change => {
                    if let Some(old) = self.get_mut(key.into()) {
                        *old = element;
                    }
                }
            }
        }

        fn contents(&self) -> Vec<(u8, u8)> {
            self.iter().map(|element| (0, element.0)).collect()
        }
    }

    type Tree<P> = RedBlackTreeMap<u8, Element, P>;
    type Trie<P> = HashTrieMap<u8, Element, P, BuildHasherDefault<DefaultHasher>>;

    macro_rules! map_collection {
        ($($map:ident = $empty:expr;)*) => {$(
            impl<P: SharedPointerKind> Collection for $map<P> {
                fn empty() -> Self {
                    $empty
                }

                fn edit(&mut self, edit: Edit, key: u8, element: Element) {
                    match edit {
                        Edit::Add => self.insert_mut(key, element),
                        Edit::Remove => _ = self.remove_mut(&key),
                        Edit::Change => {
                            if let Some(old) = self.get_mut(&key) {
                                *old = element;
                            }
                        }
                    }
                }

                fn contents(&self) -> Vec<(u8, u8)> {
                    self.iter().map(|(key, element)| (*key, element.0)).collect()
                }
            }
        )*};
    }

    map_collection! {
        Tree = Self::new_with_ptr_kind();
        Trie = Self::new_with_hasher_and_ptr_kind(BuildHasherDefault::new());
    }

    /// An edit, its key and value, and whether to keep the version before it.
    type Op = (Edit, u8, u8, bool);

    fn program() -> impl Strategy<Value = Vec<Op>> {
        let edit =
            prop_oneof![3 => Just(Edit::Add), 1 => Just(Edit::Remove), 1 => Just(Edit::Change)];
        prop::collection::vec(
            (edit, 0..48_u8, any::<u8>(), prop::bool::weighted(0.3)),
            0..200,
        )
    }

    /// The contents of every version kept, and how many elements were alive after each edit.
    fn run<C: Collection>(program: &[Op]) -> (Vec<Vec<(u8, u8)>>, Vec<usize>) {
        let copies = Arc::new(());
        let (mut current, mut versions, mut alive) = (C::empty(), Vec::new(), Vec::new());
        for &(edit, key, value, keep) in program {
            if keep {
                versions.push(current.clone());
            }
            current.edit(edit, key, (value, copies.clone()));
            alive.push(Arc::strong_count(&copies));
        }
        versions.push(current);
        let contents = versions
            .into_iter()
            .map(|version| version.contents())
            .collect();
        assert_eq!(Arc::strong_count(&copies), 1, "elements leaked");
        (contents, alive)
    }

    proptest! {
        #![proptest_config(proptest_config(48))]

        #[test]
        fn a_list_gives_the_answers_it_gives_on_arc(ops in program()) {
            prop_assert_eq!(run::<List<_, RetainedK>>(&ops), run::<List<_, ArcK>>(&ops));
        }

        #[test]
        fn a_vector_gives_the_answers_it_gives_on_arc(ops in program()) {
            prop_assert_eq!(run::<Vector<_, RetainedK>>(&ops), run::<Vector<_, ArcK>>(&ops));
        }

        #[test]
        fn a_red_black_tree_gives_the_answers_it_gives_on_arc(ops in program()) {
            prop_assert_eq!(run::<Tree<RetainedK>>(&ops), run::<Tree<ArcK>>(&ops));
        }

        #[test]
        fn a_hash_trie_gives_the_answers_it_gives_on_arc(ops in program()) {
            prop_assert_eq!(run::<Trie<RetainedK>>(&ops), run::<Trie<ArcK>>(&ops));
        }
    }

    #[test]
    fn a_shared_pointer_counts_copies_and_unwraps() {
        type Pointer = SharedPointer<String, RetainedK>;
        let mut first = Pointer::from(Box::new(String::from("a")));
        let second = first.clone();
        assert!(Pointer::strong_count(&first) == 2 && Pointer::ptr_eq(&first, &second));
        assert_eq!(Pointer::get_mut(&mut first), None);
        let second = Pointer::try_unwrap(second).unwrap_err();
        Pointer::make_mut(&mut first).push('b');
        assert_eq!(Pointer::try_unwrap(first).unwrap(), "ab");
        assert_eq!(Pointer::try_unwrap(second).unwrap(), "a");
    }

    #[test]
    fn threads_edit_their_own_versions_of_one_tree() {
        let base: RedBlackTreeMap<u32, u32, RetainedK> = (0..200).map(|key| (key, 0)).collect();
        std::thread::scope(|scope| {
            for thread in 1..=3 {
                let mut version = base.clone();
                scope.spawn(move || {
                    (0..200).for_each(|key| version.insert_mut(key, thread));
                    assert!(version.values().all(|&value| value == thread));
                });
            }
        });
        assert!(base.values().all(|&value| value == 0));
    }
}
