//! A followed table's mirror: a compacted topic of one partition. This is a stored format.
//!
//! A message's key is the row's primary key and its value the row, each as a JSON object. A tombstone deletes a row,
//! and the key `{}` deletes all before it.

use rdkafka::Message;
use tenon_codec::{RecordDecoder, Selection};
use tenon_core::settings::Column;
use tenon_core::{Context, Error, Event, Name, Result, Shape, Stop, TargetPlan};

use crate::admin::Admin;
use crate::positions::{COMPACTED, read_to_end};
use crate::producer::Record;

const ALL_ROWS: &[u8] = b"{}";

pub fn create_topic(admin: &Admin, topic: &str) -> Result<()> {
    admin.ensure_topic(topic, 1, &COMPACTED)?;
    if admin.topic(topic)?.is_some_and(|topic| topic.partitions != 1) {
        return Err(Error::failed("a mirror must have one partition").with_help("delete the topic"));
    }
    Ok(())
}

pub fn truncation(topic: &str) -> Record<'_> {
    Record { topic, key: Some(ALL_ROWS), value: Some(ALL_ROWS), ..Default::default() }
}

/// A column that a message lacks is null.
pub fn replay(
    admin: &Admin,
    target: &TargetPlan,
    on_event: &mut dyn FnMut(Event) -> Result<()>,
    stop: &Stop,
) -> Result<()> {
    let Shape::Rows(schema) = &target.shape else { return Ok(()) };
    let columns = Vec::from_iter(schema.fields().iter().map(|field| {
        let name = Name { value: field.name().clone(), ..Default::default() };
        Column { name, data_type: field.data_type().clone(), from: None, format: None }
    }));
    let mut decoder = RecordDecoder::new(Some(&columns), false, &Selection::default());
    let from = admin.offsets(&target.name, 0)?.0;
    read_to_end(&admin.consumer, &target.name, from, stop, |message| {
        let decoded = match (message.key().unwrap_or_default(), message.payload()) {
            (ALL_ROWS, _) => return decoder.finish().and_then(|_| on_event(Event::Truncate)),
            (_, Some(row)) => decoder.push(row),
            (key, None) => decoder.push_delete(key),
        };
        decoded.within(format_args!("offset {}", message.offset()))?;
        if decoder.is_full() { decoder.finish()?.map(Event::Changes).map_or(Ok(()), &mut *on_event) } else { Ok(()) }
    })?;
    decoder.finish()?.map(Event::Changes).map_or(Ok(()), on_event)
}
