//! Makes a writer the only one that can commit for some partitions of a source topic.
//!
//! Each time that it takes up partitions, a writer has a new transactional id. It first publishes a claim that names
//! them, then reads all claims, and fences the writer of each that overlaps its own. Of two that race, at least one sees
//! the other. A claim is removed only once its writer is fenced, and a fenced id is never written under again.
//!
//! This needs nothing of the source's cluster, and ends a crashed worker's transaction without waiting for its timeout.

use serde::{Deserialize, Serialize};
use tenon_core::{Context, Epoch, Error, Partitions, Result, Stop};

use crate::admin::Admin;
use crate::positions;
use crate::producer::{Bounds, Producer};

/// A claim's key is this and the name of its writer's transactional id. It is kept beside the positions.
const PREFIX: &str = "/claim/";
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
        let producer = self.take_name(&name)?;
        let own_key = format!("{PREFIX}{name}");
        store(&producer, &own_key, &serde_json::to_string(&claim).map_err(Error::failed)?)?;

        // Read uncommitted, since the transaction that hides later claims may be the very one to end.
        let prefix = format!("{PREFIX}{}/", self.id);
        let is_wanted = |key: &str| key.starts_with(&prefix) && key != own_key;
        let mut found = positions::last_values(self.admin, &self.admin.uncommitted_reader()?, is_wanted, self.stop)?;
        // A claim that cannot be read is taken to overlap.
        found.retain(|_, theirs| serde_json::from_str(theirs).map_or(true, |theirs| claim.overlaps(&theirs)));
        let rivals = found.keys().map(|key| &key[PREFIX.len()..]);
        self.fence(&Vec::from_iter(rivals)).within("cannot take over from the last writer")?;
        Ok((producer, found.into_keys().collect()))
    }

    fn take_name(&self, name: &str) -> Result<Producer> {
        Producer::transactional(&self.admin.cluster, name, self.bounds, self.stop)
    }

    /// Several at a time, so that the first does not come back before the last is gone.
    fn fence(&self, names: &[&str]) -> Result<()> {
        names.chunks(8).try_for_each(|names| {
            std::thread::scope(|scope| {
                let threads = Vec::from_iter(names.iter().map(|name| scope.spawn(|| self.take_name(name).map(drop))));
                threads
                    .into_iter()
                    .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        })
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
