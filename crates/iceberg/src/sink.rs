//! One target table.
//!
//! Every commit requires that `main` is still the snapshot that this writer last saw. So a commit that is sent
//! twice lands once, the key index cannot go stale unnoticed, and a writer whose successor has committed anything
//! cannot commit again. When the requirement fails the table is read anew, and its epoch says which case it was.

use std::sync::Arc;

use arrow_schema::SchemaRef;
use iceberg::spec::{FormatVersion, MAIN_BRANCH, Schema, SnapshotReference, SnapshotRetention, TableMetadata};
use iceberg::{TableRequirement, TableUpdate};
use tenon_core::settings::WriteMode;
use tenon_core::{
    Backoff, Batch, Data, Epoch, Error, ErrorKind, Position, Progress, Reshape, Result, Shape, Sink, Target,
};

use crate::catalog::{Catalog, Table};
use crate::changes::{Changes, Delta};
use crate::evolution::{self, Evolution};
use crate::schema::Columns;
use crate::{position, snapshot};

const RETRIES_OF_A_COMMIT: u32 = 4;
/// A predecessor that is still committing may win several races.
const CLAIM_ATTEMPTS: u32 = 20;

pub struct IcebergSink {
    catalog: Arc<dyn Catalog>,
    target: Target,
    columns: SchemaRef,
    new_schema: Schema,
    writer: String,
    /// What this writer has claimed, or will claim with its first commit.
    epoch: Option<Epoch>,
    open: Option<Open>,
}

struct Open {
    table: Table,
    position: Position,
    changes: Changes,
    evolution: Evolution,
    /// Whether `evolution` and `changes` have been fitted to the pipeline's columns.
    is_fitted: bool,
    /// Set while a copy replaces the rows, to the last progress that was held back.
    replacing: Option<Progress>,
}

impl IcebergSink {
    pub fn new(catalog: Arc<dyn Catalog>, target: Target) -> Result<Self> {
        let Shape::Rows(columns) = target.shape.clone() else {
            return Err(Error::failed("an Iceberg table needs typed columns"));
        };
        let new_schema = evolution::for_new_table(&columns, &target.contract.primary_key)?;
        Ok(Self { catalog, target, columns, new_schema, writer: Epoch::new_writer(), epoch: None, open: None })
    }

    /// The table, if it exists and is of a kind that Tenon writes.
    fn load(&self) -> Result<Option<Table>> {
        let Some(table) = self.catalog.load(&self.target.name)? else {
            return match (&self.epoch, self.target.create) {
                (Some(_), _) => {
                    Err(Error::failed("it was dropped during the run")
                        .with_help("start again to have it copied afresh"))
                }
                (None, false) => {
                    Err(Error::failed("there is no such table")
                        .with_help("create it, or remove createIfNotExists: false"))
                }
                (None, true) => Ok(None),
            };
        };
        let help = "choose another target";
        if table.metadata.format_version() != FormatVersion::V2 {
            return Err(Error::failed(format!(
                "it has format {}, and Tenon writes v2",
                table.metadata.format_version()
            ))
            .with_help(help));
        }
        if table.metadata.partition_specs_iter().any(|partitioning| !partitioning.fields().is_empty()) {
            return Err(Error::failed("it is partitioned, which this release does not support").with_help(help));
        }
        Ok(Some(table))
    }

    fn own_position(&self, table: &Table, stored: Option<Position>) -> Result<Position> {
        match stored {
            Some(position) => Ok(position),
            None if snapshot::manifests(table)?.is_empty() => Ok(Position::new(self.target.contract.clone())),
            None => Err(Error::failed("it holds rows that Tenon did not write").with_help("choose another target")),
        }
    }

    /// The table and its position, if it exists and this writer may carry on with it.
    fn inspect(&self) -> Result<Option<(Table, Position)>> {
        let Some(table) = self.load()? else { return Ok(None) };
        let position = self.own_position(&table, position::read(&table.metadata)?)?;
        let position = position.continued_under(&self.target.contract)?;
        self.epoch.as_ref().map_or(Ok(()), |ours| position.check_not_replaced(ours))?;
        Ok(Some((table, position)))
    }

    /// Commits a snapshot with nothing but a position. `None` if it lost a race.
    fn store(&self, table: &Table, position: &Position) -> Result<Option<TableMetadata>> {
        let updates = snapshot_updates(table, &Evolution::of(&table.metadata), &Delta::default(), position)?;
        self.catalog.commit(&self.target.name, &requirements(table, &updates), &updates)
    }

