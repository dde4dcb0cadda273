//! Dates and times, as the copy and the log both hand them over.

use chrono::{Datelike, Timelike};
use tenon_core::text::{MICROS_PER_DAY, MICROS_PER_SECOND, days_since_epoch};
use tenon_database::Unfits;

#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    pub hour: u32,
    pub minute: u32,
    pub second: u32,
    pub micros: u32,
}

impl Clock {
    /// From the form that the log and JSON use: hour, minute and second in the bits above 24 of microseconds.
    pub fn unpack(packed: u64) -> Self {
        let field = |shift: u32, bits: u32| (packed >> shift & ((1 << bits) - 1)) as u32;
        Self { hour: field(36, 10), minute: field(30, 6), second: field(24, 6), micros: field(0, 24) }
    }

    #[inline]
    pub fn total_micros(self) -> i64 {
        let seconds = i64::from(self.hour) * 3600 + i64::from(self.minute) * 60 + i64::from(self.second);
        seconds * MICROS_PER_SECOND + i64::from(self.micros)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct DateTime {
    pub year: u32,
    pub month: u32,
    pub day: u32,
    pub clock: Clock,
}

impl DateTime {
    /// Above the clock's 41 bits are 5 of the day, and then `year * 13 + month`.
    pub fn unpack(packed: u64) -> Self {
        let months = (packed >> 46) as u32;
        Self {
            year: months / 13,
            month: months % 13,
            day: (packed >> 41 & 31) as u32,
            clock: Clock::unpack(packed & ((1 << 41) - 1)),
        }
    }

    /// Zero is the zero date.
    pub fn of_timestamp(micros: i64) -> Self {
        let Some(time) = chrono::DateTime::from_timestamp_micros(micros).filter(|_| micros != 0) else {
            return Self::default();
        };
        let clock =
            Clock { hour: time.hour(), minute: time.minute(), second: time.second(), micros: time.nanosecond() / 1000 };
        Self { year: time.year() as u32, month: time.month(), day: time.day(), clock }
    }

    /// As SELECT prints it. `decimals` is absent for a DATE.
    pub fn spelled(self, decimals: Option<u8>) -> String {
        let Self { year, month, day, clock: Clock { hour, minute, second, micros } } = self;
        let mut text = format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{micros:06}");
        text.truncate(match decimals {
            None => "2000-01-01".len(),
            Some(0) => "2000-01-01 00:00:00".len(),
            Some(digits) => "2000-01-01 00:00:00.".len() + usize::from(digits),
        });
        text
    }

    /// For one that has no `days`, and has been written as null.
    #[cold]
    pub fn report(self, decimals: Option<u8>, row: usize, column: usize, unfit: &mut Unfits) {
        match (self.year, self.month, self.day) {
            (0, 0, 0) => unfit.zero_dates += 1,
            _ => unfit.note(row, column, self.spelled(decimals).as_bytes()),
        }
    }

    /// `None` for a day that MySQL can store and the calendar does not have.
    #[inline]
    pub fn days(self) -> Option<i64> {
        days_since_epoch(self.year, self.month, self.day)
    }

    #[inline]
    pub fn micros(self) -> Option<i64> {
        Some(self.days()? * MICROS_PER_DAY + self.clock.total_micros())
    }
}
