//! Access tokens from Google's Application Default Credentials.

use reqsign_google::{
    Credential, DefaultCredentialProvider, FileCredentialProvider, ServiceAccountTokenCredentialProvider,
    StaticCredentialProvider,
};
use tenon_core::{Context, Error, Result, Secret};

use super::environment::{ask, millis, variable};
use super::renewing::{Lease, Refusal, Shared};
use crate::properties::{Lookup, Properties};

const DEFAULT_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

static TOKENS: Shared<Secret> = Shared::new();

pub async fn token(properties: &Properties, refusal: Refusal) -> Result<Secret> {
    let fetch = async {
        let scope = properties.text("gcp.auth.scopes").unwrap_or(DEFAULT_SCOPE).replace(',', " ");
        let mut found = find(properties, &scope).await.within("Google credentials")?;
        if let Some(account) = found.as_mut().and_then(|found| found.service_account.take()) {
            let exchange = ServiceAccountTokenCredentialProvider::new(account).with_scope(scope);
            found = ask(&exchange).await.within("Google credentials")?;
        }
        let token = found.and_then(|found| found.token).ok_or_else(|| {
            Error::failed("found no Google credentials").with_help(
                "set GOOGLE_APPLICATION_CREDENTIALS, run `gcloud auth application-default login`, \
                 or give the machine or pod a service account",
            )
        })?;
        Ok(Lease { value: Secret::new(token.access_token), expires_at: token.expires_at.map(millis) })
    };
    TOKENS.of(properties, &["gcp.auth.", "gcs.credentials-json"]).get(refusal, fetch).await
}

/// A file that is named is asked apart from the chain, which would pass over its faults.
async fn find(properties: &Properties, scope: &str) -> Result<Option<Credential>> {
    if let Some(json) = properties.first_of(&["gcp.auth.credentials-json", "gcs.credentials-json"]) {
        return ask(&StaticCredentialProvider::new(json).with_scope(scope)).await;
    }
    let named = properties.text("gcp.auth.credentials-path").map(str::to_owned);
    if let Some(path) = named.or_else(|| variable("GOOGLE_APPLICATION_CREDENTIALS")) {
        return ask(&FileCredentialProvider::new(&path).with_scope(scope)).await.within(path);
    }
    let mut chain = DefaultCredentialProvider::builder();
    if variable("NO_GCE_CHECK").is_some_and(|off| off.eq_ignore_ascii_case("true")) {
        chain = chain.no_vm_metadata();
    }
    ask(&chain.build()).await
}
