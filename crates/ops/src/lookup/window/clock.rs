//! How far one partition has come in time.

/// By this much a time may be ahead of its message's, since clocks differ.
pub const SKEW: i64 = 60_000_000;

/// All times are in microseconds.
#[derive(Clone, Copy)]
pub struct Clock {
    pub reached: i64,
    previous: i64,
    /// Whether two times in a row have been ahead of their messages, as those of a zone to the east are.
    pub runs_ahead: bool,
}

impl Default for Clock {
    fn default() -> Self {
        Self { reached: i64::MIN, previous: i64::MIN, runs_ahead: false }
    }
}

impl Clock {
    /// A time from the future counts only once the next bears it out, so that one wrong clock does not make all else late.
    /// `sent` is when its message was, and `now` is the time of day.
    #[inline]
    pub fn observe(&mut self, time: i64, sent: i64, now: i64) {
        let limit = sent.min(now).saturating_add(SKEW);
        let borne_out = if time <= limit { time } else { time.min(self.previous) };
        self.runs_ahead |= borne_out > limit;
        self.reached = self.reached.max(borne_out);
        self.previous = time;
    }

    #[inline]
    pub fn is_late(&self, time: i64, lateness: i64) -> bool {
        time < self.reached.saturating_sub(lateness)
    }
}
