//! Where a table keeps its position. These names are part of the stored format.
//!
//! Each of our snapshots has it in its summary, so a rollback takes the position back with the rows. Table
//! properties repeat the newest, so that it outlives the expiry of those snapshots and can advance without one.

use iceberg::TableUpdate;
use iceberg::spec::{Snapshot, TableMetadata};
use tenon_core::{Error, Position, RESYNC, Result};

use crate::catalog::ancestors_of;

pub const POSITION: &str = "tenon.position";
const SNAPSHOT_ID: &str = "tenon.position.snapshot-id";
const SEQUENCE_NUMBER: &str = "tenon.position.sequence-number";

/// Stores a position in the properties, tied to the snapshot whose rows it accounts for.
pub fn update(encoded: String, snapshot: &Snapshot) -> TableUpdate {
    let properties = [
        (POSITION, encoded),
        (SNAPSHOT_ID, snapshot.snapshot_id().to_string()),
        (SEQUENCE_NUMBER, snapshot.sequence_number().to_string()),
    ];
    TableUpdate::SetProperties { updates: properties.map(|(name, value)| (name.to_owned(), value)).into() }
}

pub fn is_ours(snapshot: &Snapshot) -> bool {
    snapshot.summary().additional_properties.contains_key(POSITION)
}

/// The last that was stored, whatever has been rolled back since.
pub fn newest(metadata: &TableMetadata) -> Result<Option<Position>> {
    metadata.properties().get(POSITION).map_or_else(|| read(metadata), |encoded| Position::decode(encoded).map(Some))
}

/// `None` if Tenon has never written the table.
pub fn read(metadata: &TableMetadata) -> Result<Option<Position>> {
    let number = |name| metadata.properties().get(name)?.parse::<i64>().ok();
    let property = metadata.properties().get(POSITION);
    let mut ours = ancestors_of(metadata, metadata.current_snapshot_id())
        .filter_map(|snapshot| Some((snapshot, snapshot.summary().additional_properties.get(POSITION)?)));
    let encoded = match (ours.next(), property) {
        (Some((snapshot, _)), Some(property)) if number(SNAPSHOT_ID) == Some(snapshot.snapshot_id()) => property,
        (Some((_, summary)), _) => summary,
        (None, None) => return Ok(None),
        (None, Some(property)) => {
            // As far as what is left of the history shows, it must go back to that snapshot.
            let oldest = ancestors_of(metadata, metadata.current_snapshot_id()).last();
            let follows = oldest.zip(number(SEQUENCE_NUMBER)).is_some_and(|(oldest, stored)| {
                oldest.parent_snapshot_id() == number(SNAPSHOT_ID)
                    || oldest.sequence_number() > stored.saturating_add(1)
            });
            if !follows {
                return Err(Error::failed("it was rolled back to a snapshot whose position is not known")
                    .with_help(format!("undo the rollback, or {RESYNC}")));
            }
            property
        }
    };
    Position::decode(encoded).map(Some)
}
