//! Finds a point in the log whose transactions a copy is sure to see.
//!
//! A transaction is logged before it becomes visible. MySQL's executed GTIDs and MariaDB's snapshot position
//! allow for that, and a file's length does not.

use std::time::{Duration, Instant};

use tenon_core::settings::WriteMode;
use tenon_core::{Error, Result, Stop};
use tenon_database::{Snapshot, Table};

use crate::instance::{Instance, gtids_at};
use crate::point::{Commit, Offset, Point, TransactionId};
use crate::ranges::TableReader;
use crate::wire::{Connection, malformed};
use crate::{catalog, preflight};

/// No padding of CHAR values, which the log does not do, and no limit of rows set by the server's defaults.
const SESSION: &str = "SET sql_mode = '', sql_select_limit = 18446744073709551615";
const BEGIN: &str = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY";
/// Writers queue behind a waiting lock, so it is better to give up soon and try again.
const SHORT_WAITS: &str = "SET lock_wait_timeout = 2";
pub const USUAL_WAITS: &str = "SET lock_wait_timeout = DEFAULT";
const LONGEST_WAIT_FOR_QUIET: Duration = Duration::from_secs(5);
const LONGEST_COMMIT: Duration = Duration::from_secs(2);

impl Instance {
    pub fn take_snapshot(
        &self,
        table: &Table,
        beside: &[&Table],
        readers: usize,
        stop: &Stop,
    ) -> Result<Snapshot<Point, TableReader>> {
        let (definition, point, mut readers) = self.ask(stop, |control| {
            let definition = catalog::definition(control, &table.namespace, &table.name)?;
            let count = if definition.order.is_empty() { 1 } else { readers };
            let reader = |_| self.readers.take().map_or_else(|| self.open_reader(stop), Ok);
            let mut readers = (0..count).map(reader).collect::<Result<Vec<_>>>()?;
            let point = match (self.dialect.is_mariadb, table.mode == WriteMode::Append || !beside.is_empty()) {
                (true, true) => shared_snapshot(&mut readers, table)?,
                (false, true) => self.locked_point(control, &mut readers, table)?,
                (_, false) => match self.visible_point(control, stop)? {
                    Some(point) => point,
                    None => self.locked_point(control, &mut [], table)?,
                },
            };
            Ok((definition, point, readers))
        })?;
        beside.iter().try_for_each(|table| hold(&mut readers[0], table))?;
        // An open snapshot keeps changes of columns out, and one that waits would block any other connection.
        if catalog::definition(&mut readers[0], &table.namespace, &table.name)? != definition {
            return Err(Error::transient("its columns changed as the snapshot began"));
        }
        Ok(Snapshot {
            point,
            landmark: self.landmark(stop)?,
            definition,
            readers: readers.into_iter().map(TableReader).collect(),
        })
    }

