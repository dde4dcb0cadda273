//! No reader may panic, hang or hoard memory, whatever the file holds.

use std::io::{Seek, Write};
use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, Int64Array, ListArray, RecordBatch, StringArray, TimestampNanosecondArray};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};
use tenon_core::Event;
use tenon_core::settings::{Column, Format};
use tenon_mutate::survives;

use crate::input::Input;
use crate::options::{CsvOptions, FileOptions};
use crate::reader::Selection;
use crate::request::Request;

/// A file is accepted if it has no bad record.
fn reader_survives(format: Format, columns: Option<&[Column]>, samples: &[&[u8]]) {
    survives_under(&FileOptions::default(), format, columns, samples);
}

fn survives_under(options: &FileOptions, format: Format, columns: Option<&[Column]>, samples: &[&[u8]]) {
    let selection = Selection { key: vec!["id".to_owned()], ..Default::default() };
    let file = tempfile::tempfile().unwrap();
    let request = Request { format, options, columns, names: &Default::default(), folders: &[] };
    survives(samples, |bytes| {
        let mut file = file.try_clone().unwrap();
        file.rewind().and_then(|()| file.write_all(bytes)).and_then(|()| file.set_len(bytes.len() as u64)).unwrap();
        file.rewind().unwrap();
        let mut is_clean = true;
        let read = crate::open(Input::File(file), request).and_then(|reader| {
            reader.read(&selection, &mut |event| {
                is_clean &= !matches!(event, Event::Rejected(_));
                Ok(())
            })
        });
        read.is_ok() && is_clean
    });
}

fn typed_columns() -> Vec<Column> {
    let types = [
        ("id", "long"),
        ("sum", "decimal(9,2)"),
        ("rate", "float"),
        ("ok", "boolean"),
        ("day", "date"),
        ("at", "timestamptz"),
        ("slot", "time"),
        ("tag", "uuid"),
        ("raw", "binary"),
        ("note", "string"),
    ];
    types.map(column).into()
}

fn column((name, type_name): (&str, &str)) -> Column {
    Column { name: name.into(), data_type: tenon_core::types::parse(type_name).unwrap(), from: None, format: None }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

const OBJECT: &str = concat!(
    r#"{"id":7,"sum":"-1.25e1","rate":0.5,"ok":true,"day":"4 Mar 2031","at":"2031-03-04T09:00:00.25+05:30","#,
    r#""slot":"9:05 PM","tag":"3e11fa47-71ca-11e1-9e33-c80aa9429562","raw":"wN4=","note":["é\ud83d\ude00",{}]}"#
);

#[test]
fn mutations_of_json_files() {
    let lines = format!("{OBJECT}\n\n{{\"id\":null}}\r\n{OBJECT}");
    let array = format!("[\n{OBJECT} ,{{}}]\n");
    let printed = format!("{{\n \"id\": 1\n}}\n{OBJECT}");
    let old_mac = lines.replace('\n', "\r");
    let zipped = gzip(lines.as_bytes());
    let samples = [lines.as_bytes(), array.as_bytes(), printed.as_bytes(), old_mac.as_bytes(), &zipped];
    reader_survives(Format::Json, None, &samples);
    reader_survives(Format::Json, Some(&typed_columns()), &samples);
}

#[test]
fn mutations_of_nested_records_inside_documents() {
    let page =
        r#"{"n":[1,{"data":2}],"data":[{"id":1,"m":{"{\"k\":1}":[{"at":"09:00:00.123456789"},null]}},{"id":2}]}"#;
    let types = [("id", "long"), ("m", "map<struct<k: int>, list<struct<at: time>>>")];
    let options = FileOptions { json_records: Some("/data".to_owned()), ..Default::default() };
    survives_under(
        &options,
        Format::Json,
        Some(&types.map(column)),
        &[page.as_bytes(), format!("{page}\n{page}").as_bytes()],
    );
}

#[test]
fn mutations_of_tsv_files_with_comments_and_a_footer() {
    let text = "# About\n#id\tnote\r\n7\t\"Heroes\n# \"\n8\t\"a\t\"\"b\"\n9\t12\"\n\nSource: \"x\n";
    let csv = CsvOptions { comment: Some("#".to_owned()), footer: 2, ..Default::default() };
    survives_under(&FileOptions { csv, ..Default::default() }, Format::Tsv, None, &[text.as_bytes()]);
}

#[test]
fn mutations_of_debezium_files() {
    let changes = format!(
        "{{\"op\":\"u\",\"before\":{{\"id\":1}},\"after\":{OBJECT},\"source\":{{\"table\":\"a\"}}}}\nnull\n{{\"op\":\"t\"}}"
    );
    let wrapped = br#"{"schema":{},"payload":{"op":"d","before":{"id":2},"after":null,"source":{"table":"a"}}}"#;
    reader_survives(Format::Debezium, None, &[changes.as_bytes(), wrapped]);
    reader_survives(Format::Debezium, Some(&typed_columns()), &[changes.as_bytes(), wrapped]);
}

#[test]
fn mutations_of_csv_files() {
    let plain = "id,sum,rate,ok,day,at,slot,tag,raw,note\n\
        7,\"1,234.50\",2e-3,yes,2031-03-04,2031-03-04 09:00:00 UTC,09:05,3e11fa4771ca11e19e33c80aa9429562,wN4=,\"a \"\"b\"\"\nc\"\n\
        8,,,,,,,,,Café\n";
    let saved = "Report;;\r\n\r\nID;Sum;Rate;OK;Day;At;Slot;Tag;Raw;Note\r\n\
        7;1.234,50;0,5;0;04.03.2031;4 Mar 2031 9:05 PM +02;9:05;;;Crème brûlée\r\n;;;\r\n";
    let utf16 = Vec::from_iter(format!("\u{feff}sep=,\n{plain}").encode_utf16().flat_map(u16::to_be_bytes));
    let zipped = gzip(plain.as_bytes());
    let samples = [plain.as_bytes(), saved.as_bytes(), &utf16, &zipped];
    reader_survives(Format::Csv, None, &samples);
    reader_survives(Format::Csv, Some(&typed_columns()), &samples);
}

#[test]
fn mutations_of_parquet_files() {
    let lists = (0..20).map(|n| (n % 5 > 0).then(|| vec![Some(n), None]));
    let columns: [(&str, ArrayRef); 4] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..20))),
        ("note", Arc::new(StringArray::from_iter((0..20).map(|n| (n % 3 > 0).then(|| "é".repeat(n % 4)))))),
        ("at", Arc::new(TimestampNanosecondArray::from_iter_values((0..20).map(|n| n * 1000)))),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))),
    ];
    let rows = RecordBatch::try_from_iter(columns).unwrap();
    let files = [
        (Compression::UNCOMPRESSED, WriterVersion::PARQUET_1_0, true),
        (Compression::SNAPPY, WriterVersion::PARQUET_1_0, false),
        (Compression::ZSTD(Default::default()), WriterVersion::PARQUET_2_0, true),
    ];
    let files = files.map(|(compression, version, has_dictionary)| {
        let properties = WriterProperties::builder().set_compression(compression).set_writer_version(version);
        let properties = properties.set_dictionary_enabled(has_dictionary).build();
        let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties)).unwrap();
        writer.write(&rows).and_then(|()| writer.into_inner()).unwrap()
    });
    reader_survives(Format::Parquet, None, &files.each_ref().map(Vec::as_slice));
}
