//! Values to and from the text that CSV cells, JSON strings and untyped keys hold.

mod number;
mod parse;
mod pattern;
mod scalar;
mod write;

pub use number::write_shortest_number;
pub(crate) use parse::parse_offset;
pub use parse::{EpochUnit, days_since_epoch, parse, parse_decimal, parse_epoch, parse_finer, parse_integer};
pub use pattern::DatePattern;
pub(crate) use pattern::{Items, compile, prepared, value_of};
pub use scalar::{ScalarColumn, write_value};
pub use write::{TextColumn, cell};

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;
/// 0001-01-01 and 9999-12-31 stand for the infinities, since some readers take no date beyond them.
pub const FIRST_DAY: i64 = -719_162;
pub const LAST_DAY: i64 = 2_932_896;

/// The start of a value, fit to be quoted in a message.
pub fn excerpt(bytes: &[u8]) -> String {
    const LONGEST: usize = 60;
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST)]);
    let start: String = start.chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
    if bytes.len() > LONGEST { start + "..." } else { start }
}

#[cfg(test)]
mod tests {
    use arrow_schema::DataType;
    use proptest::prelude::*;

    use super::*;
    use crate::{ColumnBuilder, Value, types};

    fn normalised(type_name: &str, text: &str) -> Option<String> {
        let data_type = types::parse(type_name).unwrap();
        let mut column = ColumnBuilder::new(&data_type);
        column.push(parse(text.as_bytes(), &data_type, &mut Vec::new())?).ok()?;
        Some(cell(&column.finish().unwrap(), 0))
    }

    #[test]
    fn values_are_read_exactly_or_not_at_all() {
        for (type_name, text, expected) in [
            ("long", "-9223372036854775808", Some("-9223372036854775808")),
            ("long", "9223372036854775808", None),
            ("long", "42x", None),
            ("long", "1.9", None),
            ("long", "7.0", Some("7")),
            ("long", "", None),
            ("int", "2147483648", None),
            ("decimal(5,2)", "-.5", Some("-0.50")),
            ("decimal(5,2)", "1.2300", Some("1.23")),
            ("decimal(5,2)", "1.234", None),
            ("decimal(5,2)", "1000", None),
            ("decimal(5,2)", "1.5e2", Some("150.00")),
            ("decimal(5,2)", "1e999999999", None),
            ("float", "1e39", None),
            ("double", "-Infinity", Some("-Infinity")),
            ("boolean", "TRUE", Some("true")),
            ("date", "0042-05-06", Some("0042-05-06")),
            ("date", "2031-02-30", None),
            ("date", "01/02/2024", None),
            ("time", "09:05", Some("09:05:00")),
            ("timestamp", "2031-03-04 09:00:00.25", Some("2031-03-04T09:00:00.250")),
            ("timestamp", "2031-03-04T09:00:00.0000001", None),
            ("timestamp", "2031-03-04T09:00:00+05:30", None),
            ("timestamptz", "2031-03-04T09:00:00+05:30", Some("2031-03-04T03:30:00Z")),
            ("timestamptz", "2031-03-04T09:00:00", None),
            ("uuid", "3E11FA47-71CA-11E1-9E33-C80AA9429562", Some("3e11fa47-71ca-11e1-9e33-c80aa9429562")),
            ("binary", "wN4AAA==", Some("wN4AAA==")),
        ] {
            assert_eq!(normalised(type_name, text).as_deref(), expected, "{type_name} {text}");
        }
    }

    #[test]
    fn a_finer_time_is_read_and_written_whole() {
        for (type_name, text) in [("timestamptz", "1969-03-04T09:00:00.123456789Z"), ("time", "09:00:00.000000100")] {
            let data_type = types::parse(type_name).unwrap();
            let mut written = Vec::new();
            write_value(
                parse_finer(text.as_bytes(), |cut| parse(cut, &data_type, &mut Vec::new())?.as_int()).unwrap(),
                &data_type,
                &mut written,
            );
            assert_eq!(written, text.as_bytes());
        }
    }

    fn round_trips(data_type: &DataType, value: Value<'_>) -> bool {
        let mut column = ColumnBuilder::new(data_type);
        column.push(value).unwrap();
        let text = cell(&column.finish().unwrap(), 0);
        parse(text.as_bytes(), data_type, &mut Vec::new()) == Some(value)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_written_is_read_back(
            unscaled in -(10i128.pow(38) - 1)..10i128.pow(38),
            scale in 0..=38i8,
            micros in -62_135_596_800_000_000..253_402_300_799_999_999i64,
            float in prop::num::f64::NORMAL,
        ) {
            prop_assert!(round_trips(&DataType::Decimal128(38, scale), Value::Decimal(unscaled)));
            prop_assert!(round_trips(&types::timestamptz(), Value::Int(micros)));
            prop_assert!(round_trips(&DataType::Float64, Value::Float(float)));
        }
    }
}
