//! Kafka as a source, a live reference and a sink, over librdkafka.
//!
//! Partitions are assigned directly and offsets come from each target's own position, so one rule of recovery
//! serves every sink. The consumer group only seeds a first run and feeds lag tools. The price is that one
//! process reads all partitions.

mod admin;
mod client;
mod follow;
mod keys;
mod mirror;
mod native;
mod offsets;
mod positions;
mod producer;
mod publisher;
mod resend;
mod sink;
mod source;
mod table;

pub use publisher::Publisher;
pub use sink::{KafkaSink, SinkOptions};
pub use source::{KafkaSource, Role, SourceOptions};
