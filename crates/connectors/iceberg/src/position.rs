//! Where a table keeps its position. These names are part of the stored format.
//!
//! Each of our snapshots has it in its summary, so a rollback takes the position back with the rows. Table
//! properties repeat the newest, so that it outlives the expiry of those snapshots and can advance without one.
//! What it says of columns is long and seldom changes, so a summary has only a digest, which names a property.

use iceberg::TableUpdate;
use iceberg::spec::{Snapshot, TableMetadata};
use serde::Deserialize;
use tenon_core::{Error, Position, RESYNC, Result, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::catalog::ancestors_of;
use crate::file_log;
use crate::properties::{Lookup, Properties};

const POSITION: &str = "tenon.position";
const SNAPSHOT_ID: &str = "tenon.position.snapshot-id";
const SEQUENCE_NUMBER: &str = "tenon.position.sequence-number";
const COLUMNS_DIGEST: &str = "tenon.position.columns";
/// Followed by the digest.
const COLUMNS: &str = "tenon.columns.";
const COLUMNS_VERSION: u32 = 1;
const COLUMNS_MEMBERS: [&str; 3] = ["schema", "columns", "contents"];

pub struct Encoded {
    whole: String,
    /// The members that are not about columns.
    lean: String,
    /// The others, after their digest.
    columns: Option<(String, String)>,
    file_log: Option<(String, String)>,
}

/// Those of an object's members that `keeps` takes by name, as they are written.
fn members_of(object: &str, keeps: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let mut kept = Vec::new();
    for member in json::members(object.trim().as_bytes()) {
        let [name, value] = member.map(|member| [member.name, member.value].map(String::from_utf8_lossy))?;
        kept.extend(keeps(name.trim_matches('"')).then(|| format!("{name}:{value}")));
    }
    Ok(kept)
}

impl Encoded {
    pub fn new(position: &Position, base: &TableMetadata) -> Result<Self> {
        let (whole, file_log) = file_log::take_out(position.encode()?, base.properties())?;
        Ok(Self { file_log, ..Self::from_json(whole)? })
    }

    fn from_json(whole: String) -> Result<Self> {
        let lean = format!("{{{}}}", members_of(&whole, |name| !COLUMNS_MEMBERS.contains(&name))?.join(","));
        let members = members_of(&whole, |name| COLUMNS_MEMBERS.contains(&name))?;
        let columns = (!members.is_empty()).then(|| {
            let columns = format!("{{\"version\":{COLUMNS_VERSION},{}}}", members.join(","));
            (format!("{:016x}", xxh3_64(columns.as_bytes())), columns)
        });
        Ok(Self { whole, lean, columns, file_log: None })
    }

    pub fn summary(&self) -> Properties {
        let digest = self.columns.as_ref().map(|(digest, _)| (COLUMNS_DIGEST.to_owned(), digest.clone()));
        digest.into_iter().chain([(POSITION.to_owned(), self.lean.clone())]).collect()
    }

    /// Stores it in the properties, tied to the snapshot whose rows it accounts for.
    pub fn update(self, snapshot: &Snapshot) -> TableUpdate {
        let mut updates = Properties::from([
            (POSITION.to_owned(), self.whole),
            (SNAPSHOT_ID.to_owned(), snapshot.snapshot_id().to_string()),
            (SEQUENCE_NUMBER.to_owned(), snapshot.sequence_number().to_string()),
        ]);
        let named = self.columns.filter(|(digest, _)| digest_of(snapshot) == Some(digest));
        updates.extend(named.map(|(digest, columns)| (format!("{COLUMNS}{digest}"), columns)));
        updates.extend(self.file_log);
        TableUpdate::SetProperties { updates }
    }
}

/// Puts another in the place of the one that `read` gives, with no new snapshot.
pub fn replacement(position: &Position, metadata: &TableMetadata) -> Result<TableUpdate> {
    let encoded = Encoded::new(position, metadata)?;
    Ok(match ancestors_of(metadata, metadata.current_snapshot_id()).find(|snapshot| is_ours(snapshot)) {
        Some(ours) => encoded.update(ours),
        None => {
            let updates = [(POSITION.to_owned(), encoded.whole)].into_iter().chain(encoded.file_log).collect();
            TableUpdate::SetProperties { updates }
        }
    })
}

/// Of the one in the properties, if there is one. Snapshots cannot be changed, and keep theirs until they expire.
pub fn removal(metadata: &TableMetadata) -> Option<TableUpdate> {
    let removals = [POSITION, SNAPSHOT_ID, SEQUENCE_NUMBER].map(str::to_owned).into();
    metadata.properties().contains_key(POSITION).then_some(TableUpdate::RemoveProperties { removals })
}

pub fn is_ours(snapshot: &Snapshot) -> bool {
    snapshot.summary().additional_properties.contains_key(POSITION)
}

fn digest_of(snapshot: &Snapshot) -> Option<&str> {
    snapshot.summary().additional_properties.text(COLUMNS_DIGEST)
}

/// The properties of columns that none of the snapshots that `stay` has need of.
pub fn unneeded_properties(metadata: &TableMetadata, stays: impl Fn(&Snapshot) -> bool) -> Vec<String> {
    let is_needed =
        |digest| metadata.snapshots().any(|snapshot| digest_of(snapshot) == Some(digest) && stays(snapshot));
    let names = metadata.properties().keys();
    names.filter(|name| name.strip_prefix(COLUMNS).is_some_and(|digest| !is_needed(digest))).cloned().collect()
}

/// The last that was stored, whatever has been rolled back since.
pub fn newest(metadata: &TableMetadata) -> Result<Option<Position>> {
    metadata.properties().get(POSITION).map_or_else(|| read(metadata), |encoded| decode(encoded, metadata).map(Some))
}

fn decode(position: &str, metadata: &TableMetadata) -> Result<Position> {
    Position::decode(&file_log::put_back(position, metadata.properties()))
}

/// `None` if Tenon has never written the table.
pub fn read(metadata: &TableMetadata) -> Result<Option<Position>> {
    let properties = metadata.properties();
    let ours = ancestors_of(metadata, metadata.current_snapshot_id()).find(|snapshot| is_ours(snapshot));
    let position = match (ours, properties.get(POSITION)) {
        (Some(ours), Some(whole)) if properties.number(SNAPSHOT_ID) == Some(ours.snapshot_id()) => {
            decode(whole, metadata)
        }
        (Some(ours), _) => decode(&joined(&ours.summary().additional_properties, properties)?, metadata),
        (None, None) => return Ok(None),
        (None, Some(whole)) if descends_from_newest(metadata) => decode(whole, metadata),
        (None, Some(_)) => Err(not_known()),
    };
    position.map(Some)
}

fn not_known() -> Error {
    Error::failed("it was rolled back to a snapshot whose position is not known")
        .with_help(format!("undo the rollback, or {RESYNC}"))
}

fn joined(summary: &Properties, properties: &Properties) -> Result<String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let lean = summary.text(POSITION).unwrap_or_default();
    let Some(digest) = summary.text(COLUMNS_DIGEST) else { return Ok(lean.to_owned()) };
    let name = format!("{COLUMNS}{digest}");
    let columns = properties.get(&name).ok_or_else(not_known)?;
    if !serde_json::from_str(columns).is_ok_and(|Versioned { version }| version == COLUMNS_VERSION) {
        return Err(Error::failed(format!("its property `{name}` is damaged, or of a later release"))
            .with_help(format!("upgrade Tenon, or {RESYNC}")));
    }
    let members = [members_of(lean, |_| true)?, members_of(columns, |name| name != "version")?].concat();
    Ok(format!("{{{}}}", members.join(",")))
}

