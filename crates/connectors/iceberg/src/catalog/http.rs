//! Requests to a REST catalog, with a bearer token that is renewed before it expires.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use reqwest::header::RETRY_AFTER;
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tenon_core::{Error, ErrorKind, Result, Secret, text};

use crate::block_on;
use crate::settings::RestSettings;
use crate::storage::Properties;

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);

pub struct Http {
    client: Client,
    pub settings: RestSettings,
    /// With the time at which to renew it.
    token: Mutex<Option<(Secret, Option<Instant>)>>,
    /// As the catalog last asked with `Retry-After`.
    not_before: Mutex<Instant>,
}

pub struct Reply {
    pub status: StatusCode,
    body: Vec<u8>,
    /// What must not be quoted from it.
    secrets: Vec<Secret>,
}

impl Http {
    pub fn new(settings: RestSettings) -> Result<Self> {
        let client = Client::builder()
            .user_agent(concat!("tenon/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(10))
            .timeout(Duration::from_secs(60))
            // A redirect would carry the client's secret to wherever it points.
            .redirect(reqwest::redirect::Policy::none());
        let client = client.build().map_err(|error| Error::caused_by(ErrorKind::Failed, &error))?;
        let token = Mutex::new(settings.token.clone().map(|token| (token, None)));
        Ok(Self { client, settings, token, not_before: Mutex::new(Instant::now()) })
    }

    /// `properties` give the headers. A `table_token` goes first, since the catalog may have scoped it to the table.
    pub fn request(
        &self,
        method: Method,
        url: &str,
        body: Option<&Value>,
        properties: &Properties,
        table_token: Option<Secret>,
    ) -> Result<Reply> {
        let attempt = |token: Option<Secret>| {
            let mut request = self.client.request(method.clone(), url);
            let mut headers = BTreeMap::new();
            if !self.settings.properties.contains_key("s3.access-key-id") {
                headers.insert("x-iceberg-access-delegation".to_owned(), "vended-credentials");
            }
            headers.extend(
                properties
                    .iter()
                    .filter_map(|(name, value)| Some((name.strip_prefix("header.")?.to_lowercase(), value.as_str()))),
            );
            request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
            request = token.iter().fold(request, |request, token| request.bearer_auth(token.expose()));
            self.send(body.iter().fold(request, RequestBuilder::json), token)
        };
        if let Some(reply) =
            table_token.map(|token| attempt(Some(token))).transpose()?.filter(|reply| !reply.is_expired())
        {
            return Ok(reply);
        }
        let reply = attempt(self.token(false)?)?;
        if reply.is_expired() && self.settings.client_secret.is_some() { attempt(self.token(true)?) } else { Ok(reply) }
    }

    fn send(&self, request: RequestBuilder, token: Option<Secret>) -> Result<Reply> {
        let unreachable = |error: reqwest::Error| {
            let kind = if error.is_builder() { ErrorKind::Failed } else { ErrorKind::Transient };
            Error::caused_by(kind, &error)
                .within("cannot reach the catalog")
                .with_help("check `sink.uri`, and that the catalog is up")
        };
        let not_before = || self.not_before.lock().unwrap_or_else(PoisonError::into_inner);
        let wait = not_before().saturating_duration_since(Instant::now());
        std::thread::sleep(wait);
        block_on(async {
            let response = request.send().await.map_err(unreachable)?;
            let asked =
                response.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.trim().parse().ok());
            if let Some(seconds) = asked.filter(|_| !response.status().is_success()) {
                *not_before() = Instant::now() + LONGEST_RETRY_AFTER.min(Duration::from_secs(seconds));
            }
            let secrets = token.into_iter().chain(self.settings.client_secret.clone()).collect();
            Ok(Reply { status: response.status(), body: response.bytes().await.map_err(unreachable)?.into(), secrets })
        })
    }

    fn token(&self, renew: bool) -> Result<Option<Secret>> {
        let mut token = self.token.lock().unwrap_or_else(PoisonError::into_inner);
        let is_stale =
            renew || token.as_ref().is_none_or(|(_, renew_at)| renew_at.is_some_and(|at| at <= Instant::now()));
        if let Some(secret) = self.settings.client_secret.as_ref().filter(|_| is_stale) {
            *token = Some(self.fetch_token(secret).map_err(|error| match error.kind() {
                ErrorKind::Failed => {
                    error.within("OAuth2").with_help("check `clientId`, `clientSecret`, `scope` and `tokenUri`")
                }
                _ => error,
            })?);
        }
        Ok(token.as_ref().map(|(token, _)| token.clone()))
    }

    fn fetch_token(&self, secret: &Secret) -> Result<(Secret, Option<Instant>)> {
        #[derive(serde::Deserialize)]
        struct Grant {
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
        let asked_at = Instant::now();
        let grant: Grant = self.send(self.client.post(url).form(&form), None)?.json()?;
        let renew_at = grant.expires_in.map(|seconds| asked_at + Duration::from_secs(seconds.into()) * 4 / 5);
        Ok((Secret::new(grant.access_token), renew_at))
    }
}

impl Reply {
    fn is_expired(&self) -> bool {
        matches!(self.status.as_u16(), 401 | 419)
    }

    pub fn check(&self) -> Result<()> {
        if self.status.is_success() {
            return Ok(());
        }
        let hide = |body: String, secret: &Secret| body.replace(secret.expose(), "***");
        let body = self.secrets.iter().fold(String::from_utf8_lossy(&self.body).into_owned(), hide);
        let json: Value = serde_json::from_str(&body).unwrap_or_default();
        let reason =
            ["/error/message", "/error_description", "/error"].iter().find_map(|path| json.pointer(path)?.as_str());
        let reason = reason.map_or_else(|| text::excerpt(body.as_bytes()), str::to_owned);
        let message = format!("the catalog answered {}: {reason}", self.status);
        Err(match self.status.as_u16() {
            408 | 429 | 500 | 502..=599 => Error::transient(message),
            401 | 403 | 419 => Error::failed(message)
                .with_help("check `clientId` and `clientSecret`, or `token`, and their privileges"),
            _ => Error::failed(message),
        })
    }

    /// An error says where the reply went wrong and not what stood there, which may be a credential.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        self.check()?;
        serde_json::from_slice(&self.body).map_err(|error| {
            Error::failed(format!(
                "the reply is not what a REST catalog sends, at line {}, column {}",
                error.line(),
                error.column()
            ))
            .with_help("check `sink.uri`")
        })
    }
}
