//! Variables. An environment retains its values, so they outlive the pools that made them.

use std::cell::RefCell;
use std::mem;

use autorelease::Retained;

use super::cycles::track;
use super::syntax::Name;
use super::value::Value;

pub type Scope = Retained<RefCell<Environment>>;

pub struct Environment {
    pub bindings: Vec<(Name, Retained<Value>)>,
    pub parent: Option<Scope>,
}

/// Every environment is made here.
pub fn new_scope(bindings: Vec<(Name, Retained<Value>)>, parent: Option<Scope>) -> Scope {
    track(RefCell::new(Environment { bindings, parent }))
}

// The recursion through parents goes only as deep as the program's text nests.
impl Environment {
    pub fn get(&self, name: &str) -> Option<Retained<Value>> {
        match self.index_of(name) {
            Some(index) => Some(self.bindings[index].1.retain()),
            None => self.parent.as_ref()?.borrow().get(name),
        }
    }

    /// Returns the old value, or `None` if there is no such variable.
    pub fn set(&mut self, name: &str, value: Retained<Value>) -> Option<Retained<Value>> {
        match self.index_of(name) {
            Some(index) => Some(mem::replace(&mut self.bindings[index].1, value)),
            None => self.parent.as_ref()?.borrow_mut().set(name, value),
        }
    }

    pub fn define(&mut self, name: &Name, value: Retained<Value>) {
        match self.index_of(name) {
            Some(index) => self.bindings[index].1 = value,
            None => self.bindings.push((name.retain(), value)),
        }
    }

    pub fn clear(&mut self) {
        self.bindings.clear();
    }

    fn index_of(&self, name: &str) -> Option<usize> {
        self.bindings.iter().position(|(bound, _)| **bound == *name)
    }
}
