use std::time::Duration;

use tenon_core::catalog::Catalog;
use tenon_core::collation::Collation;
use tenon_core::settings::{SourceTable, WriteMode};
use tenon_core::{Context, Error, ErrorKind, RESYNC, Reference, Result, Stop};
use tenon_database::{
    Address, Alteration, Definition, ForeignKey, Point as _, ReadLog, Server, Snapshot, SourceColumn, Standing, Table,
    Tracked,
};
use tenon_spec::Overview;

use crate::asker::{Asker, Charsets};
use crate::binlog::{Log, Undone};
use crate::claim::Claim;
use crate::column::{agree, decode_alike, field};
use crate::ddl::Draft;
use crate::instance::Instance;
use crate::point::{Commit, Point};
use crate::ranges::TableReader;
use crate::reference::MysqlReference;
use crate::snapshot::USUAL_WAITS;
use crate::sql_catalog::SqlCatalog;
use crate::variables::variable;
use crate::wire::{Connection, LOG_REFUSED, quote};
use crate::{Dialect, catalog, collation, preflight, settings};

/// An address may lead to several servers, of which only some have reached the position.
const SERVERS_TO_TRY: usize = 8;

pub struct Mysql {
    instance: Instance,
    claim: Claim,
    allows_filters: bool,
    /// As MySQL does from 9.6 on, unless it is told to leave foreign keys to InnoDB.
    logs_cascades: bool,
    charsets: Charsets,
    undone: Undone,
    stop: Stop,
}

impl Mysql {
    pub fn connect(
        address: Address,
        server_id: Option<u32>,
        allows_filters: bool,
        overview: &Overview,
        stop: &Stop,
    ) -> Result<Self> {
        let mut connection = Connection::open(&address, stop).within(&address)?;
        let [version, lower_case] = connection.values("SELECT VERSION(), @@lower_case_table_names")?;
        let dialect = Dialect { is_mariadb: version.contains("MariaDB"), folds_names: lower_case != "0" };
        let mut instance = Instance::new(address, dialect);
        instance.uses_files = lacks_gtids(&mut connection)?;
        Ok(Self {
            instance,
            claim: Claim::new(server_id, overview),
            allows_filters,
            logs_cascades: variable(&mut connection, "innodb_native_foreign_keys")?.is_some_and(|is_on| is_on == "OFF"),
            charsets: Charsets::default(),
            undone: Undone::default(),
            stop: stop.clone(),
        })
    }

    /// Keeps to one that has all that the targets hold.
    fn choose_server(&mut self, held: &[(&Table, &Point)], stop: &Stop) -> Result<()> {
        let mut tries = 0..SERVERS_TO_TRY;
        loop {
            self.start_afresh();
            self.instance.uses_files =
                self.instance.ask(stop, lacks_gtids)? || held.iter().any(|(_, held)| matches!(held, Point::File(..)));
            match self.instance.check_reach(held, stop) {
                Err(error) if error.kind() == ErrorKind::Failed && tries.next().is_some() => {}
                outcome => return outcome,
            }
        }
    }
}

fn lacks_gtids(connection: &mut Connection) -> Result<bool> {
    Ok(variable(connection, "gtid_mode")?.is_some_and(|mode| mode != "ON"))
}

impl Server for Mysql {
    type Point = Point;
    type Reader = TableReader;

    const HIDES_CASCADES: bool = true;
    const CATALOG_INTERVAL: Option<Duration> = None;

    fn describe(&mut self, settings: &SourceTable) -> Result<(Table, Vec<Error>)> {
        let dialect = self.instance.dialect;
        let table = self.instance.ask(&self.stop, |connection| {
            preflight::check_readable(connection, settings, dialect)?;
            let [database, name, engine] = catalog::find(connection, &settings.name, dialect)?;
            let definition = catalog::definition(connection, &database, &name)?;
            let table = Table::new([database, name], settings, definition.clone(), field)?;
            let problems = [table.check(&definition), preflight::check_table(connection, &table, &engine, dialect)];
            Error::all(problems.into_iter().filter_map(Result::err)).map(|()| table)
        })?;
        let cascades = match table.mode {
            WriteMode::Upsert => None,
            WriteMode::Append => self.foreign_keys(&[table.namespace.clone(), table.name.clone()], &self.stop)?,
        };
        let warnings = cascades.iter().flatten().map(|key| preflight::warn_of_cascade(key, settings.name.span));
        Ok((table, warnings.collect()))
    }

    fn check(&mut self, _: bool, stop: &Stop) -> Result<Vec<Error>> {
        self.instance.ask(stop, |connection| {
            let mut problems = settings::problems(&self.instance, connection, self.allows_filters, stop)?;
            problems.extend(self.claim.check(connection, stop).err());
            let advice = settings::advice(connection)?;
            // It is said beside them, so that one check names all.
            Error::all(problems).map_err(|error| error.and(advice.clone()))?;
            Ok(advice.into_iter().collect())
        })
    }

