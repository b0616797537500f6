//! Values with no drop glue, each of which can tell whether it has been overwritten.

use std::cell::Cell;
use std::fmt::Write;
use std::ops::Range;

use autorelease::{AutoreleasePool, PoolString, Pooled};

use super::program::{ID_DIGITS, Id};

pub trait Value {
    /// The object's number. It panics if the contents disagree about it.
    fn id(&self) -> Id;
}

pub struct Plain {
    pub id: Id,
}

impl Value for Plain {
    fn id(&self) -> Id {
        self.id
    }
}

/// The number, repeated.
impl Value for [Id] {
    fn id(&self) -> Id {
        assert!(self[1..] == self[..self.len() - 1], "overwritten words");
        self[0]
    }
}

/// The number, and then its letter, repeated.
impl Value for str {
    fn id(&self) -> Id {
        let (digits, rest) = self.split_at(ID_DIGITS);
        let id = digits.parse().unwrap();
        assert!(rest == letters(id, rest.len()), "overwritten text");
        id
    }
}

fn letters(id: Id, len: usize) -> String {
    char::from(b'a' + (id % 26) as u8).to_string().repeat(len)
}

pub struct Node<'p> {
    id: Id,
    next: Cell<Option<Pooled<'p, Node<'p>>>>,
}

impl<'p> Node<'p> {
    /// Returns the first node.
    pub fn ring(pool: &'p AutoreleasePool, ids: impl Iterator<Item = Id>) -> Pooled<'p, Self> {
        let next = || Cell::new(None);
        let nodes = Vec::from_iter(ids.map(|id| pool.alloc_borrowing(Node { id, next: next() })));
        for (index, node) in nodes.iter().enumerate() {
            node.next.set(Some(nodes[(index + 1) % nodes.len()]));
        }
        nodes[0]
    }

    /// The numbers of the ring that starts here, which are consecutive.
    pub fn ids(&self) -> Range<Id> {
        let (mut node, mut end) = (self.next.get().unwrap(), self.id + 1);
        while !std::ptr::eq(&*node, self) {
            assert_eq!(node.id, end);
            (node, end) = (node.next.get().unwrap(), end + 1);
        }
        self.id..end
    }
}

/// A text that is still growing.
pub enum Text {
    String(PoolString<'static>),
    #[cfg(feature = "allocator-api2")]
    Vector(allocator_api2::vec::Vec<u8, &'static AutoreleasePool>),
}

#[cfg_attr(
    not(feature = "allocator-api2"),
    expect(
        unused_variables,
        reason = "without the feature, every text is a string"
    )
)]
impl Text {
    pub fn begin(pool: &'static AutoreleasePool, id: Id, as_vector: bool) -> Self {
        let mut string = pool.string();
        write!(string, "{id:0ID_DIGITS$}").unwrap();
        #[cfg(feature = "allocator-api2")]
        if as_vector {
            let mut vector = allocator_api2::vec::Vec::new_in(pool);
            vector.extend_from_slice(string.as_bytes());
            return Self::Vector(vector);
        }
        Self::String(string)
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::String(string) => string,
            #[cfg(feature = "allocator-api2")]
            Self::Vector(vector) => str::from_utf8(vector).unwrap(),
        }
    }

    pub fn grow(&mut self, more: usize) {
        let more = letters(self.as_str().id(), more);
        match self {
            Self::String(string) => string.push_str(&more),
            #[cfg(feature = "allocator-api2")]
            Self::Vector(vector) => vector.extend_from_slice(more.as_bytes()),
        }
    }

    pub fn shrink(&mut self) {
        #[cfg(feature = "allocator-api2")]
        if let Self::Vector(vector) = self {
            vector.shrink_to_fit();
        }
    }

    pub fn finish(self, pool: &'static AutoreleasePool) -> Pooled<'static, str> {
        match self {
            Self::String(string) => string.finish(),
            #[cfg(feature = "allocator-api2")]
            Self::Vector(_) => pool.alloc_str(self.as_str()),
        }
    }
}