    /// Creates the table, and claims it if the source is endless. `None` if it lost a race.
    fn take_over(&mut self) -> Result<Option<(Table, Position)>> {
        let Some((mut table, mut position)) = self.inspect()? else {
            return self.catalog.create(&self.target.name, &self.new_schema).map(|()| None);
        };
        let epoch = self.epoch.clone().unwrap_or_else(|| position.epoch_for(&self.writer));
        // A finite source claims with its first commit, so that a rerun with nothing new changes nothing.
        if self.target.endless && position.claim(&epoch) {
            let Some(metadata) = self.store(&table, &position)? else { return Ok(None) };
            table.metadata = metadata;
        }
        self.epoch = Some(epoch);
        Ok(Some((table, position)))
    }

    /// Brings the schema, which the next commit stores, to the columns that follow.
    fn fit(&mut self, change: &Reshape) -> Result<()> {
        let (key, mode) = (self.target.contract.primary_key.clone(), self.target.contract.write_mode);
        self.columns = change.schema.clone();
        let open = self.opened()?;
        match open.replacing {
            Some(_) if !open.is_fitted => open.evolution.start_afresh(&change.schema, &key)?,
            _ => open.evolution.follow(change, mode)?,
        }
        let columns = Columns::named(open.evolution.schema(), change.schema.fields().iter().map(|field| field.name()))?;
        let key = key.iter().map(|name| change.schema.index_of(name)).collect::<Result<_, _>>()?;
        open.is_fitted = true;
        open.changes.set_columns(&open.table, columns, key)
    }

    /// Not done on recovery, since a database first says which columns it had at the position.
    fn fitted(&mut self) -> Result<&mut Open> {
        if !self.opened()?.is_fitted {
            self.fit(&Reshape::to(self.columns.clone()))?;
        }
        self.opened()
    }

    fn commit_now(&mut self, progress: &Progress) -> Result<()> {
        self.fitted()?;
        // Put back only on success, since a failed commit leaves the index ahead of the table.
        let (Some(mut open), Some(epoch)) = (self.open.take(), &self.epoch) else { return Ok(()) };
        let delta = open.changes.take(&open.table)?;
        let has_changes = !delta.is_empty() || open.evolution.is_pending();
        if has_changes || open.position.progress != *progress {
            let was_claimed = !open.position.claim(epoch);
            open.position.progress = progress.clone();
            let is_ours = |snapshot: &&iceberg::spec::SnapshotRef| {
                snapshot.summary().additional_properties.contains_key(position::POSITION)
            };
            let updates = match open.table.metadata.current_snapshot().filter(is_ours) {
                Some(last) if !has_changes && was_claimed => vec![position::update(open.position.encode()?, last)],
                _ => snapshot_updates(&open.table, &open.evolution, &delta, &open.position)?,
            };
            self.publish(&mut open.table, &updates)?;
        }
        (open.evolution, open.replacing) = (Evolution::of(&open.table.metadata), None);
        self.open = Some(open);
        Ok(())
    }

    /// With storage credentials that have time left.
    fn opened(&mut self) -> Result<&mut Open> {
        let open = self.open.as_mut().ok_or_else(|| Error::failed("it is written before it is recovered"))?;
        if open.table.storage.needs_renewal()
            && let Some(fresh) = self.catalog.load(&self.target.name)?
        {
            open.table.storage = fresh.storage;
        }
        Ok(open)
    }

    /// Sends the same commit until it is known to have landed, or never to be able to.
    fn publish(&self, table: &mut Table, updates: &[TableUpdate]) -> Result<()> {
        let ours = updates.iter().find_map(|update| match update {
            TableUpdate::AddSnapshot { snapshot } => Some(snapshot.snapshot_id()),
            _ => None,
        });
        let mut backoff = Backoff::default();
        loop {
            let error = match self.catalog.commit(&self.target.name, &requirements(table, updates), updates) {
                Ok(Some(metadata)) => return adopt(table, metadata, ours),
                Ok(None) => Error::transient("another engine has committed to it"),
                Err(error) if error.kind() == ErrorKind::Transient => error,
                Err(error) => return Err(error),
            };
            match self.inspect() {
                Ok(Some((now, _))) if ours.is_some_and(|ours| now.metadata.snapshot_by_id(ours).is_some()) => {
                    return adopt(table, now.metadata, ours);
                }
                Ok(Some((now, _))) if state(&now.metadata) != state(&table.metadata) => return Err(error),
                Err(error) if error.kind() != ErrorKind::Transient => return Err(error),
                _ if backoff.attempts() == RETRIES_OF_A_COMMIT => return Err(error),
                _ => std::thread::sleep(backoff.next_wait()),
            }
        }
    }
}

/// What a commit relies on.
fn state(metadata: &TableMetadata) -> (i64, Option<i64>, i32) {
    (metadata.last_sequence_number(), metadata.current_snapshot_id(), metadata.current_schema_id())
}

/// Takes up the metadata that followed a commit, unless someone has already moved `main` past it.
fn adopt(table: &mut Table, metadata: TableMetadata, ours: Option<i64>) -> Result<()> {
    if metadata.current_snapshot_id() != ours.or(table.metadata.current_snapshot_id()) {
        return Err(Error::transient("another engine has committed to it"));
    }
    table.metadata = metadata;
    Ok(())
}

