//! Decimals as Avro and Connect hold them: the unscaled number in two's complement, highest byte first.

use num_bigint::BigInt;

/// More than any database allows, and few enough to convert at once.
const MOST_BYTES: usize = 1 << 16;
const MOST_PLACES: u32 = 1 << 18;
/// That a column can declare. Debezium reads a negative scale as one near 2048, and pads the value to it.
const LARGEST_SCALE: i32 = 1000;

/// `None` if it has more digits than `precision`.
pub fn unscaled(bytes: &[u8], precision: u8) -> Option<i128> {
    let sign = if *bytes.first()? >= 0x80 { 0xff } else { 0 };
    let (padding, digits) = bytes.split_at(bytes.len().saturating_sub(16));
    let mut wide = [sign; 16];
    wide[16 - digits.len()..].copy_from_slice(digits);
    let number = i128::from_be_bytes(wide);
    let fits = padding.iter().all(|byte| *byte == sign) && (number < 0) == (sign != 0);
    (fits && number.unsigned_abs() < 10u128.checked_pow(precision.into())?).then_some(number)
}

/// With all of its digits, and no exponent.
pub fn write_digits(bytes: &[u8], scale: i32, out: &mut Vec<u8>) -> Option<()> {
    if bytes.is_empty() || bytes.len() > MOST_BYTES || scale.unsigned_abs() > MOST_PLACES {
        return None;
    }
    let places = scale.unsigned_abs() as usize;
    let text = BigInt::from_signed_bytes_be(bytes).to_string();
    let digits = text.trim_start_matches('-').as_bytes();
    out.extend(text.starts_with('-').then_some(b'-'));
    if scale <= 0 {
        out.extend_from_slice(digits);
        out.resize(out.len() + if digits == b"0" { 0 } else { places }, b'0');
    } else {
        out.resize(out.len() + (places + 1).saturating_sub(digits.len()), b'0');
        out.extend_from_slice(digits);
        out.insert(out.len() - places, b'.');
    }
    if scale > LARGEST_SCALE {
        while out.pop_if(|last| *last == b'0').is_some() {}
        out.pop_if(|last| *last == b'.');
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_placed_by_the_scale() {
        for (number, scale, expected) in
            [(1999, 2, "19.99"), (-5, 3, "-0.005"), (0, 2, "0.00"), (-12, -2, "-1200"), (0, -2, "0"), (7, 0, "7")]
        {
            let mut out = Vec::new();
            write_digits(&BigInt::from(number).to_signed_bytes_be(), scale, &mut out).unwrap();
            assert_eq!(String::from_utf8(out).unwrap(), expected);
        }
    }

    #[test]
    fn a_number_is_read_whatever_its_padding_unless_it_has_too_many_digits() {
        assert_eq!(unscaled(&[0xd7, 0x6d, 0xf8], 7), Some(-2_658_824));
        assert_eq!(unscaled(&[0xd7, 0x6d, 0xf8], 6), None);
        assert_eq!(unscaled(&[0xff; 20], 1), Some(-1));
        assert_eq!(unscaled(&[&[0][..], &[0xff; 16]].concat(), 38), None);
    }
}
