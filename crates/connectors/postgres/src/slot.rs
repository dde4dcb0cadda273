//! The replication slot, which keeps the log from what the targets hold.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tenon_core::{Acknowledge, Error, Gauge, RESYNC, Result, Stop};
use tenon_database::{Address, Table};

use crate::lsn::Lsn;
use crate::wire::{Connection, OBJECT_IN_USE};

const STATE: &str = "SELECT plugin = 'pgoutput' AND database = current_database(), confirmed_flush_lsn, \
    wal_status = 'lost' OR to_jsonb(s) ->> 'conflicting' = 'true' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL \
    FROM pg_replication_slots s WHERE slot_name = $1";
const ADVANCE: &str = "SELECT pg_replication_slot_advance(slot_name, $2) FROM pg_replication_slots WHERE slot_name = $1 AND confirmed_flush_lsn < $2";
const RETAINED: &str = "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END \
    - restart_lsn FROM pg_replication_slots WHERE slot_name = $1";
/// The server lets go of a slot a moment after its reader has left.
const RELEASE_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Slot {
    pub name: String,
    /// What each target has committed.
    committed: Arc<Mutex<Vec<Option<Lsn>>>>,
}

impl Slot {
    pub fn new(name: String) -> Self {
        Self { name, committed: Arc::default() }
    }

    fn committed(&self) -> MutexGuard<'_, Vec<Option<Lsn>>> {
        self.committed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How far the slot may go. A first copy that has committed nothing may yet need all of the log.
    pub fn safe(&self) -> Option<Lsn> {
        self.committed().iter().copied().min().flatten()
    }

    /// Where it stands, and whether it has lost its log. `None` if it does not exist.
    pub fn state(&self, connection: &mut Connection) -> Result<Option<(Lsn, bool)>> {
        let Some([is_ours, confirmed, is_lost]) = connection.query(STATE, &[&self.name])?.pop() else {
            return Ok(None);
        };
        if is_ours != "t" {
            return Err(Error::failed(format!("the slot {} is of another kind or database", self.name))
                .with_help("set another `slotName`"));
        }
        Ok(Some((confirmed.parse().unwrap_or_default(), is_lost == "t")))
    }

    /// Fails unless it still has the log after what each target holds.
    pub fn check(&self, connection: &mut Connection, tables: &[(&Table, Option<&Lsn>)], now: Lsn) -> Result<()> {
        let state = self.state(connection)?;
        let name = &self.name;
        Error::all(tables.iter().filter_map(|&(table, held)| {
            let fault = match (held?, state) {
                (_, None) => format!("the slot {name} is gone"),
                (_, Some((_, true))) => format!("the slot {name} has lost the log that it kept"),
                (held, Some((confirmed, _))) if confirmed > *held => {
                    format!("the slot {name} has been advanced to {confirmed}")
                }
                (held, _) if *held > now => format!("this server's log ends at {now}"),
                _ => return None,
            };
            Some(
                Error::failed(format!("{table}: its target holds the changes up to {}, and {fault}", held?))
                    .with_help(RESYNC),
            )
        }))
    }

    pub fn take_up(&self, connection: &mut Connection, tables: &[(&Table, Option<&Lsn>)]) -> Result<()> {
        *self.committed() = tables.iter().map(|(_, held)| held.copied()).collect();
        match self.state(connection)? {
            Some((_, false)) => return Ok(()),
            Some((_, true)) => drop(connection.values::<1>("SELECT pg_drop_replication_slot($1)", &[&self.name])?),
            None => {}
        }
        tracing::info!("creating the slot {}, which waits for the transactions that are open", self.name);
        connection.values::<1>("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", &[&self.name]).map(drop)
    }

    pub fn gauge(&self, address: &Address) -> Gauge {
        let name = self.name.clone();
        let address = address.clone();
        let mut kept = None;
        Box::new(move |stop| {
            let mut connection = kept.take().map_or_else(|| Connection::for_capture(&address, false, stop), Ok)?;
            let retained = connection.query(RETAINED, &[&name])?.pop().and_then(|[bytes]| bytes.parse().ok());
            kept = Some(connection);
            Ok(retained)
        })
    }

    pub fn acknowledger(&self, address: &Address) -> Acknowledge {
        let mut last_word = LastWord { slot: self.clone(), address: address.clone(), has_news: false };
        Box::new(move |table, progress| last_word.record(table, tenon_database::held_point(progress).ok().flatten()))
    }
}

pub fn once_released<T>(stop: &Stop, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match attempt() {
            Err(error) if error.code() == Some(OBJECT_IN_USE) && started.elapsed() < RELEASE_WAIT => {
                stop.sleep(Stop::POLL)?
            }
            outcome => return outcome,
        }
    }
}

/// The last commits of a run come after its log is closed, so the slot is told of them apart.
struct LastWord {
    slot: Slot,
    address: Address,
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
        let (Some(safe), true, stop) = (self.slot.safe(), self.has_news, Stop::default()) else { return };
        // If this fails, the next run does it.
        if let Ok(mut connection) = Connection::for_capture(&self.address, false, &stop) {
            connection.socket.patience = RELEASE_WAIT;
            let _ = once_released(&stop, || connection.query::<1>(ADVANCE, &[&self.slot.name, &safe.to_string()]));
        }
    }
}
