//! `+ - * / %` of numbers.

use tenon_core::Result;
use tenon_core::catalog::Integer;

use super::library::{Library, append};
use crate::expr::{Expr, Operator, Role};
use crate::kernel::{Fault, OUT_OF_RANGE, floats, texts, wholes};
use crate::number::{Finite, Number, Rounding};
use crate::types::{MOST_DIGITS, Type};

const DIVISION_BY_ZERO: Fault = "division by zero";
/// Past these MySQL rounds on the way, by rules of its own.
const MOST_MYSQL_DIGITS: u32 = 65;
const MOST_MYSQL_SCALE: u32 = 30;

fn divides(operator: Operator) -> bool {
    matches!(operator, Operator::Divide | Operator::Quotient | Operator::Remainder)
}

/// For operands that are scaled alike, unless they are multiplied. `None` if it divides by zero.
fn apply(operator: Operator, a: i128, b: i128) -> Option<i128> {
    match operator {
        Operator::Add => Some(a.saturating_add(b)),
        Operator::Subtract => Some(a.saturating_sub(b)),
        Operator::Multiply => Some(a.saturating_mul(b)),
        Operator::Divide | Operator::Quotient => a.checked_div(b),
        Operator::Remainder => a.checked_rem(b),
    }
}

impl Library<'_> {
    pub fn arithmetic(&self, operator: Operator, left: Expr, right: Expr) -> Result<Expr> {
        if [&left, &right].iter().any(|side| side.ty.has_date() || matches!(side.ty, Type::Interval(_))) {
            return self.date_arithmetic(operator, left, right);
        }
        let [left, right] = match left.ty == Type::Unknown || right.ty == Type::Unknown {
            true => self.comparable(vec![left.clone(), right.clone()]).map(|typed| {
                [(left, 0), (right, 1)].map(|(own, at)| if own.ty.is_open() { typed[at].clone() } else { own })
            })?,
            false => [left, right],
        };
        let sides = [self.as_number(left)?, self.as_number(right)?];
        match (&sides[0].ty, &sides[1].ty) {
            (Type::Float { .. }, _) | (_, Type::Float { .. }) => self.float_arithmetic(operator, sides),
            (&Type::Int(a), &Type::Int(b)) if !(self.is_mysql() && operator == Operator::Divide) => {
                Ok(self.integer_arithmetic(operator, a, b, sides))
            }
            _ => self.decimal_arithmetic(operator, sides),
        }
    }

    pub fn minus(&self, number: Expr) -> Result<Expr> {
        if matches!(number.ty, Type::Interval(_)) {
            return self.arithmetic(Operator::Multiply, number, self.integer(-1));
        }
        let number = self.as_number(number)?;
        let factor = match number.ty {
            Type::Float { .. } => {
                return Ok(Expr::function("minus", number.ty.clone(), [number], floats(|row| Some(-row.float(0)?))));
            }
            Type::Int(_) if let Some(value) = number.as_whole() => return Ok(self.integer(-value).at(number.span)),
            Type::Int(own) if own.is_unsigned => {
                let signed = Integer { digits: own.digits.min(19), ..Integer::signed(64) };
                let negate = wholes(move |row| Some(within(signed, -row.whole(0)?)));
                return Ok(Expr::function("minus", Type::Int(signed), [number], negate));
            }
            Type::Int(own) => Type::Int(Integer { digits: 0, ..own }),
            _ => Type::Int(Integer { digits: 0, ..Integer::signed(32) }),
        };
        // A factor of no digits leaves the type as wide as it was.
        self.arithmetic(Operator::Multiply, Expr::whole(-1, factor), number)
    }

    /// What a division by zero gives.
    fn by_zero(&self) -> Option<Fault> {
        (!self.is_mysql()).then_some(DIVISION_BY_ZERO)
    }

    fn integer_arithmetic(&self, operator: Operator, a: Integer, b: Integer, sides: [Expr; 2]) -> Expr {
        let is_unsigned = a.is_unsigned || (b.is_unsigned && operator != Operator::Remainder);
        let widest = match self.is_mysql() {
            true if is_unsigned => Integer::unsigned(64),
            true => Integer::signed(64),
            false => Integer::signed(a.bits.max(b.bits)),
        };
        let digits = whole_digits(operator, a.digits, (b.digits, 0));
        let result = Integer { digits: digits.min(widest.digits), ..widest };
        let by_zero = self.by_zero().filter(|_| divides(operator) && sides[1].as_whole().is_none_or(|by| by == 0));
        // MySQL divides without the signs, and the least BIGINT has no positive twin.
        let is_by_magnitude = self.is_mysql() && !self.is_mariadb() && operator == Operator::Quotient;
        let kernel = match digits < widest.digits && !is_unsigned && by_zero.is_none() {
            true => wholes(move |row| apply(operator, row.whole(0)?, row.whole(1)?)),
            false => wholes(move |row| match apply(operator, row.whole(0)?, row.whole(1)?) {
                Some(value) if is_by_magnitude && value == i64::MIN.into() => Some(Err(OUT_OF_RANGE)),
                Some(value) => Some(within(result, value)),
                None => by_zero.map(Err),
            }),
        };
        Expr::call(Role::Arithmetic(operator), Type::Int(result), sides, kernel)
    }

    fn decimal_arithmetic(&self, operator: Operator, sides: [Expr; 2]) -> Result<Expr> {
        let [(own_whole, own_scale), (their_whole, their_scale)] = [0, 1].map(|at| sides[at].ty.digits());
        let scale = own_scale.zip(their_scale).and_then(|(own, theirs)| match operator {
            Operator::Multiply => Some(own + theirs),
            Operator::Divide => self.is_mysql().then_some(own + self.session.quotient_digits),
            Operator::Quotient => Some(0),
            _ => Some(own.max(theirs)),
        });
        let divisor_scale = if divides(operator) { their_scale } else { Some(0) };
        let whole =
            own_whole.zip(their_whole.zip(divisor_scale)).map(|(own, theirs)| whole_digits(operator, own, theirs));
        if self.is_mysql()
            && scale
                .zip(whole)
                .is_none_or(|(scale, whole)| scale > MOST_MYSQL_SCALE || scale + whole > MOST_MYSQL_DIGITS)
        {
            let message =
                format!("this could have more than {MOST_MYSQL_DIGITS} digits, or {MOST_MYSQL_SCALE} after the point");
            return Err(sides[0].refusal(message, "cast its operands to smaller decimals"));
        }
        let fixed = sides[0].ty.fixed().zip(sides[1].ty.fixed()).zip(whole.zip(scale));
        let fixed = fixed
            .filter(|((a, b), (whole, scale))| !divides(operator) && a.0.max(b.0).max(*whole) + scale <= MOST_DIGITS);
        let Some((((_, own), (_, theirs)), (whole, scale))) = fixed else {
            let is_unsigned = sides.iter().any(|side| matches!(side.ty, Type::Int(own) if own.is_unsigned));
            let sides = sides.into_iter().map(|side| self.widened(side)).collect::<Result<_>>()?;
            let result = self.wide_arithmetic(operator, Type::Numeric { whole, scale }, sides);
            return Ok(match self.is_mysql() && operator == Operator::Quotient {
                true => as_bigint(result, is_unsigned),
                false => result,
            });
        };
        let factor = |own: u32| if operator == Operator::Multiply { 1 } else { 10i128.pow(scale - own) };
        let [own, theirs] = [own, theirs].map(factor);
        let kernel =
            wholes(move |row| apply(operator, row.whole(0)?.wrapping_mul(own), row.whole(1)?.wrapping_mul(theirs)));
        let ty = Type::exact(whole, scale).loosened(sides.iter().any(|side| side.ty.is_loose()));
        Ok(Expr::call(Role::Arithmetic(operator), ty, sides, kernel))
    }

    pub(super) fn wide_arithmetic(&self, operator: Operator, ty: Type, sides: Vec<Expr>) -> Expr {
        let by_zero = self.by_zero();
        let more_digits = self.is_mysql().then_some(self.session.quotient_digits);
        let mut kernel = texts(move |row, out| {
            match (Number::parse(row.text(0)?)?, Number::parse(row.text(1)?)?) {
                (a, b) if divides(operator) && b.sign() == 0.0 && !a.sign().is_nan() => return by_zero.map(Err),
                (Number::Finite(a), Number::Finite(b)) => append(out, finite(operator, &a, &b, more_digits)),
                (a @ Number::Finite(_), b) if operator == Operator::Remainder && !b.sign().is_nan() => append(out, a),
                (a, b) => append(out, Number::Special(float(operator, a.sign(), b.sign()))),
            }
            Some(Ok(()))
        });
        kernel.may_fail = divides(operator) && by_zero.is_some();
        Expr::call(Role::Arithmetic(operator), ty, sides, kernel)
    }

    fn float_arithmetic(&self, operator: Operator, sides: [Expr; 2]) -> Result<Expr> {
        if operator == Operator::Quotient || (operator == Operator::Remainder && !self.is_mysql()) {
            return Err(sides[0].refusal("this needs exact numbers, and has a float", "cast it to a decimal"));
        }
        if sides.iter().all(|side| side.ty.has_fixed_places()) {
            let message = "MariaDB rounds what is computed from a rounded float for some clients, and not for others";
            let rounded = &sides[usize::from(sides[0].ty.is_exact())];
            return Err(rounded.refusal(message, "cast it to a decimal, or to DOUBLE"));
        }
        let is_single = !self.is_mysql() && sides.iter().all(|side| side.ty == Type::float(true));
        let ty = Type::float(is_single);
        let sides = sides.into_iter().map(|side| self.convert(side, &ty)).collect::<Result<Vec<_>>>()?;
        let by_zero = self.by_zero();
        let may_underflow = self.is_mysql() || !matches!(operator, Operator::Multiply | Operator::Divide);
        let kernel = floats(move |row| {
            let [a, b] = [row.float(0)?, row.float(1)?];
            if divides(operator) && b == 0.0 && !a.is_nan() {
                return by_zero.map(Err);
            }
            let value = float(operator, a, b);
            let value = if is_single { f64::from(value as f32) } else { value };
            let has_underflowed = value == 0.0 && a != 0.0 && b != 0.0 && !may_underflow;
            let is_lost = a.is_finite() && b.is_finite() && (value.is_infinite() || has_underflowed);
            Some(if is_lost { Err(OUT_OF_RANGE) } else { Ok(value) })
        });
        Ok(Expr::call(Role::Arithmetic(operator), ty, sides, kernel))
    }
}

