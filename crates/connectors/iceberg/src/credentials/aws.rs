//! The standard chain of AWS, and SigV4.

use http::header::HOST;
use http::request::Parts;
use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, AssumeRoleWithWebIdentityCredentialProvider, Credential, DefaultCredentialProvider,
    ECSCredentialProvider, EnvCredentialProvider, IMDSv2CredentialProvider, IMDSv2RegionProvider, PercentEncodingMode,
    ProcessCredentialProvider, RequestSigner, SharedConfig, StaticCredentialProvider,
};
use reqsign_core::{SignRequest, Signer};
use tenon_core::{Context, Error, Result};

use super::environment::{ask, context, failure, millis, variable};
use super::renewing::{Lease, Refusal, Shared};
use crate::properties::{Lookup, Properties};

static CHAINS: Shared<Credential> = Shared::new();

/// Those in the properties that start with `family`.
pub fn keys(properties: &Properties, family: &str) -> Option<Credential> {
    let text = |name| properties.text(&format!("{family}.{name}")).map(str::to_owned);
    Some(Credential {
        access_key_id: text("access-key-id")?,
        secret_access_key: text("secret-access-key")?,
        session_token: text("session-token"),
        expires_in: None,
    })
}

/// The keys of `family`, or else what the chain finds.
pub async fn credential(properties: &Properties, family: &str, refusal: Refusal) -> Result<Credential> {
    if let Some(keys) = keys(properties, family) {
        return Ok(keys);
    }
    let fetch = async {
        let mut value = assume_role(properties, find(properties).await?).await.within("cannot assume the role")?;
        // The signer would refuse keys in their last seconds.
        Ok(Lease { expires_at: value.expires_in.take().map(millis), value })
    };
    CHAINS.of(properties, &["client.", "s3.disable-"]).get(refusal, fetch).await
}

/// The library's chain passes over some sources that fail, and would go on to the machine's own role, which is another
/// identity. So those are asked apart, and a container never falls back on its host.
async fn find(properties: &Properties) -> Result<Credential> {
    if let Some(keys) = keys(properties, "client") {
        return Ok(keys);
    }
    let is_profile_named = properties.text("client.profile-name").is_some();
    let reads_settings = !properties.is_on("s3.disable-config-load");
    if !is_profile_named {
        if reads_settings && let Some(keys) = ask(&EnvCredentialProvider::new()).await? {
            return Ok(keys);
        }
        if let Some(keys) = ask(&AssumeRoleWithWebIdentityCredentialProvider::new()).await.within("web identity")? {
            return Ok(keys);
        }
    }
    if reads_settings && let Some(keys) = in_profile(properties).await.within("the AWS profile")? {
        return Ok(keys);
    }
    let containers = ["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"];
    let found = if is_profile_named {
        None
    } else if containers.into_iter().any(|name| variable(name).is_some()) {
        ask(&ECSCredentialProvider::new()).await.within("the container's AWS credentials")?
    } else if properties.is_on("s3.disable-ec2-metadata") {
        None
    } else {
        // Outside AWS nothing answers.
        ask(&IMDSv2CredentialProvider::new()).await.unwrap_or_default()
    };
    found.ok_or_else(|| {
        Error::failed("found no AWS credentials").with_help(
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE, give the machine or pod a role, \
             or put keys in `sink.properties`",
        )
    })
}

fn shared_settings(properties: &Properties) -> SharedConfig {
    properties.text("client.profile-name").into_iter().fold(SharedConfig::new(), SharedConfig::with_profile)
}

/// Keys, a role, SSO or a command.
async fn in_profile(properties: &Properties) -> Result<Option<Credential>> {
    let profile = shared_settings(properties).load(&context()).await.map_err(failure)?;
    let chain = DefaultCredentialProvider::builder().no_env().no_web_identity().no_process().no_ecs().no_imds();
    match ask(&chain.with_profile(profile.name()).build()).await? {
        None if profile.get("credential_process").is_some() => {
            ask(&ProcessCredentialProvider::new().with_profile(profile.name())).await
        }
        found => Ok(found),
    }
}

async fn assume_role(properties: &Properties, own: Credential) -> Result<Credential> {
    let setting = |name| properties.text(&format!("client.assume-role.{name}")).map(str::to_owned);
    let Some(role) = setting("arn") else { return Ok(own) };
    let region = region(properties, &["client.assume-role.region"]).await?.unwrap_or("us-east-1".to_owned());
    let mut keys = StaticCredentialProvider::new(&own.access_key_id, &own.secret_access_key);
    if let Some(token) = &own.session_token {
        keys = keys.with_session_token(token);
    }
    let signer = Signer::new(context(), keys, RequestSigner::new("sts", &region));
    let mut provider = AssumeRoleCredentialProvider::new(role, signer)
        .with_region(region)
        .with_regional_sts_endpoint()
        .with_role_session_name(setting("session-name").unwrap_or("tenon".to_owned()))
        .with_duration_seconds(properties.number("client.assume-role.timeout-sec").unwrap_or(3600));
    if let Some(id) = setting("external-id") {
        provider = provider.with_external_id(id);
    }
    ask(&provider).await?.ok_or_else(|| Error::failed("STS gave no credentials"))
}

/// From the first of `names` that is set, or else as the SDKs find it in the settings.
pub async fn region(properties: &Properties, names: &[&str]) -> Result<Option<String>> {
    if let Some(region) = properties.first_of(names).or(properties.first_of(&["client.region", "rest.signing-region"]))
    {
        return Ok(Some(region.to_owned()));
    }
    shared_settings(properties).resolve_region(&context()).await.map_err(failure)
}

/// For an endpoint of Amazon's own, which takes no other region than its own.
pub async fn required_region(properties: &Properties, name: &str) -> Result<String> {
    let mut region = region(properties, &[name]).await?;
    if region.is_none() && !properties.is_on("s3.disable-ec2-metadata") {
        region = IMDSv2RegionProvider::new().resolve_region(&context()).await.ok().flatten();
    }
    region.ok_or_else(|| {
        Error::failed("the AWS region is not known")
            .with_help(format!("set `{name}` in `sink.properties`, or AWS_REGION"))
    })
}

/// The address of S3, if the environment has one.
pub fn s3_endpoint() -> Option<String> {
    variable("AWS_ENDPOINT_URL_S3").or_else(|| variable("AWS_ENDPOINT_URL"))
}

pub async fn sign(request: &mut Parts, credential: &Credential, service: &str, region: &str) -> Result<()> {
    // Every service but S3 encodes the path once more before it checks the signature.
    let encoding = if service == "s3" { PercentEncodingMode::Single } else { PercentEncodingMode::Double };
    let signer = RequestSigner::new(service, region).with_percent_encoding_mode(encoding);
    signer.sign_request(&context(), request, Some(credential), None).await.map_err(failure)?;
    // The client sets it, and HTTP/2 does not allow it twice.
    request.headers.remove(HOST);
    Ok(())
}
