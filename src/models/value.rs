//! A payload on which loom sees every race, and that counts its instances.

use std::cell::Cell;
use std::rc::Rc;

use loom::cell::UnsafeCell;

/// How many values are alive. loom runs on one real thread and does not see this, so it adds no
/// ordering that could hide a race.
#[derive(Clone, Default)]
pub(super) struct Census(Rc<Cell<usize>>);

impl Census {
    pub(super) fn value(&self, number: u32) -> Value {
        self.0.update(|alive| alive + 1);
        Value(UnsafeCell::new(number), self.clone())
    }

    pub(super) fn alive(&self) -> usize {
        self.0.get()
    }
}

pub(super) struct Value(UnsafeCell<u32>, Census);

// SAFETY: loom's threads share one real thread, and loom checks each use of the cell.
unsafe impl Send for Value {}
// SAFETY: loom runs one thread at a time, and checks each shared use of the cell.
unsafe impl Sync for Value {}

const DEAD: u32 = u32::MAX;

impl Value {
    pub(super) fn read(&self) -> u32 {
        // SAFETY: loom has checked the access.
        let number = self.0.with(|number| unsafe { *number });
        assert_ne!(number, DEAD, "read of a dead value");
        number
    }

    pub(super) fn write(&mut self, new: u32) {
        // SAFETY: loom has checked the access.
        self.0
            .with_mut(|number| unsafe { number.write_volatile(new) });
    }
}

impl Clone for Value {
    fn clone(&self) -> Self {
        self.1.value(self.read())
    }
}

impl Drop for Value {
    fn drop(&mut self) {
        self.read();
        self.write(DEAD);
        self.1.0.update(|alive| alive - 1);
    }
}
