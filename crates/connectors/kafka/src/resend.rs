//! The header that a resent message carries. Such messages stay in users' topics, so its format is versioned:
//! `1 FIRST_MISS DUE TIME TABLE`, with times in milliseconds, and -1 for a message that had no time.

use tenon_core::{Error, ErrorKind, Resend};

pub const HEADER: &[u8] = b"tenon.resend";

pub fn encode(resend: Resend, table: &str) -> String {
    format!("1 {} {} {} {table}", resend.first_miss, resend.due, resend.time.unwrap_or(-1))
}

/// With the id of the table that sent it.
pub fn decode(header: &[u8]) -> Option<(Resend, &str)> {
    let mut parts = std::str::from_utf8(header).ok()?.strip_prefix("1 ")?.splitn(4, ' ');
    let mut millis = || parts.next()?.parse::<i64>().ok();
    let resend = Resend { first_miss: millis()?, due: millis()?, time: Some(millis()?).filter(|time| *time >= 0) };
    Some((resend, parts.next()?))
}

/// For where only the last message of a key counts.
pub fn out_of_order(why: &str) -> Error {
    Error::new(ErrorKind::Spec, format!("`resend` would put an older message of a key after a newer one, and {why}"))
        .with_help("use retry: hold, which keeps the order")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_is_read_and_written_to_the_letter() {
        let resend = Resend { first_miss: 5, due: 1005, time: Some(3) };
        assert_eq!(encode(resend, "my pipeline/out/in"), "1 5 1005 3 my pipeline/out/in");
        assert_eq!(decode(b"1 5 1005 3 my pipeline/out/in"), Some((resend, "my pipeline/out/in")));
    }
}
