//! Reads back the rows that a sink has sent. A column that a message lacks is null.

use std::collections::HashMap;
use std::time::Instant;

use arrow_schema::SchemaRef;
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use tenon_codec::{Codec, Record, RecordDecoder, RecordFormat, Selection, Tombstones, avro_name};
use tenon_core::settings::Column;
use tenon_core::{Context, Error, Event, Name, Result, Stop};

use crate::admin::Admin;
use crate::client::{Consumer, REQUEST_TIMEOUT};
use crate::mirror::ALL_ROWS;
use crate::read::read_to_end;

pub struct Replayer<'a> {
    admin: &'a Admin,
    consumer: &'a Consumer,
    topic: &'a str,
    decoder: RecordDecoder,
    on_event: &'a mut dyn FnMut(Event) -> Result<()>,
    stop: &'a Stop,
}

impl<'a> Replayer<'a> {
    pub fn new(
        (admin, consumer): (&'a Admin, &'a Consumer),
        topic: &'a str,
        (wanted, format): (&SchemaRef, RecordFormat),
        on_event: &'a mut dyn FnMut(Event) -> Result<()>,
        stop: &'a Stop,
    ) -> Self {
        let columns = Vec::from_iter(wanted.fields().iter().map(|field| {
            let name = Name { value: field.name().clone(), ..Default::default() };
            let from = (format.codec == Codec::Avro).then(|| avro_name(field.name()));
            Column { name, data_type: field.data_type().clone(), from, format: None }
        }));
        let decoder = RecordDecoder::new(
            format,
            Some(&columns),
            &Selection { tombstones: Tombstones::DeleteRow, ..Default::default() },
        );
        Self { admin, consumer, topic, decoder, on_event, stop }
    }

    pub fn mirror(mut self) -> Result<()> {
        self.read(0, |replayer, message| match (message.key().unwrap_or_default(), message.payload()) {
            (ALL_ROWS, _) => replayer.decoder.finish().and_then(|_| (replayer.on_event)(Event::Truncate)),
            (key, value) => replayer.decoder.push(Record { key: Some(key), value, topic: 0 }).map(drop),
        })
    }

    /// A tombstone's key need not say which row it is for, so the messages that one follows are left out instead. A
    /// truncation is passed over, since a row that is in the source after it has a later message.
    pub fn target(mut self) -> Result<()> {
        for (partition, end) in self.admin.written_ends(self.topic)?.into_iter().enumerate() {
            self.wait_for_markers(partition, end)?;
            let mut tombstones = HashMap::new();
            self.read(partition, |_, message| {
                tombstones.extend(
                    message.key().filter(|_| message.payload().is_none()).map(|key| (key.to_vec(), message.offset())),
                );
                Ok(())
            })?;
            self.read(partition, |replayer, message| {
                let is_deleted =
                    message.key().and_then(|key| tombstones.get(key)).is_some_and(|at| *at > message.offset());
                message
                    .payload()
                    .filter(|_| !is_deleted)
                    .map_or(Ok(()), |row| replayer.decoder.push(Record::of(row)).map(drop))
            })?;
        }
        Ok(())
    }

    /// A commit returns before its partitions have been told of it.
    fn wait_for_markers(&self, partition: usize, end: i64) -> Result<()> {
        let started = Instant::now();
        while self.admin.offsets(self.topic, partition)?.1 < end {
            if started.elapsed() > REQUEST_TIMEOUT {
                return Err(Error::transient("an open transaction hides its last messages"));
            }
            self.stop.sleep(Stop::POLL)?;
        }
        Ok(())
    }

    fn read(
        &mut self,
        partition: usize,
        mut take: impl FnMut(&mut Self, &BorrowedMessage<'_>) -> Result<()>,
    ) -> Result<()> {
        let Self { admin, consumer, topic, stop, .. } = *self;
        read_to_end(consumer, (topic, partition), admin.offsets(topic, partition)?.0, stop, |message| {
            take(self, message).within(format_args!("partition {partition}, offset {}", message.offset()))?;
            if self.decoder.is_full() { self.flush() } else { Ok(()) }
        })?;
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        self.decoder.finish()?.map(Event::Changes).map_or(Ok(()), &mut *self.on_event)
    }
}
