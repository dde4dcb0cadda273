//! A date or a time that is not ISO 8601 is read if its spelling has one meaning.

use std::sync::LazyLock;

use arrow_schema::DataType;
use chrono::format::{Parsed, parse_and_remainder};

use crate::text::{Items, MICROS_PER_SECOND, compile, parse, parse_finer, parse_offset, prepared, value_of};
use crate::{Value, types};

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

/// For what [`parse`](crate::text::parse) does not read: a time finer than a microsecond, or another spelling.
pub fn parse_time(text: &[u8], data_type: &DataType) -> Option<Value<'static>> {
    let micros =
        |cut: &[u8]| parse(cut, data_type, &mut Vec::new()).or_else(|| parse_spelled(cut, data_type))?.as_int();
    match data_type {
        DataType::Timestamp(..) | DataType::Time64(_) => {
            parse_finer(text, micros).or_else(|| parse_spelled(text, data_type))
        }
        _ => parse_spelled(text, data_type),
    }
}

#[cold]
fn parse_spelled(text: &[u8], data_type: &DataType) -> Option<Value<'static>> {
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

#[cfg(test)]
mod tests {
    use super::*;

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
}
