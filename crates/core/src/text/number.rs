//! One spelling for each number, of any size.

/// Further than this from the point, the spelling would be mostly zeros.
const FARTHEST_EXPONENT: i64 = 400;

/// Appends a decimal number with no exponent, plus sign or needless zero. Returns false, having written nothing, for
/// any other text.
pub fn write_shortest_number(text: &[u8], out: &mut Vec<u8>) -> bool {
    let Some((is_negative, whole, fraction, exponent)) = parts(text) else { return false };
    let digits = || whole.iter().chain(fraction).copied();
    let Some(first) = digits().position(|digit| digit != b'0') else {
        out.push(b'0');
        return true;
    };
    let end = whole.len() + fraction.len() - digits().rev().take_while(|digit| *digit == b'0').count();
    let point = whole.len() as i64 + exponent;
    if is_negative {
        out.push(b'-');
    }
    for at in (first as i64).min(point - 1)..(end as i64).max(point) {
        if at == point {
            out.push(b'.');
        }
        let digit = usize::try_from(at).ok().and_then(|at| whole.get(at).or_else(|| fraction.get(at - whole.len())));
        out.push(digit.copied().unwrap_or(b'0'));
    }
    true
}

fn parts(text: &[u8]) -> Option<(bool, &[u8], &[u8], i64)> {
    let unsigned = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
    let mut halves = unsigned.splitn(2, |byte| byte.eq_ignore_ascii_case(&b'e'));
    let mut mantissa = halves.next()?.splitn(2, |byte| *byte == b'.');
    let whole = mantissa.next()?;
    let fraction = mantissa.next().unwrap_or_default();
    let exponent: i64 = halves.next().map_or(Some(0), |exponent| std::str::from_utf8(exponent).ok()?.parse().ok())?;
    let is_number = whole.len() + fraction.len() > 0
        && whole.iter().chain(fraction).all(u8::is_ascii_digit)
        && (-FARTHEST_EXPONENT..=FARTHEST_EXPONENT).contains(&exponent);
    is_number.then_some((text.starts_with(b"-"), whole, fraction, exponent))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_numbers_get_one_spelling_and_other_texts_none() {
        let shortest = |text: &str| {
            let mut out = Vec::new();
            write_shortest_number(text.as_bytes(), &mut out).then(|| String::from_utf8(out).unwrap())
        };
        for (spellings, expected) in [
            (["41", "41.00", "+041.", "4.1e1"], "41"),
            (["0", "-0.0", ".0", "0e9"], "0"),
            (["-0.05", "-.050", "-5E-2", "-00.5e-1"], "-0.05"),
            (["1200", "1200.0", "12e2", "0.012e+5"], "1200"),
        ] {
            assert_eq!(spellings.map(shortest), [(); 4].map(|()| Some(expected.to_owned())));
        }
        assert_eq!(["", ".", "-", "1e", "1.2.3", "NaN", "1e9999", "4 1"].map(shortest), [const { None }; 8]);
    }
}
