//! One target table, from its creation and the claim on it to its upkeep.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::SchemaRef;
use iceberg::TableUpdate;
use iceberg::spec::FormatVersion;
use tenon_core::settings::{IcebergSettings, PartitionField, WriteMode};
use tenon_core::{
    Batch, Count, Data, Error, Event, KEY_BY_PRIMARY_KEY, Mend, Position, Progress, Repairable, Reshape, Result,
    Search, Shape, Share, Sink, Stop, Target,
};

use crate::catalog::{Catalog, NewTable, Table};
use crate::contents::Contents;
use crate::evolution::{self, Evolution};
use crate::ledger::Delta;
use crate::maintenance::{self, Maintainer};
use crate::open::{Open, RACES};
use crate::remote::{Outcome, Remote};
use crate::revisit::Finder;
use crate::schema::Columns;
use crate::writer::Writer;
use crate::{partition, position, scan};

const DEFAULT_FILE_BYTES: usize = 256 << 20;
const IDLE_INTERVAL: Duration = Duration::from_secs(5);

pub struct IcebergSink {
    remote: Remote,
    settings: IcebergSettings,
    partition_by: Option<Vec<PartitionField>>,
    columns: SchemaRef,
    new_table: NewTable,
    /// Set while a copy replaces the rows, to the last progress that was held back.
    replacing: Option<Progress>,
    maintainer: Option<Maintainer>,
    open: Option<Open>,
    finder: Finder,
    stop: Stop,
    has_warned: bool,
}

impl IcebergSink {
    pub fn new(
        catalog: Arc<dyn Catalog>,
        target: Target,
        settings: IcebergSettings,
        partition_by: Option<Vec<PartitionField>>,
        stop: &Stop,
    ) -> Result<Self> {
        let Shape::Rows(columns) = target.shape.clone() else {
            return Err(Error::failed("an Iceberg table needs typed columns"));
        };
        let (schema, fields) = (
            evolution::for_new_table(&columns, &target.contract.primary_key)?,
            partition_by.as_deref().unwrap_or_default(),
        );
        partition::check(fields, &columns)?;
        let new_table = NewTable {
            partitioning: partition::spec(fields, &schema)?.unwrap_or_default(),
            schema,
            format: if settings.format_version == 3 { FormatVersion::V3 } else { FormatVersion::V2 },
            properties: settings.maintenance.map(|_| maintenance::table_properties()).unwrap_or_default(),
        };
        let maintainer = settings.maintenance.map(|settings| Maintainer::new(settings, stop));
        Ok(Self {
            remote: Remote::new(catalog, target),
            settings,
            partition_by,
            columns,
            new_table,
            replacing: None,
            maintainer,
            open: None,
            finder: Finder::default(),
            stop: stop.clone(),
            has_warned: false,
        })
    }

    /// Commits a snapshot with nothing but a position. Returns whether it won the race, which it is quicker to do
    /// the more manifests are `known`.
    fn store(&self, table: &Table, before: Position, position: &Position, known: &mut Contents) -> Result<bool> {
        let mut open = Open::new(table.clone(), before, false, None)?;
        *known = known.moved_to(&table.storage, table.metadata.current_snapshot().map(|now| now.manifest_list()))?;
        open.ledger.contents = known.clone();
        Ok(matches!(open.offer(&self.remote, &Delta::default(), position)?, Outcome::Landed(_)))
    }

    /// Takes one step toward a table that is there, set up and claimed, or returns it if it is.
    fn take_over(&mut self, known: &mut Contents) -> Result<Option<(Table, Position)>> {
        let Some(table) = self.remote.load()? else {
            return self.remote.catalog.create(&self.remote.target.name, &self.new_table).map(|()| None);
        };
        let (position, metadata) = (self.remote.position(&table)?, &table.metadata);
        let mut lacking = self.new_table.properties.clone();
        lacking.retain(|name, _| !metadata.properties().contains_key(name));
        let mut updates =
            Vec::from_iter((!lacking.is_empty()).then_some(TableUpdate::SetProperties { updates: lacking }));
        if metadata.format_version() < self.new_table.format {
            updates.push(TableUpdate::UpgradeFormatVersion { format_version: self.new_table.format });
        }
        if !updates.is_empty() {
            return self.remote.publish(metadata, &updates).map(|_| None);
        }
        let Remote { epoch, writer, share, .. } = &self.remote;
        let epoch =
            epoch.clone().unwrap_or_else(|| position.epoch_for(&share.as_ref().map_or(writer.clone(), Share::writer)));
        let mut claimed = position.clone();
        claimed.claim(&epoch);
        share.iter().for_each(|share| claimed.assign(writer, &share.partitions));
        // A finite source claims with its first commit, so that a rerun with nothing new changes nothing.
        let is_ready = !self.remote.target.endless || claimed == position;
        if is_ready || self.store(&table, position.clone(), &claimed, known)? {
            self.remote.epoch = Some(epoch);
        }
        Ok(is_ready.then_some((table, position)))
    }

