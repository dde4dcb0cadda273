//! S3, set up from Iceberg's properties, with credentials that the catalog may lend for a short time.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use opendal::layers::{RetryLayer, TimeoutLayer};
use opendal::services::S3Config;
use opendal::{Configurator, ErrorKind, Operator};
use reqsign_aws_v4::Credential;
use reqsign_core::time::Timestamp;
use reqsign_core::{ProvideCredential, ProvideCredentialChain};
use tenon_core::{Error, Result, now_millis};

pub type Properties = HashMap<String, String>;
pub type Lender = Box<dyn Fn() -> Result<Properties> + Send + Sync>;

const EXPIRY: &str = "s3.session-token-expires-at-ms";

pub struct S3 {
    properties: Properties,
    loan: Option<Loan>,
    buckets: Mutex<HashMap<String, Operator>>,
}

/// The bucket and the key.
pub fn split(location: &str) -> Result<(&str, &str)> {
    let path = ["s3://", "s3a://", "s3n://"].iter().find_map(|scheme| location.strip_prefix(scheme));
    path.map(|path| path.split_once('/').unwrap_or((path, ""))).ok_or_else(|| {
        Error::failed(format!("the table is stored at {location}")).with_help("Tenon writes to S3 and to local disk")
    })
}

/// Leaves out the error's context, which is a dump of the request and the response and may hold credentials.
pub fn failure(error: opendal::Error) -> Error {
    let cause = std::error::Error::source(&error)
        .map(|cause| format!(": {}", Error::caused_by(tenon_core::ErrorKind::Failed, cause)));
    let message = format!("S3: {}: {}{}", error.kind(), error.message(), cause.unwrap_or_default());
    match error.kind() {
        _ if message.contains("ExpiredToken") => Error::transient(message),
        ErrorKind::PermissionDenied | ErrorKind::ConfigInvalid => Error::failed(message)
            .with_help("check the bucket, and the S3 settings in `sink.properties` or the catalog"),
        // An upload whose end was sent again, since the answer was lost, is no longer known.
        _ if !error.is_permanent() || message.contains("NoSuchUpload") || message.contains(RENEWAL) => {
            Error::transient(message)
        }
        _ => Error::failed(message),
    }
}

impl S3 {
    pub fn new(properties: Properties, lender: Option<Lender>) -> Self {
        let loan = lender
            .filter(|_| properties.contains_key(EXPIRY))
            .map(|lender| Loan(Arc::new((lender, Mutex::new(Lent::of(&properties))))));
        Self { properties, loan, buckets: Mutex::default() }
    }

    pub fn open<'a>(&self, location: &'a str) -> Result<(Operator, &'a str)> {
        let (bucket, key) = split(location)?;
        let mut buckets = self.buckets.lock().unwrap_or_else(PoisonError::into_inner);
        if !buckets.contains_key(bucket) {
            let mut builder = self.config()?.into_builder().bucket(bucket);
            if let Some(loan) = &self.loan {
                builder = builder.credential_provider_chain(ProvideCredentialChain::new().push(loan.clone()));
            }
            // Each try has its own time limit. Longer outages are left to the engine.
            let retries = RetryLayer::new().with_min_delay(Duration::from_millis(200)).with_max_times(4).with_jitter();
            let limits = TimeoutLayer::new().with_io_timeout(Duration::from_secs(60));
            buckets.insert(bucket.to_owned(), Operator::new(builder).map_err(failure)?.layer(limits).layer(retries));
        }
        Ok((buckets[bucket].clone(), key))
    }

    fn config(&self) -> Result<S3Config> {
        let text = |name: &str| self.properties.get(name).cloned();
        let flag = |name| text(name).map(|value| ["true", "t", "1", "on"].contains(&&*value.to_lowercase()));
        // Stores other than Amazon's mostly want the bucket in the path, and take any region.
        let is_elsewhere = text("s3.endpoint").is_some_and(|endpoint| !endpoint.contains(".amazonaws.com"));
        let any_region = || is_elsewhere.then(|| std::env::var("AWS_REGION").unwrap_or("us-east-1".into()));
        let mut config = S3Config::default();
        config.endpoint = text("s3.endpoint");
        config.region = text("s3.region").or_else(any_region);
        config.enable_virtual_host_style = !flag("s3.path-style-access").unwrap_or(is_elsewhere);
        config.access_key_id = text("s3.access-key-id");
        config.secret_access_key = text("s3.secret-access-key");
        config.session_token = text("s3.session-token");
        config.role_arn = text("client.assume-role.arn");
        config.external_id = text("client.assume-role.external-id");
        config.role_session_name = text("client.assume-role.session-name");
        config.skip_signature = flag("s3.allow-anonymous").unwrap_or(false);
        config.disable_ec2_metadata = flag("s3.disable-ec2-metadata").unwrap_or(false);
        config.disable_config_load = flag("s3.disable-config-load").unwrap_or(false);
        match text("s3.sse.type").map(|kind| kind.to_lowercase()).as_deref() {
            None | Some("none") => {}
            Some("s3") => config.server_side_encryption = Some("AES256".into()),
            Some("kms") => {
                config.server_side_encryption = Some("aws:kms".into());
                config.server_side_encryption_aws_kms_key_id = text("s3.sse.key");
            }
            Some("custom") => {
                config.server_side_encryption_customer_algorithm = Some("AES256".into());
                config.server_side_encryption_customer_key = text("s3.sse.key");
                config.server_side_encryption_customer_key_md5 = text("s3.sse.md5");
            }
            Some(_) => return Err(Error::failed("`s3.sse.type` is unknown").with_help("use none, s3, kms or custom")),
        }
        Ok(config)
    }
}

const RENEWAL: &str = "failed to load signing credential";

/// Asked before each request, so that even an upload that is under way gets new credentials.
#[derive(Clone)]
struct Loan(Arc<(Lender, Mutex<Lent>)>);

struct Lent {
    credential: Credential,
    /// Halfway through its life, in milliseconds since 1970.
    renew_at: i64,
}

impl Lent {
    fn of(properties: &Properties) -> Self {
        let text = |name: &str| properties.get(name).cloned();
        let credential = Credential {
            access_key_id: text("s3.access-key-id").unwrap_or_default(),
            secret_access_key: text("s3.secret-access-key").unwrap_or_default(),
            session_token: text("s3.session-token"),
            expires_in: None,
        };
        let expires = text(EXPIRY).and_then(|millis| millis.parse().ok()).unwrap_or(i64::MAX);
        Self { credential, renew_at: now_millis().midpoint(expires) }
    }
}

impl Loan {
    fn current(&self) -> Result<Credential> {
        let lender = &self.0.0;
        let mut lent = self.0.1.lock().unwrap_or_else(PoisonError::into_inner);
        if lent.renew_at <= now_millis() {
            *lent = Lent::of(
                &lender().inspect_err(|error| tracing::warn!("cannot renew the credentials for S3: {error}"))?,
            );
        }
        // The signer keeps a credential only if it has two minutes left.
        Ok(Credential { expires_in: Some(Timestamp::now() + Duration::from_secs(60)), ..lent.credential.clone() })
    }
}

impl std::fmt::Debug for Loan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Loan")
    }
}

impl ProvideCredential for Loan {
    type Credential = Credential;

    async fn provide_credential(&self, _: &reqsign_core::Context) -> reqsign_core::Result<Option<Credential>> {
        let loan = self.clone();
        Ok(tokio::task::spawn_blocking(move || loan.current().ok()).await.ok().flatten())
    }
}