/// Whether `main` goes back to the snapshot of the newest position, as far as what is left of the history shows.
fn descends_from_newest(metadata: &TableMetadata) -> bool {
    let oldest = ancestors_of(metadata, metadata.current_snapshot_id()).last();
    let number = |name| metadata.properties().number::<i64>(name);
    let (Some(oldest), Some(id), Some(sequence)) = (oldest, number(SNAPSHOT_ID), number(SEQUENCE_NUMBER)) else {
        return false;
    };
    match oldest.parent_snapshot_id() {
        Some(parent) => parent == id || oldest.sequence_number() > sequence.saturating_add(1),
        // pyiceberg forgets a parent when it expires it, and Nessie shows none. A replaced table would still have ours.
        None => oldest.sequence_number() > sequence && metadata.snapshot_by_id(id).is_none(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_of_format_1_are_read_and_written_to_the_letter() {
        let whole = r#"{"version":1,"pipeline":"p","log":{"b":1,"a":2},"schema":[{"name":"id","type":"int"}]}"#;
        let columns = r#"{"version":1,"schema":[{"name":"id","type":"int"}]}"#;
        let encoded = Encoded::from_json(whole.to_owned()).unwrap();
        let summary = encoded.summary();
        assert_eq!(summary["tenon.position"], r#"{"version":1,"pipeline":"p","log":{"b":1,"a":2}}"#);
        assert_eq!(encoded.columns.unwrap().1, columns);

        let name = format!("tenon.columns.{}", summary["tenon.position.columns"]);
        assert_eq!(joined(&summary, &[(name.clone(), columns.to_owned())].into()).unwrap(), whole);
        assert!(joined(&summary, &[(name, columns.replace(":1", ":2"))].into()).is_err());
    }
}
