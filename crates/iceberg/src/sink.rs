//! One target table.
//!
//! Every commit requires that `main` is still the snapshot that this writer last saw. So a commit that is sent
//! twice lands once, the key index cannot go stale unnoticed, and a writer whose successor has committed anything
//! cannot commit again. When the requirement fails the table is read anew, and its epoch says which case it was.

use std::sync::Arc;

use arrow_schema::SchemaRef;
use iceberg::spec::{FormatVersion, MAIN_BRANCH, Schema, SnapshotReference, SnapshotRetention};
use iceberg::{TableRequirement, TableUpdate};
use tenon_core::settings::WriteMode;
use tenon_core::{Backoff, Batch, Data, Epoch, Error, ErrorKind, Position, Progress, Result, Shape, Sink, Target};

use crate::catalog::{Catalog, Table};
use crate::changes::{Changes, Delta};
use crate::schema::{self, Columns};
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
}

impl IcebergSink {
    pub fn new(catalog: Arc<dyn Catalog>, target: Target) -> Result<Self> {
        let Shape::Rows(columns) = target.shape.clone() else {
            return Err(Error::failed("an Iceberg table needs typed columns"));
        };
        let new_schema = schema::for_new_table(&columns, &target.contract.primary_key)?;
        Ok(Self { catalog, target, columns, new_schema, writer: Epoch::new_writer(), epoch: None, open: None })
    }

    /// The table and its position, if it exists and this writer may carry on with it.
    fn inspect(&self) -> Result<Option<(Table, Position)>> {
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
        let position = match position::read(&table.metadata)? {
            Some(position) => position,
            None if snapshot::manifests(&table)?.is_empty() => Position::new(self.target.contract.clone()),
            None => return Err(Error::failed("it holds rows that Tenon did not write").with_help(help)),
        };
        self.target.contract.check_continues(&position.contract)?;
        self.epoch.as_ref().map_or(Ok(()), |ours| position.check_not_replaced(ours))?;
        Ok(Some((table, position)))
    }

    /// Creates or evolves the table, and claims it if the source is endless. `None` if it lost a race.
    fn take_over(&mut self) -> Result<Option<(Table, Position)>> {
        let Some((mut table, mut position)) = self.inspect()? else {
            return self.catalog.create(&self.target.name, &self.new_schema).map(|()| None);
        };
        if let Some(schema) = schema::evolve(&table.metadata, &self.columns)? {
            let requirements = [
                TableRequirement::UuidMatch { uuid: table.metadata.uuid() },
                TableRequirement::CurrentSchemaIdMatch { current_schema_id: table.metadata.current_schema_id() },
                TableRequirement::LastAssignedFieldIdMatch { last_assigned_field_id: table.metadata.last_column_id() },
            ];
            let updates = [TableUpdate::AddSchema { schema }, TableUpdate::SetCurrentSchema { schema_id: -1 }];
            return self.catalog.commit(&self.target.name, &requirements, &updates).map(|_| None);
        }
        let epoch = self.epoch.clone().unwrap_or_else(|| position.epoch_for(&self.writer));
        // A finite source claims with its first commit, so that a rerun with nothing new changes nothing.
        if self.target.endless && position.claim(&epoch) {
            let updates = snapshot_updates(&table, &Delta::default(), &position)?;
            match self.catalog.commit(&self.target.name, &requirements(&table), &updates)? {
                Some(metadata) => table.metadata = metadata,
                None => return Ok(None),
            }
        }
        self.epoch = Some(epoch);
        Ok(Some((table, position)))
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
            let error = match self.catalog.commit(&self.target.name, &requirements(table), updates) {
                Ok(Some(metadata)) => return adopt(table, metadata, ours),
                Ok(None) => Error::transient("another engine has committed to it"),
                Err(error) if error.kind() == ErrorKind::Transient => error,
                Err(error) => return Err(error),
            };
            match self.inspect() {
                Ok(Some((now, _))) if ours.is_some_and(|ours| now.metadata.snapshot_by_id(ours).is_some()) => {
                    return adopt(table, now.metadata, ours);
                }
                Ok(Some((now, _))) if now.metadata.last_sequence_number() != table.metadata.last_sequence_number() => {
                    return Err(error);
                }
                Ok(Some((now, _))) if now.metadata.current_snapshot_id() != table.metadata.current_snapshot_id() => {
                    return Err(error);
                }
                Err(error) if error.kind() != ErrorKind::Transient => return Err(error),
                _ if backoff.attempts() == RETRIES_OF_A_COMMIT => return Err(error),
                _ => std::thread::sleep(backoff.next_wait()),
            }
        }
    }
}

