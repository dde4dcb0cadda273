//! Literals and functions of numbers.

use std::sync::Arc;

use arrow_array::Float64Array;
use tenon_core::Result;
use tenon_core::catalog::Integer;

use super::arithmetic::within;
use super::library::{Library, append};
use super::logic::case;
use crate::expr::{Comparison, Expr, Node};
use crate::kernel::{Fault, OUT_OF_RANGE, floats, texts, wholes};
use crate::number::{Finite, Number, Rounding};
use crate::types::Type;

/// The most places by which `round` may be asked to move the point.
const MOST_PLACES: i128 = 30;
const UNDEFINED: Fault = "the function is not defined for its argument";

impl Library<'_> {
    /// A literal.
    pub fn number(&self, text: &str) -> Option<Expr> {
        if self.is_mysql() && text.contains(['e', 'E']) {
            let value = text.parse().ok().filter(|value: &f64| value.is_finite())?;
            return Some(Expr::constant(Arc::new(Float64Array::from(vec![value])), Type::DOUBLE));
        }
        let number = Finite::parse(text)?;
        let ty = Type::exact(number.whole_digits().max(0) as u32, number.scale);
        Some(match i128::try_from(&number.unscaled) {
            Ok(value) if ty.fixed().is_some() && !text.contains(['.', 'e', 'E']) => self.integer(value),
            Ok(unscaled) if ty.fixed().is_some() => Expr::whole(unscaled, ty),
            _ => Expr::text(&number.to_string(), ty),
        })
    }

    /// A wide number with just the digits that MySQL shows of it.
    pub(super) fn as_shown(&self, number: Expr) -> Expr {
        let Type::Numeric { scale: Some(scale), .. } = number.ty else { return number };
        let ty = number.ty.clone();
        if self.shows_its_branch(&number) {
            let shown = |arg: &Expr| {
                if arg.ty == Type::Bool {
                    arg.clone()
                } else {
                    self.as_shown(arg.before_retyping().clone()).retyped(ty.clone())
                }
            };
            return number.with_args(number.args.iter().map(shown).collect());
        }
        rounded_wide(number, scale as i32, Rounding::HalfAway, ty)
    }

    /// MySQL shows a `CASE` or an `IF` as it would the value that is chosen.
    pub(super) fn shows_its_branch(&self, number: &Expr) -> bool {
        self.is_mysql()
            && !self.is_mariadb()
            && matches!((&number.node, &number.ty), (Node::Case, Type::Numeric { .. }))
    }

    /// As a decimal, if its digits are known and few enough.
    pub(super) fn narrowed(&self, number: Expr) -> Expr {
        let Type::Numeric { whole: Some(whole), scale: Some(scale) } = number.ty else { return number };
        let ty @ Type::Decimal { .. } = Type::exact(whole, scale) else {
            return if self.is_mysql() { self.as_shown(number) } else { number };
        };
        let unscale =
            move |text: &str| Finite::parse(text)?.rounded(scale as i32, Rounding::HalfAway).unscaled.try_into().ok();
        number.implicit(ty, wholes(move |row| -> Option<i128> { unscale(row.text(0)?) }))
    }

    /// Postgres has these functions for decimals and doubles, and takes an integer for a double.
    fn as_real(&self, number: Expr) -> Result<Expr> {
        match self.as_number(number)? {
            number if matches!(number.ty, Type::Int(_)) && !self.is_mysql() => self.convert(number, &Type::DOUBLE),
            number => Ok(number),
        }
    }

    pub fn round(&self, rounding: Rounding, number: Expr, places: Option<Expr>) -> Result<Expr> {
        let number = if places.is_some() { self.as_number(number) } else { self.as_real(number) }?;
        let asked = match places.map(|places| self.as_integer(places)).transpose()? {
            None => 0,
            Some(places) if matches!(number.ty, Type::Float { .. }) && !self.is_mysql() => {
                return Err(places.refusal("only a decimal can be rounded to some places", "cast the float to numeric"));
            }
            Some(places) => places.as_whole().filter(|asked| asked.abs() <= MOST_PLACES).ok_or_else(|| {
                places.refusal(
                    format!("the places must be a constant from -{MOST_PLACES} to {MOST_PLACES}"),
                    "write a number",
                )
            })? as i32,
        };
        let (whole, own_scale) = number.ty.digits();
        // MySQL adds no zeros, and MariaDB none to an integer.
        let pads = !self.is_mysql() || (self.is_mariadb() && !matches!(number.ty, Type::Int(_)));
        let places = own_scale.filter(|_| !pads).map_or(asked, |own| asked.min(own as i32));
        let scale = places.max(0) as u32;
        let whole = whole.map(|whole| whole + u32::from(rounding != Rounding::TowardZero));
        Ok(match (&number.ty, whole.map(|whole| Type::exact(whole, scale))) {
            (Type::Float { .. }, _) => rounded_float(number, asked, rounding, self.is_mariadb()),
            (&Type::Int(own), _) if self.is_mysql() => {
                let widest = if own.is_unsigned { Integer::unsigned(64) } else { Integer::signed(64) };
                let integer = Integer { digits: widest.digits.min(own.digits + 1), ..widest };
                let round = wholes(move |row| Some(within(integer, rounded_fixed(row.whole(0)?, 0, places, rounding))));
                if places == 0 { number } else { Expr::function("round", Type::Int(integer), [number], round) }
            }
            (own, Some(ty @ Type::Decimal { .. })) if let Some((_, own)) = own.fixed() => Expr::function(
                "round",
                ty,
                [number],
                wholes(move |row| Some(rounded_fixed(row.whole(0)?, own, places, rounding))),
            ),
            _ => self.narrowed(rounded_wide(
                self.widened(number)?,
                places,
                rounding,
                Type::Numeric { whole, scale: Some(scale) },
            )),
        })
    }

    pub fn abs(&self, number: Expr) -> Result<Expr> {
        let number = self.as_number(number)?;
        match number.ty {
            Type::Float { is_single, is_rounded } => {
                let ty = Type::Float { is_single: is_single && !self.is_mysql(), is_rounded };
                Ok(Expr::function("abs", ty, [number], floats(|row| Some(row.float(0)?.abs()))))
            }
            Type::Numeric { .. } => {
                let unsigned = texts(|row, out| row.text(0).map(|text| out.push_str(text.trim_start_matches('-'))));
                Ok(Expr::function("abs", number.ty.clone(), [number], unsigned))
            }
            Type::Int(own) if own.is_unsigned => Ok(number),
            _ => {
                let is_negative = self.compare_exactly(Comparison::Less, number.clone(), self.integer(0))?;
                let opposite = self.minus(number.clone())?;
                let number = self.convert(number, &opposite.ty)?;
                Ok(case([(is_negative, opposite)], number))
            }
        }
    }

    pub fn sign(&self, number: Expr) -> Result<Expr> {
        let number = self.as_real(number)?;
        let ty = if self.is_mysql() { self.integer(1).ty.clone() } else { Type::exact(1, 0) };
        let of_float = |value: f64| i128::from(value > 0.0) - i128::from(value < 0.0);
        Ok(match number.ty {
            Type::Float { .. } => {
                let sign = Expr::function("sign", ty, [number], wholes(move |row| row.float(0).map(of_float)));
                if self.is_mysql() { sign } else { self.convert(sign, &Type::DOUBLE)? }
            }
            Type::Numeric { whole: None, .. } if !self.is_mysql() => {
                let sign =
                    |number: Number| if number.sign().is_infinite() { number.sign().signum() } else { number.sign() };
                let kernel = texts(move |row, out| Number::parse(row.text(0)?).map(|own| append(out, sign(own))));
                Expr::function("sign", number.ty.clone(), [number], kernel)
            }
            Type::Numeric { .. } => Expr::function(
                "sign",
                ty,
                [number],
                wholes(move |row| Some(of_float(Number::parse(row.text(0)?)?.sign()))),
            ),
            _ => Expr::function("sign", ty, [number], wholes(|row| Some(row.whole(0)?.signum()))),
        })
    }

    /// `sqrt`, `exp`, `ln` or `power`. Where it is not defined, MySQL gives null.
    pub fn of_doubles(&self, name: &'static str, args: Vec<Expr>, function: fn(f64, f64) -> f64) -> Result<Expr> {
        let args = args.into_iter().map(|arg| self.as_number(arg)).collect::<Result<Vec<_>>>()?;
        let has = |test: fn(&Type) -> bool| args.iter().any(|arg| test(&arg.ty));
        if !self.is_mysql() && !has(|ty| matches!(ty, Type::Float { .. })) && has(|ty| !matches!(ty, Type::Int(_))) {
            return Err(args[0]
                .refusal(format!("Tenon has `{name}` only for doubles"), "cast the argument to double precision"));
        }
        let args = args.into_iter().map(|arg| self.convert(arg, &Type::DOUBLE)).collect::<Result<Vec<_>>>()?;
        let is_mysql = self.is_mysql();
        let kernel = floats(move |row| {
            let [first, last] = [row.float(0)?, row.float(row.arguments() - 1)?];
            let value = function(first, last);
            let is_undefined = (value.is_nan() && !first.is_nan() && !last.is_nan()) || (name == "ln" && first == 0.0);
            let has_underflowed = value == 0.0 && first != 0.0 && name != "ln" && !is_mysql;
            match first.is_finite() && last.is_finite() && (value.is_infinite() || has_underflowed) {
                _ if is_undefined => (!is_mysql || name == "power").then_some(Err(UNDEFINED)),
                true => Some(Err(OUT_OF_RANGE)),
                false => Some(Ok(value)),
            }
        });
        Ok(Expr::function(name, Type::DOUBLE, args, kernel))
    }
}

