//! Follows the binary log. An event that is not known to be harmless stops the run before the position passes it.

mod capture;
mod decimal;
mod event;
mod json;
mod json_diff;
mod layout;
mod lookups;
mod mariadb;
mod request;
mod search;
mod transaction;
mod values;

#[cfg(test)]
mod tests;

use tenon_core::{Error, Result};
use tenon_database::{Changes, LogReader};

use self::capture::Capture;
use self::event::EventReader;
pub use self::lookups::Lookups;
use self::lookups::parse;
pub use self::request::request_log;
pub use self::search::{changes_columns_after, find_prepared};
use crate::Dialect;
use crate::point::Point;
use crate::wire::Connection;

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
