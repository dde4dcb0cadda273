//! Dates and times, as the copy and the log both hand them over.

use tenon_core::text::{MICROS_PER_DAY, MICROS_PER_SECOND, days_since_epoch};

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
