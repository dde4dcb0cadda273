use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use tenon_core::{Error, Result};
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

/// The `log` of a position. This is a stored format.
#[derive(Serialize, Deserialize)]
pub struct StoredLsn {
    /// The target holds the transactions whose commit records start before this.
    #[serde(rename = "postgresLsn")]
    lsn: String,
}

impl Point for Lsn {
    type Stored = StoredLsn;

    fn load(stored: StoredLsn) -> Result<Self> {
        stored.lsn.parse()
    }

    fn store(&self) -> StoredLsn {
        StoredLsn { lsn: self.to_string() }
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
