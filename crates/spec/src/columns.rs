//! `columns`, which types the input of a table or a reference that has no types of its own. For a database, it says what
//! becomes of the values that a column's type cannot hold.

use arrow_schema::DataType;
use tenon_core::settings::{Column, ColumnFormat, Override, Remedy};
use tenon_core::text::{DatePattern, EpochUnit};
use tenon_core::{Name, suggest, types};

use crate::{Form, Key, Value, all};

pub const KEY: Key = Key::new(
    "columns",
    Form::Map(&Form::Either(&[Form::Text, Form::Section(COLUMN_KEYS)])),
    "The types of JSON and CSV input, or how a database's column takes values that do not fit.",
);

const COLUMN_KEYS: &[Key] = &[
    Key::new("type", Form::Text, "A type, such as long, string, decimal(12,2) or list<string>."),
    Key::new("from", Form::Text, "A CSV header, a JSON member or a JSON pointer.").or_else("the column's name"),
    Key::new("format", Form::Text, "A pattern such as %d/%m/%Y, a unit such as epochMillis, base64 or text."),
    Key::new("unfit", Form::Choice(&UNFIT), "What a database's value becomes if its type cannot hold it.")
        .or_else("a bad record"),
];

const UNFIT: [(&str, Remedy); 1] = [("null", Remedy::Null)];

const EPOCH_UNITS: &[(&str, EpochUnit)] = &[
    ("epochDays", EpochUnit::Days),
    ("epochSeconds", EpochUnit::Seconds),
    ("epochMillis", EpochUnit::Millis),
    ("epochMicros", EpochUnit::Micros),
    ("epochNanos", EpochUnit::Nanos),
];

pub fn read(value: Value<'_>) -> Option<Vec<Column>> {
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
    let column = value.section(COLUMN_KEYS)?;
    let from = column.read("from", Value::text);
    column.forbid(&["unfit"], "to input that is not a database's");
    let data_type = data_type(column.require("type", "give a type, such as long or string")?)?;
    let format = match &data_type {
        temporal if temporal.is_temporal() => column.read("format", |format| time_format(format, temporal)),
        float if float.is_floating() => column.read("format", |format| format.choice(&[("text", ColumnFormat::Text)])),
        number if number.is_numeric() => column
            .read("format", |format| format.choice(&[("text", ColumnFormat::Text), ("base64", ColumnFormat::Base64)])),
        _ => {
            column.forbid(&["format"], "to a column that is not a date, a time or a number");
            None
        }
    };
    Some(Column { name: name.clone(), data_type, from, format })
}

pub fn read_overrides(value: Value<'_>) -> Option<Vec<Override>> {
    all(value.entries()?.into_iter().map(|(name, value)| Some(Override { name: name.clone(), remedy: remedy(value)? })))
}

fn remedy(value: Value<'_>) -> Option<Remedy> {
    const HELP: &str =
        "write `string` to read the column as text, or {unfit: \"null\"}; `columnFilter` leaves columns out";
    let as_text = |value: Value<'_>| match &*value.text()? {
        "string" => Some(Remedy::Text),
        _ => value.refuse("a database knows its own types", HELP),
    };
    if !value.is_map() {
        return as_text(value);
    }
    let column = value.section(COLUMN_KEYS)?;
    column.forbid(&["from", "format"], "to a database, which knows its own columns");
    match (column.get("type"), column.get("unfit")) {
        (Some(data_type), None) => as_text(data_type),
        (None, Some(unfit)) => unfit.choice(&UNFIT),
        _ => value.refuse("a database's column takes either `type` or `unfit`", HELP),
    }
}

fn time_format(value: Value<'_>, data_type: &DataType) -> Option<ColumnFormat> {
    let text = value.text()?;
    if text.contains('%') {
        return value.checked(DatePattern::new(&text, data_type)).map(ColumnFormat::Pattern);
    }
    EPOCH_UNITS.iter().find(|(name, _)| *name == text).map(|(_, unit)| ColumnFormat::Epoch(*unit)).or_else(|| {
        let units = suggest(&text, EPOCH_UNITS.iter().map(|(name, _)| *name));
        value.refuse(
            format!("unknown `format` `{text}`"),
            format!("write a pattern such as \"%d/%m/%Y\"; for a count, {units}"),
        )
    })
}
