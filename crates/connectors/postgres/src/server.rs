use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tenon_core::collation::Collation;
use tenon_core::settings::{SourceTable, WriteMode};
use tenon_core::{Acknowledge, Context, Error, Gauge, Reference, Result, Stop};
use tenon_database::{Address, Alteration, Definition, ReadLog, Server, Snapshot, SourceColumn, Table};

use crate::catalog::{Catalog, WITH_TABLE};
use crate::log::{Log, Lookups};
use crate::lsn::Lsn;
use crate::publication::Publication;
use crate::ranges::{Readable, TableReader};
use crate::reference::{PostgresReference, planned_rows};
use crate::slot::Slot;
use crate::wire::{Connection, literal, malformed, quote, quoted};
use crate::{lineage, preflight, types};

const LONGEST_NAME: usize = 63;
/// Taking a transaction id makes the server write a commit, so the log gets past this point by itself.
const NOW: &str = "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() \
    WHEN pg_current_xact_id() IS NOT NULL THEN pg_current_wal_insert_lsn() END";
const WRITERS: &str = "SELECT virtualtransaction FROM pg_locks JOIN tree ON tree.oid = relation WHERE mode IN ('RowExclusiveLock', 'AccessExclusiveLock') \
    AND granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
/// The ranges of `timestamptz` and their arrays, whose text is in the session's time zone.
const ZONED_TEXTS: [u32; 4] = [3910, 3911, 4534, 6153];
const LONGEST_WAIT_FOR_WRITERS: Duration = Duration::from_secs(1);

pub struct Postgres {
    address: Address,
    slot: Slot,
    publication: Publication,
    /// Kept between questions, since the catalog is read every few seconds.
    catalog: Mutex<Option<Catalog>>,
    stop: Stop,
}

impl Postgres {
    pub fn connect(
        address: Address,
        slot: Option<String>,
        publication: Option<String>,
        pipeline: &str,
        stop: &Stop,
    ) -> Result<Self> {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
        let name = || format!("tenon_{pipeline}").chars().map(plain).take(LONGEST_NAME).collect();
        let slot = Slot::new(slot.unwrap_or_else(name));
        let publication = Publication::new(publication.unwrap_or_else(name));
        let server = Self { address, slot, publication, catalog: Mutex::default(), stop: stop.clone() };
        server.ask(stop, |catalog| {
            preflight::check_server(&mut catalog.connection, &server.address, stop)?;
            server.slot.state(&mut catalog.connection)
        })?;
        Ok(server)
    }

    /// The connection is let go after any failure, since an answer may be left unread.
    fn ask<T>(&self, stop: &Stop, question: impl FnOnce(&mut Catalog) -> Result<T>) -> Result<T> {
        let kept = || self.catalog.lock().unwrap_or_else(PoisonError::into_inner);
        let taken = kept().take();
        let mut catalog = taken.map_or_else(|| self.open_catalog(stop), Ok)?;
        catalog.connection.socket.stop = stop.clone();
        question(&mut catalog).inspect(|_| *kept() = Some(catalog))
    }

    fn readable(&self, table: &Table, stop: &Stop) -> Result<Readable> {
        let name = quoted(table);
        let definition = self.definition(table, stop)?;
        let kind = format!("{WITH_TABLE} SELECT max(relkind::text) FROM root");
        let [kind] = self.ask(stop, |catalog| catalog.connection.values(&kind, &[&table.namespace, &table.name]))?;
        Ok(Readable { from: format!("{}{name}", if kind == "p" { "" } else { "ONLY " }), name, definition })
    }

    fn open_catalog(&self, stop: &Stop) -> Result<Catalog> {
        Catalog::open(&self.address, &self.publication.name, stop)
    }
}

impl Server for Postgres {
    type Point = Lsn;
    type Reader = TableReader;

    const CATALOG_INTERVAL: Option<Duration> = Some(Duration::from_secs(3));

    fn describe(&mut self, settings: &SourceTable) -> Result<(Table, Vec<Error>)> {
        let mut publication = self.publication.clone();
        let described = self.ask(&self.stop, |catalog| {
            let [schema, name] = preflight::find(&mut catalog.connection, &settings.name)?;
            let definition = catalog.definition(&schema, &name)?;
            let table = Table::new([schema, name], settings, definition, types::field)?;
            // In this order, since publishing a table that lacks an identity breaks its updates.
            let checked = preflight::check_table(catalog, &table, settings.name.span);
            let published = publication.check(&mut catalog.connection, &table);
            Error::all(checked.clone().err().into_iter().chain(published.err()))?;
            Ok((table, checked?))
        });
        self.publication = publication;
        described
    }

    fn prepare(&mut self, tables: &[(&Table, Option<&Lsn>)], stop: &Stop) -> Result<()> {
        self.catalog = Mutex::default();
        let now = self.now(stop)?;
        self.ask(stop, |Catalog { connection, .. }| {
            self.slot.check(connection, tables, now)?;
            // The log is decoded with the catalog of its time, so the publication must be older than the slot.
            self.publication.publish(connection, tables)?;
            self.slot.take_up(connection, tables)
        })
    }

    fn now(&self, stop: &Stop) -> Result<Lsn> {
        self.ask(stop, |catalog| catalog.connection.values::<1>(NOW, &[])?[0].parse())
    }

    fn definition(&self, table: &Table, stop: &Stop) -> Result<Definition> {
        self.ask(stop, |catalog| catalog.definition(&table.namespace, &table.name))
    }

    fn agree(tracked: &Definition, catalog: &Definition) -> bool {
        lineage::agree(tracked, catalog)
    }

