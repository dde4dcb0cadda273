//! Deletes a table's old metadata files by their age.
//!
//! A catalog would do it by their number, and at a stream's pace that takes a file from under a reader within minutes.
//! Each file logs those before it, so they are found with no listing and no note, and none of another table is touched.

use std::collections::HashSet;
use std::time::Duration;

use iceberg::spec::MetadataLog;
use serde::Deserialize;
use tenon_core::{Context, Error, Result, Stop, now_millis};

use super::deletion::delete;
use crate::catalog::{DELETES_OLD_METADATA, Table, metadata_file};
use crate::properties::{Lookup, Properties};

/// Tells Tenon's `false` for the catalog's deleting from a user's.
const IS_OUR_JOB: &str = "tenon.deletes-old-metadata";

/// Ten commits a second with a full history would otherwise fill a disk with 100 GB within the hour.
const MOST_BYTES: u64 = 4 << 30;
/// How many versions may come before that limit is looked at again.
pub const VERSIONS_BETWEEN_LOOKS: u32 = 500;

/// What a table with these properties lacks, unless its user has chosen.
pub fn properties_to_set(properties: &Properties) -> Properties {
    // Tables that an earlier release made have this pair.
    let is_former_default =
        properties.is_on(DELETES_OLD_METADATA) && properties.text("write.metadata.previous-versions-max") == Some("25");
    if properties.contains_key(IS_OUR_JOB) || (properties.contains_key(DELETES_OLD_METADATA) && !is_former_default) {
        return Properties::new();
    }
    [(DELETES_OLD_METADATA, "false"), (IS_OUR_JOB, "true")]
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .into()
}

pub fn is_our_job(table: &Table) -> bool {
    let properties = table.metadata.properties();
    properties.is_on(IS_OUR_JOB)
        && !properties.is_on(DELETES_OLD_METADATA)
        && table.storage.may_delete(table.metadata.location())
}

/// Those that have left the log, and were superseded `delay` ago. Returns how long it is until the next one is.
pub fn delete_old(table: &Table, delay: Duration, stop: &Stop) -> Result<Option<Duration>> {
    let cutoff = now_millis().saturating_sub_unsigned(delay.as_millis() as u64);
    let files = walk(table, stop)?;
    let kept = kept(&files, cutoff, MOST_BYTES);
    // Oldest first, so that a crash does not cut the way to any that are left.
    delete(table, files[kept..].iter().rev().map(|file| file.location.clone()), stop)?;
    Ok(files[..kept].last().map(|oldest| Duration::from_millis(oldest.superseded_at.abs_diff(cutoff))))
}

struct OldFile {
    location: String,
    superseded_at: i64,
    /// Those of a file of about its age.
    bytes: u64,
}

/// How many of the newest stay.
fn kept(files: &[OldFile], cutoff: i64, most_bytes: u64) -> usize {
    let mut bytes = 0;
    let stays = |file: &&OldFile| {
        bytes += file.bytes;
        file.superseded_at > cutoff && bytes <= most_bytes
    };
    files.iter().take_while(stays).count()
}

/// All before the table's log that may still be there, newest first.
fn walk(table: &Table, stop: &Stop) -> Result<Vec<OldFile>> {
    #[derive(Deserialize)]
    struct Part {
        #[serde(default, rename = "metadata-log")]
        log: Vec<MetadataLog>,
    }
    let mut found = Vec::<OldFile>::new();
    let mut seen = HashSet::new();
    let mut next = table.metadata.metadata_log().first().cloned();
    while let Some(mut later) =
        next.filter(|one| table.owns(&one.metadata_file) && seen.insert(one.metadata_file.clone()))
    {
        stop.check()?;
        let Some(stored) = table.storage.read_if_present(&later.metadata_file)? else { break };
        let bytes = stored.len() as u64;
        let json = metadata_file::unpacked(&later.metadata_file, stored)?;
        let Part { log } = serde_json::from_slice(&json).map_err(Error::failed).within(&later.metadata_file)?;
        next = log.first().cloned();
        for earlier in log.into_iter().rev() {
            found.push(OldFile { location: earlier.metadata_file.clone(), superseded_at: later.timestamp_ms, bytes });
            later = earlier;
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_stay_until_they_are_old_or_too_large_in_all() {
        let files = [30, 20, 10].map(|superseded_at| OldFile { location: String::new(), superseded_at, bytes: 5 });
        assert_eq!([kept(&files, 0, 15), kept(&files, 10, 15), kept(&files, 0, 9)], [3, 2, 1]);
    }
}
