//! Exact numbers of any width, each with a scale of its own.

use std::cmp::Ordering;
use std::fmt;

use num_bigint::{BigInt, Sign};

/// A text with a greater exponent is taken to be no number, since its digits would fill memory.
const MOST_EXPONENT: u32 = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    HalfAway,
    TowardZero,
    Up,
    Down,
}

impl Rounding {
    /// What to add to a quotient that was cut toward zero, given the sign of the rest and whether that is half or more.
    fn step(self, sign: i8, is_half: bool) -> i8 {
        match self {
            Self::HalfAway if is_half => sign,
            Self::Up => sign.max(0),
            Self::Down => sign.min(0),
            _ => 0,
        }
    }

    /// Drops the last digits of an unscaled decimal.
    pub fn shorten(self, unscaled: i128, digits: u32) -> i128 {
        let Some(unit) = 10i128.checked_pow(digits) else { return self.step(unscaled.signum() as i8, false).into() };
        let rest = unscaled % unit;
        unscaled / unit + i128::from(self.step(rest.signum() as i8, rest.abs() >= unit - rest.abs()))
    }

    fn divide(self, dividend: &BigInt, divisor: &BigInt) -> BigInt {
        let rest = dividend % divisor;
        let sign = match rest.sign() * divisor.sign() {
            Sign::Minus => -1,
            Sign::NoSign => 0,
            Sign::Plus => 1,
        };
        dividend / divisor + self.step(sign, rest.magnitude() * 2u8 >= *divisor.magnitude())
    }
}

#[derive(Clone)]
pub enum Number {
    Finite(Finite),
    /// Postgres's NaN and infinities.
    Special(f64),
}

#[derive(Clone)]
pub struct Finite {
    pub unscaled: BigInt,
    pub scale: u32,
}

fn ten_to(power: u32) -> BigInt {
    BigInt::from(10).pow(power)
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        let special = || text.parse().ok().filter(|_| !text.contains(|c: char| c.is_ascii_digit()));
        Finite::parse(text).map(Self::Finite).or_else(|| special().map(Self::Special))
    }

    /// What stands for it beside a NaN or an infinity.
    pub fn sign(&self) -> f64 {
        match self {
            Self::Finite(finite) => finite.unscaled.cmp(&BigInt::ZERO) as i8 as f64,
            Self::Special(special) => *special,
        }
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Finite(a), Self::Finite(b)) => {
                let (a, b, _) = a.aligned(b);
                a.cmp(&b)
            }
            _ => compare_floats(self.sign(), other.sign()),
        }
    }

    #[must_use]
    pub fn plus(&self, other: &Self) -> Self {
        let (Self::Finite(a), Self::Finite(b)) = (self, other) else {
            return Self::Special(self.sign() + other.sign());
        };
        let (a, b, scale) = a.aligned(b);
        Self::Finite(Finite { unscaled: a + b, scale })
    }

    #[must_use]
    pub fn rounded(self, scale: i32, rounding: Rounding) -> Self {
        if let Self::Finite(finite) = self { Self::Finite(finite.rounded(scale, rounding)) } else { self }
    }
}

/// The two zeros are equal, and NaN is the greatest.
pub fn compare_floats(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

impl Finite {
    pub fn new(unscaled: i128, scale: u32) -> Self {
        Self { unscaled: unscaled.into(), scale }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let exponent = exponent.parse::<i32>().ok().filter(|exponent| exponent.unsigned_abs() <= MOST_EXPONENT)?;
        let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = Vec::from_iter(whole.bytes().chain(fraction.bytes()).map(|digit| digit.wrapping_sub(b'0')));
        let sign = if mantissa.starts_with('-') { Sign::Minus } else { Sign::Plus };
        let unscaled = BigInt::from_radix_be(sign, &digits, 10).filter(|_| !digits.is_empty())?;
        let scale = i64::try_from(fraction.len()).ok()? - i64::from(exponent);
        Some(match u32::try_from(scale) {
            Ok(scale) => Self { unscaled, scale },
            Err(_) => Self { unscaled: unscaled * ten_to(scale.unsigned_abs() as u32), scale: 0 },
        })
    }

    pub fn is_zero(&self) -> bool {
        self.unscaled.sign() == Sign::NoSign
    }

    /// The digits before the point. Less than one, it is minus the zeros after the point.
    pub fn whole_digits(&self) -> i64 {
        self.unscaled.magnitude().to_string().len() as i64 - i64::from(self.scale)
    }

    /// Both unscaled at one scale, and that.
    pub fn aligned(&self, other: &Self) -> (BigInt, BigInt, u32) {
        let scale = self.scale.max(other.scale);
        (&self.unscaled * ten_to(scale - self.scale), &other.unscaled * ten_to(scale - other.scale), scale)
    }

    /// A scale below zero rounds to tens, hundreds and so on.
    #[must_use]
    pub fn rounded(&self, scale: i32, rounding: Rounding) -> Self {
        let Ok(dropped) = u32::try_from(i64::from(self.scale) - i64::from(scale)) else {
            return Self { unscaled: &self.unscaled * ten_to(scale as u32 - self.scale), scale: scale as u32 };
        };
        let unscaled = rounding.divide(&self.unscaled, &ten_to(dropped)) * ten_to(scale.min(0).unsigned_abs());
        Self { unscaled, scale: scale.max(0) as u32 }
    }

    /// The divisor is not zero.
    #[must_use]
    pub fn divided(&self, divisor: &Self, scale: u32, rounding: Rounding) -> Self {
        let (dividend, divisor, _) = self.aligned(divisor);
        Self { unscaled: rounding.divide(&(dividend * ten_to(scale)), &divisor), scale }
    }

    /// Postgres aims at 16 significant digits, by an estimate from the first digit of each side in base 10,000.
    pub fn scale_of_postgres_quotient(&self, divisor: &Self) -> u32 {
        let first = |number: &Self| {
            let weight = if number.is_zero() { 0 } else { (number.whole_digits() - 1).div_euclid(4) };
            let unit = Self::parse(&format!("1e{}", weight * 4)).unwrap_or_else(|| Self::new(1, 0));
            (weight, number.divided(&unit, 0, Rounding::TowardZero).unscaled.into_parts().1)
        };
        let [(own_weight, own_digit), (weight, digit)] = [self, divisor].map(first);
        let weight = own_weight - weight - i64::from(own_digit <= digit);
        (16 - weight * 4).max(self.scale.max(divisor.scale).into()).min(1000) as u32
    }

    /// MySQL works in words of nine digits, and keeps all that it has worked out until the value is shown.
    pub fn scale_of_mysql_quotient(&self, divisor: &Self, more_digits: u32) -> u32 {
        let in_words = self.scale.next_multiple_of(9) + divisor.scale.next_multiple_of(9);
        in_words.max((self.scale + divisor.scale + more_digits).next_multiple_of(9))
    }
}

impl fmt::Display for Finite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = self.unscaled.magnitude().to_string();
        let digits = "0".repeat((self.scale as usize + 1).saturating_sub(digits.len())) + &digits;
        let (whole, fraction) = digits.split_at(digits.len() - self.scale as usize);
        let sign = if self.unscaled.sign() == Sign::Minus { "-" } else { "" };
        write!(f, "{sign}{whole}{}{fraction}", if fraction.is_empty() { "" } else { "." })
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Finite(finite) => finite.fmt(f),
            Self::Special(special) if special.is_infinite() => {
                f.write_str(if *special > 0.0 { "Infinity" } else { "-Infinity" })
            }
            Self::Special(special) => write!(f, "{}", special.abs()),
        }
    }
}
