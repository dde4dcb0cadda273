//! A place in the binary log, in each of the three forms that servers have for it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use tenon_core::{Error, Result};

use crate::gtid::{GtidSet, Origin};

/// Points of different forms never meet: a run is refused if its targets have more than one.
#[derive(Clone, Debug, PartialEq)]
pub enum Point {
    Gtids(GtidSet),
    /// With the UUID of the server whose file it is.
    File(String, Offset),
    /// The last transaction of each domain.
    Mariadb(BTreeMap<u32, MariadbGtid>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offset {
    pub file: String,
    pub bytes: u64,
}

impl Offset {
    /// The number that ends a file's name gains a digit after 999999.
    pub fn order(&self) -> (usize, &str, u64) {
        (self.file.len(), &self.file, self.bytes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MariadbGtid {
    pub domain: u32,
    pub server: u32,
    pub sequence: u64,
}

#[derive(Clone, Debug)]
pub enum TransactionId {
    Gtid(Origin, u64),
    /// Where it starts.
    File(Offset),
    Mariadb(MariadbGtid),
}

impl Point {
    pub fn parse_mariadb(text: &str) -> Result<Self> {
        let gtid = |text: &str| {
            let mut parts = text.trim().splitn(3, '-');
            let domain = parts.next()?.parse().ok()?;
            let server = parts.next()?.parse().ok()?;
            Some((domain, MariadbGtid { domain, server, sequence: parts.next()?.parse().ok()? }))
        };
        let gtids = text.split(',').filter(|gtid| !gtid.is_empty()).map(gtid).collect::<Option<_>>();
        gtids.map(Self::Mariadb).ok_or_else(|| Error::failed(format!("`{text}` is not a list of GTIDs")))
    }

    pub fn contains(&self, transaction: &TransactionId) -> bool {
        match (self, transaction) {
            (Self::Gtids(set), TransactionId::Gtid(origin, number)) => set.contains(origin, *number, *number),
            (Self::File(_, next), TransactionId::File(start)) => start.order() < next.order(),
            (Self::Mariadb(last), TransactionId::Mariadb(gtid)) => {
                last.get(&gtid.domain).is_some_and(|last| last.sequence >= gtid.sequence)
            }
            _ => false,
        }
    }

    /// Moves past a transaction, or past events that belong to none, which end at `end`.
    pub fn pass(&mut self, transaction: Option<&TransactionId>, end: &Offset) {
        match (self, transaction) {
            (Self::Gtids(set), Some(TransactionId::Gtid(origin, number))) => set.insert(origin, *number, *number),
            (Self::File(_, next), _) if next.order() < end.order() => {
                next.file.clone_from(&end.file);
                next.bytes = end.bytes;
            }
            (Self::Mariadb(last), Some(TransactionId::Mariadb(gtid))) => drop(last.insert(gtid.domain, *gtid)),
            _ => {}
        }
    }
}

/// The `log` of a position. This is a stored format.
#[derive(Serialize, Deserialize)]
pub enum StoredPoint {
    /// Every transaction that the target holds.
    #[serde(rename = "mysqlGtids")]
    Gtids(String),
    /// Where the next transaction starts, in the log of the server with this UUID.
    #[serde(rename = "mysqlFile")]
    File { server: String, file: String, offset: u64 },
    /// The last transaction of each domain.
    #[serde(rename = "mariadbGtids")]
    Mariadb(String),
}

/// The `landmark` of a position: an event that one server's log had at about that place. This is a stored format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Landmark {
    /// MySQL's `server_uuid`, or MariaDB's `server_id`.
    pub server: String,
    pub file: String,
    /// Where the event ends, and its length.
    pub end: u64,
    pub bytes: u64,
    /// The CRC-32 of its first bytes, which have its time.
    pub digest: u32,
    /// How long the file had grown.
    pub reached: u64,
}

impl Landmark {
    pub fn digest_of(event: &[u8]) -> u32 {
        // Bytes that end in their own checksum all have the same one.
        crc32fast::hash(&event[..event.len().saturating_sub(4).min(256)])
    }

    pub fn move_to(&mut self, event: &[u8], end: &Offset) {
        self.file.clone_from(&end.file);
        self.end = end.bytes;
        self.bytes = event.len() as u64;
        self.digest = Self::digest_of(event);
        self.reached = end.bytes;
    }
}

/// A transaction, with all by which a server can tell whether its queries see it yet.
#[derive(Clone)]
pub struct Commit {
    pub id: TransactionId,
    pub micros: i64,
    /// Somewhere inside it.
    pub offset: Offset,
}

impl tenon_database::Point for Point {
    type Stored = StoredPoint;
    type Landmark = Landmark;
    type Transaction = Commit;

    fn load(stored: StoredPoint) -> Result<Self> {
        match stored {
            StoredPoint::Gtids(set) => set.parse().map(Self::Gtids),
            StoredPoint::File { server, file, offset } => Ok(Self::File(server, Offset { file, bytes: offset })),
            StoredPoint::Mariadb(list) => Self::parse_mariadb(&list),
        }
    }

    fn store(&self) -> StoredPoint {
        match self.clone() {
            Self::Gtids(_) => StoredPoint::Gtids(self.to_string()),
            Self::File(server, Offset { file, bytes }) => StoredPoint::File { server, file, offset: bytes },
            Self::Mariadb(_) => StoredPoint::Mariadb(self.to_string()),
        }
    }

    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Gtids(ours), Self::Gtids(theirs)) => ours.covers(theirs),
            (Self::File(server, ours), Self::File(same, theirs)) => server == same && ours.order() >= theirs.order(),
            (Self::Mariadb(_), Self::Mariadb(theirs)) => {
                theirs.values().all(|gtid| self.contains(&TransactionId::Mariadb(*gtid)))
            }
            _ => false,
        }
    }

    fn intersection(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Gtids(ours), Self::Gtids(theirs)) => Self::Gtids(ours.intersection(theirs)),
            (Self::Mariadb(ours), Self::Mariadb(theirs)) => {
                let earlier = |(domain, ours): (&u32, &MariadbGtid)| {
                    Some((*domain, std::cmp::min_by_key(*ours, *theirs.get(domain)?, |gtid| gtid.sequence)))
                };
                Self::Mariadb(ours.iter().filter_map(earlier).collect())
            }
            _ => (if self.covers(other) { other } else { self }).clone(),
        }
    }

    fn union(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Gtids(ours), Self::Gtids(theirs)) => Self::Gtids(ours.union(theirs)),
            (Self::Mariadb(ours), Self::Mariadb(theirs)) => {
                let later = theirs.iter().filter(|(_, gtid)| !self.contains(&TransactionId::Mariadb(**gtid)));
                Self::Mariadb(ours.iter().chain(later).map(|(domain, gtid)| (*domain, *gtid)).collect())
            }
            _ => (if self.covers(other) { self } else { other }).clone(),
        }
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gtids(set) => set.fmt(f),
            Self::File(_, next) => TransactionId::File(next.clone()).fmt(f),
            Self::Mariadb(last) => f.write_str(
                &Vec::from_iter(last.values().map(|gtid| TransactionId::Mariadb(*gtid).to_string())).join(","),
            ),
        }
    }
}

