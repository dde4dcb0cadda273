//! The target as its catalog has it: whether this writer may carry on with it, and what became of a commit.
//!
//! Every commit requires that `main` is still the snapshot that this writer last saw. So a commit that is sent
//! twice lands once, the key index cannot go stale unnoticed, and a writer whose successor has committed anything
//! cannot commit again. When the requirement fails the table is read anew, and its position says which case it was.

use std::sync::Arc;
use std::time::{Duration, Instant};

use iceberg::spec::{FormatVersion, MAIN_BRANCH, TableMetadata};
use iceberg::{TableRequirement, TableUpdate};
use tenon_core::{Backoff, Epoch, Error, ErrorKind, Position, Result, Share, TargetPlan};

use crate::catalog::{Catalog, Committed, Table};
use crate::contents::Contents;
use crate::position;
use crate::write_settings::WriteSettings;

const RETRIES_OF_A_COMMIT: u32 = 4;
/// A longer outage is left to the engine, which shows it in the status.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Remote {
    pub catalog: Arc<dyn Catalog>,
    pub target: TargetPlan,
    /// What this writer has claimed, or will claim with its first commit.
    pub epoch: Option<Epoch>,
    /// Tells this run from all others.
    pub writer: String,
    /// Set if it is one worker of a group.
    pub share: Option<Share>,
}

pub enum Outcome {
    Landed(TableMetadata),
    /// The table has moved on, so the commit cannot land any more. Unless `is_sure`, it may have been there and expired.
    Overtaken {
        now: TableMetadata,
        is_sure: bool,
    },
}

impl Remote {
    pub fn new(catalog: Arc<dyn Catalog>, target: TargetPlan) -> Self {
        Self { catalog, target, epoch: None, writer: Epoch::new_writer(), share: None }
    }

    /// Fails unless what this writer has read on from `before` can be committed on top of `now`.
    pub fn check_continues(&self, before: &Position, now: &Position) -> Result<()> {
        match &self.share {
            Some(_) if now.workers.get(&self.writer) != before.workers.get(&self.writer) => {
                Err(Error::transient("another worker has taken over one of this one's partitions"))
            }
            Some(share) if now.progress.agrees_on(&share.partitions, &before.progress) => Ok(()),
            None if now == before => Ok(()),
            _ => Err(Error::transient("its position was changed, by a rollback or by `tenon resync`")),
        }
    }

    /// The table, if it exists and is of a kind that Tenon writes.
    pub fn load(&self) -> Result<Option<Table>> {
        match (self.catalog.load(&self.target.name)?, &self.epoch, self.target.create) {
            (None, Some(_), _) => Err(Error::failed("it was dropped during the run")
                .with_help("start again, which recreates it from a new snapshot")),
            (None, None, false) => {
                Err(Error::failed("there is no such table").with_help("create it, or remove createIfNotExists: false"))
            }
            (Some(table), ..) if table.metadata.format_version() == FormatVersion::V1 => {
                Err(Error::failed("it has format 1, which has no deletes")
                    .with_help("upgrade it, or choose another target"))
            }
            (Some(table), ..) => WriteSettings::of(&table.metadata).map(drop).map(|()| Some(table)),
            (None, ..) => Ok(None),
        }
    }

    pub fn own_position(&self, table: &Table, stored: Option<Position>) -> Result<Position> {
        let list = table.metadata.current_snapshot().map(|current| current.manifest_list());
        match stored {
            Some(position) => Ok(position),
            None if Contents::default().moved_to(&table.storage, list)?.manifests.is_empty() => {
                Ok(Position::new(self.target.contract.clone()))
            }
            None => Err(Error::failed("it holds rows that Tenon did not write").with_help("choose another target")),
        }
    }

    /// Fails unless this writer may carry on with the table.
    pub fn position(&self, table: &Table) -> Result<Position> {
        let position =
            self.own_position(table, position::read(&table.metadata)?)?.continued_under(&self.target.contract)?;
        self.epoch.as_ref().map_or(Ok(()), |ours| position.check_not_replaced(ours)).map(|()| position)
    }

