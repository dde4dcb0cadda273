use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_schema::Schema;
use tenon_core::collation::Collation;
use tenon_core::settings::SourceTable;
use tenon_core::{Acknowledge, Context, Error, Gauge, RESYNC, Reference, Result, Stop};
use tenon_database::{
    Address, Alteration, Blame, Definition, ReadLog, Server, Snapshot, SourceColumn, Standing, Table, Tracked,
    check_all,
};
use tenon_spec::Overview;

use crate::catalog::Catalog;
use crate::history::{self, History};
use crate::instance::Instance;
use crate::log::{Log, Lookups, Stream};
use crate::lsn::Lsn;
use crate::names::Names;
use crate::owner::check_owns;
use crate::publication::Publication;
use crate::publisher::Publisher;
use crate::ranges::TableReader;
use crate::reference::{PostgresReference, planned_rows};
use crate::slot::Slot;
use crate::sql::WITH_TABLE;
use crate::sql_catalog::SqlCatalog;
use crate::wire::{quote, quoted};
use crate::{contents, lineage, preflight, settings, snapshot, stamps, types};

/// Taking a transaction id makes the server write a commit, so the log gets past this point by itself.
const NOW: &str = "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() \
    WHEN pg_current_xact_id() IS NOT NULL THEN pg_current_wal_insert_lsn() END";
const WRITERS: &str = "SELECT virtualtransaction FROM pg_locks JOIN tree ON tree.oid = relation WHERE mode IN ('RowExclusiveLock', 'AccessExclusiveLock') \
    AND granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
/// The ranges of `timestamptz` and their arrays, whose text is in the session's time zone.
const ZONED_TEXTS: [u32; 4] = [3910, 3911, 4534, 6153];
const LONGEST_WAIT_FOR_WRITERS: Duration = Duration::from_secs(1);
/// A transaction keeps the lock on its own id until others can see what it did.
const UNSEEN: &str =
    "SELECT count(*) FROM pg_locks WHERE locktype = 'transactionid' AND granted AND transactionid = ANY ($1::xid[])";

pub struct Postgres {
    instance: Arc<Instance>,
    slot: Slot,
    publication: Publication,
    names: Names,
    /// The pipeline and where it writes.
    destination: String,
    /// What the paused tables hold, where that is known.
    paused: Vec<Option<Lsn>>,
    /// Set once an attempt has begun.
    history: Option<History>,
    /// Whether this run has created the slot.
    has_new_slot: bool,
    stop: Stop,
}

impl Postgres {
    pub fn connect(address: Address, names: &Names, overview: &Overview, stop: &Stop) -> Result<Self> {
        let instance =
            Instance::connect(address, stop, |connection| names.publication(&overview.pipeline, connection))?;
        Ok(Self {
            slot: Slot::new(names.slot(&overview.pipeline), instance.clone()),
            publication: Publication::new(instance.publication.clone()),
            instance,
            names: names.clone(),
            destination: overview.destination.clone(),
            paused: Vec::new(),
            history: None,
            has_new_slot: false,
            stop: stop.clone(),
        })
    }

    fn reader_on(&self, mut catalog: Catalog, table: &Table) -> Result<(Definition, TableReader)> {
        let definition = catalog.definition(&table.namespace, &table.name)?;
        Ok((
            definition.clone(),
            TableReader { catalog, tables: HashMap::from([(quoted(table), definition)]), is_in_snapshot: false },
        ))
    }
}

impl Server for Postgres {
    type Point = Lsn;
    type Reader = TableReader;

    const HIDES_CASCADES: bool = false;
    const CATALOG_INTERVAL: Option<Duration> = Some(Duration::from_secs(3));

    fn describe(&mut self, settings: &SourceTable) -> Result<(Table, Vec<Error>)> {
        self.instance.ask(&self.stop, |catalog| {
            let [schema, name] = preflight::find(&mut catalog.connection, &settings.name)?;
            let definition = catalog.definition(&schema, &name)?;
            let table = Table::new([schema, name], settings, definition.clone(), types::field)?;
            // In this order, since publishing a table that lacks an identity breaks its updates.
            let problems = [
                table.check(&definition),
                preflight::check_table(catalog, &table),
                self.publication.check(&mut catalog.connection, &table),
            ];
            Error::all(problems.into_iter().filter_map(Result::err)).map(|()| (table, Vec::new()))
        })
    }

    fn check(&mut self, is_held: bool, stop: &Stop) -> Result<Vec<Error>> {
        let state = self.instance.ask(stop, |catalog| self.slot.state(&mut catalog.connection))?;
        let [mut problems, advice] = settings::check(&self.instance, state.as_ref(), !is_held, stop)?;
        if let Some(state) = state.filter(|_| !is_held) {
            problems.extend(
                self.instance
                    .ask(stop, |catalog| {
                        check_owns(&mut catalog.connection, &self.slot.name, &state, &self.destination)
                    })
                    .err(),
            );
        }
        Error::all(problems).map(|()| advice)
    }

