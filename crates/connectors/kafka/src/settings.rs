use std::collections::BTreeMap;
use std::path::PathBuf;

use tenon_codec::{Codec, Envelope};
use tenon_core::Secret;

#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    /// `host:port`, sorted and with commas between.
    pub brokers: String,
    pub properties: BTreeMap<String, Secret>,
}

/// How messages are written.
#[derive(Clone, Debug, PartialEq)]
pub struct Encoding {
    pub codec: Codec,
    pub envelope: Envelope,
    pub registry: Option<RegistrySettings>,
}

impl Encoding {
    pub const JSON: Self = Self { codec: Codec::Json, envelope: Envelope::None, registry: None };

    pub fn is_debezium(&self) -> bool {
        self.envelope == Envelope::Debezium
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RegistrySettings {
    pub uri: String,
    pub login: Option<(String, Secret)>,
    pub ca: Option<PathBuf>,
}

/// Where a first run starts in a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StartFrom {
    Earliest,
    Latest,
    /// Milliseconds since 1970.
    Time(i64),
}
