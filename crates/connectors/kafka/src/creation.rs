//! The settings of the topics that Tenon creates, and what it demands of those that it depends on.

use tenon_core::settings::{MessageKeying, Retention};
use tenon_core::{Error, Result, TargetPlan};

use crate::admin::{Admin, BROKER_DEFAULT};

/// Small segments, since the newest is never compacted and every start reads it.
const OWN_STATE: [(&str, &str); 2] = [("cleanup.policy", "compact"), ("segment.bytes", "52428800")];
/// A dead letter is often one for its size. Hosted clusters allow this much.
const DEAD_LETTERS: [(&str, &str); 1] = [("max.message.bytes", "8388608")];

/// Positions or a mirror, in one partition.
pub fn create_state(admin: &Admin, topic: &str) -> Result<()> {
    admin.ensure_topic(topic, 1, &OWN_STATE).and_then(|_| check_state(admin, topic))
}

pub fn check_state(admin: &Admin, topic: &str) -> Result<()> {
    match admin.settings(topic)? {
        Some(settings) if settings.deletes || !settings.compacts => Err(Error::failed(format!(
            "the topic {topic} is not only compacted, so retention could delete what Tenon has stored there"
        ))
        .with_help(format!(
            "run: kafka-configs.sh --alter --entity-type topics --entity-name {topic} --add-config cleanup.policy=compact"
        ))),
        _ => Ok(()),
    }
}

pub fn create_side_topic(admin: &Admin, topic: &str, is_dead_letter: bool) -> Result<()> {
    admin.ensure_topic(topic, BROKER_DEFAULT, if is_dead_letter { &DEAD_LETTERS } else { &[] }).map(drop)
}

/// `keeps_keys` unless messages are rekeyed, mixed with another table's, or asked for as a history. Returns whether
/// it had to be created.
pub fn create_target(admin: &Admin, target: &TargetPlan, is_upsert: bool, keeps_keys: bool) -> Result<bool> {
    let compacts = keeps_keys
        && match target.retention {
            Some(Retention { keys, .. }) if is_upsert => keys == MessageKeying::ByRow,
            Some(Retention { is_compacted, .. }) => is_compacted,
            None => is_upsert,
        };
    // Messages keep their source's times, so a shorter retention than the source's could delete them on arrival.
    let millis = target.retention.and_then(|source| source.millis).filter(|_| !is_upsert);
    let retention = millis.map_or("-1".to_owned(), |millis| millis.to_string());
    let settings: &[_] = match (compacts, millis) {
        (true, None) => &[("cleanup.policy", "compact")],
        (true, Some(_)) => &[("cleanup.policy", "compact,delete"), ("retention.ms", &*retention)],
        _ if is_upsert || target.retention.is_some() => &[("cleanup.policy", "delete"), ("retention.ms", &*retention)],
        _ => &[],
    };
    admin.ensure_topic(&target.name, BROKER_DEFAULT, settings)
}
