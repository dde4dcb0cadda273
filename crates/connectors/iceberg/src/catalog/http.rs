//! Requests to a REST catalog, with its login: a token, a signature of AWS, or both.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::request::Parts;
use reqsign_core::hash::{base64_encode, hex_sha256};
use reqwest::header::{AUTHORIZATION, RETRY_AFTER};
use reqwest::{Body, Client, Method, Request};
use serde_json::Value;
use tenon_core::{Error, ErrorKind, Result, Secret, Stop, now_millis};
use tokio::sync::OnceCell;

use super::reply::Reply;
use crate::credentials::{Lease, Refusal, Renewing, aws, google, set_header};
use crate::grace::Grace;
use crate::properties::{Lookup, Properties};
use crate::settings::RestSettings;

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);
const GRACE: Duration = Duration::from_secs(5);

pub struct Http {
    client: Client,
    pub settings: RestSettings,
    /// The spec's, which alone say how to log in.
    pub own: Properties,
    token: Renewing<Secret>,
    signing_region: OnceCell<String>,
    /// As the catalog last asked with `Retry-After`.
    not_before: Mutex<Instant>,
    grace: Grace,
}

pub struct Call<'a> {
    pub url: &'a str,
    pub method: Method,
    pub body: Option<&'a Value>,
    /// By names in lower case.
    pub headers: BTreeMap<String, &'a str>,
    /// It is tried first, since the catalog may have scoped it to the table.
    pub table_token: Option<Secret>,
}

impl<'a> Call<'a> {
    /// `properties` give the headers. It is a POST if it has a body, and else a GET.
    pub fn new(url: &'a str, body: Option<&'a Value>, properties: &'a Properties) -> Self {
        let headers = properties
            .iter()
            .filter_map(|(name, value)| Some((name.strip_prefix("header.")?.to_lowercase(), value.as_str())));
        let method = if body.is_some() { Method::POST } else { Method::GET };
        Self { url, method, body, headers: headers.collect(), table_token: None }
    }
}

fn unreachable(error: reqwest::Error) -> Error {
    let kind = if error.is_builder() { ErrorKind::Failed } else { ErrorKind::Transient };
    Error::caused_by(kind, &error)
        .within("cannot reach the catalog")
        .with_help("check `sink.uri`, and that the catalog is up")
}

