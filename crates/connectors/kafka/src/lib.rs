//! Kafka as a source, a live reference and a sink, over librdkafka.
//!
//! One client is a member of the consumer group, and only learns which partitions are this worker's. Another reads
//! them, from the offsets in each target's own position. So one rule of recovery serves every sink, and a slow sink or
//! a held event never costs the membership. The price is a restart of the reader whenever its partitions change.

mod admin;
mod claims;
mod client;
mod connector;
mod enricher;
mod follow;
mod key_watch;
mod keys;
mod member;
mod mirror;
mod native;
mod offsets;
mod positions;
mod producer;
mod publisher;
mod replay;
mod resend;
mod settings;
mod sink;
mod source;
mod spec_keys;
mod table;

pub use connector::CONNECTOR;
pub use enricher::import_enricher;
