//! Keeps a topic's records in step with the events that are joined to them by time.
//!
//! The topic is read only a little ahead of the events, and a record goes once they have all passed it. So a replay holds no
//! more than a live run does. An event waits until every partition has passed the end of its window, or has gone quiet.
//!
//! What to let go of is a guess from the events so far, and nothing rests on it: when an event needs a record that has gone, as
//! after a retry or on a worker's new partition, the topic is read again.

mod clock;
mod events;
mod reading;

use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use foldhash::fast::RandomState;
use hashbrown::HashMap;
use tenon_core::{EndGauge, Stop};

use self::clock::Clock;
pub(super) use self::events::Event;
pub use self::reading::Reading;

/// So many records are read ahead of the events, and held before any is let go of.
const SPARE_RECORDS: usize = 50_000;

/// All times are in microseconds.
pub struct Rules {
    /// The records that an event can meet lie between these distances from its time.
    pub reach: [i64; 2],
    pub lateness: i64,
    /// Whether it drops late records and waits for those to come. `within` does neither.
    pub is_history: bool,
    /// Whether a record's time is its message's, so that a broker can find it.
    pub is_by_message_time: bool,
    /// Whether an event waits for all that the topic had when the event was read.
    pub catches_up: bool,
    pub patience: Patience,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    Endless,
    /// For a run that ends: what the topic has at the start came when its messages say.
    Once,
    /// It takes the topic as it is.
    None,
}

pub fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

pub struct Window {
    rules: Rules,
    gauge: Mutex<EndGauge>,
    /// Held while the image is changed or probed, and taken before that is locked.
    state: Mutex<State>,
    changed: Condvar,
    /// Is told how many more records or events have come later than `lateness`.
    pub on_late: OnceLock<Box<dyn Fn(u64) + Send + Sync>>,
}

#[derive(Default)]
struct State {
    partitions: Vec<Partition>,
    /// Where they ended, when that was asked, and the same as a time of day.
    ends: Option<(Vec<i64>, Instant, i64)>,
    /// Raised to have the topic read anew.
    reading: Stop,
    /// When that reading began, until it has come to the end that the topic had then.
    began: Option<i64>,
    records: u64,
    late: u64,
    /// The image lacks records from before this.
    floor: Option<i64>,
    /// No event is thought to need a record from before this.
    needed_from: Option<i64>,
    /// By how much an event may be behind the others.
    margin: i64,
    /// The window of the last event.
    current: Option<[i64; 2]>,
    /// An event has been joined whose window reached this far.
    joined_until: Option<i64>,
    /// How many threads wait for records that are there to be read.
    starving: usize,
    /// By a digest of their topics, and their numbers.
    lanes: HashMap<(u64, i64), Lane, RandomState>,
}

/// Of the reference.
#[derive(Clone, Copy, Default)]
struct Partition {
    clock: Clock,
    next_offset: i64,
    /// The records before this have been seen in this run, though perhaps in an earlier reading.
    seen_offset: i64,
    last_arrival: i64,
}

/// A partition of the stream, or all of one that has none.
#[derive(Clone, Copy, Default)]
struct Lane {
    clock: Clock,
    offset: Option<i64>,
    /// How many records had been read at its last event.
    heard_at: u64,
}

impl Window {
    pub fn new(rules: Rules, gauge: EndGauge) -> Self {
        let state = State { margin: rules.lateness, ..Default::default() };
        Self { rules, gauge: gauge.into(), state: state.into(), changed: Condvar::new(), on_late: OnceLock::new() }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn report_late(&self, state: &mut State) {
        if let (Some(on_late), count @ 1..) = (self.on_late.get(), std::mem::take(&mut state.late)) {
            on_late(count);
        }
    }

    fn wait<'a>(&self, state: MutexGuard<'a, State>, longest: Duration) -> MutexGuard<'a, State> {
        self.changed.wait_timeout(state, longest).unwrap_or_else(PoisonError::into_inner).0
    }
}
