//! The replication slot, which keeps the log from what the targets hold.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tenon_core::{Acknowledge, Error, Gauge, RESYNC, Result, Stop};
use tenon_database::{Blame, Standing, Table};

use crate::instance::Instance;
use crate::lsn::Lsn;
use crate::wire::{Connection, OBJECT_IN_USE};

/// Read through JSON, since older versions lack some columns.
const STATE: &str = "SELECT plugin = 'pgoutput' AND database = current_database(), confirmed_flush_lsn, \
    wal_status = 'lost' OR to_jsonb(s) ->> 'conflicting' = 'true' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL, \
    to_jsonb(s) ->> 'failover' = 'false' AND NOT pg_is_in_recovery(), active_pid, \
    (SELECT reply_time FROM pg_stat_replication WHERE pid = active_pid) FROM pg_replication_slots s WHERE slot_name = $1";
const ADVANCE: &str = "SELECT pg_replication_slot_advance(slot_name, $2) FROM pg_replication_slots WHERE slot_name = $1 AND confirmed_flush_lsn < $2";
const DROP: &str = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1";
const RETAINED: &str = "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END \
    - restart_lsn FROM pg_replication_slots WHERE slot_name = $1";
/// The server lets go of a slot a moment after its reader has left.
const RELEASE_WAIT: Duration = Duration::from_secs(5);
/// A reader reports every second. One that has not for this long is frozen, or its machine is gone.
const DEAD_SILENCE: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Slot {
    pub name: String,
    instance: Arc<Instance>,
    /// What each target has committed.
    committed: Arc<Mutex<Vec<Option<Lsn>>>>,
}

pub struct State {
    pub confirmed: Lsn,
    pub is_lost: bool,
    /// Whether the server could copy it to its standbys, and has not been asked to.
    pub could_fail_over: bool,
    /// The process that reads it, with the time of its reader's last report.
    pub holder: Option<(String, String)>,
}

pub fn gap(table: &Table, held: Lsn, fault: &str) -> Error {
    Error::failed(format!("its target holds the changes up to {held}, and {fault}")).with_help(RESYNC).blame(table)
}

impl Slot {
    pub fn new(name: String, instance: Arc<Instance>) -> Self {
        Self { name, instance, committed: Arc::default() }
    }

    fn committed(&self) -> MutexGuard<'_, Vec<Option<Lsn>>> {
        self.committed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How far the slot may go. A first copy that has committed nothing may yet need all of the log.
    pub fn safe(&self) -> Option<Lsn> {
        self.committed().iter().copied().min().flatten()
    }

    pub fn is_relied_on(&self) -> bool {
        self.committed().iter().any(Option::is_some)
    }

    /// `None` if it does not exist.
    pub fn state(&self, connection: &mut Connection) -> Result<Option<State>> {
        let Some([is_ours, confirmed, is_lost, could_fail_over, pid, reported]) =
            connection.query(STATE, &[&self.name])?.pop()
        else {
            return Ok(None);
        };
        if is_ours != "t" {
            return Err(Error::failed(format!("the slot {} is of another kind or database", self.name))
                .with_help("set another `slotName`"));
        }
        Ok(Some(State {
            confirmed: confirmed.parse().unwrap_or_default(),
            is_lost: is_lost == "t",
            could_fail_over: could_fail_over == "t",
            holder: (!pid.is_empty()).then_some((pid, reported)),
        }))
    }

    /// Why it no longer has the log after `held`.
    pub fn fault(&self, state: Option<&State>, held: Lsn) -> Option<String> {
        let name = &self.name;
        match state {
            None => Some(format!("the slot {name} is gone")),
            Some(State { is_lost: true, .. }) => Some(format!("the slot {name} has lost the log that it kept")),
            Some(State { confirmed, .. }) => {
                (*confirmed > held).then(|| format!("the slot {name} has been advanced to {confirmed}"))
            }
        }
    }