    fn check_unbroken(tracked: &Definition, catalog: &Definition) -> Result<()> {
        lineage::check_unbroken(tracked, catalog)
    }

    fn reconcile(tracked: &Definition, catalog: Definition) -> Result<Alteration> {
        Ok(lineage::to_catalog(tracked, catalog))
    }

    fn is_read_alike_by_queries(column: &SourceColumn) -> bool {
        column.origin.as_ref().is_none_or(|origin| !ZONED_TEXTS.contains(&origin.type_id.0))
    }

    fn quote(identifier: &str) -> String {
        quote(identifier)
    }

    fn spell(&self, table: &Table, stop: &Stop) -> Result<String> {
        Ok(self.readable(table, stop)?.from)
    }

    /// Those that Tenon follows belong to types.
    fn collate(expression: &str, collation: &Collation) -> String {
        format!("{expression}::{}", collation.name)
    }

    fn query(&self, sql: &str, stop: &Stop) -> Box<dyn Reference> {
        PostgresReference::boxed(self.address.clone(), sql.into(), stop)
    }

    /// A new slot waits until every transaction before its point is visible, and exports a snapshot of just those.
    fn snapshot(
        &self,
        table: &Table,
        beside: &[&Table],
        readers: usize,
        stop: &Stop,
    ) -> Result<Snapshot<Lsn, TableReader>> {
        let all = || [table].into_iter().chain(beside.iter().copied());
        let tables = all().map(|table| self.readable(table, stop)).collect::<Result<Vec<_>>>()?;
        let definition = tables[0].definition.clone();
        let reader = |_| Ok(TableReader { catalog: self.open_catalog(stop)?, tables: tables.clone() });
        let mut readers =
            (0..if definition.order.is_empty() { 1 } else { readers }).map(reader).collect::<Result<Vec<_>>>()?;

        let mut exporter = Connection::for_capture(&self.address, true, stop)?;
        let slot = format!("tenon_copy_{}", exporter.script("SELECT pg_backend_pid()")?.concat());
        let created = exporter
            .script(&format!("CREATE_REPLICATION_SLOT {slot} TEMPORARY LOGICAL pgoutput (SNAPSHOT 'export')"))?;
        let [_, point, snapshot, ..] = &created[..] else { return Err(malformed()) };
        let from = Vec::from_iter(tables.iter().map(|readable| &*readable.from)).join(", ");
        for reader in readers.iter_mut().filter(|_| table.mode == WriteMode::Append || !beside.is_empty()) {
            // The lock keeps out TRUNCATE and rewrites, after which the snapshot would see no rows.
            reader.catalog.connection.script(&format!(
                "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT {}; \
                 SET LOCAL lock_timeout = '2s'; LOCK TABLE {from} IN ACCESS SHARE MODE",
                literal(snapshot)
            ))?;
        }
        exporter.script(&format!("DROP_REPLICATION_SLOT {slot}"))?;
        for (table, readable) in all().zip(&tables) {
            if self.definition(table, stop)? != readable.definition {
                return Err(Error::transient("it was altered as the copy began"));
            }
        }
        Ok(Snapshot { point: point.parse()?, definition, readers })
    }

    fn reader(&self, table: &Table, stop: &Stop) -> Result<(Definition, TableReader)> {
        let readable = self.readable(table, stop)?;
        Ok((readable.definition.clone(), TableReader { catalog: self.open_catalog(stop)?, tables: vec![readable] }))
    }

    fn estimate_rows(&self, table: &Table, stop: &Stop) -> Option<u64> {
        self.ask(stop, |catalog| planned_rows(&mut catalog.connection, &format!("SELECT FROM {}", quoted(table)))).ok()
    }

    fn retained_log(&self) -> Option<Gauge> {
        Some(self.slot.gauge(&self.address))
    }

    /// A commit is logged before it is visible, and keeps its locks until it is. So the table's writers are waited out.
    fn reader_after(&self, table: &Table, _: &Lsn, stop: &Stop) -> Result<Option<(Definition, TableReader)>> {
        let mut catalog = self.open_catalog(stop)?;
        let started = Instant::now();
        let mut writers =
            || catalog.connection.query::<1>(&format!("{WITH_TABLE} {WRITERS}"), &[&table.namespace, &table.name]);
        let first = writers()?;
        while !first.is_empty() && writers()?.iter().any(|writer| first.contains(writer)) {
            if started.elapsed() > LONGEST_WAIT_FOR_WRITERS {
                return Ok(None);
            }
            stop.sleep(Duration::from_millis(5))?;
        }
        let readable = self.readable(table, stop)?;
        Ok(Some((readable.definition.clone(), TableReader { catalog, tables: vec![readable] })))
    }

    fn follow(&self, from: &Lsn, stop: &Stop, read: ReadLog<'_, Lsn>) -> Result<()> {
        let lookups = Asker { server: self, stop };
        let connection = Connection::for_capture(&self.address, true, stop)?;
        let mut log =
            Log::open(connection, &self.slot, &self.publication.name, *from, &lookups).within(&self.address)?;
        tracing::info!(%from, "following the log after {from}");
        read(&mut log).within(&self.address)
    }

    fn acknowledger(&self) -> Option<Acknowledge> {
        Some(self.slot.acknowledger(&self.address))
    }
}

struct Asker<'a> {
    server: &'a Postgres,
    stop: &'a Stop,
}

impl Lookups for Asker<'_> {
    fn type_name(&self, id: (u32, i32)) -> Result<String> {
        self.server.ask(self.stop, |catalog| catalog.type_name(id))
    }

    fn definition(&self, table: &Table) -> Result<Definition> {
        self.server.definition(table, self.stop)
    }
}
