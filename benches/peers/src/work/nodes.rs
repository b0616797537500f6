//! Pointers to a header and a slice in one allocation, as a syntax tree's nodes are.

use std::rc::Rc;
use std::sync::Arc;

use autorelease::ThinRetained;
use triomphe::ThinArc;

use crate::pointers::{Family, Local, Ours, Std, Triomphe};

pub trait Nodes: Family {
    type Node<T>: Clone;

    fn node<T>(header: u32, items: impl ExactSizeIterator<Item = T>) -> Self::Node<T>;
    fn bytes(header: u32, bytes: &[u8]) -> Self::Node<u8>;
    fn header<T>(node: &Self::Node<T>) -> u32;
    fn items<T>(node: &Self::Node<T>) -> &[T];
}

impl Nodes for Ours {
    type Node<T> = ThinRetained<u32, T>;

    #[inline]
    fn node<T>(header: u32, items: impl ExactSizeIterator<Item = T>) -> Self::Node<T> {
        ThinRetained::new(header, items)
    }

    #[inline]
    fn bytes(header: u32, bytes: &[u8]) -> Self::Node<u8> {
        ThinRetained::from_slice(header, bytes)
    }

    #[inline]
    fn header<T>(node: &Self::Node<T>) -> u32 {
        *node.header()
    }

    #[inline]
    fn items<T>(node: &Self::Node<T>) -> &[T] {
        node.items()
    }
}

impl Nodes for Triomphe {
    type Node<T> = ThinArc<u32, T>;

    #[inline]
    fn node<T>(header: u32, items: impl ExactSizeIterator<Item = T>) -> Self::Node<T> {
        ThinArc::from_header_and_iter(header, items)
    }

    #[inline]
    fn bytes(header: u32, bytes: &[u8]) -> Self::Node<u8> {
        ThinArc::from_header_and_slice(header, bytes)
    }

    #[inline]
    fn header<T>(node: &Self::Node<T>) -> u32 {
        node.header.header
    }

    #[inline]
    fn items<T>(node: &Self::Node<T>) -> &[T] {
        &node.slice
    }
}

/// A pointer with no thin form carries the header beside it, which still takes one allocation.
macro_rules! wide {
    ($($family:ident: $pointer:ident),*) => {$(
        impl Nodes for $family {
            type Node<T> = (u32, $pointer<[T]>);

            #[inline]
            fn node<T>(header: u32, items: impl ExactSizeIterator<Item = T>) -> Self::Node<T> {
                (header, items.collect())
            }

            #[inline]
            fn bytes(header: u32, bytes: &[u8]) -> Self::Node<u8> {
                (header, bytes.into())
            }

            #[inline]
            fn header<T>(node: &Self::Node<T>) -> u32 {
                node.0
            }

            #[inline]
            fn items<T>(node: &Self::Node<T>) -> &[T] {
                &node.1
            }
        }
    )*};
}

wide!(Std: Arc, Local: Rc);
