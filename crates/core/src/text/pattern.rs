//! Dates and times by a pattern.

use arrow_schema::DataType;
use chrono::format::{Fixed, Item, Numeric, Parsed, StrftimeItems};
use chrono::{DateTime, Datelike, NaiveTime, Timelike};

use super::{MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::{Error, Result, Value, types};

pub type Items = Vec<Item<'static>>;

pub fn compile(pattern: &str) -> Items {
    StrftimeItems::new(pattern).map(Item::to_owned).collect()
}

/// chrono drops the digits of a fraction after the ninth, unread.
pub fn prepared(text: &[u8]) -> Option<&str> {
    let is_too_fine = |digits: &[u8]| digits.iter().take_while(|byte| byte.is_ascii_digit()).count() > 9;
    let text = Some(text).filter(|text| !text.split(|&byte| byte == b'.').skip(1).any(is_too_fine))?;
    std::str::from_utf8(text).ok().map(str::trim)
}

/// `None` if the type cannot hold all that was read, or needs more.
pub fn value_of(parsed: &Parsed, data_type: &DataType) -> Option<Value<'static>> {
    let has_time = parsed.hour_mod_12().or(parsed.minute()).or(parsed.second()).is_some();
    let time = if has_time { parsed.to_naive_time().ok()? } else { NaiveTime::MIN };
    let nanos = Some(time.nanosecond()).filter(|nanos| nanos % 1000 == 0 && *nanos < 1_000_000_000)?;
    let micros = i64::from(time.num_seconds_from_midnight()) * MICROS_PER_SECOND + i64::from(nanos / 1000);
    // chrono's `%Y` would take `26` for the year 26.
    let date = parsed.to_naive_date().ok().filter(|date| (1000..=9999).contains(&date.year()));
    let days = date.map(|date| i64::from(date.to_epoch_days()));
    Some(Value::Int(match (data_type, parsed.offset()) {
        (DataType::Date32, None | Some(0)) if micros == 0 => days?,
        (DataType::Time64(_), None) if has_time && parsed.day().is_none() => micros,
        (DataType::Timestamp(_, None), None) => days? * MICROS_PER_DAY + micros,
        (DataType::Timestamp(_, Some(_)), Some(offset)) => {
            days? * MICROS_PER_DAY + micros - i64::from(offset) * MICROS_PER_SECOND
        }
        _ => return None,
    }))
}

/// A `strftime` pattern that is known to give values of its column's type.
#[derive(Clone, Debug, PartialEq)]
pub struct DatePattern {
    written: String,
    items: Items,
}

impl DatePattern {
    pub fn new(written: &str, data_type: &DataType) -> Result<Self> {
        // Elsewhere `.%f` is a fraction. To chrono `%f` is a count of nanoseconds, and `%Z` a word to skip.
        let pattern = Self { written: written.to_owned(), items: compile(&written.replace(".%f", "%.f")) };
        let misleads = |item: &Item<'_>| {
            matches!(item, Item::Error | Item::Numeric(Numeric::Nanosecond, _) | Item::Fixed(Fixed::TimezoneName))
        };
        let mut example = String::new();
        let is_sound = !pattern.items.iter().any(misleads)
            && DateTime::UNIX_EPOCH.format_with_items(pattern.items.iter()).write_to(&mut example).is_ok()
            && pattern.parse(example.as_bytes(), data_type).is_some();
        is_sound.then_some(pattern).ok_or_else(|| {
            let example = match data_type {
                DataType::Date32 => "\"%d/%m/%Y\"",
                DataType::Time64(_) => "\"%H.%M\"",
                DataType::Timestamp(_, None) => "\"%d/%m/%Y %H:%M:%S\", with no offset",
                _ => "\"%d/%m/%Y %H:%M:%S %z\", with the offset",
            };
            Error::failed(format!("the pattern `{written}` cannot give a {}", types::name(data_type)))
                .with_help(format!("write it like {example}"))
        })
    }

    pub fn as_str(&self) -> &str {
        &self.written
    }

    pub fn parse(&self, text: &[u8], data_type: &DataType) -> Option<Value<'static>> {
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, prepared(text)?, self.items.iter()).ok()?;
        value_of(&parsed, data_type)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::parse;

    #[test]
    fn a_pattern_settles_the_rest() {
        for (type_name, pattern, text, iso) in [
            ("date", "%d/%m/%Y", "02/03/2026", Some("2026-03-02")),
            ("date", "%m/%d/%Y", "2/3/2026", Some("2026-02-03")),
            ("date", "%m/%d/%y", "2/3/26", Some("2026-02-03")),
            ("date", "%m/%d/%Y", "2/3/26", None),
            ("date", "%Y%m%d", "20260302", Some("2026-03-02")),
            ("date", "%d/%m/%Y %H:%M", "02/03/2026 09:00", None),
            ("timestamp", "%d/%m/%Y %H:%M:%S.%f", "02/03/2026 09:00:01.123000", Some("2026-03-02T09:00:01.123")),
            ("timestamptz", "%m/%d/%Y %I:%M %p %z", "3/2/2026 9:00 PM +0200", Some("2026-03-02T19:00Z")),
        ] {
            let data_type = types::parse(type_name).unwrap();
            let found = DatePattern::new(pattern, &data_type).unwrap().parse(text.as_bytes(), &data_type);
            let mut scratch = Vec::new();
            assert_eq!(found, iso.map(|iso| parse(iso.as_bytes(), &data_type, &mut scratch).unwrap()), "{text}");
        }
    }

    #[test]
    fn a_pattern_that_cannot_give_its_type_is_refused() {
        for (type_name, pattern) in [
            ("date", "%d/%m"),
            ("date", "%d/%M/%Y"),
            ("date", "%Q"),
            ("time", "%I:%M"),
            ("timestamp", "%F %T %Z"),
            ("timestamp", "%F %T %z"),
            ("timestamp", "%F %T,%f"),
            ("timestamptz", "%F %T"),
        ] {
            assert!(DatePattern::new(pattern, &types::parse(type_name).unwrap()).is_err(), "{pattern}");
        }
    }
}
