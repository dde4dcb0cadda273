use std::sync::Arc;
use std::time::Duration;

use crate::settings::{Cluster, Encoding};

pub struct SinkOptions {
    pub cluster: Cluster,
    pub encoding: Encoding,
    pub is_mirror: bool,
    /// The table's id, and those of all the pipeline's tables.
    pub id: String,
    pub all_ids: Arc<[String]>,
    /// None, unless the source is Kafka.
    pub source_topics: Vec<String>,
    /// Where its notifications and dead letters go.
    pub side_topics: Vec<String>,
    pub dead_letter_topic: Option<String>,
    /// Whether it writes messages back to its source.
    pub resends: bool,
    /// Whether a message replaces the last of its key.
    pub is_upsert: bool,
    pub is_rekeyed: bool,
    /// Whether its messages have their rows' own keys.
    pub keeps_keys: bool,
    /// Whether another table writes to the topic.
    pub is_shared: bool,
    pub commit_interval: Duration,
}