impl Http {
    pub fn new(settings: RestSettings, stop: &Stop) -> Result<Self> {
        let own = settings.properties.iter().map(|(name, value)| (name.clone(), value.expose().to_owned()));
        let own = Properties::from_iter(own);
        let millis = |name, usual| Duration::from_millis(own.number(name).unwrap_or(usual));
        let client = Client::builder()
            .user_agent(concat!("tenon/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(millis("rest.client.connection-timeout-ms", 10_000))
            .timeout(millis("rest.client.socket-timeout-ms", 60_000))
            // A redirect would carry the client's secret to wherever it points.
            .redirect(reqwest::redirect::Policy::none());
        Ok(Self {
            client: client.build().map_err(|error| Error::caused_by(ErrorKind::Failed, &error))?,
            settings,
            own,
            token: Renewing::default(),
            signing_region: OnceCell::new(),
            not_before: Mutex::new(Instant::now()),
            grace: Grace::new(stop, GRACE),
        })
    }

    pub async fn request(&self, call: Call<'_>) -> Result<Reply> {
        let exchange = async {
            if let Some(token) = &call.table_token {
                let reply = self.attempt(&call, Some(("Bearer", token.clone())), None).await?;
                if !reply.refuses_login() {
                    return Ok(reply);
                }
            }
            let reply = self.attempt(&call, self.login(None).await?, None).await?;
            let can_renew = self.settings.client_secret.is_some() || self.signs() || self.is_of_type("google");
            if !(can_renew && reply.refuses_login()) {
                return Ok(reply);
            }
            let refusal = Some(Instant::now());
            self.attempt(&call, self.login(refusal).await?, refusal).await
        };
        self.grace.limit(exchange).await.map_err(|error| match error.help() {
            None if error.kind() == ErrorKind::Transient => error.within("the catalog"),
            _ => error,
        })
    }

    fn is_of_type(&self, login: &str) -> bool {
        self.own.text("rest.auth.type") == Some(login)
    }

    fn signs(&self) -> bool {
        self.own.is_on("rest.sigv4-enabled") || self.is_of_type("sigv4")
    }

    async fn attempt(&self, call: &Call<'_>, login: Option<(&str, Secret)>, refusal: Refusal) -> Result<Reply> {
        let request =
            self.client.request(call.method.clone(), call.url).build().and_then(http::Request::<Body>::try_from);
        let (mut head, _) = request.map_err(unreachable)?.into_parts();
        let body = Bytes::from(call.body.map(Value::to_string).unwrap_or_default());
        let mut secrets = Vec::new();
        if call.body.is_some() {
            set_header(&mut head, "content-type", "application/json")?;
        }
        for (name, value) in &call.headers {
            set_header(&mut head, name, value)?;
        }
        if let Some((scheme, secret)) = login {
            set_header(&mut head, "authorization", &format!("{scheme} {}", secret.expose()))?;
            secrets.push(secret);
        }
        if self.signs() {
            secrets.extend(self.sign(&mut head, &body, refusal).await?);
        }
        self.send(Request::try_from(http::Request::from_parts(head, body)).map_err(unreachable)?, secrets).await
    }

    /// Returns the session's token, which AWS quotes when a signature is wrong.
    async fn sign(&self, head: &mut Parts, body: &[u8], refusal: Refusal) -> Result<Option<Secret>> {
        // Where Iceberg's own client puts a token that the signature displaces.
        if let Some(token) = head.headers.remove(AUTHORIZATION) {
            head.headers.insert("original-authorization", token);
        }
        set_header(head, "x-amz-content-sha256", &hex_sha256(body))?;
        let service = self.own.text("rest.signing-name").unwrap_or("execute-api");
        let region = self.signing_region.get_or_try_init(|| aws::required_region(&self.own, "rest.signing-region"));
        let region = region.await?;
        let credential = aws::credential(&self.own, "rest", refusal).await?;
        aws::sign(head, &credential, service, region).await?;
        Ok(credential.session_token.map(Secret::new))
    }

    async fn send(&self, request: Request, mut secrets: Vec<Secret>) -> Result<Reply> {
        let not_before = || self.not_before.lock().unwrap_or_else(PoisonError::into_inner);
        let wait = not_before().checked_duration_since(Instant::now());
        if let Some(wait) = wait {
            tokio::time::sleep(wait).await;
        }
        let response = self.client.execute(request).await.map_err(unreachable)?;
        let asked = response.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.trim().parse().ok());
        if let Some(seconds) = asked.filter(|_| !response.status().is_success()) {
            *not_before() = Instant::now() + LONGEST_RETRY_AFTER.min(Duration::from_secs(seconds));
        }
        secrets.extend(self.settings.client_secret.clone());
        Ok(Reply { status: response.status(), body: response.bytes().await.map_err(unreachable)?, secrets })
    }

    /// The scheme and the value of the header `Authorization`.
    async fn login(&self, refusal: Refusal) -> Result<Option<(&'static str, Secret)>> {
        if self.is_of_type("google") {
            return Ok(Some(("Bearer", google::token(&self.own, refusal).await?)));
        }
        if self.is_of_type("basic") {
            let parts = ["rest.auth.basic.username", "rest.auth.basic.password"];
            let login = parts.map(|name| self.own.text(name).unwrap_or_default()).join(":");
            return Ok(Some(("Basic", Secret::new(base64_encode(login.as_bytes())))));
        }
        let Some(secret) = &self.settings.client_secret else {
            return Ok(self.settings.token.clone().map(|token| ("Bearer", token)));
        };
        let token = self.token.get(refusal, self.fetch_token(secret)).await.map_err(|error| match error.kind() {
            ErrorKind::Failed => {
                error.within("OAuth2").with_help("check `clientId`, `clientSecret`, `scope` and `tokenUri`")
            }
            _ => error,
        })?;
        Ok(Some(("Bearer", token)))
    }

    async fn fetch_token(&self, secret: &Secret) -> Result<Lease<Secret>> {
        #[derive(serde::Deserialize)]
        struct Issued {
            access_token: String,
            expires_in: Option<u32>,
        }
        let RestSettings { uri, client_id, scope, token_uri, .. } = &self.settings;
        let url = token_uri.clone().unwrap_or_else(|| format!("{}/v1/oauth/tokens", uri.trim_end_matches('/')));
        let mut form = vec![
            ("grant_type", "client_credentials"),
            ("client_secret", secret.expose()),
            ("scope", scope.as_deref().unwrap_or("catalog")),
        ];
        form.extend(client_id.as_deref().map(|id| ("client_id", id)));
        form.extend(["audience", "resource"].into_iter().filter_map(|name| Some((name, self.own.text(name)?))));
        let mut request = self.client.post(url).form(&form);
        // Polaris picks its realm by a header. An endpoint that is another's gets none of the catalog's.
        if token_uri.as_ref().is_none_or(|endpoint| endpoint.starts_with(uri)) {
            for (name, value) in Call::new("", None, &self.own).headers {
                request = request.header(name, value);
            }
        }
        let asked_at = now_millis();
        let issued: Issued = self.send(request.build().map_err(unreachable)?, Vec::new()).await?.json()?;
        let expires_at = issued.expires_in.map(|seconds| asked_at + i64::from(seconds) * 1000);
        Ok(Lease { value: Secret::new(issued.access_token), expires_at })
    }
}
