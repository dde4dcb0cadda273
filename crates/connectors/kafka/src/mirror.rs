//! A followed table's mirror: a compacted topic of one partition. This is a stored format.
//!
//! A message's key is the row's primary key and its value the row, each as a JSON object. A tombstone deletes a row,
//! and the key `{}` deletes all before it.

use tenon_core::{Error, Result};

use crate::admin::Admin;
use crate::creation::create_state;
use crate::producer::Record;

pub const ALL_ROWS: &[u8] = b"{}";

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
