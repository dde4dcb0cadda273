//! What Debezium sends in place of a long value that an update has not changed, and that the log therefore lacks.

use std::sync::LazyLock;

use arrow_schema::DataType;
use tenon_core::{Value, text};

use crate::typed::{Codec, Datum, Scratch};

const WORD: &str = "__debezium_unavailable_value";
/// Java's name-based UUID of the word.
const AS_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";
const LONGEST: usize = 1024;

/// As compact JSON, for text, bytes, arrays of those, of UUIDs, of integers and of dates, and maps.
static FORMS: LazyLock<[String; 9]> = LazyLock::new(|| {
    let written = |value: Value<'_>, data_type: &DataType| {
        let mut out = Vec::new();
        text::write_value(value, data_type, &mut out);
        String::from_utf8_lossy(&out).into_owned()
    };
    let base64 = written(Value::Bytes(WORD.as_bytes()), &DataType::Binary);
    let dates = Vec::from_iter(WORD.bytes().map(|day| written(Value::Int(day.into()), &DataType::Date32)));
    [
        format!(r#""{WORD}""#),
        format!(r#""{base64}""#),
        format!(r#"["{WORD}"]"#),
        format!(r#"["{base64}"]"#),
        format!(r#"["{AS_UUID}"]"#),
        format!("{:?}", WORD.as_bytes()).replace(' ', ""),
        format!("{dates:?}").replace(' ', ""),
        format!(r#"{{"{WORD}":"{WORD}"}}"#),
        format!(r#""{{\"{WORD}\":\"{WORD}\"}}""#),
    ]
});

#[inline]
pub fn is_placeholder(value: Datum<'_>, written: &mut Vec<u8>, scratch: &mut Scratch) -> bool {
    if !(WORD.len()..=LONGEST).contains(&value.bytes.len()) {
        return false;
    }
    let mut json = value.bytes;
    if value.schema.codec == Codec::Avro {
        written.clear();
        json = if value.write_json(written, scratch).is_ok() { written } else { &[] };
    }
    FORMS.iter().any(|form| json.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).eq(form.bytes()))
}
