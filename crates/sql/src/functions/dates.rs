//! The parts of dates and times.

use chrono::Weekday;
use tenon_core::catalog::Integer;
use tenon_core::{Result, suggest};

use super::calendar::{DAY, Day, HOUR, MINUTE, SECOND, without_year_zero};
use super::intervals::{no_unit, unit};
use super::library::{Library, constant_text};
use crate::expr::Expr;
use crate::kernel::{floats, wholes};
use crate::types::Type;

/// Takes the day, and the microseconds into it.
pub type Part = fn(Day, i128) -> i128;

/// Each with its digits before and after the point.
const SHARED: [(&str, u32, u32, Part); 6] = [
    ("year", 7, 0, |day, _| without_year_zero(day.year())),
    ("quarter", 1, 0, |day, _| (day.month() + 2) / 3),
    ("month", 2, 0, |day, _| day.month()),
    ("day", 2, 0, |day, _| day.day()),
    ("hour", 2, 0, |_, micros| micros / HOUR),
    ("minute", 2, 0, |_, micros| micros / MINUTE % 60),
];
const POSTGRES: [(&str, u32, u32, Part); 8] = [
    ("second", 2, 6, |_, micros| micros % MINUTE),
    ("millisecond", 5, 3, |_, micros| micros % MINUTE),
    ("microsecond", 8, 0, |_, micros| micros % MINUTE),
    ("week", 2, 0, |day, _| day.iso_week()),
    ("isoyear", 7, 0, |day, _| without_year_zero(day.iso_year())),
    ("dow", 1, 0, |day, _| day.days_since(Weekday::Sun)),
    ("isodow", 1, 0, |day, _| day.days_since(Weekday::Mon) + 1),
    ("doy", 3, 0, |day, _| day.day_of_year()),
];
const MYSQL: [(&str, u32, u32, Part); 6] = [
    ("second", 2, 0, |_, micros| micros / SECOND % 60),
    ("microsecond", 6, 0, |_, micros| micros % SECOND),
    ("dayofweek", 1, 0, |day, _| day.days_since(Weekday::Sun) + 1),
    ("weekday", 1, 0, |day, _| day.days_since(Weekday::Mon)),
    ("dayofyear", 3, 0, |day, _| day.day_of_year()),
    ("weekofyear", 2, 0, |day, _| day.iso_week()),
];

impl Library<'_> {
    pub fn extract(&self, name: &str, time: Expr) -> Result<Expr> {
        let name = name.to_lowercase();
        let name = name.trim_end_matches('s');
        let same = wholes(|row| row.whole(0));
        match (name, &time.ty) {
            _ if self.is_mysql() => {}
            ("epoch", Type::Date) => {
                return Ok(Expr::function(
                    "extract",
                    Type::exact(15, 0),
                    [time],
                    wholes(|row| Some(row.whole(0)? * 86_400)),
                ));
            }
            ("epoch", Type::Timestamp(_) | Type::Instant(_) | Type::Time | Type::Duration) => {
                return Ok(Expr::function("extract", Type::exact(14, 6), [time], same));
            }
            ("day", Type::Duration) => {
                return Ok(Expr::function(
                    "extract",
                    Type::exact(9, 0),
                    [time],
                    wholes(|row| Some(row.whole(0)? / DAY)),
                ));
            }
            _ => {}
        }
        let parts = || SHARED.iter().chain(if self.is_mysql() { &MYSQL[..] } else { &POSTGRES[..] });
        let &(_, digits, scale, part) = parts().find(|(own, ..)| *own == name).ok_or_else(|| {
            time.refusal(
                format!("Tenon cannot extract {name} from a {}", time.ty),
                suggest(name, parts().map(|(own, ..)| *own)),
            )
        })?;
        let ty = match self.is_mysql() {
            true => Type::Int(Integer { digits, ..Integer::signed(32) }),
            false => Type::exact(digits, scale),
        };
        let is_of_clock = unit(name).is_some_and(|unit| unit.micros > 0);
        if is_of_clock && matches!(time.ty, Type::Time | Type::Duration) {
            return Ok(Expr::function(
                "extract",
                ty,
                [time],
                wholes(move |row| Some(part(Day::new(0), row.whole(0)? % DAY))),
            ));
        }
        let kernel =
            wholes(move |row| row.whole(0).map(|local| part(Day::new(local.div_euclid(DAY)), local.rem_euclid(DAY))));
        Ok(Expr::function("extract", ty, [self.as_local(time)?], kernel))
    }

    pub fn date_part(&self, name: Expr, time: Expr) -> Result<Expr> {
        let part = constant_text(&name, "the part")?;
        if part.eq_ignore_ascii_case("epoch") && matches!(time.ty, Type::Timestamp(_) | Type::Instant(_)) {
            // Postgres rounds the microseconds to a double before it divides them.
            return Ok(Expr::function(
                "date_part",
                Type::DOUBLE,
                [time],
                floats(|row| Some(row.whole(0)? as f64 / 1e6)),
            ));
        }
        self.convert(self.extract(part, time)?, &Type::DOUBLE)
    }

    /// Postgres takes a date for the instant at which it begins.
    pub fn date_trunc(&self, name: Expr, time: Expr) -> Result<Expr> {
        let text = constant_text(&name, "the unit")?;
        let period = unit(text).ok_or_else(|| no_unit(&name, text))?;
        let time = self.as_dated(time)?;
        let is_instant = !matches!(time.ty, Type::Timestamp(_));
        let zone = is_instant.then(|| self.session_zone(&time)).transpose()?;
        let ty = if is_instant { Type::Instant(6) } else { Type::Timestamp(6) };
        let kernel = wholes(move |row| {
            let own = row.whole(0)?;
            let local = zone.as_ref().map_or(own, |zone| zone.local(own));
            let day = Day::new(local.div_euclid(DAY));
            let first = match (period.months, period.days) {
                // Within a day, the offset stays what it was.
                (0, 0) => return Some(own - local.rem_euclid(period.micros)),
                (0, 1) => day.days(),
                (0, _) => day.days() - day.days_since(Weekday::Mon),
                (months, _) => Day::of(day.year(), (day.month() - 1) / months * months + 1, 1)?.days(),
            };
            Some(zone.as_ref().map_or(first * DAY, |zone| zone.instant(first * DAY)))
        });
        Ok(Expr::function("date_trunc", ty.clone(), [self.convert(time, &ty)?], kernel))
    }

    pub fn last_day(&self, time: Expr) -> Result<Expr> {
        let kernel = wholes(|row| {
            let day = Day::new(row.whole(0)?.div_euclid(DAY));
            Some(Day::of(day.year(), day.month(), 1)?.plus_months(1).days() - 1)
        });
        Ok(Expr::function("last_day", Type::Date, [self.as_local(time)?], kernel))
    }

    pub fn make_date(&self, parts: Vec<Expr>) -> Result<Expr> {
        let parts = parts.into_iter().map(|part| self.as_integer(part)).collect::<Result<Vec<_>>>()?;
        let kernel = wholes(|row| {
            let year = row.whole(0)?;
            let day = Day::of(year + i128::from(year < 0), row.whole(1)?, row.whole(2)?).filter(|_| year != 0);
            Some(day.map(Day::days).ok_or("the calendar has no such day"))
        });
        Ok(self.within_calendar(Expr::function("make_date", Type::Date, parts, kernel)))
    }
}
