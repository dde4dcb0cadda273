//! The keys that file sources, references and sinks share.

use arrow_schema::DataType;
use tenon_core::settings::{Column, CsvOptions, EpochUnit, FileOptions, Format, HeaderLine, Name, TimeFormat};
use tenon_core::text::DatePattern;
use tenon_core::{suggest, types};

use crate::reader::{Section, Value, all};

const FORMATS: &[(&str, Format)] = &[
    ("json", Format::Json),
    ("debezium", Format::Debezium),
    ("csv", Format::Csv),
    ("tsv", Format::Tsv),
    ("parquet", Format::Parquet),
];

const EPOCH_UNITS: &[(&str, EpochUnit)] = &[
    ("epochDays", EpochUnit::Days),
    ("epochSeconds", EpochUnit::Seconds),
    ("epochMillis", EpochUnit::Millis),
    ("epochMicros", EpochUnit::Micros),
    ("epochNanos", EpochUnit::Nanos),
];

pub fn options(section: &Section<'_>) -> FileOptions {
    FileOptions {
        format: section.get("format").and_then(|format| format.choice(FORMATS)),
        csv: section.get("csv").and_then(csv).unwrap_or_default(),
    }
}

fn csv(value: Value<'_>) -> Option<CsvOptions> {
    let csv = value.section(&["delimiter", "encoding", "header", "decimal", "null", "escapeFormulas"])?;
    let defaults = CsvOptions::default();
    Some(CsvOptions {
        delimiter: csv.get("delimiter").and_then(delimiter),
        encoding: csv.get("encoding").and_then(encoding),
        header: csv.get("header").and_then(header_line).unwrap_or(defaults.header),
        decimal_mark: csv.get("decimal").and_then(|mark| mark.choice(&[(".", '.'), (",", ',')])),
        null: csv.get("null").and_then(Value::text_or_empty),
        escape_formulas: csv.get("escapeFormulas").and_then(Value::flag).unwrap_or(defaults.escape_formulas),
    })
}

fn delimiter(value: Value<'_>) -> Option<u8> {
    match value.text()?.as_bytes() {
        b"\\t" | b"tab" => Some(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Some(byte),
        _ => value.refuse("`delimiter` must be one ASCII character", "write it in quotes, as in \";\" or \"\\t\""),
    }
}

fn encoding(value: Value<'_>) -> Option<String> {
    let label = value.text()?;
    if encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).is_none() {
        return value
            .refuse(format!("unknown encoding `{label}`"), "use a name such as utf-8, utf-16le or windows-1252");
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

pub fn columns(value: Value<'_>) -> Option<Vec<Column>> {
    let entries = value.entries()?;
    if entries.is_empty() {
        return value.refuse("`columns` is empty", "declare at least one, as in {id: long}");
    }
    // `{amount: decimal(12,2)}` splits at the comma; the first half says so, and the second adds nothing.
    let is_second_half = |name: &Name| name.strip_suffix(')').is_some_and(|scale| scale.parse::<u8>().is_ok());
    all(entries.into_iter().filter(|(name, _)| !is_second_half(name)).map(|(name, value)| column(name, value)))
}

fn column(name: &Name, value: Value<'_>) -> Option<Column> {
    let data_type = |value: Value<'_>| value.checked(types::parse(&value.text()?));
    if !value.is_map() {
        return Some(Column { name: name.clone(), data_type: data_type(value)?, from: None, format: None });
    }
    let column = value.section(&["type", "from", "format"])?;
    let from = column.get("from").and_then(Value::text);
    let data_type = data_type(column.require("type", "give an Iceberg type, such as long or string")?)?;
    if !data_type.is_temporal() {
        column.forbid(&["format"], "to a column that is not a date or a time");
    }
    let format =
        column.get("format").filter(|_| data_type.is_temporal()).and_then(|format| time_format(format, &data_type));
    Some(Column { name: name.clone(), data_type, from, format })
}

fn time_format(value: Value<'_>, data_type: &DataType) -> Option<TimeFormat> {
    let text = value.text()?;
    if text.contains('%') {
        return value.checked(DatePattern::new(&text, data_type)).map(TimeFormat::Pattern);
    }
    EPOCH_UNITS.iter().find(|(name, _)| *name == text).map(|(_, unit)| TimeFormat::Epoch(*unit)).or_else(|| {
        let units = suggest(&text, EPOCH_UNITS.iter().map(|(name, _)| *name));
        value.refuse(
            format!("unknown `format` `{text}`"),
            format!("write a pattern such as \"%d/%m/%Y\"; for a count, {units}"),
        )
    })
}