/// From one scale to some places, and so to the scale of those or to none.
pub fn rounded_fixed(unscaled: i128, scale: u32, places: i32, rounding: Rounding) -> i128 {
    match u32::try_from(scale as i32 - places) {
        Ok(dropped) => rounding.shorten(unscaled, dropped).saturating_mul(10i128.pow(places.min(0).unsigned_abs())),
        Err(_) => unscaled.saturating_mul(10i128.pow(places as u32 - scale)),
    }
}

fn rounded_wide(number: Expr, places: i32, rounding: Rounding, ty: Type) -> Expr {
    let round =
        texts(move |row, out| Number::parse(row.text(0)?).map(|own| append(out, own.rounded(places, rounding))));
    Expr::function("round", ty, [number], round)
}

fn rounded_float(number: Expr, places: i32, rounding: Rounding, fixes_places: bool) -> Expr {
    let round = match rounding {
        Rounding::HalfAway => f64::round_ties_even,
        Rounding::TowardZero => f64::trunc,
        Rounding::Up => f64::ceil,
        Rounding::Down => f64::floor,
    };
    let unit = 10i128.pow(places.unsigned_abs()) as f64;
    let kernel = floats(move |row| {
        let value = row.float(0)?;
        Some(match places < 0 {
            true => round(value / unit) * unit,
            false if (value * unit).is_infinite() => value,
            false => round(value * unit) / unit,
        })
    });
    Expr::function("round", Type::Float { is_single: false, is_rounded: fixes_places }, [number], kernel)
}