    /// Sends the same commit until it is known to have landed, or never to be able to.
    pub fn publish(&self, base: &TableMetadata, updates: &[TableUpdate]) -> Result<Outcome> {
        let ours = updates.iter().find_map(|update| match update {
            TableUpdate::AddSnapshot { snapshot } => Some(snapshot.snapshot_id()),
            _ => None,
        });
        let mut backoff = Backoff::default();
        let mut is_sure = true;
        let began = Instant::now();
        loop {
            let error = match self.catalog.commit(&self.target.name, &requirements(base, updates), updates) {
                Ok(Committed::Landed(metadata)) => return Ok(Outcome::Landed(*metadata)),
                Ok(Committed::Conflict(reason)) => {
                    Error::transient(reason).within("the catalog kept finding a conflict")
                }
                Err(error) => {
                    if is_sure && error.kind() == ErrorKind::Transient {
                        let name = &self.target.name;
                        tracing::warn!(target = name, "{name}: {error}; trying the commit again");
                    }
                    is_sure = false;
                    error
                }
            };
            match self.load().map(|table| table.map(|table| Arc::unwrap_or_clone(table.metadata))) {
                Ok(Some(now)) if ours.is_some_and(|ours| now.snapshot_by_id(ours).is_some()) => {
                    return Ok(Outcome::Landed(now));
                }
                Ok(Some(now)) if now.uuid() != base.uuid() => return Err(recreated()),
                Ok(Some(now)) if state(&now) != state(base) => return Ok(Outcome::Overtaken { now, is_sure }),
                Err(error) if error.kind() != ErrorKind::Transient || began.elapsed() > PATIENCE => return Err(error),
                _ if error.kind() != ErrorKind::Transient || backoff.attempts() == RETRIES_OF_A_COMMIT => {
                    return Err(error);
                }
                _ => std::thread::sleep(backoff.next_wait()),
            }
        }
    }
}

pub fn recreated() -> Error {
    Error::failed("it was dropped and created again during the run").with_help("start again")
}

/// What decides how a file is written.
pub fn shape(metadata: &TableMetadata) -> (FormatVersion, [i32; 4]) {
    let ids = [
        metadata.current_schema_id(),
        metadata.last_column_id(),
        metadata.default_partition_spec_id(),
        metadata.last_partition_id(),
    ];
    (metadata.format_version(), ids)
}

/// What a commit relies on.
fn state(metadata: &TableMetadata) -> impl PartialEq + use<> {
    (metadata.last_sequence_number(), metadata.current_snapshot_id(), shape(metadata))
}

pub fn requirements(base: &TableMetadata, updates: &[TableUpdate]) -> Vec<TableRequirement> {
    let mut requirements = vec![
        TableRequirement::UuidMatch { uuid: base.uuid() },
        TableRequirement::RefSnapshotIdMatch { r#ref: MAIN_BRANCH.to_owned(), snapshot_id: base.current_snapshot_id() },
    ];
    if updates.iter().any(|update| matches!(update, TableUpdate::AddSnapshot { .. })) {
        requirements.extend([
            TableRequirement::CurrentSchemaIdMatch { current_schema_id: base.current_schema_id() },
            TableRequirement::LastAssignedFieldIdMatch { last_assigned_field_id: base.last_column_id() },
            TableRequirement::DefaultSpecIdMatch { default_spec_id: base.default_partition_spec_id() },
            TableRequirement::LastAssignedPartitionIdMatch { last_assigned_partition_id: base.last_partition_id() },
        ]);
    }
    for update in updates {
        if let TableUpdate::RemoveSnapshotRef { ref_name } = update {
            let snapshot_id = base.snapshot_for_ref(ref_name).map(|snapshot| snapshot.snapshot_id());
            requirements.push(TableRequirement::RefSnapshotIdMatch { r#ref: ref_name.clone(), snapshot_id });
        }
    }
    requirements
}
