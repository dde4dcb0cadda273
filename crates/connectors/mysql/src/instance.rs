//! One server: how to reach it, and where its log begins and ends.

use tenon_core::{Context, Result, Stop};
use tenon_database::Address;

use crate::Dialect;
use crate::point::{Offset, Point};
use crate::wire::{Connection, is_denied, malformed};

pub struct Instance {
    pub address: Address,
    pub dialect: Dialect,
    /// Whether points are offsets in files.
    pub uses_files: bool,
}

impl Instance {
    pub fn open(&self, stop: &Stop) -> Result<Connection> {
        Connection::open(&self.address, stop).within(&self.address)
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
