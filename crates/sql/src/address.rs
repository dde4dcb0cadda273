//! An IP address with the length of its network, as Postgres's `inet` has them.

use std::fmt;
use std::hint::select_unpredictable;
use std::net::{Ipv4Addr, Ipv6Addr};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address {
    pub bits: u128,
    pub is_v6: bool,
    pub length: u32,
}

/// Postgres takes zeros before a part, and the standard library does not.
fn parse_v4(text: &[u8]) -> Option<u32> {
    let mut padded = [b'.'; 20];
    padded[..15].get_mut(..text.len())?.copy_from_slice(text);
    let (mut bits, mut at, mut is_sound) = (0, 0, true);
    // No branch depends on where the dots are, since none could be predicted.
    for _ in 0..4 {
        let [first, second, third] = [0, 1, 2].map(|ahead| u32::from(padded[at + ahead].wrapping_sub(b'0')));
        let (has_two, has_three) = (second <= 9, (second <= 9) & (third <= 9));
        let part = select_unpredictable(has_two, first * 10 + second, first);
        let part = select_unpredictable(has_three, part * 10 + third, part);
        at += 2 + usize::from(has_two) + usize::from(has_three);
        is_sound &= (first <= 9) & (part <= 255) & (padded[at - 1] == b'.');
        bits = bits << 8 | part;
    }
    (is_sound && at == text.len() + 1).then_some(bits)
}

fn small_number(digits: &[u8]) -> Option<u32> {
    let digits = Some(digits).filter(|digits| (1..=3).contains(&digits.len()))?;
    digits.iter().try_fold(0, |all, digit| digit.is_ascii_digit().then(|| all * 10 + u32::from(digit - b'0')))
}

impl Address {
    pub fn host(bits: u128, is_v6: bool) -> Self {
        Self { bits, is_v6, length: if is_v6 { 128 } else { 32 } }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let slash = (text.len().saturating_sub(4)..text.len()).find(|&at| text.as_bytes()[at] == b'/');
        let own = &text[..slash.unwrap_or(text.len())];
        let host = match parse_v4(own.as_bytes()) {
            Some(bits) => Self::host(bits.into(), false),
            None => Self::host(own.parse::<Ipv6Addr>().ok()?.into(), true),
        };
        let length = slash.map_or(Some(host.length), |slash| small_number(&text.as_bytes()[slash + 1..]))?;
        (length <= host.length).then_some(Self { length, ..host })
    }

    pub fn width(self) -> u32 {
        if self.is_v6 { 128 } else { 32 }
    }

    fn host_mask(self) -> u128 {
        u128::MAX.checked_shr(128 - (self.width() - self.length)).unwrap_or(0)
    }

    pub fn first(self) -> u128 {
        self.bits & !self.host_mask()
    }

    pub fn last(self) -> u128 {
        self.bits | self.host_mask()
    }

    /// A number that keeps the order of one family's addresses.
    pub fn ordinal(self, bits: u128) -> i128 {
        (if self.is_v6 { bits ^ 1 << 127 } else { bits }) as i128
    }

    /// `::ffff:10.0.0.1`, as a server that listens to both families logs it, is `10.0.0.1`.
    #[must_use]
    pub fn unmapped(self) -> Self {
        match self.is_v6 && self.bits >> 32 == 0xffff && self.length >= 96 {
            true => Self { bits: (self.bits as u32).into(), is_v6: false, length: self.length - 96 },
            false => self,
        }
    }

    pub fn write_bytes(self, bits: u128, out: &mut Vec<u8>) {
        out.extend_from_slice(&bits.to_be_bytes()[16 - self.width() as usize / 8..]);
    }

    /// Bytes in Postgres's order: by family, network, length and host.
    pub fn write_sort_key(self, out: &mut Vec<u8>) {
        out.push(self.is_v6.into());
        self.write_bytes(self.first(), out);
        out.push(self.length as u8);
        self.write_bytes(self.bits, out);
    }
}

/// Without the length.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let low = Ipv4Addr::from(self.bits as u32);
        match self.bits {
            _ if !self.is_v6 => low.fmt(f),
            0x1_0000..=0xffff_ffff => write!(f, "::{low}"),
            bits => Ipv6Addr::from(bits).fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn an_address_is_read_as_the_standard_library_reads_it(text in r"(([1-3][0-9]{0,2}|0|1000|x|)\.){2,4}(2[4-6][0-9]|7|)") {
            prop_assert_eq!(parse_v4(text.as_bytes()), text.parse().ok().map(Ipv4Addr::to_bits));
        }
    }
}
