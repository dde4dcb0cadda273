use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, ListArray, RecordBatch};
use arrow_schema::Field;
use tenon_core::{ColumnBuilder, Data, Result, Value, text, types};
use tenon_mutate::survives;

use super::*;
use crate::{AvroEncoder, Codec, Envelope, Registered, Registry, Selection, Tombstones, prefix};

/// It has one schema, under every id.
struct OneSchema(String);

impl Registry for OneSchema {
    fn schema(&self, _: u32) -> Result<Option<Registered>> {
        Ok(Some(Registered::Avro([self.0.clone()].into())))
    }
}

fn avro(schema: &str) -> RecordFormat {
    RecordFormat { codec: Codec::Avro, envelope: Envelope::None, registry: Some(Arc::new(OneSchema(schema.into()))) }
}

/// As rows that its schema describes, and as a document.
fn decode(format: &RecordFormat, record: Record<'_>) -> Result<[Option<Data>; 2]> {
    let mut describer = Describer::new(format.clone());
    describer.add(record)?;
    let read = |described| {
        let selection = Selection { described, is_keyed: true, tombstones: Tombstones::Pass, ..Default::default() };
        let mut decoder = RecordDecoder::new(describer.format.clone(), None, &selection);
        decoder.push(record).and_then(|_| decoder.finish()).map(|batch| batch.map(|batch| batch.data))
    };
    Ok([read(describer.columns())?, read(None)?])
}

fn of_each_type() -> RecordBatch {
    let values = [
        ("boolean", "true"),
        ("int", "-2147483648"),
        ("long", "9223372036854775807"),
        ("float", "0.1"),
        ("double", "-Infinity"),
        ("decimal(38,2)", "-26588.24"),
        ("date", "0042-05-06"),
        ("time", "23:59:59.999999"),
        ("timestamp", "1969-12-31T23:59:59.9"),
        ("timestamptz", "2031-03-04T09:00:00Z"),
        ("string", "é\"\n"),
        ("uuid", "3e11fa47-71ca-11e1-9e33-c80aa9429562"),
        ("binary", "wN4="),
    ];
    let columns = values.iter().enumerate().map(|(at, (name, value))| {
        let data_type = types::parse(name).unwrap();
        let mut column = ColumnBuilder::new(&data_type);
        column.push(text::parse(value.as_bytes(), &data_type, &mut Vec::new()).unwrap()).unwrap();
        column.push(Value::Null).unwrap();
        (format!("c{at}"), column.finish().unwrap(), true)
    });
    let list = ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![Some(1), None]), None]);
    RecordBatch::try_from_iter_with_nullable(columns.chain([("list".to_owned(), Arc::new(list) as ArrayRef, true)]))
        .unwrap()
}

#[test]
fn what_arrow_writes_as_avro_is_read_back_as_the_same_row_and_document() {
    let rows = of_each_type();
    let encoder = AvroEncoder::new("topic", "Value", rows.schema_ref().fields()).unwrap();
    for (row, message) in encoder.encode(&rows, 1).unwrap().iter().flatten().enumerate() {
        let [typed, document] = decode(&avro(&encoder.schema), Record::of(message)).unwrap();
        let expected = Data::Rows(rows.slice(row, 1));
        assert_eq!(document.unwrap().json().unwrap().to_vec(0), expected.json().unwrap().to_vec(0));
        assert_eq!(typed.unwrap(), expected);
    }
}

#[test]
fn nested_values_come_back_from_avro() {
    let written = r#"{"a":{"b":{"n":7},"tags":{"k":[1,null],"none":null}},"a_b":{"m":true},"by_day":{"2031-03-04":1}}"#;
    let types = [
        ("a", "struct<b: struct<n: long>, tags: map<string, list<int>>>"),
        ("a_b", "struct<m: boolean>"),
        ("by_day", "map<date, int>"),
    ];
    let fields = types.map(|(name, of)| Field::new(name, tenon_core::types::parse(of).unwrap(), true));
    let mut decoder =
        crate::json::ObjectDecoder::described(&arrow_schema::Schema::new(fields.to_vec()).into(), &Default::default());
    decoder.push_record(written.as_bytes()).unwrap();
    let batch = decoder.finish().unwrap().unwrap();
    let rows = batch.rows().unwrap();
    let encoder = AvroEncoder::new("topic", "Value", rows.schema_ref().fields()).unwrap();
    let message = encoder.encode(rows, 1).unwrap();
    let [Some(read), _] = decode(&avro(&encoder.schema), Record::of(message.value(0))).unwrap() else { panic!() };
    let as_entries = written.replace(r#"{"2031-03-04":1}"#, r#"[{"key":"2031-03-04","value":1}]"#);
    assert_eq!(String::from_utf8(read.json().unwrap().to_vec(0)).unwrap(), as_entries);
}

const NESTED: &str = r#"{"type":"record","name":"Node","namespace":"a","fields":[
    {"name":"kind","type":{"type":"enum","name":"Kind","symbols":["A","B"]}},
    {"name":"sum","type":{"type":"fixed","name":"Sum","size":2,"logicalType":"decimal","precision":4,"scale":2}},
    {"name":"either","type":["null","long","string"]},
    {"name":"nothings","type":{"type":"array","items":"null"}},
    {"name":"children","type":{"type":"map","values":["null","a.Node"]}}]}"#;
