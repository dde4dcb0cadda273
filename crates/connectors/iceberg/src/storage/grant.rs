//! What a catalog gives with a table for reaching its files.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::Value;
use tenon_core::Result;

use crate::credentials::Lease;
use crate::properties::Properties;

/// Each is in milliseconds since 1970. Azure's are followed by the name of the account.
const EXPIRIES: [&str; 5] = [
    "expires-at-ms",
    "s3.session-token-expires-at-ms",
    "gcs.oauth2.token-expires-at",
    "adls.sas-token-expires-at-ms",
    "expiration-time",
];

/// The settings of storage, which may differ from one folder to another.
#[derive(Default)]
pub struct Grant {
    pub general: Properties,
    /// Each is whole, and is for the locations that start with its text.
    pub by_prefix: Vec<(String, Properties)>,
}

impl Grant {
    /// With the prefix that they are for.
    pub fn settings_at(&self, location: &str) -> (&str, &Properties) {
        let matching = self.by_prefix.iter().filter(|(prefix, _)| location.starts_with(prefix.trim_end_matches('/')));
        let longest = matching.max_by_key(|(prefix, _)| prefix.len());
        longest.map_or(("", &self.general), |(prefix, settings)| (prefix, settings))
    }

    pub fn into_lease(self) -> Lease<Arc<Self>> {
        let all = self.by_prefix.iter().flat_map(|(_, settings)| settings).chain(&self.general);
        let expiries = all.filter(|(name, _)| EXPIRIES.iter().any(|expiry| name.starts_with(expiry)));
        Lease { expires_at: expiries.filter_map(|(_, millis)| millis.parse().ok()).min(), value: Arc::new(self) }
    }
}

/// A catalog, as one table's storage needs it.
pub trait Grantor: Send + Sync {
    fn renew(&self) -> BoxFuture<'_, Result<Grant>>;

    /// Sends a request for a signature, with the catalog's login.
    fn ask_signer<'a>(&'a self, url: &'a str, request: &'a Value) -> BoxFuture<'a, Result<Value>>;
}
