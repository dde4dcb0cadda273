//! Packed decimals: groups of nine digits in four bytes, with a shorter group at either end.
//! The first bit is set for a positive number, and a negative one has every bit flipped.

use std::io::Write;

use tenon_core::Result;

use crate::wire::{Cursor, big_endian, malformed};

const GROUP_BYTES: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

/// The number of digits in each group.
fn groups(precision: u8, scale: u8) -> impl Iterator<Item = usize> {
    let whole = usize::from(precision.saturating_sub(scale));
    let fraction = usize::from(scale);
    let full = std::iter::repeat_n(9, whole / 9 + fraction / 9);
    [whole % 9].into_iter().chain(full).chain([fraction % 9]).filter(|&digits| digits > 0)
}

pub fn size(precision: u8, scale: u8) -> Option<usize> {
    (precision > 0 && scale <= precision).then(|| groups(precision, scale).map(|digits| GROUP_BYTES[digits]).sum())
}

/// Calls `on_group` with each group's value and digits, and returns whether the number is negative.
#[inline]
fn read(bytes: &[u8], precision: u8, scale: u8, mut on_group: impl FnMut(u64, usize)) -> Result<bool> {
    let negative = bytes.first().ok_or_else(malformed)? & 0x80 == 0;
    let mut bytes = Cursor(bytes);
    for (number, digits) in groups(precision, scale).enumerate() {
        let bits = 8 * GROUP_BYTES[digits];
        let sign = u64::from(number == 0) << (bits - 1);
        let flipped = u64::from(negative) * ((1 << bits) - 1);
        let value = big_endian(bytes.take(bits / 8)?) ^ sign ^ flipped;
        if value >= 10u64.pow(digits as u32) {
            return Err(malformed());
        }
        on_group(value, digits);
    }
    Ok(negative)
}

/// For a precision of at most 38.
#[inline]
pub fn unscaled(bytes: &[u8], precision: u8, scale: u8) -> Result<i128> {
    let mut total = 0;
    let add = |value, digits| total = total * i128::from(10u64.pow(digits as u32)) + i128::from(value);
    Ok(if read(bytes, precision, scale, add)? { -total } else { total })
}

/// As SELECT prints it.
pub fn write(bytes: &[u8], precision: u8, scale: u8, zero_fill: bool, out: &mut Vec<u8>) -> Result<()> {
    let mut digits = Vec::new();
    let negative = read(bytes, precision, scale, |value, width| drop(write!(digits, "{value:0width$}")))?;
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale.into()));
    let zeros = whole.iter().take_while(|&&digit| digit == b'0' && !zero_fill).count();
    out.extend(negative.then_some(b'-'));
    out.extend_from_slice(if zeros == whole.len() { b"0" } else { &whole[zeros..] });
    out.extend((scale > 0).then_some(b'.'));
    out.extend_from_slice(fraction);
    Ok(())
}
