//! What a connector may know of the rest of its pipeline.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tenon_core::Identity;
use tenon_core::settings::{Format, SourceTable};

pub struct Overview {
    pub pipeline: String,
    /// Whether an endless source is to stop on catching up.
    pub once: bool,
    pub commit_interval: Duration,
    /// Whether other workers may be running the same spec.
    pub can_be_shared: bool,
    /// The name of their group.
    pub group: String,
    /// What they have in common, even while tables are added to the spec.
    pub destination: String,
    /// The start of that: the pipeline and its sink.
    pub home: String,
    /// The address of each end that carries messages.
    pub source_broker: Option<String>,
    pub sink_broker: Option<String>,
    /// Whether the sink's messages refer to a schema registry.
    pub sink_has_registry: bool,
    /// Whether any target takes no documents.
    pub needs_columns: bool,
    pub table_ids: Arc<[String]>,
    pub written_files: Vec<PathBuf>,
    pub dead_letter_topic: Option<String>,
    /// Those that the sink creates if they are missing.
    pub created_topics: Vec<String>,
}

impl Overview {
    pub fn identity(&self) -> Identity {
        let Self { pipeline, destination, home, group, .. } = self;
        Identity {
            pipeline: pipeline.clone(),
            destination: destination.clone(),
            home: home.clone(),
            group: group.clone(),
        }
    }
}

/// The table that a target is written from.
pub struct TableOverview<'a> {
    pub source: &'a SourceTable,
    /// How its source is encoded, where that says how an output might be.
    pub format: Option<Format>,
    /// Where its notifications and bad records go.
    pub side_topics: Vec<String>,
    /// Whether a step gives its messages other keys.
    pub is_rekeyed: bool,
    /// Whether another table of the pipeline has the same target.
    pub shares_target: bool,
}
