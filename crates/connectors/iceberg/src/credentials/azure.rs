//! Azure's default chain, and its signatures.

use http::request::Parts;
use reqsign_azure_storage::{ClientSecretCredentialProvider, Credential, DefaultCredentialProvider, RequestSigner};
use reqsign_core::SignRequest;
use tenon_core::{Context, Error, Result};

use super::environment::{ask, context, failure, millis};
use super::renewing::{Lease, Refusal, Shared};
use crate::properties::{Lookup, Properties};

static CHAINS: Shared<Credential> = Shared::new();

pub async fn credential(properties: &Properties, refusal: Refusal) -> Result<Credential> {
    let fetch = async {
        let mut value = find(properties).await.within("Azure credentials")?.ok_or_else(|| {
            Error::failed("found no Azure credentials").with_help(
                "put a key or a SAS token in `sink.properties`, run `az login`, or give the machine or pod an identity",
            )
        })?;
        let expires_at = match &mut value {
            Credential::SharedKey { .. } => None,
            Credential::SasToken { expires_at: end, .. } | Credential::BearerToken { expires_in: end, .. } => {
                end.take()
            }
        };
        Ok(Lease { value, expires_at: expires_at.map(millis) })
    };
    CHAINS.of(properties, &["adls.tenant-id", "adls.client-"]).get(refusal, fetch).await
}

async fn find(properties: &Properties) -> Result<Option<Credential>> {
    match ["adls.tenant-id", "adls.client-id", "adls.client-secret"].map(|name| properties.text(name)) {
        [Some(tenant), Some(client), Some(secret)] => {
            let provider = ClientSecretCredentialProvider::new().with_tenant_id(tenant).with_client_id(client);
            ask(&provider.with_client_secret(secret)).await
        }
        _ => ask(&DefaultCredentialProvider::new()).await,
    }
}

pub async fn sign(request: &mut Parts, credential: &Credential) -> Result<()> {
    RequestSigner::new().sign_request(&context(), request, Some(credential), None).await.map_err(failure)
}
