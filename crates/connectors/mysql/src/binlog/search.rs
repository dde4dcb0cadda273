//! Reads other stretches of the log than the one that is being followed, for what a statement there leaves open.

use tenon_core::Result;
use tenon_database::{Definition, Table};

use super::event::{Entry, EventReader, mapped_name};
use super::{Lookups, parse, request_log};
use crate::Dialect;
use crate::ddl::{Effect, Shadows, Statement};
use crate::point::{Offset, Point};
use crate::wire::Connection;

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
                    effect => effect != Effect::Truncate,
                };
            }
            Ok(())
        })?;
    }
    Ok(found)
}

/// Whether the XA transaction with this id changed one of the tables, if it was prepared in this file and `before`.
pub fn find_prepared(
    mut connection: Connection,
    file: &Offset,
    id: &str,
    before: &Point,
    dialect: Dialect,
    tables: &[&Table],
) -> Result<Option<bool>> {
    request_log(&mut connection, None, &Point::File(String::new(), file.clone()))?;
    let mut events = EventReader::new(before);
    let mut found = None;
    let mut has_rows = false;
    let mut is_over = false;
    while !is_over && let [0x00, event @ ..] = connection.packets.receive()? {
        events.read(event, &mut |entry, end| {
            match entry {
                Entry::Begin(transaction) => {
                    (has_rows, is_over) = (false, end.file != file.file || !before.contains(&transaction.id))
                }
                Entry::TableMap { mut body, .. } => {
                    let (database, name) = mapped_name(&mut body)?;
                    has_rows |= tables.iter().any(|table| dialect.is_table(table, &database, &name));
                }
                Entry::Statement(query) if query.sql.starts_with(b"XA END") => {
                    let statement = Statement::parse(&String::from_utf8_lossy(query.sql), "", dialect, query.mode);
                    found = statement.xa_id("END").filter(|ended| ended == id).map(|_| has_rows).or(found);
                }
                _ => {}
            }
            Ok(())
        })?;
    }
    Ok(found)
}
