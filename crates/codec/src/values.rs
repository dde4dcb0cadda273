//! From the text of a cell or a JSON value to its declared column, or to the reason why not.

use arrow_schema::DataType;
use tenon_core::json::Pointer;
use tenon_core::settings::{Column, ColumnFormat};
use tenon_core::{Error, Value, saved, text, types};

use crate::typed::unscaled;

pub fn pointer_of(column: &Column) -> Pointer {
    column.from.as_deref().map_or_else(|| Pointer::member(&column.name), Pointer::new)
}

#[inline(always)]
pub fn value_of<'a>(text: &'a [u8], column: &Column, scratch: &'a mut Vec<u8>) -> Option<Value<'a>> {
    let data_type = &column.data_type;
    match &column.format {
        Some(ColumnFormat::Base64) => match (text::parse(text, &DataType::Binary, scratch)?, data_type) {
            (Value::Bytes(digits), DataType::Decimal128(precision, _)) => {
                unscaled(digits, *precision).map(Value::Decimal)
            }
            (Value::Bytes(digits), _) => unscaled(digits, 19)?.try_into().ok().map(Value::Int),
            _ => None,
        },
        None | Some(ColumnFormat::Text) => {
            text::parse(text, data_type, scratch).or_else(|| saved::parse_time(text, data_type))
        }
        Some(ColumnFormat::Epoch(unit)) => text::parse_epoch(text, *unit, data_type),
        Some(ColumnFormat::Pattern(pattern)) => pattern
            .parse(text, data_type)
            .or_else(|| text::parse_finer(text, |cut| pattern.parse(cut, data_type)?.as_int())),
    }
}

#[cold]
pub fn mistyped(text: &[u8], column: &Column) -> Error {
    let value = text::excerpt(text);
    let data_type = types::name(&column.data_type);
    let help = match (&column.format, &column.data_type) {
        (Some(ColumnFormat::Epoch(_)), _) => "its `format` asks for a count since 1970, to the nanosecond".to_owned(),
        (Some(ColumnFormat::Pattern(pattern)), _) => format!("its `format` asks for {}", pattern.as_str()),
        (Some(ColumnFormat::Base64), _) => "its `format` asks for the bytes of a number, in base64".to_owned(),
        (_, DataType::Date32 | DataType::Timestamp(..))
            if let Some([day_first, month_first]) = patterns_for(&value) =>
        {
            format!(
                "say whether the day or the month is first, with {{type: {data_type}, format: \"{day_first}\"}} \
                 or format: \"{month_first}\""
            )
        }
        (_, data_type) => advice(&value, data_type).to_owned(),
    };
    Error::failed(format!("column `{}`: `{value}` is not a {data_type}", column.name)).with_help(help)
}

fn advice(value: &str, data_type: &DataType) -> &'static str {
    match data_type {
        DataType::Date32 => {
            "write 2031-03-04, or declare a `format`: a pattern such as \"%Y%m%d\", or epochDays for a count of \
             days since 1970 (not a spreadsheet's)"
        }
        DataType::Time64(_) => "write 09:00:00, or declare a `format` such as \"%H.%M\"",
        DataType::Timestamp(_, None) => {
            "write 2031-03-04T09:00:00, or declare timestamptz, or a `format`: a pattern, or a unit such as epochMillis"
        }
        DataType::Timestamp(..) => {
            "write 2031-03-04T09:00:00Z, or declare timestamp, or a `format`: a pattern, or a unit such as epochMillis"
        }
        DataType::Decimal128(..) if may_be_base64(value.as_bytes()) => {
            "correct the value; for Connect's bytes of a decimal, declare its scale and format: base64"
        }
        _ if data_type.is_numeric() => "write the number alone, as in -1234.5, or correct the type in `columns`",
        _ => "correct the value, or the type in `columns`",
    }
}

pub fn may_be_base64(text: &[u8]) -> bool {
    !text.is_empty()
        && text.len().is_multiple_of(4)
        && text != b"Infinity"
        && text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte))
}

#[cold]
pub fn ambiguous(text: &[u8], column: &Column) -> Error {
    let name = &column.name;
    Error::failed(format!("column `{name}`: `{}` may be a decimal in base64, and no schema says", text::excerpt(text))).with_help(
        "give the column a `format`: base64 for Debezium's default, on a decimal of the database's scale, or text for \
         decimal.handling.mode=string",
    )
}

/// The two patterns that a value such as `02/03/2026 09:00` may have.
fn patterns_for(value: &str) -> Option<[String; 2]> {
    let (date, time) = value.trim().split_once(' ').unwrap_or((value.trim(), ""));
    let mark = date.chars().find(|c| "/-.".contains(*c))?;
    let digits = |part: &str| part.parse::<u16>().ok().map(|_| part.len());
    let year = match date.split(mark).map(digits).collect::<Option<Vec<_>>>()?[..] {
        [1..=2, 1..=2, 2] => "%y",
        [1..=2, 1..=2, 4] if mark != '.' => "%Y",
        _ => return None,
    };
    let clock = time.split(['+', '-']).next()?;
    let half = time.to_uppercase().contains('M');
    let parts = [
        (clock.contains(':'), if half { " %I:%M" } else { " %H:%M" }),
        (clock.matches(':').count() > 1, ":%S"),
        (clock.contains('.'), "%.f"),
        (half, " %p"),
        (clock != time, " %z"),
    ];
    let time: String = parts.iter().filter(|(present, _)| *present).map(|(_, part)| *part).collect();
    Some([("%d", "%m"), ("%m", "%d")].map(|(first, second)| format!("{first}{mark}{second}{mark}{year}{time}")))
}

#[cold]
pub fn cut_key(name: &str) -> Error {
    Error::failed(format!(
        "the primary key's column `{name}` is finer than a microsecond, so two keys could become one"
    ))
    .with_help("round the column, or declare it as a string in `columns`")
}

#[cold]
pub fn missing_key(column: &Column) -> Error {
    Error::failed(format!("the primary key's column `{}` is null", column.name))
        .with_help("an upsert needs the whole key of every record")
}