impl fmt::Display for TransactionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gtid(origin, number) => write!(f, "{origin}:{number}"),
            Self::File(Offset { file, bytes }) => write!(f, "{file}:{bytes}"),
            Self::Mariadb(MariadbGtid { domain, server, sequence }) => write!(f, "{domain}-{server}-{sequence}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use tenon_database::Point as _;

    use super::*;

    #[test]
    fn domains_are_compared_one_by_one() {
        let [a, b] = ["0-1-9,1-2-3", "0-7-5,1-2-4,2-1-1"].map(|text| Point::parse_mariadb(text).unwrap());
        assert_eq!(a.intersection(&b).to_string(), "0-7-5,1-2-3");
        assert_eq!(a.union(&b).to_string(), "0-1-9,1-2-4,2-1-1");
        assert!(!a.covers(&b) && !b.covers(&a) && a.union(&b).covers(&b));
    }

    #[test]
    fn a_landmark_is_read_and_written_to_the_letter() {
        let stored = r#"{"server":"u","file":"binlog.000002","end":157,"bytes":31,"digest":7,"reached":190}"#;
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Landmark>(stored).unwrap()).unwrap(), stored);
    }

    #[test]
    fn events_that_end_in_their_checksum_have_different_digests() {
        let digest = |body: &[u8]| Landmark::digest_of(&[body, &crc32fast::hash(body).to_le_bytes()].concat());
        assert_ne!(digest(b"one commit"), digest(b"another"));
    }

    #[test]
    fn a_file_with_a_longer_number_is_later() {
        let point = |file: &str, bytes| Point::File(String::new(), Offset { file: file.into(), bytes });
        assert!(point("log.1000000", 4).covers(&point("log.999999", 900)));
        assert!(!point("log.999999", 900).covers(&point("log.1000000", 4)));
    }
}
