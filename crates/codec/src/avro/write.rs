//! Rows as Avro messages behind a registry's prefix, plain or in Debezium's envelope.
//!
//! Every field is optional with a null default, so a schema that gains or loses a column stays compatible both ways.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BinaryArray, Int64Array, ListArray, MapArray, RecordBatch, StringArray, StructArray,
};
use arrow_avro::schema::{FingerprintStrategy, SCHEMA_METADATA_KEY};
use arrow_avro::writer::WriterBuilder;
use arrow_avro::writer::format::AvroSoeFormat;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema};
use arrow_select::zip::zip;
use serde_json::{Value, json};
use tenon_core::{Batch, Context, Detail, Error, Op, Result, nested, now_millis, types};

use crate::envelope::Provenance;
use crate::frame::prefix;
use crate::json::{ObjectDecoder, RecordEncoder};
use crate::reader::Selection;

/// A name as Avro allows it: letters, digits and underscores, and no digit first.
pub fn avro_name(name: &str) -> String {
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if plain.starts_with(|c: char| !c.is_ascii_digit()) { plain } else { format!("_{plain}") }
}

/// For rows with one set of columns.
pub struct AvroEncoder {
    /// What is to be registered.
    pub schema: String,
}

impl AvroEncoder {
    /// `name` is the record's, within the topic's namespace.
    pub fn new(topic: &str, name: &str, columns: &Fields) -> Result<Self> {
        Ok(Self::of(topic, record(name, columns, &mut HashSet::new())?))
    }

    pub fn enveloping(topic: &str, columns: &Fields) -> Result<Self> {
        let source = Vec::from_iter(
            Provenance::NAMES
                .iter()
                .map(|name| optional(name, "string".into()))
                .chain([optional("ts_ms", "long".into())]),
        );
        let fields = [
            optional("before", record("Value", columns, &mut HashSet::new())?),
            optional("after", "Value".into()),
            optional("source", json!({"type": "record", "name": "Source", "fields": source})),
            json!({"name": "op", "type": "string"}),
            optional("ts_ms", "long".into()),
        ];
        Ok(Self::of(topic, json!({"type": "record", "name": "Envelope", "fields": fields})))
    }

    fn of(topic: &str, mut record: Value) -> Self {
        record["namespace"] = Vec::from_iter(topic.split('.').map(avro_name)).join(".").into();
        Self { schema: record.to_string() }
    }

    /// One message for each row. `id` is what the registry calls the schema.
    pub fn encode(&self, rows: &RecordBatch, id: u32) -> Result<BinaryArray> {
        let (fields, columns) = labelled(rows.schema_ref().fields(), rows.columns())?;
        let metadata = [(SCHEMA_METADATA_KEY.to_owned(), self.schema.clone())].into();
        let schema = Schema::new_with_metadata(fields, metadata);
        let builder = WriterBuilder::new(schema.clone()).with_fingerprint_strategy(FingerprintStrategy::Id(id));
        let builder = builder.with_capacity(rows.num_rows() * 64);
        let mut encoder = builder.build_encoder::<AvroSoeFormat>().map_err(Error::failed)?;
        encoder.encode(&RecordBatch::try_new(schema.into(), columns)?).map_err(Error::failed)?;
        let messages = encoder.flush();
        let offsets = messages.offsets().iter().map(|end| i32::try_from(*end)).collect::<Result<_, _>>();
        let offsets = OffsetBuffer::new(offsets.map_err(|_| Error::failed("one batch takes more than 2 GiB"))?);
        Ok(BinaryArray::try_new(offsets, messages.bytes().clone().into(), None)?)
    }

    pub fn encode_enveloped(&self, batch: &Batch, provenance: &Provenance, id: u32) -> Result<BinaryArray> {
        let rows = batch.rows()?;
        let image = |columns: &[ArrayRef], absent: Op| {
            let (fields, columns) = labelled(rows.schema_ref().fields(), columns)?;
            let nulls = NullBuffer::from_iter(batch.ops.iter().map(|op| *op != absent));
            Ok::<ArrayRef, Error>(Arc::new(StructArray::try_new(fields, columns, Some(nulls))?))
        };
        let now = now_millis();
        let time = batch.details.numbers(Detail::Time);
        let repeated = |text: &String| Arc::new(StringArray::new_repeated(text, batch.len())) as ArrayRef;
        let times = Arc::new(Int64Array::from_iter_values((0..batch.len()).map(|row| time(row).unwrap_or(now))));
        let source = Provenance::NAMES.into_iter().zip(provenance.names.iter().map(repeated));
        let source = RecordBatch::try_from_iter(source.chain([("ts_ms", times as ArrayRef)]))?;
        let envelopes = RecordBatch::try_from_iter([
            ("before", image(&old_rows(batch, provenance)?, Op::Insert)?),
            ("after", image(rows.columns(), Op::Delete)?),
            ("source", Arc::new(StructArray::from(source))),
            ("op", Arc::new(StringArray::from_iter_values((0..batch.len()).map(provenance.ops(batch))))),
            ("ts_ms", Arc::new(Int64Array::from_value(now, batch.len()))),
        ])?;
        self.encode(&envelopes, id)
    }

    /// The envelope of a truncation, in which all but `op` is null.
    pub fn truncation(id: u32) -> Vec<u8> {
        [&prefix(id)[..], b"\0\0\0\x02t\0"].concat()
    }
}

