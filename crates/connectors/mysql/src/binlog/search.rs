//! Reads other stretches of the log than the one that is being followed, for what that leaves open.

use tenon_core::Result;
use tenon_database::{Definition, Table};

use super::event::{Entry, EventReader, OnEntry, is_as_stored};
use super::{Lookups, parse, request_log};
use crate::Dialect;
use crate::ddl::{Effect, Shadows, Statement};
use crate::point::{Offset, Point};
use crate::wire::Connection;

fn in_files(start: &Offset) -> Point {
    Point::File(String::new(), start.clone())
}

/// Gives each event from there on with its end, for as long as `goes_on` says so.
pub fn read_events(
    mut connection: Connection,
    start: &Offset,
    goes_on: &mut dyn FnMut(&[u8], &Offset) -> bool,
) -> Result<()> {
    request_log(&mut connection, None, &in_files(start))?;
    let mut events = EventReader::new(&in_files(start));
    while let [0x00, event @ ..] = connection.packets.receive()? {
        events.read(event, &mut |_, _| Ok(()))?;
        if is_as_stored(event) && !goes_on(event, events.end()) {
            break;
        }
    }
    Ok(())
}

/// Reads ahead to the end of the log, for any statement that would make the table's columns differ from those at `from`.
pub fn changes_columns_after(
    mut connection: Connection,
    from: &Point,
    dialect: Dialect,
    lookups: &dyn Lookups,
    table: &Table,
    now: &Definition,
) -> Result<bool> {
    request_log(&mut connection, None, from)?;
    let mut events = EventReader::new(from);
    let mut found = false;
    while !found && let [0x00, event @ ..] = connection.packets.receive()? {
        events.read(event, &mut |entry, _| {
            if let Entry::Statement(query) = entry {
                let statement = parse(&query, dialect, lookups)?;
                found |= match statement.effect(table, now, &mut Shadows::default()) {
                    // One that leaves today's columns as they are may be what made them so.
                    Effect::None => statement.redefines_columns(table),
                    effect => !matches!(effect, Effect::Truncate | Effect::Hidden),
                };
            }
            Ok(())
        })?;
    }
    Ok(found)
}

/// Where the last XA transaction with this id starts, of those in this file that lie within `before`.
pub fn find_xa(
    mut connection: Connection,
    file: &str,
    id: &str,
    before: &Point,
    dialect: Dialect,
) -> Result<Option<Offset>> {
    let mut start = Offset { file: file.to_owned(), bytes: 0 };
    request_log(&mut connection, None, &in_files(&start))?;
    let mut events = EventReader::new(before);
    let mut found = None;
    let mut is_over = false;
    while !is_over && let [0x00, event @ ..] = connection.packets.receive()? {
        events.read(event, &mut |entry, end| {
            match entry {
                Entry::Begin(transaction) => {
                    is_over = end.file != file || !before.contains(&transaction.id);
                    start.bytes = end.bytes.saturating_sub(event.len() as u64);
                }
                Entry::Statement(query) if query.sql.starts_with(b"XA END") => {
                    let statement = Statement::parse(&String::from_utf8_lossy(query.sql), "", dialect, query.mode);
                    if statement.xa_id("END").is_some_and(|ended| ended == id) {
                        found = Some(start.clone());
                    }
                }
                _ => {}
            }
            Ok(())
        })?;
    }
    Ok(found)
}

/// Gives what lies between the beginning and the end of the transaction that starts there.
pub fn replay_transaction(mut connection: Connection, start: &Offset, on_entry: OnEntry<'_>) -> Result<()> {
    request_log(&mut connection, None, &in_files(start))?;
    let mut events = EventReader::new(&in_files(start));
    let mut is_over = false;
    while !is_over && let [0x00, event @ ..] = connection.packets.receive()? {
        events.read(event, &mut |entry, end| match entry {
            _ if end.bytes <= start.bytes => Ok(()),
            Entry::Commit | Entry::PrepareXa => {
                is_over = true;
                Ok(())
            }
            entry => on_entry(entry, end),
        })?;
    }
    Ok(())
}
