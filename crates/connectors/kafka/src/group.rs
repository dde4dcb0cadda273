//! A pipeline's consumer group, apart from any run.

use std::sync::Arc;

use rdkafka::consumer::{CommitMode, Consumer as _};
use tenon_core::{Chore, Identity, Result, SourceCustody, Stop};

use crate::admin::Admin;
use crate::client::{REQUEST_TIMEOUT, failure};
use crate::offsets::{Extent, Offsets, for_group};

pub struct GroupCustody {
    pub admin: Arc<Admin>,
    pub group: String,
    /// Whether the spec has a `groupId`, so that the group may be older than the pipeline.
    pub is_named: bool,
    pub topics: Vec<String>,
}

impl GroupCustody {
    /// Those that Tenon has committed, and whether the group has any others.
    fn offsets(&self) -> Result<(Offsets, bool)> {
        let mut own = Offsets::new();
        let mut has_foreign = false;
        for topic in &self.topics {
            if self.admin.topic(topic)?.is_some() {
                let extent = Extent::measure(&self.admin, topic)?;
                own.extend(extent.committed(&self.admin)?);
                has_foreign |= extent.has_foreign_offsets(&self.admin)?;
            }
        }
        Ok((own, has_foreign))
    }
}

impl SourceCustody for GroupCustody {
    fn is_running(&self) -> Result<bool> {
        let found = self
            .admin
            .consumer
            .fetch_group_list(Some(&self.group), REQUEST_TIMEOUT)
            .map_err(|error| failure(&error))?;
        Ok(found.groups().iter().any(|group| group.state() != "Empty" && group.state() != "Dead"))
    }

    fn plan_drop(&self, is_held: bool) -> Result<Vec<Chore>> {
        let what = format!("the consumer group {}", self.group);
        let admin = self.admin.clone();
        Ok(match self.offsets()? {
            (offsets, _) if offsets.is_empty() => Vec::new(),
            (_, false) if is_held && !self.is_named => vec![Chore::new(what, move || admin.delete_group())],
            _ => vec![Chore::kept(format!("{what}, which may be older than this pipeline"))],
        })
    }

    fn plan_rename(&self, to: &Identity) -> Result<Vec<Chore>> {
        let (offsets, has_foreign) = self.offsets()?;
        if to.group == self.group || offsets.is_empty() || has_foreign {
            return Ok(Vec::new());
        }
        let admin = self.admin.clone();
        let new = Admin::connect(&admin.cluster, &to.group, &Stop::default())?;
        let successor =
            Self { admin: new.into(), group: to.group.clone(), is_named: false, topics: self.topics.clone() };
        if successor.is_running()? || successor.offsets()?.1 {
            return Err(tenon_core::Error::failed(format!("another program has the consumer group `{}`", to.group))
                .with_help("choose another name, or set `groupId`"));
        }
        Ok(vec![Chore::new(format!("the consumer group {}, as {}", self.group, to.group), move || {
            successor
                .admin
                .consumer
                .commit(&for_group(&offsets)?, CommitMode::Sync)
                .map_err(|error| failure(&error))?;
            admin.delete_group()
        })])
    }
}