    fn target_bytes(&self, table: &Table) -> usize {
        let own = || table.metadata.properties().get("write.target-file-size-bytes")?.parse().ok();
        self.settings.target_file_size.or_else(own).unwrap_or(DEFAULT_FILE_BYTES)
    }

    /// Brings the schema and the partitioning, which the next commit stores, to the columns that follow.
    fn fit(&mut self, change: &Reshape) -> Result<()> {
        let (contract, partition_by) = (&self.remote.target.contract, self.partition_by.as_deref());
        let target_bytes = self.open.as_ref().map_or(0, |open| self.target_bytes(&open.table));
        let open = opened(&mut self.open)?;
        match self.replacing {
            Some(_) if !open.is_fitted => {
                open.evolution.start_afresh(&change.schema, &contract.primary_key, partition_by)?
            }
            _ => open.evolution.follow(change, contract.write_mode, partition_by)?,
        }
        let staged = open.evolution.staged();
        let columns = Columns::named(staged.current_schema(), change.schema.fields().iter().map(|field| field.name()))?;
        let writer =
            Writer::new(&open.table, staged.current_schema(), staged.default_partition_spec(), columns, target_bytes)?;
        let key = contract.primary_key.iter().map(|name| change.schema.index_of(name)).collect::<Result<_, _>>()?;
        (self.columns, open.is_fitted) = (change.schema.clone(), true);
        open.changes.set_writer(writer, key)
    }

    /// Not done on recovery, since a database first says which columns it had at the position.
    fn fit_once(&mut self) -> Result<()> {
        if opened(&mut self.open)?.is_fitted { Ok(()) } else { self.fit(&Reshape::to(self.columns.clone())) }
    }

    fn commit_now(&mut self, progress: &Progress) -> Result<bool> {
        self.fit_once()?;
        let in_use = self.maintainer.as_ref().map(Maintainer::files_in_use).unwrap_or_default();
        opened(&mut self.open)?.commit(&self.remote, progress, &in_use)?;
        self.replacing = None;
        Ok(true)
    }
}

fn opened(open: &mut Option<Open>) -> Result<&mut Open> {
    open.as_mut().ok_or_else(|| Error::failed("it is written before it is recovered"))
}

fn until_won<T>(mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let won = (0..RACES).find_map(|_| attempt().transpose());
    won.unwrap_or_else(|| Err(Error::transient("other writers kept committing to it")))
}

impl Sink for IcebergSink {
    fn check(&mut self) -> Result<()> {
        let Some(table) = self.remote.load()? else { return Ok(()) };
        let progress = self.remote.position(&table)?.progress;
        // The log may yet bring the table to the columns that a database has today.
        let unsettled = if progress.log.is_some() { self.remote.target.changing_columns } else { 0 };
        if progress.resync { Ok(()) } else { Evolution::of(&table.metadata).check(&self.columns, unsettled) }
    }

    fn request_resync(&mut self) -> Result<bool> {
        let mut known = Contents::default();
        until_won(|| {
            let Some(table) = self.remote.load()? else { return Ok(Some(true)) };
            let position = self.remote.own_position(&table, position::newest(&table.metadata)?)?;
            let marked = position.clone().into_resync(&self.remote.target.contract)?;
            Ok(self.store(&table, position, &marked, &mut known)?.then_some(true))
        })
    }

    fn fence(&mut self, share: Option<&Share>) -> Result<()> {
        self.remote.share = share.cloned();
        if share.is_some_and(|share| !share.leads) {
            // That ends the task of a worker that no longer leads.
            self.maintainer = self.settings.maintenance.map(|settings| Maintainer::new(settings, &self.stop));
        }
        if share.is_some_and(|share| share.partitions.is_empty()) {
            self.open = None;
        }
        Ok(())
    }

