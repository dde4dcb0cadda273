//! Dates and times that are not ISO 8601: the spellings that have one meaning, and patterns from the spec.

use std::sync::LazyLock;

use arrow_schema::DataType;
use chrono::format::{Fixed, Item, Numeric, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, Datelike, NaiveTime, Timelike};

use super::parse::parse_offset;
use super::{MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::{Error, Result, Value, types};

type Items = Vec<Item<'static>>;

/// With slashes or hyphens, only a year in front says which number is the month. With points the day is first.
const DATES: [&str; 11] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%Y.%m.%d",
    "%d %B %Y",
    "%d-%B-%Y",
    "%d/%B/%Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%A, %d %B %Y",
    "%A, %B %d, %Y",
];
const TIMES: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

fn compile(pattern: &str) -> Items {
    StrftimeItems::new(pattern).map(Item::to_owned).collect()
}

/// Reads a date or a time that [`parse`](super::parse) does not, if it can mean only one thing.
#[cold]
pub fn parse_spelled(text: &[u8], data_type: &DataType) -> Option<Value<'static>> {
    static DATE_ITEMS: LazyLock<[Items; DATES.len()]> = LazyLock::new(|| DATES.map(compile));
    static TIME_ITEMS: LazyLock<[Items; TIMES.len()]> = LazyLock::new(|| TIMES.map(compile));
    let mut rest = prepared(text).filter(|_| data_type.is_temporal())?;
    let mut parsed = Parsed::new();
    if *data_type != types::TIME {
        let has_year = |parsed: &Parsed| parsed.year().is_some_and(|year| year >= 1000);
        rest = read_any(&*DATE_ITEMS, rest, &mut parsed, has_year)?;
        if rest.is_empty() {
            return value_of(&parsed, data_type);
        }
        rest = [" at ", ", ", " ", "T"].iter().find_map(|between| rest.strip_prefix(between))?;
    }
    let zone = read_any(&*TIME_ITEMS, rest, &mut parsed, |_| true)?.trim_start();
    if !zone.is_empty() {
        let offset = ["UTC", "GMT"].iter().find_map(|name| zone.strip_prefix(name).or(zone.strip_suffix(name)));
        let offset = offset.unwrap_or(zone).trim();
        parsed.set_offset(if offset.is_empty() { 0 } else { parse_offset(offset)? / MICROS_PER_SECOND }).ok()?;
    }
    value_of(&parsed, data_type)
}

/// Adds to `parsed` what the first pattern that fits reads, and returns the rest.
fn read_any<'a>(patterns: &[Items], text: &'a str, parsed: &mut Parsed, fits: fn(&Parsed) -> bool) -> Option<&'a str> {
    patterns.iter().find_map(|items| {
        let mut trial = parsed.clone();
        let rest = parse_and_remainder(&mut trial, text, items.iter()).ok().filter(|_| fits(&trial))?;
        *parsed = trial;
        Some(rest)
    })
}

/// chrono drops the digits of a fraction after the ninth, unread.
fn prepared(text: &[u8]) -> Option<&str> {
    let is_too_fine = |digits: &[u8]| digits.iter().take_while(|byte| byte.is_ascii_digit()).count() > 9;
    let text = Some(text).filter(|text| !text.split(|&byte| byte == b'.').skip(1).any(is_too_fine))?;
    std::str::from_utf8(text).ok().map(str::trim)
}

/// `None` if the type cannot hold all that was read, or needs more.
fn value_of(parsed: &Parsed, data_type: &DataType) -> Option<Value<'static>> {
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

    fn assert_reads(found: Option<Value<'_>>, data_type: &DataType, iso: Option<&str>, text: &str) {
        let mut scratch = Vec::new();
        assert_eq!(found, iso.map(|iso| parse(iso.as_bytes(), data_type, &mut scratch).unwrap()), "{text}");
    }

    #[test]
    fn a_spelling_is_read_if_it_has_one_meaning() {
        for (type_name, texts, iso) in [
            ("date", "4 Mar 2031|04-MAR-2031|March 4, 2031|Mar 4 2031|04.03.2031|4.3.2031", Some("2031-03-04")),
            ("date", "2031-3-4|2031.03.04|Tuesday, March 4, 2031|2031-03-04 00:00:00", Some("2031-03-04")),
            ("date", "2031-03-04T00:00:00.000Z|4 March 2031 12:00 AM", Some("2031-03-04")),
            ("date", "04/03/2031|13/03/2031|04-03-2031|04.03.31|31-03-04|4-Mar-31|March 2031|47911|", None),
            ("date", "2031-03-04 00:00:01|2031-03-04 00:00+02|Monday, March 4, 2031|30.02.2031|4.3.20311", None),
            ("time", "9:05|9:05:00|9:05 AM|9:05am|09:05:00\u{202f}AM", Some("09:05")),
            ("time", "12:05 am", Some("00:05")),
            ("time", "13:05 PM|24:00|9:05 UTC|23:59:60|9:05:00.0000001|9:05:00.0000000001|9|9.05", None),
            ("timestamp", "4 Mar 2031 9:05 PM|March 4, 2031 at 9:05 PM|04.03.2031, 21:05", Some("2031-03-04T21:05")),
            ("timestamp", "2031-03-04 21:05 UTC|2031-03-04T21:05Z|1930381500", None),
            ("timestamptz", "2031-03-04 09:05:00 UTC|Tue, 04 Mar 2031 09:05:00 GMT", Some("2031-03-04T09:05Z")),
            ("timestamptz", "2031-03-04 9:05 +0000 UTC|4.3.2031 11:05 UTC+02:00", Some("2031-03-04T09:05Z")),
            ("timestamptz", "4 Mar 2031 9:05|2031-03-04 09:05 CST|4 Mar 2031", None),
            ("long", "4 Mar 2031", None),
        ] {
            let data_type = types::parse(type_name).unwrap();
            for text in texts.split('|') {
                assert_reads(parse_spelled(text.as_bytes(), &data_type), &data_type, iso, text);
            }
        }
    }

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
            assert_reads(found, &data_type, iso, text);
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
