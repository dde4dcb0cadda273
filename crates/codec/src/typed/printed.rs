//! Debezium's values as their databases print them, so that a table is the same whichever way it is read.

use tenon_core::Value;
use tenon_core::text::MICROS_PER_SECOND;

/// The length that Debezium gives to bits of no fixed length.
const ANY_LENGTH: u32 = i32::MAX as u32;
const MOST_BITS: u32 = 1 << 20;

/// Debezium drops leading zeros, which only a fixed length brings back.
pub fn bits<'a>(lowest_first: &[u8], length: u32, out: &'a mut Vec<u8>) -> Value<'a> {
    let is_set = |at: usize| lowest_first.get(at / 8).is_some_and(|byte| byte >> (at % 8) & 1 == 1);
    let used = (0..lowest_first.len() * 8).rfind(|at| is_set(*at)).map_or(0, |highest| highest + 1);
    let length = if length == ANY_LENGTH { used } else { used.max(length.min(MOST_BITS) as usize) };
    out.extend((0..length).rev().map(|at| b'0' + u8::from(is_set(at))));
    Value::Bytes(out)
}

/// Such as `PT4H5M6.5S`, with a sign on each part.
pub fn interval(micros: i64, out: &mut Vec<u8>) -> Value<'_> {
    let sign = if micros < 0 { "-" } else { "" };
    let seconds = (micros / MICROS_PER_SECOND).unsigned_abs();
    let fraction = format!(".{:06}", (micros % MICROS_PER_SECOND).unsigned_abs());
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    out.extend_from_slice(b"PT");
    for (count, rest) in [(seconds / 3600, "H"), (seconds / 60 % 60, "M")].into_iter().filter(|(count, _)| *count > 0) {
        out.extend(format!("{sign}{count}{rest}").bytes());
    }
    if micros == 0 || micros % (60 * MICROS_PER_SECOND) != 0 {
        out.extend(format!("{sign}{}{fraction}S", seconds % 60).bytes());
    }
    Value::Bytes(out)
}

pub fn zoned_time<'a>(time: &[u8], out: &'a mut Vec<u8>) -> Value<'a> {
    out.extend_from_slice(time);
    if out.pop_if(|last| *last == b'Z').is_some() {
        out.extend_from_slice(b"+00");
    }
    Value::Bytes(out)
}

/// With a space after each comma and colon that lacks one.
pub fn spaced_json<'a>(text: &[u8], out: &'a mut Vec<u8>) -> Value<'a> {
    let mut is_quoted = false;
    let mut is_escaped = false;
    for (at, &byte) in text.iter().enumerate() {
        out.push(byte);
        is_quoted ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        if !is_quoted && b",:".contains(&byte) && text.get(at + 1).is_some_and(|next| !next.is_ascii_whitespace()) {
            out.push(b' ');
        }
    }
    Value::Bytes(out)
}
