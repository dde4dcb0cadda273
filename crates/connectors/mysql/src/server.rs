use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tenon_core::collation::Collation;
use tenon_core::settings::SourceTable;
use tenon_core::{Context, Error, RESYNC, Reference, Result, Stop};
use tenon_database::{Address, Alteration, Definition, Point as _, ReadLog, Server, Snapshot, SourceColumn, Table};

use crate::binlog::{self, Lookups};
use crate::charset::Charset;
use crate::column::{decode_alike, field};
use crate::ddl::Draft;
use crate::instance::Instance;
use crate::point::{Offset, Point};
use crate::ranges::TableReader;
use crate::reference::MysqlReference;
use crate::wire::{Connection, quote};
use crate::{Dialect, catalog, collation, preflight};

pub struct Mysql {
    instance: Instance,
    server_id: u32,
    /// Open only while tables are being added.
    planning: Mutex<Option<Connection>>,
    charsets: Mutex<HashMap<String, Charset>>,
}

impl Mysql {
    pub fn connect(address: Address, server_id: Option<u32>, pipeline: &str, stop: &Stop) -> Result<Self> {
        let mut connection = Connection::open(&address, stop).within(&address)?;
        let [version, lower_case] = connection.values("SELECT VERSION(), @@lower_case_table_names")?;
        let dialect = Dialect { is_mariadb: version.contains("MariaDB"), folds_names: lower_case != "0" };
        // High in the range, away from the small numbers that people give their replicas.
        let server_id = server_id.unwrap_or_else(|| crc32fast::hash(pipeline.as_bytes()) | 1 << 31);
        let instance = Instance { address, dialect, uses_files: lacks_gtids(&mut connection)? };
        preflight::check_server(&instance, &mut connection, stop)?;
        Ok(Self { instance, server_id, planning: Mutex::new(Some(connection)), charsets: Mutex::default() })
    }
}

fn lacks_gtids(connection: &mut Connection) -> Result<bool> {
    Ok(preflight::variable(connection, "gtid_mode")?.is_some_and(|mode| mode != "ON"))
}

impl Server for Mysql {
    type Point = Point;
    type Reader = TableReader;

    const CATALOG_INTERVAL: Option<Duration> = None;

    fn describe(&mut self, settings: &SourceTable) -> Result<(Table, Vec<Error>)> {
        let connection = self.planning.get_mut().unwrap_or_else(PoisonError::into_inner);
        let connection = connection.as_mut().ok_or_else(|| Error::failed("the source is already running"))?;
        preflight::check_readable(connection, settings)?;
        let [database, name, engine] = catalog::find(connection, &settings.name, self.instance.dialect)?;
        let definition = catalog::definition(connection, &database, &name)?;
        let table = Table::new([database, name], settings, definition, field)?;
        preflight::check_table(connection, &table, &engine, self.instance.dialect)?;
        preflight::warnings(connection, &table, settings.name.span).map(|warnings| (table, warnings))
    }

    fn prepare(&mut self, tables: &[(&Table, Option<&Point>)], stop: &Stop) -> Result<()> {
        self.planning = Mutex::default();
        let mut connection = self.instance.open(stop)?;
        let held = || tables.iter().filter_map(|(table, held)| Some((table, (*held)?)));
        self.instance.uses_files =
            lacks_gtids(&mut connection)? || held().any(|(_, held)| matches!(held, Point::File(..)));
        let end = self.instance.end_of_log(&mut connection)?;
        let purged = self.instance.purged(&mut connection, &end)?;
        Error::all(held().filter_map(|(table, held)| match () {
            () if !end.covers(held) => Some(
                Error::failed(format!("{table}: its target holds {held}, which is not in this server's log; that ends at {end}"))
                    .with_help(format!("let a replica catch up; after a restore, or a failover without GTIDs, {RESYNC}")),
            ),
            () if !held.covers(&purged) => Some(
                Error::failed(format!("{table}: binary logs that it needs were purged; it holds {held}, and all up to {purged} is gone"))
                    .with_help(format!("{RESYNC}, and keep the logs for longer")),
            ),
            () => None,
        }))
    }

    fn now(&self, stop: &Stop) -> Result<Point> {
        self.instance.end_of_log(&mut self.instance.open(stop)?)
    }

    fn definition(&self, table: &Table, stop: &Stop) -> Result<Definition> {
        catalog::definition(&mut self.instance.open(stop)?, &table.namespace, &table.name)
    }

    fn agree(tracked: &Definition, catalog: &Definition) -> bool {
        let unlisted = tracked.columns.iter().map(|column| SourceColumn { listed: false, ..column.clone() });
        tracked.charset == catalog.charset && unlisted.eq(catalog.columns.iter().cloned())
    }

    fn reconcile(tracked: &Definition, catalog: Definition) -> Result<Alteration> {
        // The catalog spells types its own way, and may not take up the case in which MODIFY spells a name.
        let Some(at) = first_difference(tracked, &catalog) else {
            return Ok(Draft::of(&catalog).into_alteration(tracked, None));
        };
        let [logged, found] = [tracked, &catalog].map(|definition| match definition.columns.get(at) {
            None => "absent".to_owned(),
            Some(SourceColumn { name, declared_type, charset, .. }) => {
                format!(
                    "`{name}` {declared_type}{}",
                    charset.as_ref().map_or(String::new(), |charset| format!(" in {charset}"))
                )
            }
        });
        let message = format!(
            "it has changed in a way that the log does not show: column {} was {logged}, and is now {found}",
            at + 1
        );
        Err(Error::failed(message).with_help(RESYNC))
    }

