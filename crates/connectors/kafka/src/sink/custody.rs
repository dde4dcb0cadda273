//! A pipeline's positions, mirrors and topics, apart from any run.

use std::collections::BTreeMap;
use std::sync::Arc;

use rdkafka::Message;
use tenon_core::{Chore, Error, Estate, NOT_CREATED, Position, Result, SinkCustody, Stop};

use super::hub::Hub;
use crate::client::Reading;
use crate::positions::{self, is_key_of};
use crate::producer::{Bounds, Producer, Record};
use crate::read::read_to_end;
use crate::{claims, mirror};

pub struct KafkaCustody {
    pub hub: Arc<Hub>,
    pub stop: Stop,
}

/// What is stored under one key.
struct Stored {
    key: String,
    topic: String,
    /// What follows the topic in the key.
    rest: String,
    position: Position,
}

impl KafkaCustody {
    /// The spec's, and all others.
    fn stored(&self, estate: &Estate) -> Result<(Vec<Stored>, Vec<Stored>)> {
        // An open transaction may be hiding its newest.
        let prefix = format!("{}/", estate.pipeline);
        self.hub.positions.read(&self.hub.admin, |key| key.starts_with(&prefix), Bounds::USUAL, &self.stop)?;
        let all = self.hub.positions.settled(&self.hub.admin, |key| !key.starts_with(claims::PREFIX), &self.stop)?;
        let split = |(key, position): (String, Position)| {
            let (topic, rest) = key.strip_prefix(&position.contract.pipeline)?.strip_prefix('/')?.split_once('/')?;
            Some(Stored { topic: topic.to_owned(), rest: rest.to_owned(), key: key.clone(), position })
        };
        let (mut own, others): (Vec<_>, Vec<_>) =
            all.into_iter().filter_map(split).partition(|stored| estate.has_target(&stored.topic, &stored.position));
        let is_own_mirror = |other: &Stored| {
            other.position.contract.pipeline == estate.pipeline
                && own.iter().any(|own| mirror::serves(&other.topic, &own.key))
        };
        let (mirrors, others): (Vec<_>, _) = others.into_iter().partition(is_own_mirror);
        own.extend(mirrors);
        Ok((own, others))
    }

    /// Those that workers of these tables have left.
    fn claims_of(&self, own: &[Stored]) -> Result<Vec<String>> {
        let is_own = |key: &str| claims::table_of(key).is_some_and(|id| own.iter().any(|own| is_key_of(id, &own.key)));
        Ok(self.hub.positions.values(&self.hub.admin, is_own, &self.stop)?.into_keys().collect())
    }

    /// Does `work` in one transaction, once no writer of those can commit any more.
    fn rewrite(
        &self,
        pipeline: &str,
        own: &[Stored],
        work: impl FnOnce(&Hub, &Producer, &Stop) -> Result<()> + Send + 'static,
    ) -> Result<impl FnOnce() -> Result<()> + Send + 'static> {
        let claims = self.claims_of(own)?;
        let writers = own.iter().map(|own| own.position.producer.clone().unwrap_or_else(|| own.key.clone()));
        let mut writers =
            Vec::from_iter(writers.chain(claims.iter().map(|key| key[claims::PREFIX.len()..].to_owned())));
        writers.sort_unstable();
        writers.dedup();
        let keys = Vec::from_iter(own.iter().map(|own| own.key.clone()).chain(claims));
        let name = format!("{pipeline}/custody");
        let hub = self.hub.clone();
        let stop = self.stop.clone();
        Ok(move || {
            Producer::fence(&hub.admin.cluster, writers, Bounds::USUAL, &stop)?;
            let producer = Producer::transactional(&hub.admin.cluster, &name, Bounds::USUAL, &stop)?;
            producer.begin()?;
            let written = work(&hub, &producer, &stop)
                .and_then(|()| keys.iter().try_for_each(|key| positions::send(&producer, key, None)));
            written.and_then(|()| producer.commit()).inspect_err(|_| _ = producer.abort())
        })
    }
}

impl SinkCustody for KafkaCustody {
    fn position(&self, id: &str, _: &str) -> Result<Option<Position>> {
        Ok(self.hub.positions.settled(&self.hub.admin, |key| key == id, &self.stop)?.into_values().next())
    }

