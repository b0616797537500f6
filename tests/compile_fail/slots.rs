use std::cell::Cell;

use autorelease::{AutoreleasePool, OptionSlot, Retained, Slot};

fn send(_: impl Send) {}

fn shorten_a_slot<'a>(slot: &'a Slot<&'static str>) -> &'a Slot<&'a str> {
    slot
}

fn shorten_an_option_slot<'a>(slot: &'a OptionSlot<&'static str>) -> &'a OptionSlot<&'a str> {
    slot
}

fn read_a_borrowing_value_into_a_pool(slot: &Slot<&str>) {
    slot.get(&AutoreleasePool::new());
}

fn use_a_read_after_the_drain(slot: &Slot<u8>) -> u8 {
    let pool = AutoreleasePool::new();
    let read = slot.get(&pool);
    pool.drain();
    *read
}

fn keep_what_with_lends(slot: &Slot<u8>) -> u8 {
    *slot.with(|value| value)
}

fn send_a_slot_of_a_cell() {
    send(Slot::new(Retained::new(Cell::new(1_u8))));
}

fn share_a_slot_of_a_cell() {
    send(&OptionSlot::<Cell<u8>>::empty());
}

fn main() {}
