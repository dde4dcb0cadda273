//! Intervals, and arithmetic with dates.

use tenon_core::catalog::Integer;
use tenon_core::{Result, suggest};

use super::calendar::{DAY, Day, HOUR, MINUTE, SECOND, parse_time};
use super::library::{Library, constant_text, wrong_type};
use crate::expr::{Expr, Operator, Role};
use crate::kernel::wholes;
use crate::number::{Finite, Rounding};
use crate::types::{Period, Type};

const fn period(months: i128, days: i128, micros: i128) -> Period {
    Period { months, days, micros }
}

/// Each with its other names in Postgres.
const UNITS: [(&str, &[&str], Period); 10] = [
    ("year", &["y", "yr"], period(12, 0, 0)),
    ("quarter", &[], period(3, 0, 0)),
    ("month", &["mon"], period(1, 0, 0)),
    ("week", &["w"], period(0, 7, 0)),
    ("day", &["d"], period(0, 1, 0)),
    ("hour", &["h", "hr"], period(0, 0, HOUR)),
    ("minute", &["m", "min"], period(0, 0, MINUTE)),
    ("second", &["s", "sec"], period(0, 0, SECOND)),
    ("millisecond", &["ms"], period(0, 0, 1000)),
    ("microsecond", &["us"], period(0, 0, 1)),
];
/// No count above this gives a date that any calendar has.
const MOST_COUNT: i128 = 1 << 64;

pub fn unit(name: &str) -> Option<Period> {
    let name = name.to_lowercase();
    let is_named = |name: &str| UNITS.iter().find(|(own, others, _)| *own == name || others.contains(&name));
    is_named(&name).or_else(|| is_named(name.strip_suffix('s')?)).map(|(.., period)| *period)
}

pub fn no_unit(at: &Expr, name: &str) -> tenon_core::Error {
    at.refusal(format!("Tenon does not know the unit {name}"), suggest(name, UNITS.iter().map(|(name, ..)| *name)))
}

/// Such as `1 day 2 hours`, `1.5 hours` or `-3 days 04:05:06`.
fn parse_period(mut text: &str) -> Option<Period> {
    let mut sum = None::<Period>;
    while !text.trim_start().is_empty() {
        text = text.trim_start();
        let (count, rest) = text.split_at(text.find(|c: char| c.is_alphabetic() || c == ' ').unwrap_or(text.len()));
        let sum = sum.get_or_insert_default();
        if let Some(micros) = parse_time(count.strip_prefix(['+', '-']).unwrap_or(count)) {
            sum.micros += if count.starts_with('-') { -micros } else { micros };
            text = rest;
            continue;
        }
        let name;
        (name, text) =
            rest.trim_start().split_at(rest.trim_start().chars().take_while(char::is_ascii_alphabetic).count());
        let count = Finite::parse(count).filter(|count| count.whole_digits() < 10 && count.scale <= 6)?;
        let unit = unit(name).filter(|unit| count.scale == 0 || unit.micros >= SECOND)?;
        let times = |part: i128| {
            i128::try_from(&count.unscaled).map(|own| Rounding::HalfAway.shorten(own * part, count.scale)).ok()
        };
        *sum = period(sum.months + times(unit.months)?, sum.days + times(unit.days)?, sum.micros + times(unit.micros)?);
    }
    sum
}

fn name_of_move(sign: i128) -> &'static str {
    if sign < 0 { "date_sub" } else { "date_add" }
}

fn plus_months(local: i128, months: i128) -> i128 {
    Day::new(local.div_euclid(DAY)).plus_months(months).days() * DAY + local.rem_euclid(DAY)
}

