//! The positions that are stored for one target topic, by this table and by others.

use std::collections::BTreeMap;

use tenon_core::{Error, Position, Result, Stop, TargetPlan, rename_from};

use crate::admin::Admin;
use crate::claims;
use crate::positions::{Positions, is_key_of};

pub struct Neighbours<'a> {
    target: &'a TargetPlan,
    stored: BTreeMap<String, Position>,
}

impl<'a> Neighbours<'a> {
    pub fn read((admin, positions): (&Admin, &Positions), target: &'a TargetPlan, stop: &Stop) -> Result<Self> {
        let infix = format!("/{}/", target.name);
        let mut stored =
            positions.settled(admin, |key| key.contains(&infix) && !key.starts_with(claims::PREFIX), stop)?;
        stored.retain(|key, position| key.starts_with(&format!("{}{infix}", position.contract.pipeline)));
        Ok(Self { target, stored })
    }

    pub fn of_table(&self, id: &str) -> Vec<Position> {
        self.stored.iter().filter(|(key, _)| is_key_of(id, key)).map(|(_, own)| own.clone()).collect()
    }

    fn of_other_pipelines(&self) -> impl Iterator<Item = (&String, &Position)> {
        self.stored.iter().filter(|(_, position)| position.contract.pipeline != self.target.contract.pipeline)
    }

    pub fn has_other_pipelines(&self) -> bool {
        self.of_other_pipelines().next().is_some()
    }

    /// Whether a message that names no owner can only be this table's, of all Tenon's.
    pub fn leave_unmarked_to(&self, id: &str) -> bool {
        self.stored.iter().all(|(key, position)| position.marks_messages != is_key_of(id, key))
    }

    /// For a table that has no position. If that is only because its id has changed, starting afresh would send
    /// everything twice. `all_ids` are those of the pipeline's tables.
    pub fn check_not_renamed(&self, admin: &Admin, all_ids: &[String], source_topics: &[String]) -> Result<()> {
        let TargetPlan { name, source, contract, .. } = self.target;
        let shares_topics =
            |position: &Position| position.progress.topics.keys().any(|topic| source_topics.contains(topic));
        let is_lost = |(key, position): &(&String, &Position)| {
            position.contract.pipeline == contract.pipeline
                && !all_ids.iter().any(|id| is_key_of(id, key))
                && shares_topics(position)
        };
        if let Some((key, _)) = self.stored.iter().find(is_lost) {
            return Err(Error::failed(format!(
                "its position is stored under `{key}`, and its first topic is now another"
            ))
            .with_help("keep the topic that was first in `source` first"));
        }
        let has_same_source = |(key, position): &(&String, &Position)| {
            is_key_of(&format!("{}/{name}/{source}", position.contract.pipeline), key)
        };
        let Some((_, former)) = self.of_other_pipelines().find(has_same_source) else { return Ok(()) };
        for partition in 0..admin.partitions(name)? {
            if admin.offsets(name, partition)?.1 > 0 {
                let former = &former.contract.pipeline;
                return Err(Error::failed(format!(
                    "it holds what another pipeline, `{former}`, has sent of `{source}`"
                ))
                .with_help(format!(
                    "to carry on from it, {}; or run `tenon resync` to send everything as well",
                    rename_from(former)
                )));
            }
        }
        Ok(())
    }
}
