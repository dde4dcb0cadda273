use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tenon_core::settings::SourceTable;
use tenon_core::{Address, Context, Error, RESYNC, Result, SourceColumn, Stop};
use tenon_database::{Alteration, Definition, Follower, Point as _, Server, Snapshot, Table};

use crate::binlog::{self, Lookups};
use crate::charset::Charset;
use crate::column_type::{data_type, decode_alike};
use crate::ddl::Draft;
use crate::point::{Offset, Point};
use crate::ranges::Reader;
use crate::wire::{Connection, malformed};
use crate::{Dialect, catalog, preflight, snapshot};

pub struct Mysql {
    address: Address,
    server_id: u32,
    pub(crate) dialect: Dialect,
    /// Whether points are offsets in files.
    uses_files: bool,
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
        let uses_files = lacks_gtids(&mut connection)?;
        let server =
            Self { address, server_id, dialect, uses_files, planning: Mutex::default(), charsets: Mutex::default() };
        preflight::check_server(&server, &mut connection, stop)?;
        Ok(Self { planning: Mutex::new(Some(connection)), ..server })
    }

    pub(crate) fn open(&self, stop: &Stop) -> Result<Connection> {
        Connection::open(&self.address, stop).within(&self.address)
    }

    pub(crate) fn end_of_log(&self, connection: &mut Connection) -> Result<Point> {
        if self.dialect.is_mariadb {
            return Point::parse_mariadb(&connection.values::<1>("SELECT @@GLOBAL.gtid_binlog_pos")?[0]);
        }
        let [executed, server] = connection.values("SELECT @@GLOBAL.gtid_executed, @@GLOBAL.server_uuid")?;
        if !self.uses_files {
            return executed.parse().map(Point::Gtids);
        }
        match &preflight::log_status(connection)?[..] {
            [file, bytes, ..] => {
                Ok(Point::File(server, Offset { file: file.clone(), bytes: bytes.parse().map_err(|_| malformed())? }))
            }
            _ => Err(malformed()),
        }
    }

    /// What is no longer in the log.
    fn purged(&self, connection: &mut Connection, end: &Point) -> Result<Point> {
        if let Point::Gtids(_) = end {
            return connection.values::<1>("SELECT @@GLOBAL.gtid_purged")?[0].parse().map(Point::Gtids);
        }
        let file = connection.query("SHOW BINARY LOGS")?.into_iter().flatten().next().ok_or_else(malformed)?;
        match end {
            Point::File(server, _) => Ok(Point::File(server.clone(), Offset { file, bytes: 0 })),
            _ => snapshot::gtids_at(connection, &file, "4"),
        }
    }
}

fn lacks_gtids(connection: &mut Connection) -> Result<bool> {
    Ok(preflight::variable(connection, "gtid_mode")?.is_some_and(|mode| mode != "ON"))
}

impl Server for Mysql {
    type Point = Point;
    type Reader = Reader;

    const CATALOG_INTERVAL: Option<Duration> = None;

    fn describe(&mut self, settings: &SourceTable) -> Result<(Table, Vec<Error>)> {
        let connection = self.planning.get_mut().unwrap_or_else(PoisonError::into_inner);
        let connection = connection.as_mut().ok_or_else(|| Error::failed("the source is already running"))?;
        preflight::check_readable(connection, settings)?;
        let [database, name, engine] = catalog::find(connection, &settings.name, self.dialect)?;
        let definition = catalog::definition(connection, &database, &name)?;
        let table = Table::new([database, name], settings, definition, data_type)?;
        preflight::check_table(connection, &table, &engine, self.dialect)?;
        preflight::warnings(connection, &table, settings.name.span).map(|warnings| (table, warnings))
    }

    fn prepare(&mut self, tables: &[(&Table, Option<&Point>)], stop: &Stop) -> Result<()> {
        self.planning = Mutex::default();
        let mut connection = self.open(stop)?;
        let held = || tables.iter().filter_map(|(table, held)| Some((table, (*held)?)));
        self.uses_files = lacks_gtids(&mut connection)? || held().any(|(_, held)| matches!(held, Point::File(..)));
        let end = self.end_of_log(&mut connection)?;
        let purged = self.purged(&mut connection, &end)?;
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
        self.end_of_log(&mut self.open(stop)?)
    }

