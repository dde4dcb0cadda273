use std::fmt;
use std::str::FromStr;

use tenon_core::{Error, LogCoordinate, RESYNC, Result};
use tenon_database::Point;

/// It covers the transactions whose commit records start before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lsn(pub u64);

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

impl FromStr for Lsn {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let half = |half| u32::from_str_radix(half, 16).ok().map(u64::from);
        let lsn = text.split_once('/').and_then(|(high, low)| Some(half(high)? << 32 | half(low)?));
        lsn.map(Self).ok_or_else(|| Error::failed(format!("`{text}` is not an LSN")))
    }
}

impl Point for Lsn {
    fn load(stored: &LogCoordinate) -> Result<Self> {
        match stored {
            LogCoordinate::PostgresLsn(text) => text.parse(),
            _ => Err(Error::failed("its target was filled from MySQL or MariaDB").with_help(RESYNC)),
        }
    }

    fn store(&self) -> LogCoordinate {
        LogCoordinate::PostgresLsn(self.to_string())
    }

    fn covers(&self, other: &Self) -> bool {
        self >= other
    }

    fn intersection(&self, other: &Self) -> Self {
        *self.min(other)
    }

    fn union(&self, other: &Self) -> Self {
        *self.max(other)
    }
}
