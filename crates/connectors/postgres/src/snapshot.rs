//! The start of a copy. A new slot waits until every transaction before its point is visible, and exports a snapshot of
//! just those.

use std::collections::HashMap;

use tenon_core::settings::WriteMode;
use tenon_core::{Error, Result, Stop, lock};
use tenon_database::{Definition, Snapshot, Table};

use crate::instance::Instance;
use crate::lsn::Lsn;
use crate::ranges::TableReader;
use crate::wire::{Connection, literal, malformed, quote, quoted};

pub fn take(
    instance: &Instance,
    table: &Table,
    beside: &[&Table],
    readers: usize,
    stop: &Stop,
) -> Result<Snapshot<Lsn, TableReader>> {
    let definitions = || {
        let all = [table].into_iter().chain(beside.iter().copied());
        let read = |table: &Table| instance.ask(stop, |catalog| catalog.definition(&table.namespace, &table.name));
        all.map(|table| Ok((quoted(table), read(table)?))).collect::<Result<HashMap<_, _>>>()
    };
    let tables = definitions()?;
    let definition = tables[&quoted(table)].clone();
    let reader = |_| {
        let catalog = instance.readers.take().map_or_else(|| instance.open_catalog(stop), Ok)?;
        Ok(TableReader { catalog, tables: tables.clone(), is_in_snapshot: false })
    };
    let mut readers =
        (0..if definition.order.is_empty() { 1 } else { readers }).map(reader).collect::<Result<Vec<_>>>()?;
    check_heirs_share_no_key(&mut readers[0].catalog.connection, table, &definition)?;

    let mut turn = lock(&instance.exporter);
    let mut exporter = turn.take().map_or_else(|| instance.open(true, stop), Ok)?;
    let slot = format!("tenon_copy_{}", exporter.script("SELECT pg_backend_pid()")?.concat());
    let created =
        exporter.script(&format!("CREATE_REPLICATION_SLOT {slot} TEMPORARY LOGICAL pgoutput (SNAPSHOT 'export')"))?;
    let [_, point, snapshot, ..] = &created[..] else { return Err(malformed()) };
    let names = Vec::from_iter(tables.keys().map(String::as_str)).join(", ");
    for reader in readers.iter_mut().filter(|_| table.mode == WriteMode::Append || !beside.is_empty()) {
        reader.is_in_snapshot = true;
        // The lock keeps out TRUNCATE and rewrites, after which the snapshot would see no rows.
        reader.catalog.connection.script(&format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT {}; \
             SET LOCAL lock_timeout = '2s'; LOCK TABLE {names} IN ACCESS SHARE MODE",
            literal(snapshot)
        ))?;
    }
    exporter.script(&format!("DROP_REPLICATION_SLOT {slot}"))?;
    *turn = Some(exporter);
    drop(turn);
    if definitions()? != tables {
        return Err(Error::transient("it was altered as the snapshot began"));
    }
    Ok(Snapshot { point: point.parse()?, landmark: None, definition, readers })
}

/// A unique index covers one table, and not those that inherit from it.
fn check_heirs_share_no_key(connection: &mut Connection, table: &Table, definition: &Definition) -> Result<()> {
    let has_heirs = definition.contents.as_ref().is_some_and(|contents| contents.inherit);
    if !has_heirs || table.mode == WriteMode::Append || table.assumes_unique_key() {
        return Ok(());
    }
    let key = Vec::from_iter(table.key.iter().map(|name| quote(name))).join(", ");
    connection.start(
        &format!("SELECT {key} FROM {} GROUP BY {key} HAVING count(*) > 1 LIMIT 1", quoted(table)),
        &[],
        0,
    )?;
    connection.texts()?.pop().map_or(Ok(()), |values| Err(table.repeated_key(&values)))
}
