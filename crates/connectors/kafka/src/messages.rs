//! A batch of changes as the messages of one topic.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{Array, BinaryArray};
use tenon_codec::{AvroEncoder, Codec, Envelope, KeyEncoder, Provenance, RecordEncoder, RecordFormat, framed, prefix};
use tenon_core::{BadRecord, Batch, Data, Detail, Error, ErrorKind, Headers, Op, Result, Shape, TargetPlan, declared};

use crate::limit::Limit;
use crate::producer::Record;
use crate::registry::SchemaRegistry;
use crate::settings::Encoding;

/// The JSON Schema of all that Tenon writes. A registry would refuse a new column in one that listed them.
const ANY_OBJECT: &str = r#"{"type":"object"}"#;

pub struct MessageWriter {
    pub format: RecordFormat,
    registry: Option<Arc<SchemaRegistry>>,
    /// Set if it writes Debezium's envelopes.
    provenance: Option<Provenance>,
    topic: String,
    key: Vec<String>,
    /// Whether a key of one column is an object too.
    has_object_keys: bool,
    marks_ops: bool,
    /// A database's backlog gets new times, or retention might delete it on arrival.
    keeps_times: bool,
    /// Added to every message.
    pub headers: Headers,
}

enum Values<'a> {
    /// With the id of its schema, if it is registered.
    Json(RecordEncoder<'a>, Option<u32>),
    Avro(BinaryArray),
}

impl MessageWriter {
    pub fn new(encoding: &Encoding, target: &TargetPlan, is_mirror: bool) -> Result<Self> {
        let (format, registry) = encoding.connect()?;
        Ok(Self {
            format,
            registry,
            provenance: encoding.is_debezium().then(|| Provenance::of(target)),
            topic: target.name.clone(),
            key: target.key.clone(),
            has_object_keys: is_mirror || encoding.is_debezium(),
            marks_ops: target.marks_ops,
            keeps_times: target.retention.is_some(),
            headers: Headers::default(),
        })
    }

    /// Fails if the registry does not answer, or if Avro cannot hold these columns.
    pub fn check(&self, shape: &Shape) -> Result<()> {
        self.avro(shape).map_err(|error| error.with_kind(ErrorKind::Spec))?;
        self.registry.as_ref().map_or(Ok(()), |registry| registry.latest(&format!("{}-value", self.topic)).map(drop))
    }

    fn avro(&self, shape: &Shape) -> Result<Option<AvroEncoder>> {
        let Some(columns) = shape.columns().filter(|_| self.format.codec == Codec::Avro) else { return Ok(None) };
        Ok(Some(match self.format.envelope {
            Envelope::None => AvroEncoder::new(&self.topic, "Value", columns.fields())?,
            Envelope::Debezium => AvroEncoder::enveloping(&self.topic, columns.fields())?,
        }))
    }

    /// `part` is the key or the value.
    fn register(&self, part: &str, codec: Codec, schema: &str) -> Result<u32> {
        declared(self.registry.as_ref())?.register(&format!("{}-{part}", self.topic), codec, schema)
    }

    fn json_id(&self) -> Result<Option<u32>> {
        let register = |_| self.register("value", Codec::Json, ANY_OBJECT);
        self.registry.as_ref().map(register).transpose()
    }

    fn values<'a>(&'a self, batch: &'a Batch) -> Result<Values<'a>> {
        let shape = if let Data::Rows(rows) = &batch.data { Shape::Rows(rows.schema()) } else { Shape::Documents };
        let Some(avro) = self.avro(&shape)? else {
            return Ok(Values::Json(RecordEncoder::new(batch, self.provenance.as_ref())?, self.json_id()?));
        };
        let id = self.register("value", Codec::Avro, &avro.schema)?;
        Ok(Values::Avro(match &self.provenance {
            Some(provenance) => avro.encode_enveloped(batch, provenance, id)?,
            None => avro.encode(batch.rows()?, id)?,
        }))
    }

    /// The primary keys, if they are written as Avro and any message needs one.
    fn avro_keys(&self, batch: &Batch) -> Result<Option<BinaryArray>> {
        let has_keys = batch.details.get(Detail::Key).is_some_and(|keys| keys.null_count() == 0);
        if self.format.codec != Codec::Avro || self.key.is_empty() || has_keys {
            return Ok(None);
        }
        let rows = batch.rows()?;
        let key = rows
            .project(&self.key.iter().map(|name| rows.schema_ref().index_of(name)).collect::<Result<Vec<_>, _>>()?)?;
        let avro = AvroEncoder::new(&self.topic, "Key", key.schema_ref().fields())?;
        avro.encode(&key, self.register("key", Codec::Avro, &avro.schema)?).map(Some)
    }

