//! Forms of a value that Arrow's comparisons, or an index, put in the order of the database.

use tenon_core::Result;
use tenon_core::catalog::TextType;

use super::library::Library;
use crate::expr::Expr;
use crate::kernel::{bytes, wholes};
use crate::number::Number;
use crate::types::{Type, WHOLE};

/// A place in an index. A greater value never has a lesser one.
pub struct Ordinal {
    pub value: Expr,
    /// Whether values that differ never share one.
    pub is_exact: bool,
}

/// The two zeros are one, and NaN is the greatest.
fn float_ordinal(float: f64) -> i128 {
    let magnitude = i128::from(if float.is_nan() { f64::NAN } else { float }.abs().to_bits());
    if float < 0.0 { -magnitude } else { magnitude }
}

pub fn float_of_ordinal(ordinal: i128) -> f64 {
    let magnitude = u64::try_from(ordinal.unsigned_abs()).unwrap_or(u64::MAX).min(f64::INFINITY.to_bits());
    f64::from_bits(magnitude).copysign(ordinal as f64)
}

/// Its sign, the place of its first digit, and its digits.
fn write_number(number: &Number, out: &mut Vec<u8>) {
    let sign = number.sign();
    out.push(if sign.is_nan() { 5 } else { (sign.clamp(-2.0, 2.0) + 2.0) as u8 });
    let Number::Finite(finite) = number else { return };
    if !finite.is_zero() {
        out.extend((finite.whole_digits() as u32 ^ 1 << 31).to_be_bytes());
        out.extend(finite.unscaled.magnitude().to_string().trim_end_matches('0').bytes().chain([0]));
    }
    if sign < 0.0 {
        out[1..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

/// It goes on with spaces for ever, so each space says whether what ends its run is less than a space, or greater.
fn write_padded(text: &[u8], out: &mut Vec<u8>) {
    let mut spaces = 0;
    for &byte in text {
        if byte == b' ' {
            spaces += 1;
            continue;
        }
        for _ in 0..std::mem::take(&mut spaces) {
            out.extend([b' ', if byte < b' ' { 0 } else { 2 }]);
        }
        out.push(byte);
    }
    out.extend([b' ', 1]);
}

pub fn ordinal_type() -> Type {
    Type::Opaque("ordinal".to_owned(), WHOLE)
}

impl Library<'_> {
    pub fn sort_key(&self, value: Expr) -> Result<Expr> {
        Ok(match &value.ty {
            Type::Float { .. } => value.implicit(ordinal_type(), wholes(|row| row.float(0).map(float_ordinal))),
            Type::Numeric { .. } => value.implicit(
                Type::Bytes,
                bytes(|row, out| Number::parse(row.text(0)?).map(|own| write_number(&own, out))),
            ),
            Type::Text(text) if !matches!(text.kind, TextType::Caseless | TextType::Listed) => {
                self.check_is_binary(&value, "order text")?;
                match self.equality_of(&value)? {
                    Some(_) => {
                        value.implicit(Type::Bytes, bytes(|row, out| row.bytes(0).map(|own| write_padded(own, out))))
                    }
                    None => value,
                }
            }
            ty if matches!(ty, Type::Network { .. }) || ty.is_mariadb_address() => self.network_key(value),
            ty @ (Type::Text(_) | Type::Labels { .. } | Type::Json { .. } | Type::Opaque(..) | Type::Interval(_)) => {
                return Err(value.refusal(format!("Tenon cannot order values of the type {ty}"), "cast them to text"));
            }
            _ => value,
        })
    }

    /// Equal values have equal ones.
    pub fn equality_key(&self, value: Expr) -> Result<Expr> {
        match value.ty {
            Type::Text(_) => Ok(self.collation_keys(vec![value])?.remove(0)),
            Type::Labels { .. } => Ok(value),
            _ => self.sort_key(value),
        }
    }

    pub fn ordinal(&self, value: Expr) -> Result<Ordinal> {
        let (value, is_exact) = match value.ty {
            _ if value.ty.evaluated_as() == WHOLE => (value, true),
            Type::Float { .. } => (self.sort_key(value)?, true),
            Type::Bool => (value.implicit(ordinal_type(), wholes(|row| row.flag(0).map(i128::from))), true),
            Type::Numeric { .. } => {
                (value.implicit(ordinal_type(), wholes(|row| row.text(0)?.parse().ok().map(float_ordinal))), false)
            }
            _ => {
                let leading = wholes(|row| {
                    let key = row.bytes(0)?;
                    let bits = (0..16).fold(0u128, |bits, at| bits << 8 | u128::from(*key.get(at).unwrap_or(&0)));
                    Some((bits ^ 1 << 127) as i128)
                });
                (self.sort_key(value)?.implicit(ordinal_type(), leading), false)
            }
        };
        Ok(Ordinal { value, is_exact })
    }
}