    fn definition(&self, table: &Table, stop: &Stop) -> Result<Definition> {
        catalog::definition(&mut self.open(stop)?, &table.namespace, &table.name)
    }

    fn agree(tracked: &Definition, catalog: &Definition) -> bool {
        let unlisted = tracked.columns.iter().map(|column| SourceColumn { listed: false, ..column.clone() });
        tracked.charset == catalog.charset && unlisted.eq(catalog.columns.iter().cloned())
    }

    fn reconcile(tracked: &Definition, catalog: Definition) -> Result<Alteration> {
        // The catalog spells types its own way, and may not take up the case in which MODIFY spells a name.
        let Some(at) = first_difference(tracked, &catalog) else {
            return Ok(Draft::of(&catalog).into_alteration(tracked, false));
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

    fn snapshot(&self, table: &Table, beside: &[&Table], readers: usize, stop: &Stop) -> Result<Snapshot<Self>> {
        self.take_snapshot(table, beside, readers, stop)
    }

    fn reader(&self, table: &Table, stop: &Stop) -> Result<(Definition, Reader)> {
        let mut connection = self.open_reader(stop)?;
        Ok((catalog::definition(&mut connection, &table.namespace, &table.name)?, Reader(connection)))
    }

    fn estimate_rows(&self, table: &Table, stop: &Stop) -> Option<u64> {
        let sql =
            "SELECT CAST(TABLE_ROWS AS CHAR) FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?";
        let [rows] = self.open(stop).ok()?.query_with(sql, &[&table.namespace, &table.name]).ok()?.pop()?;
        rows.parse().ok()
    }

    fn reader_after(&self, table: &Table, held: &Point, stop: &Stop) -> Result<Option<(Definition, Reader)>> {
        let mut connection = self.open_reader(stop)?;
        if !self.visible_point(&mut connection, stop)?.is_some_and(|visible| visible.covers(held)) {
            return Ok(None);
        }
        Ok(Some((catalog::definition(&mut connection, &table.namespace, &table.name)?, Reader(connection))))
    }

    fn follow(&self, follower: &mut Follower<'_, Self>) -> Result<()> {
        let (lookups, from) = (Asker { server: self, stop: follower.stop }, follower.changes.seen());
        let connection = self.open(follower.stop)?;
        let mut log =
            binlog::Log::open(connection, self.server_id, from, self.dialect, &lookups).within(&self.address)?;
        tracing::info!("following the binary log after {from}");
        follower.read(&mut log).within(&self.address)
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
        let learned = Charset::learn(&mut self.server.open(self.stop)?, name)?;
        Ok(known.entry(name.to_owned()).or_insert(learned).clone())
    }

    fn charset_of_collation(&self, number: u16) -> Result<Charset> {
        let sql = format!("SELECT CHARACTER_SET_NAME FROM information_schema.COLLATIONS WHERE ID = {number}");
        self.charset(self.server.open(self.stop)?.query(&sql)?.concat().first().map_or("utf8mb4", String::as_str))
    }

    fn was_changed_by_xa(&self, id: &str, before: &Point, tables: &[&Table]) -> Result<Option<bool>> {
        let files = self.server.open(self.stop)?.query("SHOW BINARY LOGS")?;
        let search = |file: &Vec<String>| {
            let start = Offset { file: file.first().cloned().unwrap_or_default(), bytes: 0 };
            binlog::find_prepared(self.server.open(self.stop)?, &start, id, before, self.server.dialect, tables)
        };
        files.iter().rev().find_map(|file| search(file).transpose()).transpose()
    }

    fn swapped_in(&self, table: &Table, swap: &Point) -> Result<Definition> {
        let now = self.server.definition(table, self.stop)?;
        table.check_primary_key(&now.primary_key)?;
        if binlog::changes_columns_after(self.server.open(self.stop)?, swap, self.server.dialect, self, table, &now)? {
            return Err(Error::failed(
                "another table took its name, and has changed again since, so its columns then are not known",
            )
            .with_help(RESYNC));
        }
        Ok(now)
    }
}
