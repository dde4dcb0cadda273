//! Time zones, and the functions that move between them.

use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use tenon_core::Result;

use super::aggregates::has_quotient;
use super::calendar::{DAY, SECOND, parse_offset};
use super::library::{Library, constant_text, wrong_type};
use crate::expr::Expr;
use crate::kernel::wholes;
use crate::number::Rounding;
use crate::types::Type;

/// Rules repeat after 400 years, which brings a far instant within what `jiff` takes.
const CYCLE: i128 = 146_097 * DAY;

#[derive(Clone)]
pub struct Zone {
    rules: TimeZone,
    /// Whether a repeated local time is the earlier one, and a skipped one the moment of the change, as in MySQL.
    prefers_earlier: bool,
}

fn nearby(micros: i128) -> Timestamp {
    let micros = if micros > 10 * CYCLE { micros % CYCLE + 9 * CYCLE } else { micros.max(-10 * CYCLE) };
    Timestamp::from_second(micros.div_euclid(SECOND) as i64).unwrap_or_default()
}

fn micros_of(offset: Offset) -> i128 {
    i128::from(offset.seconds()) * SECOND
}

impl Zone {
    pub fn local(&self, instant: i128) -> i128 {
        instant + micros_of(self.rules.to_offset(nearby(instant)))
    }

    pub fn instant(&self, local: i128) -> i128 {
        let near = nearby(local);
        match self.rules.to_ambiguous_timestamp(Offset::UTC.to_datetime(near)).offset() {
            AmbiguousOffset::Gap { after, .. } if self.prefers_earlier => {
                let change = self.rules.following(nearby(local - micros_of(after))).next();
                change.map_or(local, |change| {
                    i128::from(change.timestamp().as_second()) * SECOND + local.rem_euclid(SECOND)
                })
            }
            AmbiguousOffset::Fold { after, .. } if !self.prefers_earlier => local - micros_of(after),
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Gap { before: offset, .. }
            | AmbiguousOffset::Fold { before: offset, .. } => local - micros_of(offset),
        }
    }
}

