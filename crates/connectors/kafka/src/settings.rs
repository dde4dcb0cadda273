use std::collections::BTreeMap;

use tenon_core::Secret;

#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    /// `host:port`, sorted and with commas between.
    pub brokers: String,
    pub properties: BTreeMap<String, Secret>,
}

/// Where a first run starts in a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StartFrom {
    Earliest,
    Latest,
    /// Milliseconds since 1970.
    Time(i64),
}