    fn prepare(&mut self, tables: &mut [Standing<'_, Point>], stop: &Stop) -> Result<()> {
        self.instance.shows_run = Some(self.claim.shows_run());
        let resumed = || tables.iter().filter_map(|(_, tracked)| tracked.as_deref());
        self.choose_server(&Vec::from_iter(resumed().map(|tracked| (&tracked.table, &tracked.held))), stop)?;
        self.instance.check_landmarks(resumed(), stop)?;
        // What has outgrown its target may no longer be a table that can be captured.
        for (table, _) in tables.iter().filter(|(table, _)| table.is_outgrown()) {
            self.describe(&table.settings).map_err(|error| error.of_table(&table.settings.id))?;
        }
        let server = self.instance.identity();
        let mut here = None;
        for tracked in tables.iter_mut().filter_map(|(_, tracked)| tracked.as_deref_mut()) {
            if self.logs_cascades {
                tracked.stop_tracing_cascades();
            }
            if tracked.landmark.as_ref().is_none_or(|landmark| landmark.server != server) {
                here = here.map_or_else(|| self.instance.landmark(stop), |here| Ok(Some(here)))?;
                tracked.landmark.clone_from(&here);
            }
        }
        Ok(())
    }

    fn check_history(&self, tables: &[Tracked<Point>], stop: &Stop) -> Result<()> {
        self.instance.check_landmarks(tables.iter(), stop)
    }

    fn start_afresh(&mut self) {
        self.instance.start_afresh();
    }

    fn foreign_keys(&self, table @ [database, name]: &[String; 2], stop: &Stop) -> Result<Option<Vec<ForeignKey>>> {
        if self.logs_cascades {
            return Ok(None);
        }
        self.instance.ask(stop, |connection| {
            if self.allows_filters {
                preflight::check_is_logged(connection, database, self.instance.dialect)?;
            }
            let keys = catalog::cascading_keys(connection, table);
            preflight::needs(keys, "SELECT", &catalog::quoted(database, name), connection)
        })
    }

    fn now(&self, stop: &Stop) -> Result<Point> {
        self.instance.ask(stop, |connection| self.instance.end_of_log(connection))
    }

    fn definition(&self, table: &Table, stop: &Stop) -> Result<Definition> {
        self.instance.ask(stop, |connection| catalog::definition(connection, &table.namespace, &table.name))
    }

    fn agree(tracked: &Definition, catalog: &Definition) -> bool {
        agree(tracked, catalog)
    }

    fn reconcile(
        &self,
        Tracked { table, definition: tracked, .. }: &Tracked<Point>,
        catalog: Definition,
        _: &Stop,
    ) -> Result<Alteration> {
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
        Err(table.outgrow(message))
    }

    fn is_searchable(column: &SourceColumn) -> bool {
        let kinds =
            ["tinyint", "smallint", "mediumint", "int", "bigint", "decimal", "binary", "varbinary", "uuid", "date"];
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

    fn catalog(&self, stop: &Stop) -> Result<Box<dyn Catalog>> {
        Ok(Box::new(SqlCatalog::open(&self.instance.address, self.instance.dialect, stop)?))
    }

    fn query(&self, sql: &str, stop: &Stop) -> Box<dyn Reference> {
        MysqlReference::lenient(self.instance.address.clone(), sql.into(), stop)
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

    fn give_back(&self, TableReader(mut connection): TableReader) {
        if connection.query(USUAL_WAITS).is_ok() {
            self.instance.readers.put(connection);
        }
    }

    fn end_copies(&self) {
        self.instance.end_copies();
    }

    fn has_more_rows_than(&self, table: &Table, rows: u64, stop: &Stop) -> Result<bool> {
        let sql = format!("SELECT 1 FROM {} LIMIT {rows}, 1", catalog::quoted(&table.namespace, &table.name));
        Ok(!self.instance.ask(stop, |connection| connection.query(&sql))?.is_empty())
    }

    fn reader(&self, table: &Table, stop: &Stop) -> Result<(Definition, TableReader)> {
        let mut connection = self.instance.open_reader(stop)?;
        Ok((catalog::definition(&mut connection, &table.namespace, &table.name)?, TableReader(connection)))
    }

    fn estimate_rows(&self, table: &Table, stop: &Stop) -> Option<u64> {
        let sql =
            "SELECT CAST(TABLE_ROWS AS CHAR) FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?";
        let [rows] = self
            .instance
            .ask(stop, |connection| connection.query_with(sql, &[&table.namespace, &table.name]))
            .ok()?
            .pop()?;
        rows.parse().ok()
    }

    fn reader_after(&self, table: &Table, held: &Point, stop: &Stop) -> Result<Option<(Definition, TableReader)>> {
        let mut connection = self.instance.open_reader(stop)?;
        if !self.instance.visible_point(&mut connection, stop)?.is_some_and(|visible| visible.covers(held)) {
            return Ok(None);
        }
        Ok(Some((catalog::definition(&mut connection, &table.namespace, &table.name)?, TableReader(connection))))
    }

    /// Commits become visible in the order of the log.
    fn await_commits(&self, reader: &mut TableReader, commits: &[Commit], stop: &Stop) -> Result<()> {
        while let Some(last) = commits.last()
            && !self.instance.shows(&mut reader.0, last)?
        {
            stop.sleep(Duration::from_millis(2))?;
        }
        Ok(())
    }

    fn follow(&self, from: &Point, stop: &Stop, read: ReadLog<'_, Point>) -> Result<()> {
        let Self { instance, claim, charsets, undone, .. } = self;
        let lookups = Asker { instance, charsets, logs_cascades: self.logs_cascades, stop };
        let mut connection = instance.open(stop)?;
        let number = claim.take(&mut connection, stop)?;
        let mut log =
            Log::open(connection, claim.server_id, from, instance, &lookups, undone).within(&instance.address)?;
        tracing::info!(%from, "following the binary log after {from}");
        let outcome = read(&mut log).within(&instance.address).map_err(|error| match error.code() {
            Some(LOG_REFUSED) if error.kind() == ErrorKind::Failed => error.with_help(RESYNC),
            _ => error,
        });
        // The server would notice only at a later heartbeat, and keep the claim until then.
        if !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Transient) {
            let _ = instance.ask(stop, |connection| connection.query(&format!("KILL {number}")));
        }
        outcome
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