impl Library<'_> {
    /// Those that MySQL's functions take, but for the first second of 1970.
    fn instants(&self) -> Range<i128> {
        SECOND..(i128::from(self.session.last_second) + 1) * SECOND
    }

    fn zone(&self, name: &str) -> Option<Zone> {
        let rules = match parse_offset(name) {
            Some(micros) => TimeZone::fixed(Offset::from_seconds((micros / SECOND) as i32).ok()?),
            None => TimeZone::get(name).ok().filter(|rules| !rules.is_unknown())?,
        };
        Some(Zone { rules, prefers_earlier: self.is_mysql() })
    }

    /// `user` is the expression that needs it.
    pub(super) fn session_zone(&self, user: &Expr) -> Result<Zone> {
        self.uses_time_zone.set(true);
        let name = &self.session.time_zone;
        self.zone(name).ok_or_else(|| {
            user.refusal(
                format!("this depends on the server's time zone, whose rules `{name}` does not tell"),
                "give the server or the user a zone by its name, such as Europe/Paris",
            )
        })
    }

    fn named_zone(&self, name: &Expr) -> Result<Zone> {
        let text = constant_text(name, "a time zone")?;
        let is_offset = text.starts_with(['+', '-']);
        let zone = match parse_offset(text) {
            Some(_) if self.is_mysql() => self.zone(text).filter(|_| text.contains(':')),
            // Postgres takes a bare offset as POSIX does, to the west.
            Some(_) => self
                .zone(&format!("{}{}", if text.starts_with('-') { '+' } else { '-' }, &text[1..]))
                .filter(|_| text.len() != 5 || text.contains(':')),
            // It takes an abbreviation for a fixed offset, where the zone of that name may have a summer time.
            None => self
                .zone(text)
                .filter(|_| self.is_mysql() || text.contains('/') || ["UTC", "GMT"].contains(&&*text.to_uppercase())),
        };
        let zone = zone.ok_or_else(|| {
            name.refusal("Tenon does not know this time zone", "name one such as 'Europe/Paris' or 'UTC'")
        })?;
        if !is_offset {
            self.catalog.check_time_zone(text).map_err(|error| error.at(name.span))?;
        }
        Ok(zone)
    }

    /// A date or a time as a timestamp on the session's clock.
    pub(super) fn as_local(&self, time: Expr) -> Result<Expr> {
        match time.ty {
            Type::Text(_) if self.is_mysql() && time.tables == 0 => self.as_local(self.as_dated(time)?),
            _ if time.ty.has_date() || time.ty.is_open() => {
                let digits = if time.ty == Type::Unknown { 6 } else { time.ty.fraction() };
                self.convert(time, &Type::Timestamp(digits))
            }
            _ => Err(wrong_type(&time, "a date or a timestamp")),
        }
    }

    pub fn at_time_zone(&self, time: Expr, zone: Expr) -> Result<Expr> {
        let zone = self.named_zone(&zone)?;
        Ok(match time.ty {
            Type::Timestamp(_) => Expr::function(
                "timezone",
                Type::Instant(6),
                [time],
                wholes(move |row| Some(zone.instant(row.whole(0)?))),
            ),
            _ => {
                let time = self.convert(time, &Type::Instant(6))?;
                Expr::function(
                    "timezone",
                    Type::Timestamp(6),
                    [time],
                    wholes(move |row| Some(zone.local(row.whole(0)?))),
                )
            }
        })
    }

    /// A time that is out of range stays as it is.
    pub fn convert_tz(&self, time: Expr, from: Expr, to: Expr) -> Result<Expr> {
        let [from, to] = [self.named_zone(&from)?, self.named_zone(&to)?];
        let time = self.as_local(time)?;
        let instants = self.instants();
        let kernel = wholes(move |row| {
            let local = row.whole(0)?;
            let instant = from.instant(local);
            Some(if instants.contains(&instant) { to.local(instant) } else { local })
        });
        Ok(Expr::function("convert_tz", time.ty.clone(), [time], kernel))
    }

    /// For a time that is out of range MySQL gives zero, and MariaDB null.
    pub fn unix_timestamp(&self, time: Expr) -> Result<Expr> {
        let is_instant = matches!(time.ty, Type::Instant(_));
        let time = if is_instant { time } else { self.as_local(time)? };
        let digits = time.ty.fraction();
        let instant = self.convert(time, &Type::Instant(digits))?;
        let otherwise = (!self.is_mariadb()).then_some(0);
        let instants = if self.is_mariadb() { 0..self.instants().end } else { self.instants() };
        let kernel = wholes(move |row| {
            let micros = row.whole(0)?;
            let is_taken = is_instant || instants.contains(&micros);
            is_taken.then(|| Rounding::TowardZero.shorten(micros, 6 - digits)).or(otherwise)
        });
        let ty = if digits == 0 { Type::int(64) } else { Type::exact(12, digits).loosened(true) };
        Ok(Expr::function("unix_timestamp", ty, [instant], kernel))
    }

    pub fn of_unix_time(&self, seconds: Expr) -> Result<Expr> {
        if has_quotient(&seconds) {
            let message = "the database takes more digits of a quotient here than it shows";
            return Err(seconds.refusal(message, "round it, or cast it to a decimal"));
        }
        let seconds = self.narrowed(self.as_number(seconds)?);
        let Some((_, digits @ ..=6)) = seconds.ty.fixed() else {
            return Err(wrong_type(&seconds, "a decimal with up to six digits after the point"));
        };
        let zone = self.session_zone(&seconds)?;
        let instants = 0..self.instants().end;
        let kernel = wholes(move |row| {
            let micros = row.whole(0)?.saturating_mul(10i128.pow(6 - digits));
            instants.contains(&micros).then(|| zone.local(micros))
        });
        Ok(Expr::function("from_unixtime", Type::Timestamp(digits), [seconds], kernel))
    }

    /// Postgres rounds the microseconds since 2000, as a double.
    pub fn to_timestamp(&self, seconds: Expr) -> Result<Expr> {
        const SECONDS_TO_2000: i128 = 946_684_800;
        let seconds = self.convert(self.as_number(seconds)?, &Type::DOUBLE)?;
        let kernel = wholes(|row| {
            let micros = ((row.float(0)? - SECONDS_TO_2000 as f64) * 1e6).round_ties_even();
            Some(if micros.is_nan() { i128::MAX } else { (micros as i128).saturating_add(SECONDS_TO_2000 * SECOND) })
        });
        Ok(self.within_calendar(Expr::function("to_timestamp", Type::Instant(6), [seconds], kernel)))
    }
}
