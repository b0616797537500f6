//! [`Trace`] for handles, cells, containers and plain data.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque};
use std::mem;
use std::ops::{Deref, DerefMut};
use std::sync::{self, OnceLock, TryLockError, TryLockResult};

use super::{Trace, Tracer, Unlinked};
use crate::{OptionSlot, Retained, Slot, Weak};

/// Implements both methods from two expressions.
macro_rules! trace {
    ($(
        $(#[$doc:meta])*
        [$($generics:tt)*] $type:ty, |$this:ident, $tracer:pat_param| $trace:expr
        $(, |$unlinked:ident| $unlink:expr)?;
    )*) => {$(
        $(#[$doc])*
        impl<$($generics)*> Trace for $type {
            #[inline]
            fn trace<'a>(&'a self, $tracer: &mut Tracer<'a>) {
                let $this = self;
                $trace;
            }

            $(#[inline]
            fn unlink(&mut self, $unlinked: &mut Unlinked) {
                let $this = self;
                $unlink;
            })?
        }
    )*};
}

#[inline]
fn each<'a, T: Trace>(items: impl IntoIterator<Item = &'a T>, tracer: &mut Tracer<'a>) {
    for item in tracer.count_work(items) {
        item.trace(tracer);
    }
}

fn each_pair<'a, K: Trace, V: Trace>(
    pairs: impl IntoIterator<Item = (&'a K, &'a V)>,
    tracer: &mut Tracer<'a>,
) {
    for (key, value) in tracer.count_work(pairs) {
        key.trace(tracer);
        value.trace(tracer);
    }
}

/// A poisoned lock is traced like any other: its handles still hold their counts.
fn unpoisoned<G>(result: TryLockResult<G>) -> Option<G> {
    match result {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

/// A `Cell`'s content, taken out to be looked at, and put back when dropped.
struct Lifted<'a, T>(&'a Cell<Option<T>>, Option<T>);

impl<T> Deref for Lifted<'_, T> {
    type Target = Option<T>;

    fn deref(&self) -> &Option<T> {
        &self.1
    }
}

impl<T> DerefMut for Lifted<'_, T> {
    fn deref_mut(&mut self) -> &mut Option<T> {
        &mut self.1
    }
}

impl<T> Drop for Lifted<'_, T> {
    fn drop(&mut self) {
        // Only a wrong `Trace` can have put something there, and no destructor may run yet.
        mem::forget(self.0.replace(self.1.take()));
    }
}

/// An edge, if the object is tracked. The collector does not look inside one that is not.
impl<T: ?Sized + 'static> Trace for Retained<T> {
    #[inline]
    fn trace<'a>(&'a self, tracer: &mut Tracer<'a>) {
        // SAFETY: the handle keeps the object's block allocated.
        unsafe { tracer.edge(Retained::header(self)) };
    }

    #[inline]
    fn __give_up(self, unlinked: &mut Unlinked) {
        unlinked.push_handle(self);
    }
}

trace! {
    [T: ?Sized + 'static] Slot<T>, |this, tracer| tracer.slot(&this.0, false);
    [T: ?Sized + 'static] OptionSlot<T>, |this, tracer| tracer.slot(this, true);

    [T: ?Sized + Trace] RefCell<T>, |this, tracer| tracer.freeze(this.try_borrow_mut().ok());
    [T: Trace] Cell<Option<T>>, |this, tracer| tracer.freeze(Some(Lifted(this, this.take())));
    [T: ?Sized + Trace] sync::Mutex<T>, |this, tracer| tracer.freeze(unpoisoned(this.try_lock()));
    [T: ?Sized + Trace] sync::RwLock<T>, |this, tracer| tracer.freeze(unpoisoned(this.try_write()));
    [T: ?Sized + Trace] parking_lot::Mutex<T>, |this, tracer| tracer.freeze(this.try_lock());
    [T: ?Sized + Trace] parking_lot::RwLock<T>, |this, tracer| tracer.freeze(this.try_write());
    /// The `Mutex` of parking_lot 0.12, and any other that is built on lock_api 0.4.
    [R: lock_api::RawMutex + 'static, T: ?Sized + Trace] lock_api::Mutex<R, T>,
        |this, tracer| tracer.freeze(this.try_lock());
    /// The `RwLock` of parking_lot 0.12, and any other that is built on lock_api 0.4.
    [R: lock_api::RawRwLock + 'static, T: ?Sized + Trace] lock_api::RwLock<R, T>,
        |this, tracer| tracer.freeze(this.try_write());

    [T: ?Sized + Trace] Box<T>, |this, tracer| T::trace(this, tracer), |out| T::unlink(this, out);
    [T: Trace] [T], |this, tracer| each(this, tracer),
        |out| this.iter_mut().for_each(|item| item.unlink(out));
    [T: Trace, const N: usize] [T; N], |this, tracer| each(this, tracer),
        |out| this.as_mut_slice().unlink(out);
    [T: Trace, E: Trace] Result<T, E>,
        |this, tracer| match this { Ok(ok) => ok.trace(tracer), Err(error) => error.trace(tracer) },
        |out| match this { Ok(ok) => ok.unlink(out), Err(error) => error.unlink(out) };

    [T: Trace] Option<T>, |this, tracer| if let Some(item) = this { item.trace(tracer) },
        |out| if let Some(item) = this.take() { item.__give_up(out) };
    [T: Trace] OnceCell<T>, |this, tracer| each(this.get(), tracer), |out| out.push(this.take());
    [T: Trace] OnceLock<T>, |this, tracer| each(this.get(), tracer), |out| out.push(this.take());
    [T: Trace, S: 'static] HashSet<T, S>, |this, tracer| each(this, tracer),
        |out| out.push(Vec::from_iter(this.drain()));
    [K: Trace, V: Trace, S: 'static] HashMap<K, V, S>, |this, tracer| each_pair(this, tracer),
        |out| out.push(Vec::from_iter(this.drain()));
    [K: Trace, V: Trace] BTreeMap<K, V>, |this, tracer| each_pair(this, tracer),
        |out| out.push(mem::take(this));
    [T: Trace + Ord] BinaryHeap<T>, |this, tracer| each(this, tracer), |out| out.push(mem::take(this));
}

macro_rules! sequences {
    ($($container:ident)*) => {
        trace! {$(
            [T: Trace] $container<T>, |this, tracer| each(this, tracer), |out| out.push(mem::take(this));
        )*}
    };
}

sequences!(Vec VecDeque LinkedList BTreeSet);

macro_rules! tuples {
    ($(($($name:ident $index:tt),*))*) => {
        trace! {$(
            [$($name: Trace),*] ($($name,)*),
                |this, tracer| { $(this.$index.trace(tracer);)* },
                |out| { $(this.$index.unlink(out);)* };
        )*}
    };
}

tuples!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

macro_rules! leaves {
    ($($([$($generics:tt)*])? : $type:ty),*) => {
        trace! {$( [$($($generics)*)?] $type, |_this, _| (); )*}
    };
}

leaves!(
    :(), :bool, :char, :f32, :f64, :str, :String, :std::path::PathBuf, :std::time::Duration,
    :u8, :u16, :u32, :u64, :u128, :usize, :i8, :i16, :i32, :i64, :i128, :isize,
    [T: ?Sized]: &'static T, [T: ?Sized + 'static]: Weak<T>, [T: ?Sized + 'static]: std::marker::PhantomData<T>
);
