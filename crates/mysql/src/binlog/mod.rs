//! Follows the binary log. An event that is not known to be harmless stops the run before the position passes it.

mod capture;
mod decimal;
mod event;
mod json;
mod json_diff;
mod layout;
mod mariadb;
mod search;
mod values;

#[cfg(test)]
mod tests;

use std::time::Duration;

use tenon_core::{Error, Result};
use tenon_database::{Changes, Definition, LogReader, Table};

use self::capture::Capture;
use self::event::{EventReader, Query};
pub use self::search::{changes_columns_after, find_prepared};
use crate::Dialect;
use crate::charset::Charset;
use crate::ddl::Statement;
use crate::point::Point;
use crate::wire::Connection;

const DUMP: u8 = 0x12;
const DUMP_GTID: u8 = 0x1e;
const HEARTBEAT: Duration = Duration::from_secs(2);
const FIRST_EVENT: u32 = 4;

/// What decoding has to ask the server.
pub trait Lookups {
    fn charset(&self, name: &str) -> Result<Charset>;

    fn charset_of_collation(&self, number: u16) -> Result<Charset>;

    /// Whether an XA transaction that was prepared `before` changed one of these. `None` if the log no longer says.
    fn was_changed_by_xa(&self, id: &str, before: &Point, tables: &[&Table]) -> Result<Option<bool>>;

    /// The columns of the table that took this one's name in the last transaction of `swap`.
    fn swapped_in(&self, table: &Table, swap: &Point) -> Result<Definition>;
}

/// Asks for every transaction after `held`. With no id, the server ends the stream at the log's end.
pub fn request_log(connection: &mut Connection, server_id: Option<u32>, held: &Point) -> Result<()> {
    let period = HEARTBEAT.as_nanos();
    connection.query(&format!(
        "SET @master_binlog_checksum = @@GLOBAL.binlog_checksum, @source_binlog_checksum = @@GLOBAL.binlog_checksum, \
         @master_heartbeat_period = {period}, @source_heartbeat_period = {period}, @mariadb_slave_capability = 4"
    ))?;
    let reader = [&u16::from(server_id.is_none()).to_le_bytes()[..], &server_id.unwrap_or(0).to_le_bytes()].concat();
    let dump = |offset: u32, file: &str| [&[DUMP], &offset.to_le_bytes()[..], &reader, file.as_bytes()].concat();
    let request = match held {
        Point::Gtids(set) => {
            let (no_file, set) = (0u32.to_le_bytes(), set.encode());
            let length = (set.len() as u32).to_le_bytes();
            [&[DUMP_GTID], &reader[..], &no_file, &u64::from(FIRST_EVENT).to_le_bytes(), &length, &set].concat()
        }
        // An offset past 4 GiB cannot be asked for, and what comes before it is passed over.
        Point::File(_, next) => dump(next.bytes.try_into().unwrap_or(0).max(FIRST_EVENT), &next.file),
        Point::Mariadb(_) => {
            connection.query(&format!("SET @slave_connect_state = '{held}'"))?;
            dump(FIRST_EVENT, "")
        }
    };
    connection.packets.socket.patience = HEARTBEAT * 30;
    connection.packets.command(&request)
}

/// A statement is in its session's character set, unless the server wrote it.
fn parse<'a>(query: &Query<'a>, dialect: Dialect, lookups: &dyn Lookups) -> Result<Statement<'a>> {
    let is_utf8 = std::str::from_utf8(query.sql).is_ok();
    let charset = if is_utf8 { Charset::Unchanged } else { lookups.charset_of_collation(query.collation)? };
    let mut converted = Vec::new();
    let sql = String::from_utf8_lossy(charset.to_utf8(query.sql, &mut converted));
    Ok(Statement::parse(&sql, query.database, dialect, query.mode))
}

pub struct Log<'a> {
    connection: Connection,
    events: EventReader,
    capture: Capture<'a>,
}

impl<'a> Log<'a> {
    pub fn open(
        mut connection: Connection,
        server_id: u32,
        from: &Point,
        dialect: Dialect,
        lookups: &'a dyn Lookups,
    ) -> Result<Self> {
        request_log(&mut connection, Some(server_id), from)?;
        Ok(Self { connection, events: EventReader::new(from), capture: Capture::new(dialect, lookups) })
    }
}

impl LogReader<Point> for Log<'_> {
    fn read(&mut self, changes: &mut Changes<'_, Point>) -> Result<()> {
        match self.connection.packets.poll()? {
            Some([0x00, event @ ..]) => {
                self.events.read(event, &mut |entry, end| self.capture.take(entry, end, changes))
            }
            Some(_) => Err(Error::transient("the server ended the binary log")),
            None => Ok(()),
        }
    }

    fn is_between_transactions(&self) -> bool {
        self.capture.is_between_transactions()
    }
}