    pub fn open_reader(&self, stop: &Stop) -> Result<Connection> {
        let mut connection = self.open(stop)?;
        let time_limit = if self.dialect.is_mariadb { "max_statement_time" } else { "max_execution_time" };
        connection.query(&format!("{SESSION}, {time_limit} = 0"))?;
        connection.query("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
        Ok(connection)
    }

    /// `None` if the server was never seen with no commit under way.
    pub fn visible_point(&self, connection: &mut Connection, stop: &Stop) -> Result<Option<Point>> {
        if self.dialect.is_mariadb {
            let point = mariadb_point(connection)?;
            return connection.query("COMMIT").map(|_| Some(point));
        }
        let point = self.end_of_log(connection)?;
        let started = Instant::now();
        while matches!(point, Point::File(..)) && is_committing(connection)? {
            if started.elapsed() > LONGEST_WAIT_FOR_QUIET {
                return Ok(None);
            }
            stop.sleep(Duration::from_millis(1))?;
        }
        Ok(Some(point))
    }

    /// Whether queries see all that a transaction of the log did.
    pub fn shows(&self, connection: &mut Connection, commit: &Commit) -> Result<bool> {
        match commit.id {
            TransactionId::Gtid(..) => Ok(self.end_of_log(connection)?.contains(&commit.id)),
            TransactionId::Mariadb(_) => {
                let [file, bytes] = mariadb_place(connection)?;
                Ok(Offset { file, bytes: bytes.parse().map_err(|_| malformed())? }.order() >= commit.offset.order())
            }
            // A busy server always has a commit under way. Only a wait for a replica makes one last.
            TransactionId::File(_) => {
                let [now] = connection.values("SELECT ROUND(UNIX_TIMESTAMP(NOW(6)) * 1000000)")?;
                let is_old = now.parse().is_ok_and(|now: i64| now - commit.micros > LONGEST_COMMIT.as_micros() as i64);
                let waits = connection.query("SHOW GLOBAL STATUS LIKE 'Rpl\\_semi\\_sync\\_%\\_wait\\_sessions'")?;
                Ok((is_old && waits.iter().all(|row| row[1] == "0")) || !is_committing(connection)?)
            }
        }
    }

    /// A read lock, held for a few round trips, waits out the table's writers while the readers open snapshots.
    fn locked_point(&self, locker: &mut Connection, readers: &mut [Connection], table: &Table) -> Result<Point> {
        locker.query(SHORT_WAITS)?;
        let locked = locker.query(&format!("LOCK TABLES {} READ", catalog::quoted(&table.namespace, &table.name)));
        preflight::needs_lock_tables(locked, &table.namespace, locker)?;
        for reader in readers {
            reader.query(SHORT_WAITS)?;
            reader.query(BEGIN)?;
            hold(reader, table)?;
        }
        let point = self.end_of_log(locker)?;
        locker.query("UNLOCK TABLES")?;
        locker.query(USUAL_WAITS).map(|_| point)
    }
}

fn is_committing(connection: &mut Connection) -> Result<bool> {
    let [_, anonymous] = connection.values("SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'")?;
    Ok(anonymous != "0" || connection.values("SELECT @@GLOBAL.gtid_owned")? != [""])
}

/// Keeps TRUNCATE and ALTER out until the transaction ends.
fn hold(reader: &mut Connection, table: &Table) -> Result<()> {
    reader.query(&format!("SELECT 1 FROM {} LIMIT 1", catalog::quoted(&table.namespace, &table.name))).map(drop)
}

/// Opens a snapshot, and returns the file and the offset at which it stands.
fn mariadb_snapshot(connection: &mut Connection) -> Result<[String; 2]> {
    connection.query(BEGIN)?;
    mariadb_place(connection)
}

/// Outside a snapshot, it is the end of the last commit that can be seen.
fn mariadb_place(connection: &mut Connection) -> Result<[String; 2]> {
    let status = connection.query("SHOW STATUS LIKE 'Binlog\\_snapshot\\_%'")?;
    let value = |name: &str| status.iter().find(|row| row[0].ends_with(name)).and_then(|row| row.get(1)).cloned();
    value("file").zip(value("position")).map(Into::into).ok_or_else(malformed)
}

fn mariadb_point(connection: &mut Connection) -> Result<Point> {
    let [file, offset] = mariadb_snapshot(connection)?;
    gtids_at(connection, &file, &offset)
}

/// With no lock, a commit can fall between two readers' snapshots. Those that differ from the first are let go.
fn shared_snapshot(readers: &mut Vec<Connection>, table: &Table) -> Result<Point> {
    let places = readers.iter_mut().map(mariadb_snapshot).collect::<Result<Vec<_>>>()?;
    readers.truncate(places.iter().take_while(|place| **place == places[0]).count());
    readers.iter_mut().try_for_each(|reader| hold(reader, table))?;
    gtids_at(&mut readers[0], &places[0][0], &places[0][1])
}