    /// Fails unless it still has the log after what each target holds.
    pub fn check(&self, state: Option<&State>, tables: &[Standing<'_, Lsn>], now: Lsn) -> Result<()> {
        Error::all(tables.iter().filter_map(|(table, tracked)| {
            let held = tracked.as_ref()?.held;
            let fault =
                self.fault(state, held).or_else(|| (held > now).then(|| format!("this server's log ends at {now}")))?;
            Some(gap(table, held, &fault))
        }))
    }

    /// Returns whether it had to be created. If it `is_held_back` by a paused table, it stays where it is.
    pub fn take_up(
        &self,
        connection: &mut Connection,
        tables: &[Standing<'_, Lsn>],
        is_held_back: bool,
    ) -> Result<bool> {
        let held = tables.iter().map(|(_, tracked)| Some(tracked.as_ref()?.held));
        *self.committed() = held.chain(is_held_back.then_some(None)).collect();
        if self.state(connection)?.is_some_and(|state| !state.is_lost) {
            return Ok(false);
        }
        connection.query::<1>(DROP, &[&self.name])?;
        tracing::info!("creating the slot {}, which waits for the transactions that are open", self.name);
        connection.values::<1>("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", &[&self.name]).map(|_| true)
    }

    /// Repeats an attempt to read it while another process does, and ends that one if its reader has gone silent.
    pub fn acquire(&self, stop: &Stop, mut attempt: impl FnMut() -> Result<()>) -> Result<()> {
        let started = Instant::now();
        let mut heard = (None, started);
        loop {
            let error = match attempt() {
                Err(error) if error.code() == Some(OBJECT_IN_USE) => error,
                outcome => return outcome,
            };
            let holder =
                self.instance.ask(stop, |catalog| self.state(&mut catalog.connection))?.and_then(|state| state.holder);
            match &holder {
                _ if holder != heard.0 && started.elapsed() > RELEASE_WAIT && heard.1.elapsed() < DEAD_SILENCE => {
                    return Err(error);
                }
                _ if holder != heard.0 => heard = (holder, Instant::now()),
                Some((pid, _)) if heard.1.elapsed() > DEAD_SILENCE => {
                    tracing::warn!(
                        "ending the process {pid}, which holds the slot {} for a reader that is silent",
                        self.name
                    );
                    let ended = self.instance.ask(stop, |catalog| {
                        catalog.connection.values::<1>("SELECT pg_terminate_backend($1, 5000)", &[pid])
                    });
                    ended.map_err(|_| {
                        error.with_help(format!("as its own role, run: SELECT pg_terminate_backend({pid});"))
                    })?;
                }
                _ => {}
            }
            stop.sleep(if started.elapsed() < Duration::from_secs(1) { Stop::POLL } else { Stop::POLL * 10 })?;
        }
    }

    pub fn remove(&self) -> Result<()> {
        self.after_reading(DROP, &[&self.name])
    }

    /// Runs a statement that needs the slot, which this run has just let go of. No stop cuts it short.
    fn after_reading(&self, sql: &str, parameters: &[&str]) -> Result<()> {
        let stop = Stop::default();
        let mut connection = self.instance.open(false, &stop)?;
        connection.socket.patience = RELEASE_WAIT;
        let started = Instant::now();
        loop {
            match connection.query::<1>(sql, parameters) {
                Err(error) if error.code() == Some(OBJECT_IN_USE) && started.elapsed() < RELEASE_WAIT => {
                    stop.sleep(Stop::POLL)?
                }
                outcome => return outcome.map(drop),
            }
        }
    }

    pub fn gauge(&self) -> Gauge {
        let name = self.name.clone();
        let address = self.instance.address.clone();
        let mut kept = None;
        Box::new(move |stop| {
            let mut connection = kept.take().map_or_else(|| Connection::for_capture(&address, false, stop), Ok)?;
            let retained = connection.query(RETAINED, &[&name])?.pop().and_then(|[bytes]| bytes.parse().ok());
            kept = Some(connection);
            Ok(retained)
        })
    }

    pub fn acknowledger(&self) -> Acknowledge {
        let mut last_word = LastWord { slot: self.clone(), has_news: false };
        Box::new(move |table, progress| last_word.record(table, tenon_database::held_point(progress).ok().flatten()))
    }
}

/// The last commits of a run come after its log is closed, so the slot is told of them apart.
struct LastWord {
    slot: Slot,
    has_news: bool,
}

impl LastWord {
    fn record(&mut self, table: usize, lsn: Option<Lsn>) {
        self.has_news = true;
        self.slot.committed().get_mut(table).into_iter().for_each(|committed| *committed = lsn);
    }
}

impl Drop for LastWord {
    fn drop(&mut self) {
        if let (Some(safe), true) = (self.slot.safe(), self.has_news) {
            // If this fails, the next run does it.
            let _ = self.slot.after_reading(ADVANCE, &[&self.slot.name, &safe.to_string()]);
        }
    }
}
