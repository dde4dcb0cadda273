//! Whether the server's past is the one that the targets were filled from.
//!
//! A server whose log was reset, or that was restored, gives other transactions the GTIDs and offsets that a position
//! already has. So a position remembers an event, which must still be in that server's log unless it has been purged.
//! Another server numbers its own transactions apart, so there it is enough that it has all that the position does.

use std::cmp::Reverse;
use std::collections::HashSet;

use tenon_core::{Error, ErrorKind, RESYNC, Result, Stop, lock};
use tenon_database::{Blame, Point as _, Table, Tracked};

use crate::binlog::read_events;
use crate::instance::{Instance, log_status};
use crate::point::{Landmark, Offset, Point};
use crate::wire::{Connection, malformed};

/// A landmark for a copy is the last of a file's first events. They are few, since some may be large.
const FIRST_EVENTS: usize = 32;

/// Each file with its length, oldest first.
fn files(connection: &mut Connection) -> Result<Vec<Offset>> {
    let file = |row: Vec<String>| Some(Offset { bytes: row.get(1)?.parse().ok()?, file: row.into_iter().next()? });
    connection.query("SHOW BINARY LOGS")?.into_iter().map(file).collect::<Option<_>>().ok_or_else(malformed)
}

impl Instance {
    /// For the end of the log as it is now.
    pub fn landmark(&self, stop: &Stop) -> Result<Option<Landmark>> {
        let newest = self.ask(stop, files)?.pop().ok_or_else(malformed)?;
        let status = self.ask(stop, log_status)?;
        let is_still_newest = status.first() == Some(&newest.file);
        let reached = status.get(1).filter(|_| is_still_newest).and_then(|bytes| bytes.parse().ok()).unwrap_or(0);
        let mut known = lock(&self.newest_landmark);
        if let Some(known) = known.as_ref().filter(|known| known.file == newest.file) {
            return Ok(Some(Landmark { reached: known.reached.max(reached), ..known.clone() }));
        }
        let mut landmark = None;
        let mut left = FIRST_EVENTS;
        read_events(self.open(stop)?, &Offset { bytes: 0, ..newest.clone() }, &mut |event, end| {
            if end.file == newest.file {
                let found = landmark.get_or_insert_with(|| Landmark { server: self.identity(), ..Default::default() });
                found.move_to(event, end);
                found.reached = found.reached.max(reached);
            }
            left -= 1;
            left > 0 && end.file == newest.file
        })?;
        known.clone_from(&landmark);
        Ok(landmark)
    }

    fn has(&self, landmark: &Landmark, stop: &Stop) -> Result<bool> {
        let files = self.ask(stop, files)?;
        let start = Offset { file: landmark.file.clone(), bytes: landmark.end.saturating_sub(landmark.bytes) };
        let Some(file) = files.iter().find(|file| file.file == landmark.file) else {
            let stem = |offset: &Offset| offset.file.rsplit_once('.').map(|(stem, _)| stem.to_owned());
            return Ok(files
                .first()
                .is_some_and(|oldest| stem(oldest) == stem(&start) && start.order() < oldest.order()));
        };
        // An offset past 4 GiB cannot be asked for.
        if file.bytes < landmark.reached || u32::try_from(start.bytes).is_err() {
            return Ok(file.bytes >= landmark.reached);
        }
        let mut digest = None;
        let read =
            read_events(self.open(stop)?, &start, &mut |event, _| digest.replace(Landmark::digest_of(event)).is_some());
        match read {
            // No event starts there.
            Err(error) if error.kind() == ErrorKind::Failed => Ok(false),
            read => read.map(|()| digest == Some(landmark.digest)),
        }
    }

    pub fn check_landmarks<'a>(&self, tables: impl Iterator<Item = &'a Tracked<Point>>, stop: &Stop) -> Result<()> {
        let mut tables = Vec::from_iter(tables);
        // One that is found vouches for those of the same event, at which the file was shorter.
        tables.sort_by_key(|tracked| Reverse(tracked.landmark.as_ref().map(|landmark| landmark.reached)));
        let mut found = HashSet::new();
        let mut problems = Vec::new();
        for Tracked { table, held, landmark, .. } in tables {
            let Some(landmark) = landmark.as_ref().filter(|landmark| landmark.server == self.identity()) else {
                continue;
            };
            let event = (&landmark.file, landmark.end, landmark.digest);
            if found.contains(&event) || self.has(landmark, stop)? {
                found.insert(event);
                continue;
            }
            let message = format!(
                "its target holds {held}, which is not in this server's log, since that was reset or restored: \
                 {} no longer has the same events",
                landmark.file
            );
            problems.push(Error::failed(message).with_help(RESYNC).blame(table));
        }
        Error::all(problems)
    }

    /// Fails unless the log has all that a target holds, and all that follows.
    pub fn check_reach(&self, tables: &[(&Table, &Point)], stop: &Stop) -> Result<()> {
        let end = self.ask(stop, |connection| self.end_of_log(connection))?;
        let purged = self.ask(stop, |connection| self.purged(connection, &end))?;
        Error::all(tables.iter().filter_map(|(table, held)| {
            match () {
                () if !end.covers(held) => Some(
                    Error::failed(format!(
                        "its target holds {held}, which is not in this server's log; that ends at {end}"
                    ))
                    .blame(table)
                    .with_help(format!(
                        "let a replica catch up; after a restore, or a failover that lost changes, {RESYNC}"
                    )),
                ),
                () if !held.covers(&purged) => Some(
                    Error::failed(format!(
                        "binary logs that it needs were purged; it holds {held}, and all up to {purged} is gone"
                    ))
                    .blame(table)
                    .with_help(format!("{RESYNC}, and keep the logs for longer")),
                ),
                () => None,
            }
        }))
    }
}
