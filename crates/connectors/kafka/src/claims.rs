//! Makes a writer the only one that can commit for some partitions of a source topic.
//!
//! Each time that it takes up partitions, a writer has a new transactional id. It first publishes a claim that names
//! them, then reads all claims, and fences the writer of each that overlaps its own. Of two that race, at least one sees
//! the other. A claim is removed only once its writer is fenced, and a fenced id is never written under again.
//!
//! This needs nothing of the source's cluster, and ends a crashed worker's transaction without waiting for its timeout.

use std::collections::BTreeMap;

use rdkafka::Message;
use serde::{Deserialize, Serialize};
use tenon_core::{Context, Epoch, Error, Partitions, Result, Stop};

use crate::admin::Admin;
use crate::client::Reading;
use crate::positions::{self, TOPIC};
use crate::producer::{Bounds, Producer};
use crate::read::read_to_end;

/// A claim's key is this and the name of its writer's transactional id. It is kept beside the positions.
pub const PREFIX: &str = "/claim/";
const VERSION: u32 = 1;

/// A stored format.
#[derive(Serialize, Deserialize)]
struct Claim {
    version: u32,
    /// Absent if it has them all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    partitions: Option<Partitions>,
}

impl Claim {
    fn overlaps(&self, other: &Self) -> bool {
        let both = self.partitions.as_ref().zip(other.partitions.as_ref());
        other.version != VERSION || both.is_none_or(|(ours, theirs)| ours.overlaps(theirs))
    }
}

/// The id of the table that a key is a claim of.
pub fn table_of(key: &str) -> Option<&str> {
    Some(key.strip_prefix(PREFIX)?.rsplit_once('/')?.0)
}

pub struct Claimant<'a> {
    pub admin: &'a Admin,
    /// The table's.
    pub id: &'a str,
    pub bounds: Bounds,
    pub stop: &'a Stop,
}

impl Claimant<'_> {
    /// Returns the new writer, and the keys of the claims that its first commit may remove.
    pub fn claim(&self, partitions: Option<&Partitions>) -> Result<(Producer, Vec<String>)> {
        let name = format!("{}/{}", self.id, Epoch::new_writer());
        let claim = Claim { version: VERSION, partitions: partitions.cloned() };
        let producer = Producer::transactional(&self.admin.cluster, &name, self.bounds, self.stop)?;
        let own_key = format!("{PREFIX}{name}");
        store(&producer, &own_key, &serde_json::to_string(&claim).map_err(Error::failed)?)?;

        // Read uncommitted, since the transaction that hides later claims may be the very one to end.
        let prefix = format!("{PREFIX}{}/", self.id);
        let mut found = BTreeMap::new();
        let first = self.admin.offsets(TOPIC, 0)?.0;
        read_to_end(&self.admin.reader(Reading::Uncommitted)?, (TOPIC, 0), first, self.stop, |message| {
            match (String::from_utf8_lossy(message.key().unwrap_or_default()), message.payload()) {
                (key, _) if !key.starts_with(&prefix) || key == own_key => {}
                (key, Some(value)) => _ = found.insert(key.into_owned(), String::from_utf8_lossy(value).into_owned()),
                (key, None) => _ = found.remove(&*key),
            }
            Ok(())
        })?;
        // A claim that cannot be read is taken to overlap.
        found.retain(|_, theirs| serde_json::from_str(theirs).map_or(true, |theirs| claim.overlaps(&theirs)));
        let rivals = found.keys().map(|key| key[PREFIX.len()..].to_owned());
        Producer::fence(&self.admin.cluster, rivals.collect(), self.bounds, self.stop)
            .within("cannot take over from the last writer")?;
        Ok((producer, found.into_keys().collect()))
    }
}

fn store(producer: &Producer, key: &str, value: &str) -> Result<()> {
    producer.begin()?;
    positions::send(producer, key, Some(value))?;
    producer.commit()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_of_format_1_is_read_and_written_to_the_letter() {
        for json in [r#"{"version":1}"#, r#"{"version":1,"partitions":{"orders":[0,2]}}"#] {
            assert_eq!(serde_json::to_string(&serde_json::from_str::<Claim>(json).unwrap()).unwrap(), json);
        }
    }
}
