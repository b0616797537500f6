//! The queue on which batches go to a reclaimer and come back.
#![forbid(unsafe_code)]

use std::rc::Rc;

use super::value::Census;
use super::{model, spawn};
use crate::reclaimer::mailbox::{Mailbox, Parcel};

#[test]
fn every_parcel_arrives_whole_once_and_in_its_senders_order() {
    model(4, || {
        let (census, mailbox) = (Census::default(), Rc::new(Mailbox::new()));
        let senders = [&[1, 2][..], &[3]].map(|numbers| {
            let mailbox = Rc::clone(&mailbox);
            // Made now, so that no parcel has a freed one's address in only some runs.
            let parcels = Vec::from_iter(numbers.iter().map(|_| Parcel::new(census.value(0))));
            spawn(move || {
                for (mut parcel, &number) in parcels.into_iter().zip(numbers) {
                    parcel.write(number);
                    mailbox.send(parcel);
                }
            })
        });
        let mut arrived = Vec::from_iter(mailbox.take_all().map(|parcel| parcel.read()));
        senders.into_iter().for_each(|one| one.join().unwrap());
        arrived.extend(mailbox.take_all().map(|parcel| parcel.read()));
        assert!(matches!(arrived[..], [3, 1, 2] | [1, 3, 2] | [1, 2, 3]));
        assert_eq!(census.alive(), 0);
    });
}
