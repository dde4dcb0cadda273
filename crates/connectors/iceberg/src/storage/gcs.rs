//! Google Cloud Storage under Iceberg's property names.

use http::request::Parts;
use opendal::services::GcsConfig;
use tenon_core::{Error, Result, Secret};

use crate::credentials::{Refusal, google, set_header};
use crate::properties::{Lookup, Properties};

pub fn config(bucket: &str, properties: &Properties) -> Result<GcsConfig> {
    if properties.first_of(&["gcs.encryption-key", "gcs.kms-key-name"]).is_some() {
        return Err(Error::failed("the catalog names a key for each object in GCS, which Tenon cannot apply")
            .with_help("make it the bucket's default key"));
    }
    let mut config = GcsConfig::default();
    config.bucket = bucket.to_owned();
    config.endpoint = properties.text("gcs.service.host").map(|host| host.trim_end_matches('/').to_owned());
    config.skip_signature = true;
    Ok(config)
}

pub async fn sign(request: &mut Parts, properties: &Properties, refusal: Refusal) -> Result<()> {
    if let Some(project) = properties.text("gcs.user-project") {
        set_header(request, "x-goog-user-project", project)?;
    }
    let token = match properties.text("gcs.oauth2.token") {
        Some(token) => Secret::new(token),
        None if properties.is_on("gcs.no-auth") => return Ok(()),
        None => google::token(properties, refusal).await?,
    };
    set_header(request, "authorization", &format!("Bearer {}", token.expose()))
}