/// The most before the point, given those of each side and those of the second after it.
fn whole_digits(operator: Operator, own: u32, (theirs, their_scale): (u32, u32)) -> u32 {
    match operator {
        Operator::Add | Operator::Subtract => own.max(theirs) + 1,
        Operator::Multiply => own + theirs,
        Operator::Divide | Operator::Quotient => own + their_scale,
        Operator::Remainder => own.min(theirs),
    }
}

pub fn within(integer: Integer, value: i128) -> Result<i128, Fault> {
    if integer.range().contains(&value) { Ok(value) } else { Err(OUT_OF_RANGE) }
}

fn as_bigint(number: Expr, is_unsigned: bool) -> Expr {
    let integer = if is_unsigned { Integer::unsigned(64) } else { Integer::signed(64) };
    let parse = wholes(move |row| Some(within(integer, row.text(0)?.parse().unwrap_or(i128::MAX))));
    number.implicit(Type::Int(integer), parse)
}

/// `more_digits` is set for MySQL.
fn finite(operator: Operator, a: &Finite, b: &Finite, more_digits: Option<u32>) -> Finite {
    let (own, theirs, scale) = a.aligned(b);
    match (operator, more_digits) {
        (Operator::Add, _) => Finite { unscaled: own + theirs, scale },
        (Operator::Subtract, _) => Finite { unscaled: own - theirs, scale },
        (Operator::Remainder, _) => Finite { unscaled: own % theirs, scale },
        (Operator::Multiply, _) => Finite { unscaled: &a.unscaled * &b.unscaled, scale: a.scale + b.scale },
        (Operator::Quotient, _) => a.divided(b, 0, Rounding::TowardZero),
        (Operator::Divide, Some(more)) => a.divided(b, a.scale_of_mysql_quotient(b, more), Rounding::TowardZero),
        (Operator::Divide, None) => a.divided(b, a.scale_of_postgres_quotient(b), Rounding::HalfAway),
    }
}

fn float(operator: Operator, a: f64, b: f64) -> f64 {
    match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Divide | Operator::Quotient => a / b,
        Operator::Remainder => a % b,
    }
}
