//! What a truncation and a replacing copy take out of a topic.

use tenon_core::settings::MessageKeying;
use tenon_core::{Result, TargetPlan};

use super::hub::Hub;
use super::transaction::KafkaSink;
use crate::mirror;
use crate::neighbours::Neighbours;
use crate::producer::Record;
use crate::sweep::{self, Sweep};

impl KafkaSink {
    /// An envelope names the row that it deletes, which a message key that is not the row's own cannot.
    fn deletes_by_key(&self) -> bool {
        let has_other_keys = self.target.retention.is_some_and(|source| source.keys == MessageKeying::Other);
        self.is_upsert() && !(self.options.encoding.is_debezium() && (self.options.is_rekeyed || has_other_keys))
    }

    /// An upsert keeps its rows until the copy ends, so that readers never see those that stay as deleted.
    pub(super) fn replace(&mut self) -> Result<()> {
        match std::mem::take(&mut self.is_replaced) {
            true if self.deletes_by_key() => {
                if self.began.is_some() {
                    self.go_alone()?;
                }
                self.courier.flush()?;
                self.hub.admin.written_ends(&self.target.name).map(|ends| self.position.stale_before = ends)
            }
            true => self.truncate(),
            false => Ok(()),
        }
    }

    pub(super) fn end_copy(&mut self) -> Result<()> {
        let before = std::mem::take(&mut self.position.stale_before);
        if before.is_empty() { Ok(()) } else { self.delete_keys(Some(&before)).map(drop) }
    }

    /// Returns whether the topic has rows without a key, which stay.
    fn delete_keys(&mut self, before: Option<&[i64]>) -> Result<bool> {
        // It has to find in the topic what this transaction has written.
        self.go_alone()?;
        self.courier.flush()?;
        let Hub { admin, positions, .. } = &*self.hub;
        let id = &self.options.id;
        let owns_unmarked = Neighbours::read((admin, positions), &self.target, &self.stop)?.leave_unmarked_to(id);
        let owners = self.position.former_ids.iter().chain([id]).collect();
        let sweep = Sweep { admin, topic: &self.target.name, owners, owns_unmarked, stop: &self.stop };
        let (keys, has_keyless) = sweep.stale_keys(before)?;
        let TargetPlan { name, key, .. } = self.target.clone();
        tracing::info!(
            target = name,
            keys = keys.len(),
            "{name}: deleting {} keys that its source no longer has",
            keys.len()
        );
        sweep::deletes(&keys, &self.messages.format.clone(), (&self.shape.clone(), &key), |batch| {
            self.write_rows(batch)
        })?;
        Ok(has_keyless)
    }

    pub(super) fn truncate(&mut self) -> Result<()> {
        if self.deletes_by_key() && !self.delete_keys(None)? {
            return Ok(());
        }
        self.begin()?;
        let topic = &self.target.name;
        match self.messages.truncation(&self.shape)? {
            _ if self.options.is_mirror => self.courier.send(mirror::truncation(topic)),
            Some(value) => {
                self.courier.send(Record { topic, key: Some(b"{}"), value: Some(&value), ..Default::default() })
            }
            None => Ok(()),
        }
    }
}
