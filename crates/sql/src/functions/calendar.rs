//! Days and microseconds since 1970, to and from their parts and their text.

use chrono::{Datelike, Months, NaiveDate, Weekday};
use tenon_core::text::{MICROS_PER_DAY, MICROS_PER_SECOND};

use super::library::append;

pub const SECOND: i128 = MICROS_PER_SECOND as i128;
pub const MINUTE: i128 = 60 * SECOND;
pub const HOUR: i128 = 60 * MINUTE;
pub const DAY: i128 = MICROS_PER_DAY as i128;
/// The calendar repeats after 400 years.
const DAYS_PER_CYCLE: i128 = 146_097;

/// A day of any year, as a day of chrono's range and the years by which it lies beyond that.
#[derive(Clone, Copy)]
pub struct Day {
    date: NaiveDate,
    cycles: i128,
}

impl Day {
    pub fn new(days: i128) -> Self {
        let date = NaiveDate::from_epoch_days(days.rem_euclid(DAYS_PER_CYCLE) as i32).unwrap_or_default();
        Self { date, cycles: days.div_euclid(DAYS_PER_CYCLE) }
    }

    /// `None` if the calendar has no such day. The year before 1 is 0.
    pub fn of(year: i128, month: i128, day: i128) -> Option<Self> {
        let date = NaiveDate::from_ymd_opt(year.rem_euclid(400) as i32, month.try_into().ok()?, day.try_into().ok()?)?;
        Some(Self { date, cycles: year.div_euclid(400) })
    }

    pub fn days(self) -> i128 {
        i128::from(self.date.to_epoch_days()) + self.cycles * DAYS_PER_CYCLE
    }

    pub fn year(self) -> i128 {
        i128::from(self.date.year()) + self.cycles * 400
    }

    pub fn iso_year(self) -> i128 {
        i128::from(self.date.iso_week().year()) + self.cycles * 400
    }

    pub fn month(self) -> i128 {
        self.date.month().into()
    }

    pub fn day(self) -> i128 {
        self.date.day().into()
    }

    pub fn day_of_year(self) -> i128 {
        self.date.ordinal().into()
    }

    pub fn iso_week(self) -> i128 {
        self.date.iso_week().week().into()
    }

    /// A day that the month lacks becomes its last.
    #[must_use]
    pub fn plus_months(self, months: i128) -> Self {
        let date = self.date.checked_add_months(Months::new(months.rem_euclid(4800) as u32)).unwrap_or_default();
        Self { date, cycles: self.cycles + months.div_euclid(4800) }
    }

    pub fn days_since(self, weekday: Weekday) -> i128 {
        self.date.weekday().days_since(weekday).into()
    }
}

/// As Postgres counts: the year before 1 is -1.
pub fn without_year_zero(year: i128) -> i128 {
    year - i128::from(year <= 0)
}

/// `rest` writes what follows the day.
pub fn write_date(days: i128, out: &mut String, rest: impl FnOnce(&mut String)) {
    let day = Day::new(days);
    append(
        out,
        format_args!("{:04}-{:02}-{:02}", without_year_zero(day.year()).abs(), day.date.month(), day.date.day()),
    );
    rest(out);
    out.push_str(if day.year() <= 0 { " BC" } else { "" });
}

/// With so many digits after the second, or as many as it needs.
pub fn write_time(micros: i128, digits: Option<u32>, out: &mut String) {
    append(
        out,
        format_args!(
            "{:02}:{:02}:{:02}.{:06}",
            micros / HOUR,
            micros / MINUTE % 60,
            micros / SECOND % 60,
            micros % SECOND
        ),
    );
    let length = digits.map_or_else(|| out.trim_end_matches('0').len(), |digits| out.len() - 6 + digits as usize);
    out.truncate(out[..length].trim_end_matches('.').len());
}

pub fn write_offset(micros: i128, out: &mut String) {
    let size = micros.abs();
    append(out, format_args!("{}{:02}", if micros < 0 { '-' } else { '+' }, size / HOUR));
    for unit in [MINUTE, SECOND].into_iter().filter(|unit| size % (unit * 60) != 0) {
        append(out, format_args!(":{:02}", size / unit % 60));
    }
}

pub struct Written {
    /// `None` if the calendar has no such day.
    pub days: Option<i128>,
    pub micros: i128,
    pub offset: Option<i128>,
}

fn number(text: &str, digits: std::ops::RangeInclusive<usize>) -> Option<i128> {
    (digits.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())).then(|| text.parse().ok())?
}

/// A date, perhaps with a time, perhaps with an offset.
pub fn parse_timestamp(text: &str) -> Option<Written> {
    let (date, rest) = text.split_once([' ', 'T']).unwrap_or((text, "0:00"));
    let mut parts = date.splitn(3, ['-', '/']);
    let [year, month, day] = match (parts.next()?, parts.next().zip(parts.next())) {
        (year, Some((month, day))) => [number(year, 4..=4)?, number(month, 1..=2)?, number(day, 1..=2)?],
        (compact, None) => number(compact, 8..=8).map(|all| [all / 10_000, all / 100 % 100, all % 100])?,
    };
    let (time, offset) = rest.split_at(rest.find(['+', '-', 'Z', 'z', ' ']).unwrap_or(rest.len()));
    let offset = match offset.trim_start() {
        "" => None,
        "Z" | "z" | "UTC" => Some(0),
        offset => Some(parse_offset(offset)?),
    };
    // The servers disagree on a zero in a date.
    let is_whole = year > 0 && month > 0 && day > 0;
    let micros = parse_time(time).filter(|micros| *micros < DAY && is_whole)?;
    Some(Written { days: Day::of(year, month, day).map(Day::days), micros, offset })
}

/// Hours and minutes, and perhaps seconds with up to six digits after them. The hours may be many.
pub fn parse_time(text: &str) -> Option<i128> {
    let (text, fraction) =
        text.split_once('.').filter(|(text, _)| text.matches(':').count() == 2).unwrap_or((text, "0"));
    let fraction = if fraction.len() > 6 { fraction.trim_end_matches('0') } else { fraction };
    let micros = if fraction.is_empty() { 0 } else { number(fraction, 1..=6)? * 10i128.pow(6 - fraction.len() as u32) };
    let mut parts = text.splitn(3, ':');
    let hours = number(parts.next()?, 1..=6)?;
    let [minutes, seconds] =
        [parts.next()?, parts.next().unwrap_or("0")].map(|part| number(part, 1..=2).filter(|own| *own < 60));
    Some(hours * HOUR + minutes? * MINUTE + seconds? * SECOND + micros)
}

/// Such as `+02`, `-0330` or `+05:30`, in microseconds.
pub fn parse_offset(text: &str) -> Option<i128> {
    let size = text.strip_prefix(['+', '-'])?;
    let (hours, minutes) =
        size.split_once(':').or(size.split_at_checked(2).filter(|_| size.len() == 4)).unwrap_or((size, "0"));
    let micros =
        number(hours, 1..=2).filter(|own| *own < 16)? * HOUR + number(minutes, 1..=2).filter(|own| *own < 60)? * MINUTE;
    Some(if text.starts_with('-') { -micros } else { micros })
}
