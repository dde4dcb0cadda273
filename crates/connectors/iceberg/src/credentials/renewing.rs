use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError};
use std::time::Instant;

use tenon_core::{ErrorKind, Result, now_millis};
use tokio::sync::Mutex;

use crate::properties::Properties;

/// What does not expire may yet be rotated.
const LONGEST_USE_MILLIS: i64 = 15 * 60 * 1000;

pub struct Lease<T> {
    pub value: T,
    /// In milliseconds since 1970.
    pub expires_at: Option<i64>,
}

/// When a request was signed that the server then refused. Credentials that are newer need no renewal.
pub type Refusal = Option<Instant>;

struct Held<T> {
    lease: Lease<T>,
    since: Instant,
    renew_at: i64,
}

impl<T> Held<T> {
    /// It is renewed halfway to its expiry, which leaves the other half for an outage of its issuer.
    fn new(lease: Lease<T>) -> Self {
        let now = now_millis();
        let renew_at = lease.expires_at.map_or(now + LONGEST_USE_MILLIS, |end| now.midpoint(end));
        Self { lease, since: Instant::now(), renew_at }
    }
}

pub struct Renewing<T>(Mutex<Option<Held<T>>>);

impl<T> Default for Renewing<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Renewing<T> {
    pub fn starting_with(lease: Lease<T>) -> Self {
        Self(Mutex::new(Some(Held::new(lease))))
    }

    /// `fetch` is run only if new credentials are due.
    pub async fn get(&self, refusal: Refusal, fetch: impl Future<Output = Result<Lease<T>>>) -> Result<T> {
        let mut slot = self.0.lock().await;
        let Some(held) = slot.as_mut() else { return Ok(slot.insert(Held::new(fetch.await?)).lease.value.clone()) };
        let is_refused = refusal.is_some_and(|at| held.since <= at);
        if is_refused || held.renew_at <= now_millis() {
            *held = Held::new(match fetch.await {
                Ok(lease) => lease,
                Err(error) if is_refused => return Err(error),
                Err(error) if held.lease.expires_at.is_some_and(|end| end <= now_millis()) => {
                    // An issuer that worked before is more likely down than wrongly set up.
                    return Err(error.with_kind(ErrorKind::Transient));
                }
                Err(error) => {
                    tracing::warn!("cannot renew credentials, and will try again before they expire: {error}");
                    Lease { value: held.lease.value.clone(), expires_at: held.lease.expires_at }
                }
            });
        }
        Ok(held.lease.value.clone())
    }
}

type Settings = BTreeMap<String, String>;

/// One cloud's credentials, by the settings that say where they come from.
pub struct Shared<T>(std::sync::Mutex<BTreeMap<Settings, Arc<Renewing<T>>>>);

impl<T> Shared<T> {
    pub const fn new() -> Self {
        Self(std::sync::Mutex::new(BTreeMap::new()))
    }

    /// `prefixes` are of the names of those settings.
    pub fn of(&self, properties: &Properties, prefixes: &[&str]) -> Arc<Renewing<T>> {
        let settings = properties.iter().filter(|(name, _)| prefixes.iter().any(|prefix| name.starts_with(prefix)));
        let settings = settings.map(|(name, value)| (name.clone(), value.clone())).collect();
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(settings).or_default().clone()
    }
}
