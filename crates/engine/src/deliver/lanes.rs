//! Runs the tables' deliverers on a few threads, so that one's slow commit or repair delays no other.

use std::sync::Mutex;
use std::thread;

use tenon_core::{Error, ErrorKind, Result, lock};

use super::Deliverer;
use super::mailroom::{Closing, Mail, Mailroom};
use crate::guard::guard;
use crate::per_table::THREADS;
use crate::status::Monitor;

/// After this many, a table makes way for those that wait for a thread.
const PARCELS_IN_A_TURN: usize = 32;

#[derive(PartialEq)]
enum Turn {
    GoesOn,
    Ended,
}

/// Returns once every table has ended or is paused, with the errors that end the attempt.
pub fn deliver_all(deliverers: &mut [Deliverer<'_>], mailroom: &Mailroom, monitor: &Monitor) -> Vec<Error> {
    let deliverers = Vec::from_iter(deliverers.iter_mut().map(Mutex::new));
    let errors = Mutex::new(Vec::new());
    let work = || {
        while let Some(table) = mailroom.next_table() {
            let mut deliverer = lock(&deliverers[table]);
            match guard(|| take_turn(&mut deliverer, table, mailroom)) {
                Ok(Turn::GoesOn) => {
                    mailroom.rest(table, deliverer.next_due());
                    continue;
                }
                Ok(Turn::Ended) => {}
                Err(error) if error.kind() == ErrorKind::Stopped => {}
                Err(error) => match monitor.confine(error.of_table(deliverer.id()), deliverer.trouble) {
                    Ok(()) => deliverer.abandon(),
                    Err(error) => {
                        // Their commits would only meet the same, one after another.
                        let strikes_all = error.kind() == ErrorKind::Transient || error.table().is_none();
                        mailroom.close(if strikes_all { Closing::Abrupt } else { Closing::Orderly });
                        lock(&errors).push(error);
                    }
                },
            }
            mailroom.end(table);
        }
    };
    thread::scope(|scope| {
        for _ in 0..deliverers.len().min(THREADS) {
            scope.spawn(work);
        }
        mailroom.keep_time();
    });
    mailroom.close(Closing::Abrupt);
    std::mem::take(&mut lock(&errors))
}

fn take_turn(deliverer: &mut Deliverer<'_>, table: usize, mailroom: &Mailroom) -> Result<Turn> {
    for taken in 0..PARCELS_IN_A_TURN {
        match mailroom.receive(table) {
            Mail::Parcel(parcel) => deliverer.take(parcel)?,
            Mail::Nothing if taken > 0 => break,
            Mail::Nothing => return deliverer.commit_what_is_due().map(|()| Turn::GoesOn),
            Mail::Closed(Closing::Orderly) => return deliverer.finish().map(|()| Turn::Ended),
            Mail::Closed(Closing::Abrupt) => return Ok(Turn::Ended),
        }
        deliverer.commit_what_is_due()?;
    }
    Ok(Turn::GoesOn)
}