    fn is_searchable(column: &SourceColumn) -> bool {
        let kinds = ["tinyint", "smallint", "mediumint", "int", "bigint", "decimal", "binary", "varbinary", "uuid"];
        column.charset.is_some() || kinds.iter().any(|kind| column.declared_type.starts_with(kind))
    }

    fn quote(identifier: &str) -> String {
        quote(identifier)
    }

    fn spell(&self, table: &Table, _: &Stop) -> Result<String> {
        Ok(catalog::quoted(&table.namespace, &table.name))
    }

    fn collate(expression: &str, collation: &Collation) -> String {
        collation::collated(expression, &collation.name)
    }

    fn query(&self, sql: &str, stop: &Stop) -> Box<dyn Reference> {
        MysqlReference::boxed(self.instance.address.clone(), sql.into(), stop)
    }

    fn snapshot(
        &self,
        table: &Table,
        beside: &[&Table],
        readers: usize,
        stop: &Stop,
    ) -> Result<Snapshot<Point, TableReader>> {
        self.instance.take_snapshot(table, beside, readers, stop)
    }

    fn reader(&self, table: &Table, stop: &Stop) -> Result<(Definition, TableReader)> {
        let mut connection = self.instance.open_reader(stop)?;
        Ok((catalog::definition(&mut connection, &table.namespace, &table.name)?, TableReader(connection)))
    }

    fn estimate_rows(&self, table: &Table, stop: &Stop) -> Option<u64> {
        let sql =
            "SELECT CAST(TABLE_ROWS AS CHAR) FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?";
        let [rows] = self.instance.open(stop).ok()?.query_with(sql, &[&table.namespace, &table.name]).ok()?.pop()?;
        rows.parse().ok()
    }

    fn reader_after(&self, table: &Table, held: &Point, stop: &Stop) -> Result<Option<(Definition, TableReader)>> {
        let mut connection = self.instance.open_reader(stop)?;
        if !self.instance.visible_point(&mut connection, stop)?.is_some_and(|visible| visible.covers(held)) {
            return Ok(None);
        }
        Ok(Some((catalog::definition(&mut connection, &table.namespace, &table.name)?, TableReader(connection))))
    }

    fn follow(&self, from: &Point, stop: &Stop, read: ReadLog<'_, Point>) -> Result<()> {
        let lookups = Asker { server: self, stop };
        let mut log =
            binlog::Log::open(self.instance.open(stop)?, self.server_id, from, self.instance.dialect, &lookups)
                .within(&self.instance.address)?;
        tracing::info!(%from, "following the binary log after {from}");
        read(&mut log).within(&self.instance.address)
    }
}

fn first_difference(a: &Definition, b: &Definition) -> Option<usize> {
    (0..a.columns.len().max(b.columns.len())).find(|&at| {
        !a.columns
            .get(at)
            .zip(b.columns.get(at))
            .is_some_and(|(a, b)| a.name.to_lowercase() == b.name.to_lowercase() && decode_alike(a, b))
    })
}

struct Asker<'a> {
    server: &'a Mysql,
    stop: &'a Stop,
}

impl Lookups for Asker<'_> {
    fn charset(&self, name: &str) -> Result<Charset> {
        let mut known = self.server.charsets.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(charset) = Charset::built_in(name).or_else(|| known.get(name).cloned()) {
            return Ok(charset);
        }
        let learned = Charset::learn(&mut self.server.instance.open(self.stop)?, name)?;
        Ok(known.entry(name.to_owned()).or_insert(learned).clone())
    }

    fn charset_of_collation(&self, number: u16) -> Result<Charset> {
        let sql = format!("SELECT CHARACTER_SET_NAME FROM information_schema.COLLATIONS WHERE ID = {number}");
        self.charset(
            self.server.instance.open(self.stop)?.query(&sql)?.concat().first().map_or("utf8mb4", String::as_str),
        )
    }

    fn was_changed_by_xa(&self, id: &str, before: &Point, tables: &[&Table]) -> Result<Option<bool>> {
        let files = self.server.instance.open(self.stop)?.query("SHOW BINARY LOGS")?;
        let search = |file: &Vec<String>| {
            let start = Offset { file: file.first().cloned().unwrap_or_default(), bytes: 0 };
            binlog::find_prepared(
                self.server.instance.open(self.stop)?,
                &start,
                id,
                before,
                self.server.instance.dialect,
                tables,
            )
        };
        files.iter().rev().find_map(|file| search(file).transpose()).transpose()
    }

    fn swapped_in(&self, table: &Table, swap: &Point) -> Result<Definition> {
        let now = self.server.definition(table, self.stop)?;
        table.check_primary_key(&now.primary_key)?;
        if binlog::changes_columns_after(
            self.server.instance.open(self.stop)?,
            swap,
            self.server.instance.dialect,
            self,
            table,
            &now,
        )? {
            return Err(Error::failed(
                "another table took its name, and has changed again since, so its columns then are not known",
            )
            .with_help(RESYNC));
        }
        Ok(now)
    }
}
