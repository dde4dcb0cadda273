//! S3 under Iceberg's property names.

use std::collections::BTreeMap;

use http::request::Parts;
use http::{HeaderMap, Method};
use opendal::services::S3Config;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::json;
use tenon_core::{Context, Error, Result};

use super::grant::Grantor;
use crate::credentials::{Refusal, aws, set_header};
use crate::properties::{Lookup, Properties};

pub async fn config(bucket: &str, properties: &Properties) -> Result<S3Config> {
    let text = |name| properties.text(name).map(str::to_owned);
    let endpoint = text("s3.endpoint").or_else(aws::s3_endpoint);
    // Stores other than Amazon's mostly want the bucket in the path, and take any region.
    let is_elsewhere = endpoint.as_ref().is_some_and(|endpoint| !endpoint.contains(".amazonaws.com"));
    let mut config = S3Config::default();
    config.bucket = bucket.to_owned();
    config.endpoint = endpoint;
    config.region = Some(match is_elsewhere {
        true => aws::region(properties, &["s3.region"]).await?.unwrap_or("us-east-1".to_owned()),
        false => aws::required_region(properties, "s3.region").await?,
    });
    // Amazon's certificate does not cover a host name with more dots.
    config.enable_virtual_host_style =
        !properties.flag("s3.path-style-access").unwrap_or(is_elsewhere) && !bucket.contains('.');
    config.skip_signature = true;
    config.default_acl = text("s3.acl");
    config.default_storage_class = text("s3.write.storage-class");
    config.checksum_algorithm = properties.is_on("s3.checksum-enabled").then(|| "crc32c".to_owned());
    match text("s3.sse.type").map(|kind| kind.to_lowercase()).as_deref() {
        None | Some("none") => {}
        Some("s3") => config.server_side_encryption = Some("AES256".into()),
        Some(kind @ ("kms" | "dsse-kms")) => {
            config.server_side_encryption = Some(if kind == "kms" { "aws:kms" } else { "aws:kms:dsse" }.into());
            config.server_side_encryption_aws_kms_key_id = text("s3.sse.key");
        }
        Some("custom") => {
            config.server_side_encryption_customer_algorithm = Some("AES256".into());
            config.server_side_encryption_customer_key = text("s3.sse.key");
            config.server_side_encryption_customer_key_md5 = text("s3.sse.md5");
        }
        Some(other) => {
            return Err(Error::failed(format!("the catalog asks for `s3.sse.type` {other}, which is unknown")));
        }
    }
    Ok(config)
}

/// A bucket of S3 Tables takes only Iceberg's own files, and the service deletes them.
pub fn may_delete(bucket: &str, properties: &Properties) -> bool {
    properties.flag("s3.delete-enabled") != Some(false) && !bucket.ends_with("--table-s3")
}

pub async fn sign(
    request: &mut Parts,
    region: &str,
    properties: &Properties,
    grantor: &dyn Grantor,
    refusal: Refusal,
) -> Result<()> {
    add_tags(request, properties)?;
    let is_remote = properties.is_on("s3.remote-signing-enabled") || properties.text("s3.signer").is_some();
    if is_remote && aws::keys(properties, "s3").is_none() {
        return sign_remotely(request, region, properties, grantor).await.within("remote signing");
    }
    if properties.is_on("s3.allow-anonymous") {
        return Ok(());
    }
    aws::sign(request, &aws::credential(properties, "s3", refusal).await?, "s3", region).await
}

fn add_tags(request: &mut Parts, properties: &Properties) -> Result<()> {
    let creates =
        matches!((&request.method, request.uri.query()), (&Method::PUT, None) | (&Method::POST, Some("uploads")));
    let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
    let tags =
        properties.iter().filter_map(|(name, value)| Some((name.strip_prefix("s3.write.tags.")?, value.as_str())));
    let tags = Vec::from_iter(tags.map(|(name, value)| format!("{}={}", encode(name), encode(value))));
    if creates && !tags.is_empty() { set_header(request, "x-amz-tagging", &tags.join("&")) } else { Ok(()) }
}

async fn sign_remotely(
    request: &mut Parts,
    region: &str,
    properties: &Properties,
    grantor: &dyn Grantor,
) -> Result<()> {
    #[derive(Deserialize)]
    struct Signed {
        uri: String,
        headers: BTreeMap<String, Vec<String>>,
    }
    let asked = json!({
        "region": region,
        "uri": request.uri.to_string(),
        "method": request.method.as_str(),
        "headers": as_lists(&request.headers),
    });
    let unfit = || Error::failed("the reply is not what a signer sends");
    let signed = grantor.ask_signer(&signer_url(properties), &asked).await?;
    let Signed { uri, headers } = serde_json::from_value(signed).map_err(|_| unfit())?;
    request.uri = uri.parse().map_err(|_| unfit())?;
    // `Cache-Control` is about the signature, and the client sets `Host`.
    let is_for_us = |name: &str| ["cache-control", "host"].iter().any(|other| name.eq_ignore_ascii_case(other));
    for (name, values) in headers.iter().filter(|(name, _)| !is_for_us(name)) {
        set_header(request, name, &values.join(","))?;
    }
    Ok(())
}

fn signer_url(properties: &Properties) -> String {
    let base = properties.first_of(&["signer.uri", "s3.signer.uri", "uri"]).unwrap_or_default();
    match properties.first_of(&["signer.endpoint", "s3.signer.endpoint"]).unwrap_or("v1/aws/s3/sign") {
        whole if whole.contains("://") => whole.to_owned(),
        path => format!("{}/{}", base.trim_end_matches('/'), path.trim_start_matches('/')),
    }
}

fn as_lists(headers: &HeaderMap) -> BTreeMap<&str, Vec<&str>> {
    let values = |name| headers.get_all(name).iter().filter_map(|value| value.to_str().ok()).collect();
    headers.keys().map(|name| (name.as_str(), values(name))).collect()
}
