//! A queue for each table, and the order in which the tables get a thread.
//!
//! The queues share one bound in bytes. So the log is read on past a table that is busy with a commit or a repair, and
//! waits only once that table has fallen far behind.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tenon_core::{Error, Result, Stop, lock};

use crate::message::Parcel;
use crate::queue::OVERHEAD;

pub struct Mailroom {
    state: Mutex<State>,
    has_work: Condvar,
    has_room: Condvar,
    has_ended: Condvar,
    capacity: usize,
}

struct State {
    boxes: Vec<Mailbox>,
    /// The tables that wait for a thread.
    ready: VecDeque<usize>,
    bytes: usize,
    unended: usize,
    closing: Option<Closing>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Closing {
    /// Each table takes what it has been sent, and commits what is whole.
    Orderly,
    Abrupt,
}

struct Mailbox {
    parcels: VecDeque<(Parcel, usize)>,
    bytes: usize,
    turn: Turn,
}

#[derive(Clone, Copy, PartialEq)]
enum Turn {
    /// Until then, or until something comes.
    Resting(Instant),
    /// It has a thread, or waits for one.
    Active,
    Ended,
}

pub enum Mail {
    Parcel(Parcel),
    Nothing,
    Closed(Closing),
}

impl Mailroom {
    pub fn new(tables: usize, capacity: usize) -> Self {
        let empty = |_| Mailbox { parcels: VecDeque::new(), bytes: 0, turn: Turn::Resting(Instant::now()) };
        let boxes = (0..tables).map(empty).collect();
        Self {
            state: Mutex::new(State { boxes, ready: VecDeque::new(), bytes: 0, unended: tables, closing: None }),
            has_work: Condvar::new(),
            has_room: Condvar::new(),
            has_ended: Condvar::new(),
            capacity,
        }
    }

    fn wait_while(&self, signal: &Condvar, must_wait: impl FnMut(&mut State) -> bool) -> MutexGuard<'_, State> {
        signal.wait_while(lock(&self.state), must_wait).unwrap_or_else(PoisonError::into_inner)
    }

    fn wake(&self, state: &mut State, table: usize) {
        if matches!(state.boxes[table].turn, Turn::Resting(_)) {
            state.boxes[table].turn = Turn::Active;
            state.ready.push_back(table);
            self.has_work.notify_one();
        }
    }

    /// Waits for room. The last parcel in may go past the capacity, and one for a table that has ended is dropped.
    pub fn send(&self, parcel: Parcel) -> Result<()> {
        let table = parcel.table();
        let bytes = parcel.memory_size() + OVERHEAD;
        let mut state =
            self.wait_while(&self.has_room, |state| state.closing.is_none() && state.bytes >= self.capacity);
        if state.closing.is_some() {
            return Err(Error::stopped());
        }
        if state.boxes[table].turn != Turn::Ended {
            state.bytes += bytes;
            state.boxes[table].bytes += bytes;
            state.boxes[table].parcels.push_back((parcel, bytes));
            self.wake(&mut state, table);
        }
        Ok(())
    }

    pub fn wait_until_below(&self, table: usize, bytes: usize) {
        drop(self.wait_while(&self.has_room, |state| state.closing.is_none() && state.boxes[table].bytes >= bytes));
    }

    pub fn close(&self, how: Closing) {
        let mut state = lock(&self.state);
        if state.closing < Some(how) {
            state.closing = Some(how);
        }
        for table in 0..state.boxes.len() {
            self.wake(&mut state, table);
        }
        self.has_room.notify_all();
    }

    /// A table that the caller has to itself until it calls `rest` or `end`. `None` once all have ended.
    pub fn next_table(&self) -> Option<usize> {
        self.wait_while(&self.has_work, |state| state.ready.is_empty() && state.unended > 0).ready.pop_front()
    }

    pub fn receive(&self, table: usize) -> Mail {
        let mut state = lock(&self.state);
        if state.closing == Some(Closing::Abrupt) {
            return Mail::Closed(Closing::Abrupt);
        }
        let Some((parcel, bytes)) = state.boxes[table].parcels.pop_front() else {
            return state.closing.map_or(Mail::Nothing, Mail::Closed);
        };
        state.boxes[table].bytes -= bytes;
        state.bytes -= bytes;
        self.has_room.notify_all();
        Mail::Parcel(parcel)
    }

    pub fn rest(&self, table: usize, until: Instant) {
        let mut state = lock(&self.state);
        if state.closing.is_some() || !state.boxes[table].parcels.is_empty() {
            // The caller asks for the next table at once, so no other thread need be woken.
            state.ready.push_back(table);
        } else {
            state.boxes[table].turn = Turn::Resting(until);
        }
    }

    pub fn end(&self, table: usize) {
        let mut state = lock(&self.state);
        let ended = Mailbox { parcels: VecDeque::new(), bytes: 0, turn: Turn::Ended };
        state.bytes -= std::mem::replace(&mut state.boxes[table], ended).bytes;
        state.unended -= 1;
        self.has_room.notify_all();
        if state.unended == 0 {
            self.has_work.notify_all();
            self.has_ended.notify_all();
        }
    }

    /// Wakes each table whose time has come, until all have ended.
    pub fn keep_time(&self) {
        let mut state = lock(&self.state);
        while state.unended > 0 {
            let now = Instant::now();
            for table in 0..state.boxes.len() {
                if matches!(state.boxes[table].turn, Turn::Resting(until) if until <= now) {
                    self.wake(&mut state, table);
                }
            }
            state = self.has_ended.wait_timeout(state, Stop::POLL).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}
