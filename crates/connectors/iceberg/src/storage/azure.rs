//! Azure Storage under Iceberg's property names. It is always reached through the Blob API, which Data Lake accounts
//! have too.

use http::request::Parts;
use opendal::services::AzblobConfig;
use reqsign_azure_storage::Credential;
use tenon_core::Result;

use crate::credentials::{Refusal, azure};
use crate::properties::{Lookup, Properties};

struct Account<'a> {
    container: &'a str,
    host: &'a str,
    name: &'a str,
    properties: &'a Properties,
}

impl<'a> Account<'a> {
    fn of(bucket: &'a str, properties: &'a Properties) -> Self {
        let (container, host) = bucket.split_once('@').unwrap_or_default();
        Self { container, host, name: host.split('.').next().unwrap_or(host), properties }
    }

    /// Catalogs name an account by its host or by its name.
    fn setting(&self, name: &str) -> Option<&'a str> {
        self.properties.first_of(&[&format!("{name}.{}", self.host), &format!("{name}.{}", self.name), name])
    }

    fn in_connection_string(&self, part: &str) -> Option<&'a str> {
        let mut parts = self.setting("adls.connection-string")?.split(';');
        parts.find_map(|one| one.trim().strip_prefix(part)?.strip_prefix('='))
    }

    fn endpoint(&self) -> String {
        // Iceberg's Java library takes a bare address for a connection string.
        let address = self.setting("adls.connection-string").filter(|text| text.starts_with("http"));
        match address.or(self.in_connection_string("BlobEndpoint")) {
            Some(address) => address.trim_end_matches('/').to_owned(),
            None => format!("https://{}", self.host.replacen(".dfs.", ".blob.", 1)),
        }
    }

    fn credential(&self) -> Option<Credential> {
        if let Some(token) = self.setting("adls.sas-token").or(self.in_connection_string("SharedAccessSignature")) {
            return Some(Credential::with_sas_token(token.trim_start_matches('?')));
        }
        let key = self.properties.first_of(&["adls.auth.shared-key.account.key", "adls.account-key"]);
        if let Some(key) = key.or(self.in_connection_string("AccountKey")) {
            let name = self.properties.first_of(&["adls.auth.shared-key.account.name", "adls.account-name"]);
            let name = name.or(self.in_connection_string("AccountName")).unwrap_or(self.name);
            return Some(Credential::with_shared_key(name, key));
        }
        self.properties.text("adls.token").map(|token| Credential::with_bearer_token(token, None))
    }
}

pub fn config(bucket: &str, properties: &Properties) -> AzblobConfig {
    let account = Account::of(bucket, properties);
    let container = account.container.to_owned();
    AzblobConfig { container, endpoint: Some(account.endpoint()), skip_signature: true, ..Default::default() }
}

pub async fn sign(request: &mut Parts, bucket: &str, properties: &Properties, refusal: Refusal) -> Result<()> {
    let credential = match Account::of(bucket, properties).credential() {
        Some(credential) => credential,
        None => azure::credential(properties, refusal).await?,
    };
    azure::sign(request, &credential).await
}