/// A delete's own row, and what is known of an update's old one.
fn old_rows(batch: &Batch, provenance: &Provenance) -> Result<Vec<ArrayRef>> {
    let rows = batch.rows()?;
    if !batch.ops.contains(&Op::Update) {
        return Ok(rows.columns().to_vec());
    }
    let envelopes = RecordEncoder::new(batch, Some(provenance))?;
    let mut old = ObjectDecoder::described(rows.schema_ref(), &Selection::default());
    let mut object = Vec::new();
    for (row, op) in batch.ops.iter().enumerate() {
        object.clear();
        if *op == Op::Update {
            envelopes.write_before(row, &mut object);
        }
        old.push(*op, &object).or_else(|_| old.push(*op, b"{}"))?;
    }
    let Some(old) = old.finish()? else { return Ok(Vec::new()) };
    let is_delete = batch.is_delete();
    rows.columns().iter().zip(old.rows()?.columns()).map(|(own, old)| Ok(zip(&is_delete, own, old)?)).collect()
}

/// As the writer wants them: optional, under Avro's names, and with UUIDs told from other bytes.
fn labelled(fields: &Fields, columns: &[ArrayRef]) -> Result<(Fields, Vec<ArrayRef>)> {
    let pairs = fields.iter().zip(columns).map(|(field, column)| label(field.name(), column));
    let (fields, columns): (Vec<_>, _) = pairs.collect::<Result<_>>()?;
    Ok((fields.into(), columns))
}

fn label(name: &str, column: &ArrayRef) -> Result<(FieldRef, ArrayRef)> {
    let nulls = column.nulls().cloned();
    let column: ArrayRef = match (column.data_type(), nested::items_of(column)?) {
        (map, Some((offsets, _))) if has_text_keys(map) => {
            let (value, values) = label("value", column.as_map().values())?;
            let pair = Fields::from(vec![Field::new("key", DataType::Utf8, false).into(), value]);
            let entries = StructArray::try_new(pair, vec![column.as_map().keys().clone(), values], None)?;
            let entry = Field::new("entries", entries.data_type().clone(), false);
            Arc::new(MapArray::try_new(entry.into(), offsets, entries, nulls, false)?)
        }
        (_, Some((offsets, items))) => {
            let (item, items) = label("item", &items)?;
            Arc::new(ListArray::try_new(item, offsets, items, nulls)?)
        }
        (DataType::Struct(fields), _) => {
            let (fields, columns) = labelled(fields, column.as_struct().columns())?;
            Arc::new(StructArray::try_new(fields, columns, nulls)?)
        }
        _ => column.clone(),
    };
    let logical = (*column.data_type() == types::UUID).then(|| ("logicalType".to_owned(), "uuid".to_owned()));
    let field = Field::new(avro_name(name), column.data_type().clone(), true);
    Ok((field.with_metadata(logical.into_iter().collect()).into(), column))
}

/// Avro has no other maps. Those are arrays of their entries, as Kafka Connect writes them.
fn has_text_keys(map: &DataType) -> bool {
    matches!(types::key_and_value(map), Some((DataType::Utf8, _)))
}

fn optional(name: &str, of: Value) -> Value {
    json!({"name": name, "type": ["null", of], "default": null})
}

/// `records` are the names that the schema has so far. The member `b` of `a` would have that of the column `a_b`.
fn record(name: &str, columns: &Fields, records: &mut HashSet<String>) -> Result<Value> {
    let mut name = name.to_owned();
    while !records.insert(name.clone()) {
        name.push('_');
    }
    let mut taken = HashSet::new();
    let field = |column: &Arc<Field>| {
        let own = avro_name(column.name());
        if !taken.insert(own.clone()) {
            return Err(
                Error::failed(format!("two columns would both be `{own}` in Avro")).with_help("rename one with `as`")
            );
        }
        let of = avro_type(column.data_type(), &format!("{name}_{own}"), records);
        Ok(optional(&own, of.within(format_args!("column `{}`", column.name()))?))
    };
    Ok(json!({"type": "record", "name": name, "fields": columns.iter().map(field).collect::<Result<Vec<_>>>()?}))
}

/// `name` is for a record.
fn avro_type(data_type: &DataType, name: &str, records: &mut HashSet<String>) -> Result<Value> {
    let logical = |of: &str, logical: &str| json!({"type": of, "logicalType": logical});
    Ok(match data_type {
        DataType::Boolean => "boolean".into(),
        DataType::Int32 => "int".into(),
        DataType::Int64 => "long".into(),
        DataType::Float32 => "float".into(),
        DataType::Float64 => "double".into(),
        DataType::Utf8 => "string".into(),
        DataType::Binary => "bytes".into(),
        DataType::Date32 => logical("int", "date"),
        DataType::Time64(_) => logical("long", "time-micros"),
        DataType::Timestamp(_, Some(_)) => logical("long", "timestamp-micros"),
        DataType::Timestamp(_, None) => logical("long", "local-timestamp-micros"),
        DataType::FixedSizeBinary(16) => logical("string", "uuid"),
        DataType::Decimal128(precision, scale) => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        DataType::List(item) => {
            json!({"type": "array", "items": ["null", avro_type(item.data_type(), name, records)?]})
        }
        map if let Some((DataType::Utf8, value)) = types::key_and_value(map) => {
            json!({"type": "map", "values": ["null", avro_type(value, name, records)?]})
        }
        DataType::Map(entry, _) => avro_type(&types::list(entry.data_type().clone()), name, records)?,
        DataType::Struct(fields) => record(name, fields, records)?,
        other => {
            return Err(Error::failed(format!("this {} cannot be written as Avro", types::name(other)))
                .with_help("leave it out with `columnFilter`"));
        }
    })
}
