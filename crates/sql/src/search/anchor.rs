//! Says which events a changed member can concern, by one value of theirs.
//!
//! This is worked out in floats and always errs outward, since a row too many costs only a look.

use std::ops::{Add, RangeInclusive};

use arrow_array::{Float64Array, RecordBatch};
use tenon_core::Result;
use tenon_core::sql::{Interval, Literal};
use tenon_core::text::MICROS_PER_DAY;

use crate::address::Address;
use crate::expr::{Expr, Operator, Role};
use crate::functions::{float_of_ordinal, write_date, write_time};
use crate::types::Type;

const DAY: f64 = MICROS_PER_DAY as f64;
/// What the rounding of a few operations can come to.
const ERROR: f64 = 8.0 * f64::EPSILON;

/// From an ordinal to a **position**: a number's value, or a time's microseconds.
#[derive(Clone, Copy)]
pub enum Scale {
    Times(f64),
    Float,
}

impl Scale {
    pub(crate) fn of(ty: &Type) -> Self {
        match (ty, ty.fixed()) {
            (Type::Float { .. } | Type::Numeric { .. }, _) => Self::Float,
            (Type::Date, _) => Self::Times(DAY),
            (_, fixed) => Self::Times(10f64.powi(fixed.map_or(0, |(_, scale)| -(scale as i32)))),
        }
    }

    pub fn position(self, ordinal: i128) -> f64 {
        match self {
            Self::Times(factor) => ordinal as f64 * factor,
            Self::Float => float_of_ordinal(ordinal),
        }
    }
}

/// The least and the most by which one position exceeds another.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Drift {
    pub least: f64,
    pub most: f64,
}

impl Add for Drift {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { least: self.least + other.least, most: self.most + other.most }
    }
}

impl Drift {
    pub(crate) const UNKNOWN: Self = Self { least: f64::NEG_INFINITY, most: f64::INFINITY };

    fn around(middle: f64, slack: f64) -> Self {
        Self { least: middle - slack, most: middle + slack }
    }

    /// The value that an expression only converts or moves by constants, and how far.
    pub(crate) fn of(value: &Expr, is_zone_fixed: bool) -> (&Expr, Self) {
        let Some(step) = Self::of_last_step(value, is_zone_fixed) else { return (value, Self::default()) };
        let (root, drift) = Self::of(&value.args[0], is_zone_fixed);
        (root, drift + step)
    }

    fn of_last_step(value: &Expr, is_utc: bool) -> Option<Self> {
        let from = &value.args.first()?.ty;
        let is_dated = from.has_date() && value.ty.has_date();
        let is_instant = |ty: &Type| matches!(ty, Type::Instant(_));
        let amount = value.args.get(1).and_then(|amount| Some((amount.as_whole()?, &amount.ty)));
        match (value.role()?, amount) {
            (Role::Retype | Role::Rescale | Role::Implicit, _) if from.is_number() && value.ty.is_number() => {
                Some(Self::default())
            }
            (Role::Implicit, _) if is_dated && value.ty == Type::Date => Some(Self { least: -DAY, most: 0.0 }),
            (Role::Implicit, _) if is_dated && is_instant(from) != is_instant(&value.ty) => {
                Some(Self::around(0.0, if is_utc { 0.0 } else { DAY }))
            }
            // It may round to whole seconds.
            (Role::Implicit, _) if is_dated && *from != Type::Date => Some(Self::around(0.0, 1e6)),
            (Role::Retype | Role::Implicit | Role::Function("cast"), _) if is_dated => Some(Self::default()),
            (Role::Function("date_add" | "date_sub"), _) if value.args.len() == 1 => Some(Self::default()),
            (Role::Function(name @ ("date_add" | "date_sub")), Some((count, unit))) => {
                let count = if name == "date_add" { count as f64 } else { -count as f64 };
                let Type::Interval(period) = unit else { return Some(Self::around(count * DAY, 0.0)) };
                let days = period.months as f64 * 365.2425 / 12.0 + period.days as f64;
                let is_local = is_instant(from) && !is_utc && days != 0.0;
                let slack = if period.months != 0 { 6.0 } else { f64::from(u8::from(is_local)) };
                Some(Self::around(count * (days * DAY + period.micros as f64), slack * DAY))
            }
            (Role::Arithmetic(operator @ (Operator::Add | Operator::Subtract)), Some((amount, ty))) => {
                let amount = Scale::of(ty).position(if operator == Operator::Add { amount } else { -amount });
                from.fixed().map(|_| Self::around(amount, amount.abs() * ERROR))
            }
            _ => None,
        }
    }
}

