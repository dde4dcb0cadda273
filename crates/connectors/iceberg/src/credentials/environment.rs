//! What `reqsign` needs of the outside: files, variables, commands and HTTP.

use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderName, HeaderValue, Request, Response};
use reqsign_command_execute_tokio::TokioCommandExecute;
use reqsign_core::time::Timestamp;
use reqsign_core::{Context, HttpSend, OsEnv, ProvideCredential};
use reqsign_file_read_tokio::TokioFileRead;
use tenon_core::{Error, ErrorKind, Result};

pub fn context() -> Context {
    Context::new()
        .with_env(OsEnv)
        .with_file_read(TokioFileRead)
        .with_command_execute(TokioCommandExecute)
        .with_http_send(Issuers)
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub async fn ask<P: ProvideCredential>(provider: &P) -> Result<Option<P::Credential>> {
    provider.provide_credential(&context()).await.map_err(failure)
}

pub fn failure(error: reqsign_core::Error) -> Error {
    Error::caused_by(if error.is_retryable() { ErrorKind::Transient } else { ErrorKind::Failed }, &error)
}

pub fn millis(time: Timestamp) -> i64 {
    time.as_second() * 1000 + i64::from(time.subsec_nanosecond()) / 1_000_000
}

/// Neither is quoted in an error, since either may be a secret.
pub fn set_header(request: &mut Parts, name: &str, value: &str) -> Result<()> {
    let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
    let (name, value) = header.ok_or_else(|| {
        Error::failed("a header or a token has a character that HTTP does not allow")
            .with_help("look for a line break in the sink's settings")
    })?;
    request.headers.insert(name, value);
    Ok(())
}

/// Talks to those that issue credentials.
#[derive(Debug)]
struct Issuers;

static CLIENT: LazyLock<reqwest::Result<reqwest::Client>> = LazyLock::new(|| {
    let client = reqwest::Client::builder().connect_timeout(Duration::from_secs(5)).timeout(Duration::from_secs(20));
    client.redirect(reqwest::redirect::Policy::none()).build()
});

impl HttpSend for Issuers {
    async fn http_send(&self, request: Request<Bytes>) -> reqsign_core::Result<Response<Bytes>> {
        let unreachable = |error: reqwest::Error| {
            let cause = Error::caused_by(ErrorKind::Transient, &error.without_url());
            reqsign_core::Error::unexpected(cause.message()).set_retryable(true)
        };
        let client = CLIENT.as_ref().map_err(|error| reqsign_core::Error::unexpected(error.to_string()))?;
        let mut request = reqwest::Request::try_from(request).map_err(unreachable)?;
        redirect_sts(request.url_mut())?;
        let response = client.execute(request).await.map_err(unreachable)?;
        let head = Response::builder().status(response.status());
        Ok(head.body(response.bytes().await.map_err(unreachable)?)?)
    }
}

/// The SDKs of AWS take the address of STS from these variables, and `reqsign` does not.
fn redirect_sts(url: &mut reqwest::Url) -> reqsign_core::Result<()> {
    let is_sts = url.host_str().is_some_and(|host| host.starts_with("sts.") && host.contains(".amazonaws."));
    if let Some(endpoint) = variable("AWS_ENDPOINT_URL_STS").or_else(|| variable("AWS_ENDPOINT_URL"))
        && is_sts
    {
        let query = url.query().map(str::to_owned);
        *url = endpoint.parse().map_err(|_| reqsign_core::Error::config_invalid("the address of STS is no URL"))?;
        url.set_query(query.as_deref());
    }
    Ok(())
}