/// The inner map is one block with its size in bytes.
const NODE: &[u8] = b"\0\0\0\0\x01\x02\x07\xcf\x04\x02x\x02\0\x01\x12\x02k\x02\0\0\x01\x02\x0e\0\0\0";

#[test]
fn a_type_may_contain_itself() {
    let [_, document] = decode(&avro(NESTED), Record::of(NODE)).unwrap();
    let child = r#"{"kind":"A","sum":0.01,"either":7,"nothings":[],"children":{}}"#;
    let expected = format!(r#"{{"kind":"B","sum":19.99,"either":"x","nothings":[null],"children":{{"k":{child}}}}}"#);
    assert_eq!(String::from_utf8(document.unwrap().json().unwrap().to_vec(0)).unwrap(), expected);
}

#[test]
fn a_message_that_stands_for_too_much_is_refused() {
    let billions_of_nulls = b"\0\0\x01\0\xfe\xff\xff\xff\x7f\0\0".to_vec();
    let deep = [b"\0\0\x01\0\0\x02\x02k\x02".repeat(100), b"\0\0\x01\0\0".to_vec(), vec![0; 101]].concat();
    for body in [billions_of_nulls, deep] {
        let error = decode(&avro(NESTED), Record::of(&[&prefix(1)[..], &body].concat())).unwrap_err();
        assert!(error.is_of_a_record(), "{error}");
    }
}

#[test]
fn mutations_of_avro_messages_and_schemas() {
    let rows = of_each_type();
    let encoder = AvroEncoder::new("topic", "Value", rows.schema_ref().fields()).unwrap();
    let flat = encoder.encode(&rows, 1).unwrap();
    for (schema, message) in [(&*encoder.schema, flat.value(0)), (NESTED, NODE)] {
        survives(&[message], |bytes| decode(&avro(schema), Record::of(bytes)).is_ok());
        survives(&[schema.as_bytes()], |text| {
            decode(&avro(&String::from_utf8_lossy(text)), Record::of(message)).is_ok()
        });
    }
}

#[test]
fn mutations_of_connects_records_and_of_keys() {
    let row = r#"{"type":"struct","fields":[
        {"field":"sum","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}},
        {"field":"at","type":"int64","name":"io.debezium.time.MicroTime"},
        {"field":"bits","type":"array","items":{"type":"bytes","name":"io.debezium.data.Bits","parameters":{"length":"9"}}},
        {"field":"any","type":"struct","name":"io.debezium.data.VariableScaleDecimal",
         "fields":[{"field":"scale","type":"int32"},{"field":"value","type":"bytes"}]}]"#;
    let values = r#"{"sum":"B88=","at":1,"bits":["AQE="],"any":{"scale":1,"value":"Dw=="}}"#;
    let change = format!(
        r#"{{"schema":{{"type":"struct","fields":[{row},"field":"before"}},{row},"field":"after"}},{{"field":"op","type":"string"}}]}},
        "payload":{{"before":{values},"after":{values},"op":"u"}}}}"#
    );
    let format = RecordFormat::json(Envelope::Debezium);
    survives(&[change.as_bytes()], |bytes| decode(&format, Record::of(bytes)).is_ok());
    let wrapped = format!(r#"{{"schema":{row}}},"payload":{values}}}"#);
    survives(&[wrapped.as_bytes(), b"Struct{a=1,b=x,y}", b"\0\0\0\0\x01{\"id\":7}"], |key| {
        KeyDecoder::new(None).text(key).is_ok()
    });
}