    fn recover(&mut self) -> Result<Option<Progress>> {
        self.replacing = None;
        let mut known = self.open.as_ref().map(|open| open.ledger.contents.clone()).unwrap_or_default();
        let (table, position) = until_won(|| self.take_over(&mut known))?;
        let open = Open::new(table, position, self.maintainer.is_some(), self.open.take())?;
        let open = self.open.insert(open);
        open.catch_up().map(|()| Some(open.position.progress.clone()))
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let Data::Rows(rows) = &batch.data else { return Err(Error::failed("a source of rows sent documents")) };
        self.fit_once()?;
        let Open { changes, ledger, .. } = opened(&mut self.open)?;
        changes.write(ledger, rows.columns(), &batch.ops)
    }

    fn replay(&mut self, on_event: &mut dyn FnMut(Event) -> Result<()>) -> Result<()> {
        let Open { table, ledger, .. } = opened(&mut self.open)?;
        scan::read_live(table, ledger, &mut |rows| on_event(Event::Changes(Batch::inserts(rows)))).map(drop)
    }

    fn repairable(&mut self) -> Result<&mut dyn Repairable> {
        self.fit_once()?;
        Ok(self)
    }

    fn truncate(&mut self) -> Result<()> {
        if self.remote.target.contract.write_mode == WriteMode::Upsert {
            let Open { table, changes, .. } = opened(&mut self.open)?;
            changes.truncate(table);
        }
        Ok(())
    }

    fn reshape(&mut self, change: &Reshape) -> Result<()> {
        self.fit(change)
    }

    fn replace(&mut self) -> Result<()> {
        let open = opened(&mut self.open)?;
        open.changes.truncate(&open.table);
        (open.is_fitted, self.replacing) = (false, Some(Progress::default()));
        Ok(())
    }

    fn commit(&mut self, progress: &Progress) -> Result<bool> {
        match &mut self.replacing {
            Some(held_back) if progress.copy.is_some() || !self.remote.target.endless => {
                *held_back = progress.clone();
                Ok(false)
            }
            _ => self.commit_now(progress),
        }
    }

    fn complete(&mut self) -> Result<bool> {
        self.replacing.clone().map_or(Ok(false), |progress| self.commit_now(&progress))
    }

    fn maintain(&mut self, to_the_end: bool) -> Result<()> {
        let target_bytes = self.open.as_ref().map_or(0, |open| self.target_bytes(&open.table));
        let Some(open) = &mut self.open else { return Ok(()) };
        // A worker with nothing to write must still learn of a resync, and the leader of the others' files.
        if self.remote.share.is_some() && open.seen_at.elapsed() > IDLE_INTERVAL {
            open.reload(&self.remote)?;
        }
        let is_ours = self.remote.epoch.as_ref().is_some_and(|epoch| open.position.is_claimed_by(epoch))
            && self.remote.share.as_ref().is_none_or(|share| share.leads);
        let is_settled = open.changes.is_empty() && !open.evolution.is_pending() && !open.position.progress.resync;
        match &mut self.maintainer {
            Some(maintainer) if is_ours && is_settled => maintainer.run(&self.remote, open, target_bytes, to_the_end),
            _ => Ok(()),
        }
    }

    fn take_counts(&mut self) -> Vec<(Count, u64)> {
        let Some(open) = &mut self.open else { return Vec::new() };
        if open.stray_keys > 0 && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "{}: two workers have written one primary key, {KEY_BY_PRIMARY_KEY}",
                self.remote.target.name
            );
        }
        vec![
            (Count::Conflicts, std::mem::take(&mut open.conflicts)),
            (Count::StrayKeys, std::mem::take(&mut open.stray_keys)),
        ]
    }
}

impl Repairable for IcebergSink {
    fn revisit(&mut self, searches: Option<&[Search<'_>]>, mend: Mend<'_>) -> Result<()> {
        self.finder.revisit(opened(&mut self.open)?, &self.columns, searches, mend)
    }

    fn lacks(&mut self, rows: &RecordBatch) -> Result<BooleanArray> {
        let Open { changes, ledger, .. } = opened(&mut self.open)?;
        changes.lacks(ledger, rows.columns())
    }
}
