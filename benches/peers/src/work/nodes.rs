//! Pointers to a header and a slice in one allocation, as a syntax tree's nodes are.

use std::rc::Rc;
use std::sync::Arc;

use autorelease::Retained;
use triomphe::ThinArc;

use crate::pointers::{Family, Local, Ours, Std, Triomphe};

pub trait Nodes: Family {
    type Node<T>: Clone;

    fn node<T>(header: u32, items: impl ExactSizeIterator<Item = T>) -> Self::Node<T>;
    fn header<T>(node: &Self::Node<T>) -> u32;
    fn items<T>(node: &Self::Node<T>) -> &[T];
}

impl Nodes for Triomphe {
    type Node<T> = ThinArc<u32, T>;

    fn node<T>(header: u32, items: impl ExactSizeIterator<Item = T>) -> Self::Node<T> {
        ThinArc::from_header_and_iter(header, items)
    }

    fn header<T>(node: &Self::Node<T>) -> u32 {
        node.header.header
    }

    fn items<T>(node: &Self::Node<T>) -> &[T] {
        &node.slice
    }
}

/// A pointer with no thin form carries the header beside it, which still takes one allocation.
macro_rules! wide {
    ($($family:ident: $pointer:ident),*) => {$(
        impl Nodes for $family {
            type Node<T> = (u32, $pointer<[T]>);

            fn node<T>(header: u32, items: impl ExactSizeIterator<Item = T>) -> Self::Node<T> {
                (header, items.collect())
            }

            fn header<T>(node: &Self::Node<T>) -> u32 {
                node.0
            }

            fn items<T>(node: &Self::Node<T>) -> &[T] {
                &node.1
            }
        }
    )*};
}

wide!(Ours: Retained, Std: Arc, Local: Rc);
