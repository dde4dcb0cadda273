//! Kafka as a source, a live reference and a sink, over librdkafka.
//!
//! One client is a member of the consumer group, and only learns which partitions are this worker's. Another reads
//! them, from the offsets in each target's own position. So one rule of recovery serves every sink, and a slow sink or
//! a held event never costs the membership. The price is a restart of the reader whenever its partitions change.

mod admin;
mod badge;
mod claims;
mod client;
mod compaction;
mod connector;
mod creation;
mod enricher;
mod follow;
mod group;
mod key_watch;
mod limit;
mod member;
mod merge;
mod message_details;
mod message_keys;
mod messages;
mod mirror;
mod native;
mod neighbours;
mod offsets;
mod positions;
mod producer;
mod publisher;
mod read;
mod registry;
mod replay;
mod resend;
mod sample;
mod settings;
mod sink;
mod source;
mod spec_keys;
mod survey;
mod sweep;
mod table;
mod tail;

pub use connector::CONNECTOR;
pub use enricher::import_enricher;
