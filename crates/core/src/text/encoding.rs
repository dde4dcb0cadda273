//! What the bytes of a file say about its encoding.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// UTF-16 without a byte order mark, going by a first character that is ASCII.
pub fn unmarked_utf16(start: &[u8]) -> Option<&'static Encoding> {
    match start {
        [1..=255, 0, ..] => Some(UTF_16LE),
        [0, 1..=255, ..] => Some(UTF_16BE),
        _ => None,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    Utf8,
    /// The only code page that is read unasked. The others are too easily taken for each other.
    Windows1252,
    Resembles(&'static Encoding),
    /// Characters of UTF-8, and bytes that are none.
    Mixed,
}

impl Evidence {
    /// The sample may end inside a character, unless it `is_whole`.
    pub fn of(sample: &[u8], is_whole: bool) -> Self {
        match std::str::from_utf8(sample) {
            Err(error) if is_whole || error.error_len().is_some() => {}
            _ => return Self::Utf8,
        }
        let sample = &without_lone_signs(sample)[..];
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(sample, is_whole);
        let guess = detector.guess(None, Utf8Detection::Deny);
        let read_as = |encoding: &'static Encoding| encoding.decode_without_bom_handling(sample).0;
        match has_utf8(sample) {
            // The pairs of bytes in East Asian text are often UTF-8 by chance, but not most of them.
            true if guess.is_single_byte() || is_mostly_utf8(sample) => Self::Mixed,
            // Neighbouring code pages share many letters, and then it does not matter which it is.
            false if could_be_windows_1252(sample) && read_as(guess) == read_as(WINDOWS_1252) => Self::Windows1252,
            _ => Self::Resembles(guess),
        }
    }
}

/// The detector knows words, and takes the signs in `£5` and `5 µm` for Polish or Chinese.
fn without_lone_signs(sample: &[u8]) -> Vec<u8> {
    let is_gap = |at: usize| sample.get(at).is_none_or(|byte| byte.is_ascii() && !byte.is_ascii_alphabetic());
    let is_lone_sign = |at: usize| match sample[at] {
        0xa3 | 0xa5 => is_gap(at.wrapping_sub(1)) && is_gap(at + 1),
        0xb5 => is_gap(at.wrapping_sub(1)) && (is_gap(at + 1) || (sample[at + 1].is_ascii() && is_gap(at + 2))),
        _ => false,
    };
    (0..sample.len()).filter(|&at| !is_lone_sign(at)).map(|at| sample[at]).collect()
}

/// Whether every byte is a character of that code page, and no run of them is one of UTF-8.
pub fn could_be_windows_1252(bytes: &[u8]) -> bool {
    !has_utf8(bytes) && !bytes.iter().any(|byte| matches!(byte, 0x81 | 0x8d | 0x8f | 0x90 | 0x9d))
}

fn has_utf8(bytes: &[u8]) -> bool {
    bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii())
}

fn is_mostly_utf8(bytes: &[u8]) -> bool {
    let beyond_ascii = bytes.iter().filter(|byte| !byte.is_ascii()).count();
    bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum::<usize>() * 3 <= beyond_ascii
}

#[cfg(test)]
mod tests {
    use encoding_rs::{GBK, SHIFT_JIS, WINDOWS_1250, WINDOWS_1251, WINDOWS_1253, WINDOWS_1254};

    use super::*;

    fn evidence(encoding: &'static Encoding, cell: &str) -> Evidence {
        Evidence::of(&encoding.encode(&format!("id,name\n1,{cell}\n")).0, true)
    }

    #[test]
    fn western_text_is_windows_1252() {
        let cells = "Café Lumière|Müller|Straße|São Paulo|Søren Kierkegård|España|£5|5 €|20 °C|it’s|“a” – b|Åsa|\
            François|Città|Zoë|Málaga|Crème brûlée|Acme®|½ inch|m²|Ærø|Hôtel|Muñoz|Göteborg|ÉCOLE|a\u{a0}b|5 µm|§ 3|Ørsted";
        let refused = cells.split('|').map(|cell| (cell, evidence(WINDOWS_1252, cell)));
        assert_eq!(Vec::from_iter(refused.filter(|(_, found)| *found != Evidence::Windows1252)), []);
    }

    #[test]
    fn other_code_pages_are_named_and_not_read() {
        for (encoding, cell) in [
            (WINDOWS_1250, "Łódź, Wrocław"),
            (WINDOWS_1250, "Antonín Dvořák"),
            (WINDOWS_1251, "Москва"),
            (WINDOWS_1253, "Θεσσαλονίκη"),
            (WINDOWS_1254, "Diyarbakır, Eskişehir"),
            (SHIFT_JIS, "東京都のカフェ"),
            (GBK, "北京市朝阳区"),
        ] {
            let Evidence::Resembles(guess) = evidence(encoding, cell) else { panic!("{cell}") };
            assert_eq!(guess.decode(&encoding.encode(cell).0).0, cell);
        }
    }

    #[test]
    fn utf8_beside_other_bytes_is_mixed() {
        assert_eq!(Evidence::of(b"Caf\xc3\xa9\nM\xfcller\n", true), Evidence::Mixed);
        assert_eq!(Evidence::of(b"Caf\xc3\xa9 \xe2\x82", false), Evidence::Utf8);
    }
}
