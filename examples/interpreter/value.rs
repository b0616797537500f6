//! The values that programs compute.
//!
//! A program can nest lists to any depth, so nothing here recurses over one. Dropping them takes
//! no such care: `Retained` drops a chain of any length.

use std::{fmt, ptr};

use autorelease::{Pooled, Retained};

use super::builtins::Builtin;
use super::cycles::track;
use super::environment::Scope;
use super::syntax::Lambda;

/// A value that the running call's pool owns. It is `Copy`, and passing it touches no count.
pub type Temporary<'pool> = Pooled<'pool, Value>;

pub enum Value {
    Nil,
    Boolean(bool),
    Integer(i64),
    Text(Retained<str>),
    Symbol(Retained<str>),
    Pair(Retained<Value>, Retained<Value>),
    Builtin(&'static Builtin),
    Closure(Closure),
}

pub struct Closure {
    pub lambda: Retained<Lambda>,
    pub scope: Scope,
}

impl Value {
    /// Every closure is made here.
    pub fn closure(lambda: Retained<Lambda>, scope: Scope) -> Retained<Self> {
        Self::Closure(Closure { lambda, scope }).into_object()
    }

    /// Only pairs and closures can be part of a cycle.
    pub fn into_object(self) -> Retained<Self> {
        match self {
            Self::Pair(..) | Self::Closure(_) => track(self),
            _ => Retained::new(self),
        }
    }

    pub fn list(items: impl DoubleEndedIterator<Item = Retained<Self>>) -> Self {
        items.rfold(Self::Nil, |rest, item| Self::Pair(item, rest.into_object()))
    }

    pub fn is_true(&self) -> bool {
        !matches!(self, Self::Boolean(false))
    }

    /// What to call the value in an error message.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "the empty list",
            Self::Boolean(_) => "a boolean",
            Self::Integer(_) => "an integer",
            Self::Text(_) => "a string",
            Self::Symbol(_) => "a symbol",
            Self::Pair(..) => "a pair",
            Self::Builtin(_) | Self::Closure(_) => "a procedure",
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        let mut pending = vec![(self, other)];
        while let Some(both) = pending.pop() {
            match both {
                (a, b) if ptr::eq(a, b) => {}
                (Self::Nil, Self::Nil) => {}
                (Self::Boolean(a), Self::Boolean(b)) if a == b => {}
                (Self::Integer(a), Self::Integer(b)) if a == b => {}
                (Self::Text(a), Self::Text(b)) | (Self::Symbol(a), Self::Symbol(b)) if a == b => {}
                (Self::Pair(a, a_rest), Self::Pair(b, b_rest)) => {
                    pending.extend([(&**a_rest, &**b_rest), (&**a, &**b)]);
                }
                _ => return false,
            }
        }
        true
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        enum Part<'a> {
            Whole(&'a Value),
            /// What follows an element of an open list.
            Rest(&'a Value),
        }
        let mut pending = vec![Part::Whole(self)];
        while let Some(part) = pending.pop() {
            match part {
                Part::Whole(Self::Nil) => f.write_str("()")?,
                Part::Whole(Self::Boolean(truth)) => {
                    f.write_str(if *truth { "#t" } else { "#f" })?
                }
                Part::Whole(Self::Integer(number)) => write!(f, "{number}")?,
                Part::Whole(Self::Text(text) | Self::Symbol(text)) => f.write_str(text)?,
                Part::Whole(Self::Builtin(_) | Self::Closure(_)) => f.write_str("#<procedure>")?,
                Part::Whole(Self::Pair(first, rest)) | Part::Rest(Self::Pair(first, rest)) => {
                    f.write_str(if matches!(part, Part::Whole(_)) {
                        "("
                    } else {
                        " "
                    })?;
                    pending.extend([Part::Rest(rest), Part::Whole(first)]);
                }
                Part::Rest(Self::Nil) => f.write_str(")")?,
                Part::Rest(last) => {
                    f.write_str(" . ")?;
                    pending.extend([Part::Rest(&Self::Nil), Part::Whole(last)]);
                }
            }
        }
        Ok(())
    }
}