    /// Returns the rows whose messages the topic would refuse.
    pub fn write(
        &self,
        batch: &Batch,
        limit: Limit<'_>,
        mut send: impl FnMut(Record<'_>) -> Result<()>,
    ) -> Result<Vec<BadRecord>> {
        let values = self.values(batch)?;
        let avro_keys = self.avro_keys(batch)?;
        let primary_keys = KeyEncoder::new(batch, &self.key, self.has_object_keys)?;
        // The source's registry may be another, in which the same schema has another id.
        let ids =
            batch.details.key_schemas.iter().map(|(id, schema)| Ok((*id, self.register("key", Codec::Avro, schema)?)));
        let ids = ids.collect::<Result<BTreeMap<_, _>>>()?;
        let [keys, own_headers] = [Detail::Key, Detail::Headers].map(|detail| batch.details.bytes(detail));
        let times = batch.details.numbers(Detail::Time);
        let is_enveloped = self.provenance.is_some();
        let [mut key, mut value, mut headers] = [const { Vec::new() }; 3];
        let mut refused = Vec::new();
        for (row, op) in batch.ops.iter().enumerate() {
            let tombstone = Record {
                topic: &self.topic,
                key: match (keys(row), &avro_keys) {
                    (Some(own), _)
                        if let Some((id, body)) = framed(own)
                            && let Some(id) = ids.get(&id) =>
                    {
                        Some(joined([&prefix(*id), body], &mut key))
                    }
                    (Some(own), _) => Some(own),
                    (None, Some(avro)) => Some(avro.value(row)),
                    (None, None) => primary_keys.key(row, &mut key),
                },
                headers: match own_headers(row).unwrap_or_default() {
                    own if self.headers.0.is_empty() => own,
                    own => joined([own, &self.headers.0], &mut headers),
                },
                time: times(row).filter(|_| self.keeps_times),
                ..Default::default()
            };
            let is_delete = *op == Op::Delete && !self.marks_ops;
            let message =
                Record { value: (!is_delete || is_enveloped).then(|| values.get(row, &mut value)), ..tombstone };
            if let Err(error) = limit.check(&message) {
                refused.push(self.bad_record(batch, row, &message, error)?);
                continue;
            }
            send(message)?;
            if is_delete && is_enveloped && tombstone.key.is_some() {
                send(tombstone)?;
            }
        }
        Ok(refused)
    }

    fn bad_record(&self, batch: &Batch, row: usize, message: &Record<'_>, error: Error) -> Result<BadRecord> {
        Ok(BadRecord {
            position: batch.details.message_position(row).unwrap_or_else(|| format!("a row for {}", self.topic)),
            error,
            bytes: batch.data.json()?.to_vec(row),
            key: message.key.map(<[u8]>::to_vec),
            headers: Headers(message.headers.to_vec()),
        })
    }

    /// The value of an envelope that says so, if it writes envelopes.
    pub fn truncation(&self, shape: &Shape) -> Result<Option<Vec<u8>>> {
        let Some(provenance) = &self.provenance else { return Ok(None) };
        Ok(Some(match self.avro(shape)? {
            Some(avro) => AvroEncoder::truncation(self.register("value", Codec::Avro, &avro.schema)?),
            None => self.json_id()?.into_iter().flat_map(prefix).chain(RecordEncoder::truncation(provenance)).collect(),
        }))
    }
}

impl Values<'_> {
    #[inline]
    fn get<'v>(&'v self, row: usize, out: &'v mut Vec<u8>) -> &'v [u8] {
        match self {
            Self::Avro(messages) => messages.value(row),
            Self::Json(records, id) => {
                out.clear();
                if let Some(id) = id {
                    out.extend(prefix(*id));
                }
                records.write(row, out);
                out
            }
        }
    }
}

fn joined<'a>(parts: [&[u8]; 2], out: &'a mut Vec<u8>) -> &'a [u8] {
    out.clear();
    parts.iter().for_each(|part| out.extend_from_slice(part));
    out
}
