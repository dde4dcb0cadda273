//! Learns a stream's columns and key from some of its records.

use arrow_schema::{DataType, Field, FieldRef, Schema as ArrowSchema, SchemaRef};
use tenon_core::Result;
use tenon_core::json::{self, Pointer};
use tenon_core::settings::Column;

use super::key::{Key, KeyDecoder};
use super::layout::{Layout, rows_of};
use super::parts::{Record, RecordFormat};
use crate::avro::parse_schema;
use crate::envelope::Envelope;
use crate::envelope::debezium::{DELETED, PHYSICAL_TABLE};
use crate::frame::Opener;
use crate::reader::Selection;
use crate::typed::{Codec, Datum, Schema, columns_of, grown};

/// Where two schemas disagree, the first counts. The other is refused if it is ever read.
pub struct Describer {
    /// With the envelope that an Avro schema has turned out to have.
    pub format: RecordFormat,
    opener: Opener<Schema>,
    keys: KeyDecoder,
    first: Option<Schema>,
    columns: Vec<FieldRef>,
    key: Vec<String>,
}

impl Describer {
    pub fn new(format: RecordFormat) -> Self {
        Self {
            opener: Opener::new(format.registry.clone()),
            keys: KeyDecoder::new(format.registry.clone()),
            format,
            first: None,
            columns: Vec::new(),
            key: Vec::new(),
        }
    }

    /// Passes over a bad record. Returns whether it had a schema.
    pub fn add(&mut self, record: Record<'_>) -> Result<bool> {
        let mut new = None;
        let opened = self.opener.open(record.value.unwrap_or_default(), self.format.codec, |schema| {
            new = Some(schema.clone());
            Ok(schema)
        });
        let has_schema = unless_bad(opened)?.is_some_and(|(schema, _)| schema.is_some());
        if let Some(schema) = new {
            self.add_schema(schema);
        }
        if let Some(key) = record.key.filter(|_| has_schema && self.key.is_empty())
            && let Some(Key::Fields(object)) = unless_bad(self.keys.decode(key))?
        {
            self.key.extend(
                json::members(object).flatten().map(|field| String::from_utf8_lossy(&field.plain_name()).into()),
            );
        }
        Ok(has_schema)
    }

    /// For a topic that has no message yet, from its registry.
    pub fn add_subjects(&mut self, value: &[String], key: Option<&[String]>) -> Result<()> {
        self.add_schema(parse_schema(value)?);
        if let Some(key) = key.map(parse_schema).transpose()? {
            self.key = key.members(key.root).iter().map(|member| member.name.clone()).collect();
        }
        Ok(())
    }

    /// Those that an earlier reader has met.
    pub fn add_columns(&mut self, columns: &ArrowSchema) {
        for column in columns.fields() {
            let _ = grown(&mut self.columns, column);
        }
    }

    fn add_schema(&mut self, schema: Schema) {
        if schema.codec == Codec::Avro && schema.is_envelope() && self.first.is_none() {
            self.format.envelope = Envelope::Debezium;
        }
        let rows = rows_of(&schema, self.format.envelope);
        if self.format.envelope == Envelope::None || rows.len() > 1 || schema.member(schema.root, DELETED).is_some() {
            for column in columns_of(&schema, rows[0]) {
                let _ = grown(&mut self.columns, &column);
            }
            self.first.get_or_insert(schema);
        }
    }

    /// `None` if no record had a schema with columns.
    pub fn columns(&self) -> Option<SchemaRef> {
        let table = self.key.iter().find(|name| *name == PHYSICAL_TABLE && !self.has_column(name));
        let table = table.map(|name| Field::new(name, DataType::Utf8, true).into());
        (!self.columns.is_empty())
            .then(|| ArrowSchema::new(Vec::from_iter(self.columns.iter().cloned().chain(table))).into())
    }

    fn has_column(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.name() == name)
    }

    /// Debezium keys its messages by the table's primary key. Empty for other records.
    pub fn primary_key(&self) -> Vec<String> {
        let is_changes = self.format.envelope == Envelope::Debezium || self.has_column(DELETED);
        let is_whole = self.key.iter().all(|name| name == PHYSICAL_TABLE || self.has_column(name));
        if is_changes && is_whole { self.key.clone() } else { Vec::new() }
    }

    /// Fails if these contradict the first schema.
    pub fn check(&self, declared: &[Column], selection: &Selection) -> Result<()> {
        let Some(schema) = self.first.clone().filter(|_| !selection.looks_into_wrapper(Some(declared))) else {
            return Ok(());
        };
        Layout::new(schema, self.format.envelope, Some(declared), selection).map(drop)
    }

    /// Whether a message's key is something else than this primary key.
    pub fn has_other_key(
        &mut self,
        record: Record<'_>,
        declared: Option<&[Column]>,
        selection: &Selection,
    ) -> Result<bool> {
        let primary_key = &selection.key_places(declared)[..];
        let Some((key, value)) = record.key.zip(record.value) else { return Ok(false) };
        let opened = unless_bad(self.opener.open(value, self.format.codec, Ok))?;
        let Some((schema, body)) = opened else { return Ok(false) };
        Ok(match (unless_bad(self.keys.decode(key))?, primary_key) {
            (Some(Key::Fields(object)), _) => primary_key
                .iter()
                .any(|(name, place)| Pointer::member(name).find(object).or(place.find(object)).is_none()),
            (Some(Key::Text(text)), [(_, place)]) => {
                let row = unless_bad(Datum::whole(schema.as_deref().unwrap_or(Schema::untyped()), body))?.flatten();
                let row = row.and_then(|row| {
                    if self.format.envelope == Envelope::None { Some(row) } else { row.fields(["after"])[0] }
                });
                let Some(own) = row.and_then(|row| row.find(place)) else { return Ok(false) };
                let mut written = Vec::new();
                unless_bad(own.write_json(&mut written, &mut Default::default()))?;
                json::text_of(&written, &mut Vec::new()) != Some(text)
            }
            _ => true,
        })
    }
}

fn unless_bad<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is_of_a_record() => Ok(None),
        outcome => outcome.map(Some),
    }
}