impl Library<'_> {
    pub fn interval(&self, value: Expr, unit_name: Option<&str>) -> Result<Expr> {
        let Some(name) = unit_name else {
            let period = parse_period(constant_text(&value, "an interval")?).ok_or_else(|| {
                value.refusal(
                    "Tenon cannot read this interval",
                    "write whole numbers with their units, as in '1 day 2 hours'",
                )
            })?;
            return Ok(Expr::whole(1, Type::Interval(period)).at(value.span));
        };
        let period = unit(name).ok_or_else(|| no_unit(&value, name))?;
        let count = match value.as_text().filter(|_| !value.ty.is_number()) {
            Some(text) => {
                text.trim().parse::<i64>().map_or(value.clone(), |count| self.integer(count.into()).at(value.span))
            }
            None => value,
        };
        if count.ty == Type::Unknown {
            return Err(wrong_type(&count, "an integer"));
        }
        Ok(self.as_integer(count)?.retyped(Type::Interval(period)))
    }

    pub(super) fn date_arithmetic(&self, operator: Operator, left: Expr, right: Expr) -> Result<Expr> {
        let is_count = |ty: &Type| matches!(ty, Type::Int(_) | Type::Null) && !self.is_mysql();
        match (operator, &left.ty, &right.ty) {
            (Operator::Add | Operator::Multiply, Type::Interval(_), other) if !matches!(other, Type::Interval(_)) => {
                self.date_arithmetic(operator, right, left)
            }
            (Operator::Multiply, count, Type::Interval(_)) if is_count(count) => {
                let kernel = wholes(|row| Some(row.whole(0)?.saturating_mul(row.whole(1)?)));
                Ok(Expr::function("interval", right.ty.clone(), [self.as_integer(left)?, right], kernel))
            }
            (Operator::Add | Operator::Subtract, _, &Type::Interval(period)) => {
                self.moved(self.as_dated(left)?, period, right, if operator == Operator::Add { 1 } else { -1 })
            }
            (Operator::Add, count, Type::Date) if is_count(count) => self.date_arithmetic(operator, right, left),
            (Operator::Add | Operator::Subtract, Type::Date, count) if is_count(count) => {
                let sign = if operator == Operator::Add { 1 } else { -1 };
                let kernel = wholes(move |row| Some(row.whole(0)? + sign * row.whole(1)?));
                Ok(self.within_calendar(Expr::function(
                    name_of_move(sign),
                    Type::Date,
                    [left, self.as_integer(right)?],
                    kernel,
                )))
            }
            (Operator::Add, Type::Timestamp(_) | Type::Instant(_), Type::Unknown) => {
                self.date_arithmetic(operator, left, self.interval(right, None)?)
            }
            (Operator::Subtract, ..) if !self.is_mysql() => {
                let sides = self.unify(vec![left, right])?;
                let ty = if sides[0].ty == Type::Date { Type::int(32) } else { Type::Duration };
                Ok(Expr::function("difference", ty, sides, wholes(|row| Some(row.whole(0)? - row.whole(1)?))))
            }
            _ => Err(left.refusal(
                format!("Tenon has no such arithmetic with a {} and a {}", left.ty, right.ty),
                if self.is_mysql() {
                    "add an INTERVAL, or use DATEDIFF or TIMESTAMPDIFF"
                } else {
                    "add an interval, or an integer times one"
                },
            )),
        }
    }

    /// A date or a timestamp, which MySQL also finds in a constant text.
    pub fn as_dated(&self, time: Expr) -> Result<Expr> {
        match time.as_text().filter(|_| self.is_mysql() && time.ty.text().is_some()) {
            Some(text) if text.len() <= 10 => self.read_literal(time, &Type::Date),
            Some(text) => {
                let digits = text.split_once('.').map_or(0, |(_, fraction)| fraction.len().min(6));
                self.read_literal(time, &Type::Timestamp(digits as u32))
            }
            None if time.ty == Type::Null => self.convert(time, &Type::Date),
            None if time.ty.has_date() => Ok(time),
            None => Err(wrong_type(&time, "a date or a timestamp")),
        }
    }

    fn moved(&self, time: Expr, period: Period, count: Expr, sign: i128) -> Result<Expr> {
        let is_instant = matches!(time.ty, Type::Instant(_)) && !self.is_mysql();
        let keeps_date = time.ty == Type::Date && period.micros == 0 && self.is_mysql();
        let zone =
            (is_instant && (period.months, period.days) != (0, 0)).then(|| self.session_zone(&time)).transpose()?;
        let time = if is_instant { time } else { self.as_local(time)? };
        let ty = match time.ty {
            _ if keeps_date => Type::Date,
            _ if is_instant => Type::Instant(6),
            _ if period.micros % SECOND != 0 || !self.is_mysql() => Type::Timestamp(6),
            _ => time.ty.clone(),
        };
        let kernel = wholes(move |row| {
            let count = sign * row.whole(1)?.clamp(-MOST_COUNT, MOST_COUNT);
            // Months and days move the local clock, each in a step of its own.
            let step = |time: i128, size: i128, change: fn(i128, i128) -> i128| match &zone {
                _ if size == 0 => time,
                Some(zone) => zone.instant(change(zone.local(time), size.clamp(-MOST_COUNT, MOST_COUNT))),
                None => change(time, size.clamp(-MOST_COUNT, MOST_COUNT)),
            };
            let time = step(row.whole(0)?, count * period.months, plus_months);
            let time = step(time, count * period.days, |local, days| local + days * DAY);
            let time = time.saturating_add(count.saturating_mul(period.micros));
            Some(if keeps_date { time / DAY } else { time })
        });
        Ok(self.within_calendar(Expr::function(name_of_move(sign), ty, [time, count], kernel)))
    }

    /// Past the ends of its calendar Postgres fails, and MySQL gives null.
    pub(super) fn within_calendar(&self, time: Expr) -> Expr {
        let years = if self.is_mysql() { [1, 10_000] } else { [-4712, 294_000] };
        let unit = if time.ty == Type::Date { 1 } else { DAY };
        let [first, end] = years.map(|year| Day::of(year, 1, 1).map_or(0, Day::days) * unit);
        let kernel = match self.is_mysql() {
            true => wholes(move |row| row.whole(0).filter(|own| (first..end).contains(own))),
            false => wholes(move |row| {
                row.whole(0).map(|own| (first..end).contains(&own).then_some(own).ok_or("a date is out of range"))
            }),
        };
        // In the same role, so that a mirror holds the checked value: the other may not fit its column.
        Expr::call(time.role().unwrap_or(Role::Implicit), time.ty.clone(), [time], kernel)
    }

    pub fn days_between(&self, later: Expr, earlier: Expr) -> Result<Expr> {
        let kernel = wholes(|row| Some(row.whole(0)?.div_euclid(DAY) - row.whole(1)?.div_euclid(DAY)));
        let ty = Type::Int(Integer { digits: 7, ..Integer::signed(32) });
        Ok(Expr::function("datediff", ty, [self.as_local(later)?, self.as_local(earlier)?], kernel))
    }

    /// Whole units only.
    pub fn units_between(&self, name: &str, from: Expr, to: Expr) -> Result<Expr> {
        let period = unit(name).ok_or_else(|| no_unit(&from, name))?;
        let kernel = wholes(move |row| {
            let [from, to] = [row.whole(0)?, row.whole(1)?];
            if period.months == 0 {
                return Some((to - from) / (period.days * DAY + period.micros));
            }
            let [first, last] = [from.min(to), from.max(to)].map(|local| {
                let day = Day::new(local.div_euclid(DAY));
                (day.year() * 12 + day.month(), (day.day(), local.rem_euclid(DAY)))
            });
            Some((to - from).signum() * (last.0 - first.0 - i128::from(last.1 < first.1)) / period.months)
        });
        Ok(Expr::function("timestampdiff", Type::int(64), [self.as_local(from)?, self.as_local(to)?], kernel))
    }
}