/// A value of the event from which its stretch lies no farther than is known.
#[derive(Clone)]
pub struct Anchor {
    pub(crate) ordinal: Expr,
    pub(crate) scale: Scale,
    /// Of the event's two ends from it.
    pub(crate) from: Drift,
    pub(crate) to: Drift,
    /// Those of a member's two ends.
    pub(crate) member_scales: [Scale; 2],
    /// Set if it is a column of the stream, by which a database can find the rows.
    pub(crate) column: Option<(String, Type)>,
}

impl Anchor {
    pub fn column(&self) -> Option<&str> {
        self.column.as_ref().map(|(name, _)| name.as_str())
    }

    pub fn positions(&self, events: &RecordBatch) -> Result<Float64Array> {
        Ok(self.ordinal.ordinals(events)?.unary(|ordinal| self.scale.position(ordinal)))
    }

    /// Where the events lie that can meet a member. `hidden` is the start of a member that hides it from those beyond.
    pub fn meeting(&self, start: i128, end: i128, hidden: [Option<i128>; 2]) -> RangeInclusive<f64> {
        let [of_start, of_end] = self.member_scales;
        let moved = |position: f64, drift: f64, outward: f64| {
            let moved = position - drift + outward * (position.abs() + drift.abs()) * ERROR;
            if moved.is_nan() { outward * f64::INFINITY } else { moved }
        };
        // These two stand for an open end, and for NaN.
        let position = |scale: Scale, ordinal: i128| match ordinal {
            i128::MIN => f64::NEG_INFINITY,
            i128::MAX => f64::INFINITY,
            _ => scale.position(ordinal),
        };
        let mut low = moved(position(of_start, start), self.to.most, -1.0);
        let mut high = moved(position(of_end, end), self.from.least, 1.0);
        if let Some(below) = hidden[0] {
            low = low.max(moved(position(of_start, below), self.from.most, -1.0));
        }
        if let Some(above) = hidden[1] {
            high = high.min(moved(position(of_start, above), self.to.least, 1.0));
        }
        low..=high
    }

    /// Conditions on its column, of which each row between these positions meets one.
    pub fn intervals(&self, positions: &RangeInclusive<f64>) -> Vec<Interval> {
        let (&low, &high) = (positions.start(), positions.end());
        match &self.column {
            Some((_, Type::Network { .. })) => address_intervals(low, high),
            Some((_, ty)) => vec![Interval { low: literal(ty, low, -1.0), high: literal(ty, high, 1.0) }],
            None => vec![Interval::default()],
        }
    }
}

/// `None` where every value has to pass.
fn literal(ty: &Type, position: f64, outward: f64) -> Option<Literal> {
    let rounded = |value: f64| if outward < 0.0 { value.floor() } else { value.ceil() };
    if ty.has_date() {
        // Beyond these years, Tenon's values stand for infinities too.
        let years = -718_000.0 * DAY..=2_932_000.0 * DAY;
        let inside = position.clamp(*years.start(), *years.end());
        if (position - inside) * outward > 0.0 {
            return None;
        }
        let micros = rounded(inside) as i128;
        let days = micros.div_euclid(DAY as i128)
            + i128::from(*ty == Type::Date && outward < 0.0 && micros % DAY as i128 != 0);
        let mut text = String::new();
        write_date(days, &mut text, |text| {
            if *ty != Type::Date {
                text.push(' ');
                write_time(micros.rem_euclid(DAY as i128), None, text);
            }
        });
        return Some(Literal::Text(text));
    }
    let scale = ty.fixed().map_or(20, |(_, scale)| scale.min(20));
    let slack = if ty.is_exact() { 0.0 } else { position.abs() * 1e-6 };
    let number = if scale == 0 { rounded(position) } else { position + outward * (slack + 1e-19) };
    (number.abs() < 1e40).then(|| Literal::Number(format!("{number:.*}", if scale == 0 { 0 } else { 22 })))
}

/// A position does not say of which family it is. A network sorts before its first host, so each starts one address early.
fn address_intervals(low: f64, high: f64) -> Vec<Interval> {
    let interval = |low: u128, high: u128, is_v6: bool| {
        let before = low.checked_sub(1).map(|bits| Address::host(bits, is_v6).to_string());
        let low = before.unwrap_or_else(|| format!("{}/0", Address::host(0, is_v6)));
        Interval { low: Some(Literal::Text(low)), high: Some(Literal::Text(Address::host(high, is_v6).to_string())) }
    };
    let v6 = |position: f64| position as i128 as u128 ^ 1 << 127;
    let has_v4 = high >= 0.0 && low <= u32::MAX.into();
    let v4 = has_v4.then(|| interval((low as u32).into(), (high.ceil() as u32).into(), false));
    v4.into_iter().chain([interval(v6(low.floor()), v6(high.ceil()), true)]).collect()
}
