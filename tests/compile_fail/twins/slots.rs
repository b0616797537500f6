use std::sync::atomic::AtomicU8;

use autorelease::{AutoreleasePool, OptionSlot, Retained, Slot};

fn send(_: impl Send) {}

fn shorten_a_slot<'a>(slot: &'a Slot<&'static str>) -> Retained<&'a str> {
    slot.load()
}

fn shorten_an_option_slot<'a>(slot: &'a OptionSlot<&'static str>) -> Option<Retained<&'a str>> {
    slot.load()
}

fn read_a_borrowing_value_into_a_pool(slot: &Slot<&'static str>) {
    slot.get(&AutoreleasePool::new());
}

fn use_a_read_after_the_drain(slot: &Slot<u8>) -> u8 {
    let pool = AutoreleasePool::new();
    let read = slot.get(&pool).retain();
    pool.drain();
    *read
}

fn keep_what_with_lends(slot: &Slot<u8>) -> u8 {
    slot.with(|value| *value)
}

fn send_a_slot_of_a_cell() {
    send(Slot::new(Retained::new(AtomicU8::new(1))));
}

fn share_a_slot_of_a_cell() {
    let slot = &OptionSlot::<AtomicU8>::empty();
    send(slot);
}

pub fn main() {
    shorten_a_slot(&Slot::default());
    shorten_an_option_slot(&OptionSlot::empty());
    read_a_borrowing_value_into_a_pool(&Slot::default());
    use_a_read_after_the_drain(&Slot::default());
    keep_what_with_lends(&Slot::default());
    send_a_slot_of_a_cell();
    share_a_slot_of_a_cell();
}
