//! The object stores. OpenDAL speaks their protocols, and each request is signed here as it leaves. So one path serves
//! keys, vended credentials and remote signing, and an upload that is under way gets new credentials too.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::request::Parts;
use http::{Request, Response, StatusCode};
use opendal::layers::{RetryLayer, TimeoutLayer};
use opendal::{Buffer, HttpBody, HttpTransport, HttpTransporter, OperationContext, Operator};
use tenon_core::{Error, ErrorKind, Result};
use tokio::sync::Mutex;

use super::grant::{Grant, Grantor};
use super::location::{Cloud, Object};
use super::{azure, gcs, s3};
use crate::credentials::{Refusal, Renewing};
use crate::grace::Grace;

pub struct Buckets {
    /// As it came with the table. Only its credentials change later.
    first: Arc<Grant>,
    access: Arc<Access>,
    grace: Grace,
    /// By bucket, and by the prefix of their settings.
    operators: Mutex<HashMap<(String, String), Operator>>,
}

struct Access {
    grant: Renewing<Arc<Grant>>,
    grantor: Box<dyn Grantor>,
}

impl Buckets {
    pub fn new(grant: Grant, grantor: Box<dyn Grantor>, grace: Grace) -> Self {
        let lease = grant.into_lease();
        let first = lease.value.clone();
        let access = Arc::new(Access { grant: Renewing::starting_with(lease), grantor });
        Self { first, access, grace, operators: Mutex::default() }
    }

    pub fn may_delete(&self, location: &str) -> bool {
        let settings = self.first.settings_at(location).1;
        Object::at(location).is_ok_and(|object| object.cloud != Cloud::S3 || s3::may_delete(object.bucket, settings))
    }

    pub async fn wait<T>(&self, request: impl IntoFuture<Output = opendal::Result<T>>) -> Result<T> {
        self.grace.limit(async { request.await.map_err(failure) }).await
    }

    /// With the key.
    pub async fn open<'a>(&self, location: &'a str) -> Result<(Operator, &'a str)> {
        let Object { cloud, bucket, key } = Object::at(location)?;
        let (prefix, settings) = self.first.settings_at(location);
        let name = (bucket.to_owned(), prefix.to_owned());
        let mut operators = self.operators.lock().await;
        if let Some(operator) = operators.get(&name) {
            return Ok((operator.clone(), key));
        }
        let mut signing = Signing { access: self.access.clone(), location: location.to_owned(), region: None };
        let operator = match cloud {
            Cloud::S3 => {
                let config = s3::config(bucket, settings).await?;
                signing.region = config.region.clone();
                Operator::from_config(config)
            }
            Cloud::Gcs => Operator::from_config(gcs::config(bucket, settings)?),
            Cloud::Azure => Operator::from_config(azure::config(bucket, settings)),
        };
        let context = OperationContext::new().with_http_transport(HttpTransporter::new(signing));
        // Each try has its own time limit. Longer outages are left to the engine.
        let retries = RetryLayer::new().with_min_delay(Duration::from_millis(200)).with_max_times(4).with_jitter();
        let limits = TimeoutLayer::new().with_io_timeout(Duration::from_secs(60));
        let operator = operator.map_err(failure)?.with_context(context).layer(limits).layer(retries);
        operators.insert(name, operator.clone());
        Ok((operator, key))
    }
}

struct Signing {
    access: Arc<Access>,
    /// One of those that it is for.
    location: String,
    region: Option<String>,
}

impl Signing {
    async fn sign(&self, request: &mut Parts, refusal: Refusal) -> Result<()> {
        let Access { grant, grantor } = &*self.access;
        let grant = grant.get(refusal, async { grantor.renew().await.map(Grant::into_lease) }).await?;
        let settings = grant.settings_at(&self.location).1;
        let object = Object::at(&self.location)?;
        let region = self.region.as_deref().unwrap_or_default();
        match object.cloud {
            Cloud::S3 => s3::sign(request, region, settings, grantor.as_ref(), refusal).await,
            Cloud::Gcs => gcs::sign(request, settings, refusal).await,
            Cloud::Azure => azure::sign(request, object.bucket, settings, refusal).await,
        }
    }

    /// Also returns when it was signed.
    async fn send(&self, request: Request<Buffer>, refusal: Refusal) -> opendal::Result<(Response<HttpBody>, Instant)> {
        let (mut head, body) = request.into_parts();
        let mut signed = self.sign(&mut head, refusal).await;
        // The address of a signer can expire too, as Nessie's does.
        if refusal.is_none() && signed.as_ref().is_err_and(|error| error.kind() == ErrorKind::Failed) {
            signed = self.sign(&mut head, Some(Instant::now())).await;
        }
        signed.map_err(|error| {
            let is_temporary = error.kind() == ErrorKind::Transient;
            opendal::Error::new(opendal::ErrorKind::Unexpected, "").with_temporary(is_temporary).set_source(error)
        })?;
        let signed_at = Instant::now();
        Ok((HttpTransporter::default().fetch(Request::from_parts(head, body)).await?, signed_at))
    }
}

impl HttpTransport for Signing {
    /// Credentials may end without notice, so a refusal is followed by one try with new ones.
    async fn fetch(&self, request: Request<Buffer>) -> opendal::Result<Response<HttpBody>> {
        // S3 answers 400 to a token that has expired.
        let is_refusal = |response: &Response<HttpBody>| matches!(response.status().as_u16(), 400 | 401 | 403 | 405);
        let (response, signed_at) = self.send(request.clone(), None).await?;
        if !is_refusal(&response) {
            return Ok(response);
        }
        let (mut response, _) = self.send(request, Some(signed_at)).await?;
        // OpenDAL gives the others the kind of a server's own fault.
        if is_refusal(&response) {
            *response.status_mut() = StatusCode::FORBIDDEN;
        }
        Ok(response)
    }
}

/// Leaves out the error's context and any URL, which may hold credentials.
fn failure(error: opendal::Error) -> Error {
    // Its retries mark every error as persistent, so only the kind tells.
    let is_refusal = matches!(error.kind(), opendal::ErrorKind::PermissionDenied | opendal::ErrorKind::ConfigInvalid);
    let mut message = match is_refusal {
        true => format!("the store refused: {}", error.message()),
        false => format!("the store failed: {}: {}", error.kind(), error.message()),
    };
    for cause in std::iter::successors(std::error::Error::source(&error), |cause| cause.source()) {
        if let Some(ours) = cause.downcast_ref::<Error>() {
            return ours.clone();
        }
        if !cause.is::<reqwest::Error>() {
            message = format!("{message}: {cause}");
        }
    }
    if !is_refusal || ["ExpiredToken", "IncompleteBody"].iter().any(|code| message.contains(code)) {
        return Error::transient(message);
    }
    let help = "check the bucket, the storage settings in `sink.properties` or the catalog, and the login's privileges";
    Error::failed(message).with_help(help)
}
