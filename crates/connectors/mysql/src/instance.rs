//! One server: how to reach it, and where its log begins and ends.

use std::sync::Mutex;

use tenon_core::{Context, Result, Stop};
use tenon_database::{Address, Kept, Pin, Pool};

use crate::Dialect;
use crate::claim::unless_refused;
use crate::point::{Landmark, Offset, Point};
use crate::wire::{Connection, is_denied, malformed};

pub struct Instance {
    pub address: Address,
    pub dialect: Dialect,
    /// Whether points are offsets in files.
    pub uses_files: bool,
    pin: Pin,
    kept: Pool<Kept<Connection>>,
    /// Kept from one snapshot to the next.
    pub readers: Pool<Connection>,
    /// The last that was read from the start of a file.
    pub newest_landmark: Mutex<Option<Landmark>>,
    /// Set once a run has begun, to the statement by which a connection shows that.
    pub shows_run: Option<String>,
}

impl Instance {
    pub fn new(address: Address, dialect: Dialect) -> Self {
        Self {
            address,
            dialect,
            uses_files: false,
            pin: Pin::default(),
            kept: Pool::default(),
            readers: Pool::default(),
            newest_landmark: Mutex::default(),
            shows_run: None,
        }
    }

    /// The next connection may be to any server.
    pub fn start_afresh(&mut self) {
        self.kept.shrink_to(0);
        self.readers.shrink_to(0);
        self.newest_landmark = Mutex::default();
        self.pin.release();
    }

    pub fn end_copies(&self) {
        self.kept.shrink_to(1);
        self.readers.shrink_to(0);
    }

    /// Tells it from the other servers of its kind that it replicates with.
    pub fn identity(&self) -> String {
        self.pin.server().unwrap_or_default()
    }

    pub fn open(&self, stop: &Stop) -> Result<Connection> {
        let question =
            if self.dialect.is_mariadb { "SELECT @@GLOBAL.server_id" } else { "SELECT @@GLOBAL.server_uuid" };
        let reached = self.pin.reach(|| {
            let mut connection = Connection::open(&self.address, stop)?;
            let [server] = connection.values(question)?;
            Ok((connection, server))
        });
        reached.within(&self.address)
    }

    /// On a connection that is kept between questions.
    pub fn ask<T>(&self, stop: &Stop, question: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut kept = self.kept.take().unwrap_or_default();
        let open = || {
            let mut connection = self.open(stop)?;
            if let Some(statement) = &self.shows_run {
                unless_refused(connection.query(statement))?;
            }
            Ok(connection)
        };
        let ping = |connection: &mut Connection| {
            connection.packets.socket.stop = stop.clone();
            connection.ping()
        };
        kept.ask(ping, open, question).inspect(|_| self.kept.put(kept))
    }

    pub fn end_of_log(&self, connection: &mut Connection) -> Result<Point> {
        if self.dialect.is_mariadb {
            return Point::parse_mariadb(&connection.values::<1>("SELECT @@GLOBAL.gtid_binlog_pos")?[0]);
        }
        let [executed, server] = connection.values("SELECT @@GLOBAL.gtid_executed, @@GLOBAL.server_uuid")?;
        if !self.uses_files {
            return executed.parse().map(Point::Gtids);
        }
        match &log_status(connection)?[..] {
            [file, bytes, ..] => {
                Ok(Point::File(server, Offset { file: file.clone(), bytes: bytes.parse().map_err(|_| malformed())? }))
            }
            _ => Err(malformed()),
        }
    }

    /// What is no longer in the log.
    pub fn purged(&self, connection: &mut Connection, end: &Point) -> Result<Point> {
        if let Point::Gtids(_) = end {
            return connection.values::<1>("SELECT @@GLOBAL.gtid_purged")?[0].parse().map(Point::Gtids);
        }
        let file = connection.query("SHOW BINARY LOGS")?.into_iter().flatten().next().ok_or_else(malformed)?;
        match end {
            Point::File(server, _) => Ok(Point::File(server.clone(), Offset { file, bytes: 0 })),
            _ => gtids_at(connection, &file, "4"),
        }
    }
}

/// MySQL 8.4 has only the first name for it, and 8.0 and MariaDB 10 only the second.
pub fn log_status(connection: &mut Connection) -> Result<Vec<String>> {
    let status = match connection.query("SHOW BINARY LOG STATUS") {
        Err(error) if !is_denied(&error) => connection.query("SHOW MASTER STATUS"),
        status => status,
    };
    Ok(status?.pop().unwrap_or_default())
}

pub fn gtids_at(connection: &mut Connection, file: &str, offset: &str) -> Result<Point> {
    let found = connection.query_with::<1>("SELECT IFNULL(BINLOG_GTID_POS(?, ?), 'unknown')", &[file, offset])?;
    Point::parse_mariadb(&found.first().ok_or_else(malformed)?[0])
}