/// Takes up the metadata that followed a commit, unless someone has already moved `main` past it.
fn adopt(table: &mut Table, metadata: iceberg::spec::TableMetadata, ours: Option<i64>) -> Result<()> {
    if metadata.current_snapshot_id() != ours.or(table.metadata.current_snapshot_id()) {
        return Err(Error::transient("another engine has committed to it"));
    }
    table.metadata = metadata;
    Ok(())
}

fn requirements(table: &Table) -> [TableRequirement; 2] {
    [
        TableRequirement::UuidMatch { uuid: table.metadata.uuid() },
        TableRequirement::RefSnapshotIdMatch {
            r#ref: MAIN_BRANCH.to_owned(),
            snapshot_id: table.metadata.current_snapshot_id(),
        },
    ]
}

fn snapshot_updates(table: &Table, delta: &Delta, position: &Position) -> Result<Vec<TableUpdate>> {
    let encoded = position.encode()?;
    let snapshot = snapshot::write(table, delta, (position::POSITION.to_owned(), encoded.clone()))?;
    let reference = SnapshotReference::new(snapshot.snapshot_id(), SnapshotRetention::branch(None, None, None));
    let properties = position::update(encoded, &snapshot);
    Ok(vec![
        TableUpdate::AddSnapshot { snapshot },
        TableUpdate::SetSnapshotRef { ref_name: MAIN_BRANCH.to_owned(), reference },
        properties,
    ])
}

impl Sink for IcebergSink {
    fn check(&mut self) -> Result<Option<Progress>> {
        self.inspect()?
            .map(|(table, position)| schema::evolve(&table.metadata, &self.columns).map(|_| position.progress))
            .transpose()
    }

    fn recover(&mut self) -> Result<Option<Progress>> {
        self.open = None;
        let taken = (0..CLAIM_ATTEMPTS).find_map(|_| self.take_over().transpose());
        let (table, position) =
            taken.unwrap_or_else(|| Err(Error::transient("other writers kept committing to it")))?;
        let columns =
            Columns::named(table.metadata.current_schema(), self.columns.fields().iter().map(|field| field.name()))?;
        let key = self
            .target
            .contract
            .primary_key
            .iter()
            .map(|name| self.columns.index_of(name))
            .collect::<Result<_, _>>()?;
        let (changes, progress) = (Changes::new(&table, columns, key)?, position.progress.clone());
        self.open = Some(Open { table, position, changes });
        Ok(Some(progress))
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let Data::Rows(rows) = &batch.data else { return Err(Error::failed("a source of rows sent documents")) };
        let Open { table, changes, .. } = self.opened()?;
        changes.write(table, rows.columns(), &batch.ops)
    }

    fn truncate(&mut self) -> Result<()> {
        if self.target.contract.write_mode == WriteMode::Upsert {
            let Open { table, changes, .. } = self.opened()?;
            changes.truncate(table);
        }
        Ok(())
    }

    fn commit(&mut self, progress: &Progress) -> Result<bool> {
        self.opened()?;
        // Put back only on success, since a failed commit leaves the index ahead of the table.
        let (Some(mut open), Some(epoch)) = (self.open.take(), &self.epoch) else { return Ok(false) };
        let delta = open.changes.take(&open.table)?;
        if !delta.is_empty() || open.position.progress != *progress {
            let was_claimed = !open.position.claim(epoch);
            open.position.progress = progress.clone();
            let is_ours = |snapshot: &&iceberg::spec::SnapshotRef| {
                snapshot.summary().additional_properties.contains_key(position::POSITION)
            };
            let updates = match open.table.metadata.current_snapshot().filter(is_ours) {
                Some(last) if delta.is_empty() && was_claimed => vec![position::update(open.position.encode()?, last)],
                _ => snapshot_updates(&open.table, &delta, &open.position)?,
            };
            self.publish(&mut open.table, &updates)?;
        }
        self.open = Some(open);
        Ok(true)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.changes.discard(&self.table);
    }
}