    fn prepare(&mut self, tables: &mut [Standing<'_, Lsn>], stop: &Stop) -> Result<()> {
        self.instance.run.get_or_init(|| self.slot.name.clone());
        self.start_afresh();
        let now = self.now(stop)?;
        let history = History::read(self.instance.open(true, stop)?)?;
        history.check(tables)?;
        let state = self.instance.ask(stop, |catalog| self.slot.state(&mut catalog.connection))?;
        // Another table under the same name has not been in the publication, nor held the slot, and that is no gap.
        let resumed = tables.iter().filter_map(|(_, tracked)| tracked.as_deref());
        check_all(resumed.filter(|_| state.as_ref().is_some_and(|state| !state.is_lost)).map(|tracked| {
            let catalog = self.definition(&tracked.table, stop);
            catalog.and_then(|catalog| lineage::check_is_same_table(tracked, &catalog)).blame(&tracked.table)
        }))?;
        self.slot.check(state.as_ref(), tables, now)?;
        if let Some(state) = &state {
            history::check_last_transactions(&self.instance, &self.slot, state.confirmed, tables, stop)?;
        }
        self.history.insert(history).renew(tables);
        // One whose log is gone already needs a resync, whatever is kept.
        let is_needed = |held: &Option<Lsn>| held.is_none_or(|held| self.slot.fault(state.as_ref(), held).is_none());
        let is_held_back = self.paused.iter().any(is_needed);
        let Self { instance, slot, publication, names, destination, paused, .. } = &*self;
        let publisher =
            Publisher { instance, slot, publication, names, destination, has_paused: !paused.is_empty(), stop };
        self.has_new_slot |= self.instance.ask(stop, |Catalog { connection, .. }| {
            publisher.publish(connection, tables, state.is_some())?;
            self.slot.take_up(connection, tables, is_held_back)
        })?;
        Ok(())
    }

    fn hold_log_for(&mut self, paused: Vec<Option<Lsn>>) {
        self.paused = paused;
    }

    fn start_afresh(&mut self) {
        self.instance.start_afresh();
    }

    fn close(&mut self, is_resumable: bool) -> Option<String> {
        let name = &self.slot.name;
        if self.has_new_slot && !(is_resumable && self.slot.is_relied_on()) && self.slot.remove().is_ok() {
            tracing::info!("dropped the slot {name}, since no target has a position in it");
            return None;
        }
        let stays = self.instance.ask(&Stop::default(), |Catalog { connection, .. }| {
            let state = self.slot.state(connection)?;
            Ok(state.is_some_and(|state| {
                self.history.is_some() || check_owns(connection, name, &state, &self.destination).is_ok()
            }))
        });
        stays.unwrap_or(self.history.is_some()).then(|| {
            format!(
                "the slot {name} stays, and keeps the server's log until the pipeline runs again. \
                 To give the pipeline up, run `tenon drop SPEC`"
            )
        })
    }

    fn now(&self, stop: &Stop) -> Result<Lsn> {
        self.instance.ask(stop, |catalog| catalog.connection.values::<1>(NOW, &[])?[0].parse())
    }

    fn definition(&self, table: &Table, stop: &Stop) -> Result<Definition> {
        self.instance.ask(stop, |catalog| catalog.definition(&table.namespace, &table.name))
    }

    fn stamps(&self, tables: &[Tracked<Lsn>], stop: &Stop) -> Result<Vec<Option<String>>> {
        self.instance.ask(stop, |catalog| stamps::read(catalog, tables))
    }

    fn agree(tracked: &Definition, catalog: &Definition) -> bool {
        lineage::agree(tracked, catalog)
    }

    fn reads_alike(tracked: &Definition, catalog: &Definition, columns: &Schema) -> bool {
        lineage::have_same(tracked, catalog, columns)
    }

    fn check_unbroken(tracked: &Tracked<Lsn>, catalog: &Definition) -> Result<()> {
        lineage::check_unbroken(tracked, catalog)
    }

    fn reconcile(&self, tracked: &Tracked<Lsn>, catalog: Definition, stop: &Stop) -> Result<Alteration> {
        let mut change = lineage::to_catalog(&tracked.definition, catalog);
        self.instance.ask(stop, |catalog| contents::account_for(&mut catalog.connection, tracked, &mut change))?;
        Ok(change)
    }

    fn is_read_alike_by_queries(column: &SourceColumn) -> bool {
        column.origin.as_ref().is_none_or(|origin| !ZONED_TEXTS.contains(&origin.type_id.0))
    }

    fn quote(identifier: &str) -> String {
        quote(identifier)
    }

    fn spell(&self, table: &Table, _: &Stop) -> Result<String> {
        Ok(quoted(table))
    }

    /// Those that Tenon follows belong to types.
    fn collate(expression: &str, collation: &Collation) -> String {
        format!("{expression}::{}", collation.name)
    }

    fn catalog(&self, stop: &Stop) -> Result<Box<dyn tenon_core::catalog::Catalog>> {
        Ok(Box::new(SqlCatalog::open(&self.instance.address, &self.publication.name, stop)?))
    }

    fn query(&self, sql: &str, stop: &Stop) -> Box<dyn Reference> {
        PostgresReference::lenient(self.instance.address.clone(), sql.into(), stop)
    }

    fn snapshot(
        &self,
        table: &Table,
        beside: &[&Table],
        readers: usize,
        stop: &Stop,
    ) -> Result<Snapshot<Lsn, TableReader>> {
        let mut snapshot = snapshot::take(&self.instance, table, beside, readers, stop)?;
        snapshot.landmark = self.history.as_ref().map(|history| history.landmark(snapshot.point));
        Ok(snapshot)
    }

    fn give_back(&self, reader: TableReader) {
        self.instance.readers.put(reader.catalog);
    }

    fn end_copies(&self) {
        self.instance.end_copies();
    }

    fn has_more_rows_than(&self, table: &Table, rows: u64, stop: &Stop) -> Result<bool> {
        let sql = format!("SELECT 1 FROM {} LIMIT 1 OFFSET {rows}", quoted(table));
        Ok(!self.instance.ask(stop, |catalog| catalog.connection.query::<1>(&sql, &[]))?.is_empty())
    }

    fn reader(&self, table: &Table, stop: &Stop) -> Result<(Definition, TableReader)> {
        self.reader_on(self.instance.open_catalog(stop)?, table)
    }

    fn estimate_rows(&self, table: &Table, stop: &Stop) -> Option<u64> {
        self.instance
            .ask(stop, |catalog| planned_rows(&mut catalog.connection, &format!("SELECT FROM {}", quoted(table))))
            .ok()
    }

    fn retained_log(&self) -> Option<Gauge> {
        Some(self.slot.gauge())
    }

    /// A commit is logged before it is visible, and keeps its locks until it is. So the table's writers are waited out.
    fn reader_after(&self, table: &Table, _: &Lsn, stop: &Stop) -> Result<Option<(Definition, TableReader)>> {
        let mut catalog = self.instance.open_catalog(stop)?;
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
        self.reader_on(catalog, table).map(Some)
    }

    /// A commit that waits for a synchronous standby is in the log all the while.
    fn await_commits(&self, reader: &mut TableReader, transactions: &[u32], stop: &Stop) -> Result<()> {
        let ids = contents::number_array(transactions.iter().copied());
        while reader.catalog.connection.values(UNSEEN, &[&ids])? != ["0"] {
            stop.sleep(Duration::from_millis(10))?;
        }
        Ok(())
    }

    fn follow(&self, from: &Lsn, stop: &Stop, read: ReadLog<'_, Lsn>) -> Result<()> {
        let address = &self.instance.address;
        let stream = Stream::open(&self.instance, &self.slot, *from, stop).within(address)?;
        // The server starts at the slot without a word if that is further. Nobody can move it while we read it.
        let state = self.instance.ask(stop, |catalog| self.slot.state(&mut catalog.connection))?;
        if let Some(fault) = self.slot.fault(state.as_ref(), *from) {
            return Err(
                Error::failed(format!("a target holds the changes up to {from}, and {fault}")).with_help(RESYNC)
            );
        }
        let lookups = Asker { server: self, stop };
        let history = self.history.as_ref().map(|history| history.landmark(*from));
        tracing::info!(%from, "following the log after {from}");
        read(&mut Log::new(stream, &self.slot, history, &lookups)).within(address)
    }

    fn acknowledger(&self) -> Option<Acknowledge> {
        Some(self.slot.acknowledger())
    }
}

struct Asker<'a> {
    server: &'a Postgres,
    stop: &'a Stop,
}

impl Lookups for Asker<'_> {
    fn type_name(&self, id: (u32, i32)) -> Result<String> {
        self.server.instance.ask(self.stop, |catalog| catalog.type_name(id))
    }

    fn labels(&self, oid: u32) -> Result<HashSet<Vec<u8>>> {
        self.server.instance.ask(self.stop, |catalog| contents::labels_of(&mut catalog.connection, oid))
    }

    fn definition(&self, table: &Table) -> Result<Definition> {
        self.server.definition(table, self.stop)
    }
}
