//! What a REST catalog has answered.

use bytes::Bytes;
use reqwest::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tenon_core::{Error, Result, Secret, text};

pub struct Reply {
    pub status: StatusCode,
    pub body: Bytes,
    /// What must not be quoted from it.
    pub secrets: Vec<Secret>,
}

impl Reply {
    /// Whether other credentials might do. AWS answers 403 to those that have expired.
    pub fn refuses_login(&self) -> bool {
        matches!(self.status.as_u16(), 401 | 419) || (self.status == StatusCode::FORBIDDEN && self.mentions("expired"))
    }

    /// `word` is in lower case.
    pub fn mentions(&self, word: &str) -> bool {
        String::from_utf8_lossy(&self.body).to_lowercase().contains(word)
    }

    /// A gateway answers 404 too while it has no route, but not with a catalog's kind of error.
    pub fn is_absent(&self) -> bool {
        let is_of_a_catalog = |json: Value| json["error"].is_object() || json["error_code"].is_string();
        self.status == StatusCode::NOT_FOUND && serde_json::from_slice(&self.body).is_ok_and(is_of_a_catalog)
    }

    pub fn check(&self) -> Result<()> {
        if self.status.is_success() {
            return Ok(());
        }
        let hide = |body: String, secret: &Secret| body.replace(secret.expose(), "***");
        let body = self.secrets.iter().fold(String::from_utf8_lossy(&self.body).into_owned(), hide);
        let json: Value = serde_json::from_str(&body).unwrap_or_default();
        let places = ["/error/message", "/error_description", "/error", "/message", "/Message"];
        let reason = places.iter().find_map(|path| json.pointer(path)?.as_str());
        let reason = reason.map_or_else(|| text::excerpt(body.as_bytes()), str::to_owned);
        let message = format!("the catalog answered {}: {reason}", self.status);
        Err(match self.status.as_u16() {
            404 if !self.is_absent() => {
                Error::transient(message).with_help("check `sink.uri`, and what is in front of it")
            }
            408 | 429 | 500 | 502..=599 => Error::transient(message),
            401 | 403 | 419 => Error::failed(message)
                .with_help("check `clientId` and `clientSecret`, `token` or the cloud's login, and its privileges"),
            _ => Error::failed(message),
        })
    }

    /// An error says where the reply went wrong and not what stood there, which may be a credential.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        self.parsed_by(|json| serde_json::from_slice(json))
    }

    pub fn parsed_by<T>(&self, parse: impl Fn(&[u8]) -> serde_json::Result<T>) -> Result<T> {
        self.check()?;
        parse(&self.body).map_err(|error| {
            let place = format!("line {}, column {}", error.line(), error.column());
            Error::failed(format!("the reply is not what a REST catalog sends, at {place}"))
                .with_help("check `sink.uri`")
        })
    }
}
