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
mod rows;
mod search;
mod statements;
mod transaction;
mod undo;
mod values;
mod xa;

#[cfg(test)]
mod tests;

use tenon_core::{Error, Result};
use tenon_database::{Changes, LogReader};

use self::capture::Capture;
use self::event::EventReader;
pub use self::event::OnEntry;
pub use self::lookups::Lookups;
use self::lookups::parse;
pub use self::request::request_log;
pub use self::search::{changes_columns_after, find_xa, read_events, replay_transaction};
pub use self::undo::Undone;
use crate::instance::Instance;
use crate::point::{Landmark, Point};
use crate::wire::Connection;

pub struct Log<'a> {
    connection: Connection,
    events: EventReader,
    capture: Capture<'a>,
    server: String,
}

impl<'a> Log<'a> {
    pub fn open(
        mut connection: Connection,
        server_id: u32,
        from: &Point,
        instance: &Instance,
        lookups: &'a dyn Lookups,
        undone: &'a Undone,
    ) -> Result<Self> {
        request_log(&mut connection, Some(server_id), from)?;
        let capture = Capture::new(instance.dialect, lookups, undone);
        Ok(Self { connection, events: EventReader::new(from), capture, server: instance.identity() })
    }
}

impl LogReader<Point> for Log<'_> {
    fn read(&mut self, changes: &mut Changes<'_, Point>) -> Result<()> {
        match self.connection.packets.poll()? {
            Some([0x00, event @ ..]) => {
                let commits = self.capture.commits;
                self.events.read(event, &mut |entry, end| self.capture.take(entry, end, changes))?;
                if self.capture.commits > commits {
                    let first = || Landmark { server: self.server.clone(), ..Default::default() };
                    changes.landmark.get_or_insert_with(first).move_to(event, self.events.end());
                }
                Ok(())
            }
            Some(_) => Err(Error::transient("the server ended the binary log")),
            None => Ok(()),
        }
    }

    fn is_between_transactions(&self) -> bool {
        self.capture.is_between_transactions()
    }
}
