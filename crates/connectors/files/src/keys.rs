//! The keys that file sources, references and sinks share.

use tenon_codec::{CsvOptions, FileOptions, HeaderLine, Quoting};
use tenon_core::settings::Format;
use tenon_spec::{Form, Key, Section, Value};

pub const OPTIONS: &[Key] = &[
    Key::new("format", Form::Choice(&FORMATS), "How the files are encoded.").or_else("by the file's name"),
    Key::new("csv", Form::Section(CSV), "What is otherwise detected, or how CSV is written."),
];

/// For files that are read.
pub const INPUT: &[Key] = &[Key::new("json", Form::Section(JSON), "Where a JSON file has its records.")];

const JSON: &[Key] = &[Key::new("records", Form::Text, "A JSON pointer to the array of records, such as /data.")];

const CSV: &[Key] = &[
    Key::new("delimiter", Form::Text, "One ASCII character, or `tab`."),
    Key::new("encoding", Form::Text, "Such as windows-1252 or shift_jis."),
    Key::new("quote", Form::Text, "One ASCII character, or `none`."),
    Key::new(
        "header",
        Form::Either(&[Form::Flag, Form::Count(1, u32::MAX as u64)]),
        "false for none, or the number of its line.",
    )
    .or("true"),
    Key::new("comment", Form::Text, "What a line that is no row starts with."),
    Key::new("footer", Form::Count(0, 1000), "How many lines at the end are no rows.").or("0"),
    Key::new("decimal", Form::Choice(&DECIMAL_MARKS), "The decimal mark."),
    Key::new("null", Form::Text, "Text that means null."),
    Key::new("escapeFormulas", Form::Flag, "Guard text that a spreadsheet would run.").or("true"),
];

const DECIMAL_MARKS: [(&str, char); 2] = [(".", '.'), (",", ',')];
const FORMATS: [(&str, Format); 5] = [
    ("json", Format::Json),
    ("debezium", Format::Debezium),
    ("csv", Format::Csv),
    ("tsv", Format::Tsv),
    ("parquet", Format::Parquet),
];

pub fn options(section: &Section<'_>) -> FileOptions {
    FileOptions {
        format: section.read("format", |format| format.choice(&FORMATS)),
        csv: section.read("csv", csv).unwrap_or_default(),
        json_records: None,
    }
}

pub fn input_options(section: &Section<'_>) -> FileOptions {
    let json_records = section.read("json", |json| json.section(JSON)?.read("records", Value::text));
    FileOptions { json_records, ..options(section) }
}

fn csv(value: Value<'_>) -> Option<CsvOptions> {
    let csv = value.section(CSV)?;
    let delimiter = csv.read("delimiter", delimiter);
    Some(CsvOptions {
        delimiter,
        quote: csv.read("quote", |value| quote(value, delimiter)),
        comment: csv.read("comment", Value::text),
        footer: csv.read("footer", Value::count)? as usize,
        encoding: csv.read("encoding", encoding),
        header: csv.read("header", header_line)?,
        decimal_mark: csv.read("decimal", |mark| mark.choice(&DECIMAL_MARKS)),
        null: csv.read("null", Value::text_or_empty),
        escape_formulas: csv.read("escapeFormulas", Value::flag)?,
    })
}

fn delimiter(value: Value<'_>) -> Option<u8> {
    match value.text()?.as_bytes() {
        b"\\t" | b"tab" => Some(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Some(byte),
        _ => value.refuse("`delimiter` must be one ASCII character", "write it in quotes, as in \";\" or \"\\t\""),
    }
}

fn quote(value: Value<'_>, delimiter: Option<u8>) -> Option<Quoting> {
    match value.text()?.as_bytes() {
        b"none" => Some(Quoting::Never),
        &[byte] if !b",;\t|\r\n ".contains(&byte) && Some(byte) != delimiter => Some(Quoting::With(byte)),
        _ => value.refuse(
            "`quote` must be one ASCII character that is no delimiter, or none",
            "write it in quotes, as in '\"' or \"'\"",
        ),
    }
}

fn encoding(value: Value<'_>) -> Option<String> {
    let label = value.text()?;
    if encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).is_none() {
        return value.refuse(
            format!("unknown encoding `{label}`"),
            "use a name such as utf-16le, windows-1250 or macintosh, or convert the file to UTF-8",
        );
    }
    Some(label)
}

fn header_line(value: Value<'_>) -> Option<HeaderLine> {
    match value.text()?.to_lowercase().as_str() {
        "true" => Some(HeaderLine::Detected),
        "false" => Some(HeaderLine::Absent),
        line => line.parse().ok().filter(|&line| line > 0).map(HeaderLine::At).or_else(|| {
            value.refuse("`header` must be true, false or a line number", "for a title on line 1, write header: 2")
        }),
    }
}