    fn plan_drop(&self, estate: &Estate, with_targets: bool) -> Result<Vec<Chore>> {
        let (own, others) = self.stored(estate)?;
        let mut created = BTreeMap::new();
        for Stored { topic, position, .. } in &own {
            *created.entry(topic.clone()).or_insert(false) |= position.created;
        }
        let mut chores = Vec::new();
        let mut doomed = Vec::new();
        for (topic, is_created) in created {
            if mirror::is_one(&topic) {
                chores.push(Chore::part(format!("the mirror {topic}")));
            } else if !with_targets {
                chores.push(Chore::kept(format!("the topic {topic}")));
                continue;
            } else if !is_created {
                chores.push(Chore::kept(format!("the topic {topic}, {NOT_CREATED}")));
                continue;
            } else if others.iter().any(|other| other.topic == topic) {
                chores.push(Chore::kept(format!("the topic {topic}, which another pipeline writes too")));
                continue;
            } else {
                chores.push(Chore::part(format!("the topic {topic}")));
            }
            doomed.push(topic);
        }
        if !own.is_empty() {
            // The positions go last, since they say which topics to delete.
            let work = self.rewrite(&estate.pipeline, &own, move |hub, _, _| hub.admin.delete_topics(&doomed))?;
            chores.push(Chore::new(format!("its positions in {}", positions::TOPIC), work));
        }
        Ok(chores)
    }

    fn plan_rename(&self, estate: &Estate, to: &str) -> Result<Vec<Chore>> {
        let (own, others) = self.stored(estate)?;
        if own.is_empty() {
            return Ok(Vec::new());
        }
        if estate.resends {
            return Err(Error::failed(
                "the events that it has sent round again bear its former name, and would be skipped",
            )
            .with_help("keep the name"));
        }
        let mut chores = Vec::new();
        let mut moved = Vec::new();
        let mut mirrors = Vec::new();
        for Stored { key, topic, rest, position } in &own {
            let new_topic = mirror::renamed(topic, &estate.pipeline, to).unwrap_or_else(|| topic.clone());
            let new_key = format!("{to}/{new_topic}/{rest}");
            if others.iter().any(|other| other.key == new_key) {
                return Err(Error::failed(format!("a pipeline `{to}` has a position for {new_topic} already"))
                    .with_help("choose another name"));
            }
            let mut position = position.clone();
            position.producer = None;
            position.contract.pipeline = to.to_owned();
            position.former_ids.push(key.clone());
            moved.push((new_key, position.encode()?));
            if new_topic != *topic {
                chores.push(Chore::part(format!("the mirror {topic}, as {new_topic}")));
                mirrors.push([topic.clone(), new_topic]);
            }
        }
        let former_mirrors = Vec::from_iter(mirrors.iter().map(|[former, _]| former.clone()));
        let rewrite = self.rewrite(&estate.pipeline, &own, move |hub, producer, stop| {
            mirrors.iter().try_for_each(|[from, to]| copy_mirror(hub, producer, from, to, stop))?;
            producer.flush()?;
            moved.iter().try_for_each(|(key, position)| positions::send(producer, key, Some(position)))
        })?;
        let hub = self.hub.clone();
        let work = move || rewrite().and_then(|()| hub.admin.delete_topics(&former_mirrors));
        chores.push(Chore::new(format!("its positions in {}", positions::TOPIC), work));
        Ok(chores)
    }
}

/// One that was deleted is filled again by the next run.
fn copy_mirror(hub: &Hub, producer: &Producer, from: &str, to: &str, stop: &Stop) -> Result<()> {
    if hub.admin.topic(from)?.is_none() {
        return Ok(());
    }
    mirror::create_topic(&hub.admin, to)?;
    producer.send(mirror::truncation(to))?;
    let first = hub.admin.offsets(from, 0)?.0;
    read_to_end(&hub.admin.reader(Reading::Committed)?, (from, 0), first, stop, |message| {
        producer.send(Record { topic: to, key: message.key(), value: message.payload(), ..Default::default() })
    })
}
