//! The header that a resent message carries. Such messages stay in users' topics, so its format is versioned:
//! `1 FIRST_MISS DUE TABLE`, with both times in milliseconds.

use tenon_core::Resend;

pub const HEADER: &str = "tenon.resend";

pub fn encode(resend: Resend, table: &str) -> String {
    format!("1 {} {} {table}", resend.first_miss, resend.due)
}

/// With the id of the table that sent it.
pub fn decode(header: &[u8]) -> Option<(Resend, &str)> {
    let mut parts = std::str::from_utf8(header).ok()?.strip_prefix("1 ")?.splitn(3, ' ');
    Some((Resend { first_miss: parts.next()?.parse().ok()?, due: parts.next()?.parse().ok()? }, parts.next()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_is_read_and_written_to_the_letter() {
        let resend = Resend { first_miss: 5, due: 1005 };
        assert_eq!(encode(resend, "my pipeline/out/in"), "1 5 1005 my pipeline/out/in");
        assert_eq!(decode(b"1 5 1005 my pipeline/out/in"), Some((resend, "my pipeline/out/in")));
    }
}
