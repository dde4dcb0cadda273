//! A followed table's mirror: a compacted topic of one partition. This is a stored format.
//!
//! A message's key is the row's primary key and its value the row, each as a JSON object. A tombstone deletes a row,
//! and the key `{}` deletes all before it.

use tenon_core::{Error, Result};

use crate::admin::Admin;
use crate::creation::create_state;
use crate::producer::Record;

const PREFIX: &str = "__tenon_mirror.";
pub const ALL_ROWS: &[u8] = b"{}";

/// `table_id` begins with the pipeline's name.
pub fn name(table_id: &str, step: &str) -> String {
    format!("{PREFIX}{table_id}.{step}")
}

pub fn is_one(topic: &str) -> bool {
    topic.starts_with(PREFIX)
}

fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

pub fn serves(topic: &str, table_id: &str) -> bool {
    topic.starts_with(&name(&plain(table_id), ""))
}

/// `None` unless it is a mirror of the pipeline `from`.
pub fn renamed(topic: &str, from: &str, to: &str) -> Option<String> {
    let [from, to] = [from, to].map(plain);
    Some(format!("{PREFIX}{to}{}", topic.strip_prefix(PREFIX)?.strip_prefix(&from)?))
}

pub fn create_topic(admin: &Admin, topic: &str) -> Result<()> {
    create_state(admin, topic)?;
    if admin.topic(topic)?.is_some_and(|topic| topic.partitions != 1) {
        return Err(Error::failed("a mirror must have one partition").with_help("delete the topic"));
    }
    Ok(())
}

pub fn truncation(topic: &str) -> Record<'_> {
    Record { topic, key: Some(ALL_ROWS), value: Some(ALL_ROWS), ..Default::default() }
}
