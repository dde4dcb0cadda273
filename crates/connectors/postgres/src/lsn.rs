use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use tenon_core::{Error, Result};
use tenon_database::Point;

/// It covers the transactions whose commit records start before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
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

/// The `landmark` of a position. This is a stored format.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Landmark {
    pub system: u64,
    /// A standby's can change while it is read, so it has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeline: Option<u32>,
    /// The publication has had no transaction between this and the position.
    pub after: Lsn,
    /// The time, in microseconds, of the one that committed there. A copy's point has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub committed_at: Option<i64>,
}

impl From<Lsn> for String {
    fn from(lsn: Lsn) -> Self {
        lsn.to_string()
    }
}

impl TryFrom<String> for Lsn {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl Point for Lsn {
    type Stored = StoredLsn;
    type Landmark = Landmark;
    type Transaction = u32;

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_landmark_is_read_and_written_to_the_letter() {
        let stored =
            r#"{"system":7601234567890123456,"timeline":2,"after":"0/16B3748","committedAt":1930381200000000}"#;
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Landmark>(stored).unwrap()).unwrap(), stored);
    }
}