fn requirements(table: &Table, updates: &[TableUpdate]) -> Vec<TableRequirement> {
    let metadata = &table.metadata;
    let mut requirements = vec![
        TableRequirement::UuidMatch { uuid: metadata.uuid() },
        TableRequirement::RefSnapshotIdMatch {
            r#ref: MAIN_BRANCH.to_owned(),
            snapshot_id: metadata.current_snapshot_id(),
        },
    ];
    if updates.iter().any(|update| matches!(update, TableUpdate::SetCurrentSchema { .. })) {
        requirements.extend([
            TableRequirement::CurrentSchemaIdMatch { current_schema_id: metadata.current_schema_id() },
            TableRequirement::LastAssignedFieldIdMatch { last_assigned_field_id: metadata.last_column_id() },
        ]);
    }
    requirements
}

fn snapshot_updates(
    table: &Table,
    evolution: &Evolution,
    delta: &Delta,
    position: &Position,
) -> Result<Vec<TableUpdate>> {
    let encoded = position.encode()?;
    let snapshot = snapshot::write(table, evolution.schema(), delta, (position::POSITION.to_owned(), encoded.clone()))?;
    let reference = SnapshotReference::new(snapshot.snapshot_id(), SnapshotRetention::branch(None, None, None));
    let properties = position::update(encoded, &snapshot);
    let mut updates = evolution.updates();
    updates.extend([
        TableUpdate::AddSnapshot { snapshot },
        TableUpdate::SetSnapshotRef { ref_name: MAIN_BRANCH.to_owned(), reference },
        properties,
    ]);
    Ok(updates)
}

fn until_won<T>(mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let won = (0..CLAIM_ATTEMPTS).find_map(|_| attempt().transpose());
    won.unwrap_or_else(|| Err(Error::transient("other writers kept committing to it")))
}

impl Sink for IcebergSink {
    fn check(&mut self) -> Result<()> {
        let Some((table, position)) = self.inspect()?.filter(|(_, position)| !position.progress.resync) else {
            return Ok(());
        };
        // The log may yet bring the table to the columns that a database has today.
        let unsettled = if position.progress.log.is_some() { self.target.changing_columns } else { 0 };
        let mut evolution = Evolution::of(&table.metadata);
        evolution.accept(&self.columns.fields()[unsettled..])?;
        evolution.check_required(&self.columns)
    }

    fn request_resync(&mut self) -> Result<bool> {
        until_won(|| {
            let Some(table) = self.load()? else { return Ok(Some(true)) };
            let position = self.own_position(&table, position::newest(&table.metadata)?)?;
            Ok(self.store(&table, &position.into_resync(&self.target.contract)?)?.map(|_| true))
        })
    }

    fn recover(&mut self) -> Result<Option<Progress>> {
        self.open = None;
        let (table, position) = until_won(|| self.take_over())?;
        let (key, progress, mut changes) =
            (&self.target.contract.primary_key, position.progress.clone(), Changes::new()?);
        if !key.is_empty() && !progress.resync && !snapshot::manifests(&table)?.is_empty() {
            changes.read_keys(&table, &Columns::named(table.metadata.current_schema(), key)?)?;
        }
        let evolution = Evolution::of(&table.metadata);
        self.open = Some(Open { table, position, changes, evolution, is_fitted: false, replacing: None });
        Ok(Some(progress))
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let Data::Rows(rows) = &batch.data else { return Err(Error::failed("a source of rows sent documents")) };
        let Open { table, changes, .. } = self.fitted()?;
        changes.write(table, rows.columns(), &batch.ops)
    }

    fn truncate(&mut self) -> Result<()> {
        if self.target.contract.write_mode == WriteMode::Upsert {
            let Open { table, changes, .. } = self.opened()?;
            changes.truncate(table);
        }
        Ok(())
    }

    fn reshape(&mut self, change: &Reshape) -> Result<()> {
        self.fit(change)
    }

    fn replace(&mut self) -> Result<()> {
        let open = self.opened()?;
        open.changes.truncate(&open.table);
        (open.is_fitted, open.replacing) = (false, Some(Progress::default()));
        Ok(())
    }

    fn commit(&mut self, progress: &Progress) -> Result<bool> {
        let has_more = progress.copy.is_some() || !self.target.endless;
        match &mut self.opened()?.replacing {
            Some(held_back) if has_more => {
                *held_back = progress.clone();
                Ok(false)
            }
            _ => self.commit_now(progress).map(|()| true),
        }
    }

    fn complete(&mut self) -> Result<bool> {
        let held_back = self.opened()?.replacing.clone();
        held_back.map_or(Ok(false), |progress| self.commit_now(&progress).map(|()| true))
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.changes.discard(&self.table);
    }
}
