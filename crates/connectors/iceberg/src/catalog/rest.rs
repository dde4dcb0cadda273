use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use iceberg::spec::TableMetadata;
use iceberg::{TableRequirement, TableUpdate};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use tenon_core::{Error, ErrorKind, Result, Secret, Stop};
use tokio::sync::OnceCell;

use super::http::{Call, Http};
use super::reply::Reply;
use super::{Catalog, Committed, NewTable, Table, ancestors, split_name};
use crate::grace::Grace;
use crate::properties::{Lookup, Properties};
use crate::settings::RestSettings;
use crate::storage::{Grant, Grantor, Storage};
use crate::{block_on, opaque};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'~');
const DELEGATION: &str = "x-iceberg-access-delegation";
/// A spec that has one of these, or one that starts so, needs no credentials from the catalog.
const STORAGE_LOGINS: [&str; 8] = [
    "s3.access-key-id",
    "gcs.oauth2.token",
    "gcs.credentials-json",
    "adls.sas-token",
    "adls.auth.shared-key",
    "adls.account-key",
    "adls.token",
    "adls.client-secret",
];
const STORAGE_GRACE: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct Config {
    defaults: Option<Properties>,
    overrides: Option<Properties>,
    /// Such as `POST /v1/{prefix}/namespaces`. Absent if it has the usual ones.
    endpoints: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Loaded {
    metadata: TableMetadata,
    config: Option<Properties>,
    storage_credentials: Option<Vec<Credentials>>,
}

impl Loaded {
    fn from(reply: &Reply) -> Result<Self> {
        reply.parsed_by(|json| opaque::parse(json, "/metadata"))
    }
}

#[derive(Deserialize)]
struct Credentials {
    prefix: String,
    config: Option<Properties>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Page {
    #[serde(default)]
    identifiers: Vec<Identifier>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Identifier {
    name: String,
}

#[derive(Clone)]
pub struct Rest(Arc<Client>);

struct Client {
    http: Http,
    /// The catalog's defaults, under the spec's settings, under the catalog's overrides.
    properties: OnceCell<Properties>,
    /// Those that came with a table, by its name.
    tokens: Mutex<HashMap<String, Secret>>,
    /// Whether to ask for vended credentials or a signer.
    asks_for_access: AtomicBool,
    storage_grace: Grace,
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// A catalog may not point Tenon at this machine's files, as a Google login of most types can.
fn from_catalog(properties: Option<Properties>) -> Properties {
    let is_key = |json: &str| serde_json::from_str::<Value>(json).is_ok_and(|json| json["type"] == "service_account");
    let mut properties = properties.unwrap_or_default();
    properties.retain(|name, value| match name.as_str() {
        "gcs.credentials-json" => is_key(value),
        _ => name != "client.profile-name" && !name.starts_with("gcp.auth."),
    });
    properties
}

/// Later layers win, whichever of its two names each gives the region.
fn layered(layers: impl IntoIterator<Item = Properties>) -> Properties {
    let mut all = Properties::new();
    for layer in layers {
        all.extend(layer.get("client.region").map(|region| ("s3.region".to_owned(), region.clone())));
        // A token belongs to its keys.
        if layer.contains_key("s3.access-key-id") {
            all.remove("s3.session-token");
        }
        all.extend(layer);
    }
    all
}

impl Rest {
    pub fn new(settings: RestSettings, stop: &Stop) -> Result<Self> {
        let http = Http::new(settings, stop)?;
        let is_login = |(name, value): (&String, &String)| match name.starts_with("adls.connection-string") {
            true => value.contains("AccountKey=") || value.contains("SharedAccessSignature="),
            false => !value.is_empty() && STORAGE_LOGINS.iter().any(|login| name.starts_with(login)),
        };
        let has_login = http.own.iter().any(is_login);
        Ok(Self(Arc::new(Client {
            http,
            properties: OnceCell::new(),
            tokens: Mutex::default(),
            asks_for_access: AtomicBool::new(!has_login),
            storage_grace: Grace::new(stop, STORAGE_GRACE),
        })))
    }
}

impl Client {
    async fn properties(&self) -> Result<&Properties> {
        self.properties.get_or_try_init(|| self.fetch_properties()).await
    }

    async fn fetch_properties(&self) -> Result<Properties> {
        let RestSettings { uri, warehouse, prefix, .. } = &self.http.settings;
        let query = warehouse.as_ref().map(|warehouse| format!("?warehouse={}", encode(warehouse))).unwrap_or_default();
        let mut own = self.http.own.clone();
        own.extend(prefix.iter().map(|prefix| ("prefix".to_owned(), prefix.clone())));
        own.insert("uri".to_owned(), uri.clone());
        let url = format!("{}/v1/config{query}", uri.trim_end_matches('/'));
        let reply = self.http.request(Call::new(&url, None, &own)).await?;
        let Config { defaults, overrides, endpoints } =
            reply.json().map_err(|error| match (error.kind(), error.help()) {
                (ErrorKind::Failed, None) => error.with_help("check `sink.uri` and `sink.warehouse`"),
                _ => error,
            })?;
        let commits = |endpoint: &String| endpoint.starts_with("POST ") && endpoint.ends_with("/tables/{table}");
        if endpoints.is_some_and(|endpoints| !endpoints.is_empty() && !endpoints.iter().any(commits)) {
            return Err(Error::failed("the catalog is read-only").with_help("turn on its writes, or choose another"));
        }
        Ok(layered([from_catalog(defaults), own, from_catalog(overrides)]))
    }

    fn tokens(&self) -> MutexGuard<'_, HashMap<String, Secret>> {
        self.tokens.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// With the token of `table`, if it has one.
    async fn call<'a>(&'a self, url: &'a str, body: Option<&'a Value>, table: Option<&str>) -> Result<Call<'a>> {
        let table_token = table.and_then(|table| self.tokens().get(table).cloned());
        Ok(Call { table_token, ..Call::new(url, body, self.properties().await?) })
    }

    /// Asks for access to storage too. BigLake insists on that in every request, and Polaris without STS refuses the
    /// whole request for it.
    async fn request(&self, url: &str, body: Option<&Value>, table: Option<&str>) -> Result<Reply> {
        let mut asking = self.call(url, body, table).await?;
        if !self.asks_for_access.load(Ordering::Relaxed) || asking.headers.contains_key(DELEGATION) {
            return self.http.request(asking).await;
        }
        asking.headers.insert(DELEGATION.to_owned(), "vended-credentials,remote-signing");
        let refusal = self.http.request(asking).await?;
        if !matches!(refusal.status.as_u16(), 400 | 403 | 422 | 501) {
            return Ok(refusal);
        }
        let reply = self.http.request(self.call(url, body, table).await?).await?;
        // Privileges differ from table to table.
        let is_lasting = refusal.status != StatusCode::FORBIDDEN;
        if let (true, Err(reason)) = (reply.status.is_success() && is_lasting, refusal.check()) {
            tracing::info!("using the environment's credentials for storage, since {}", reason.message());
            self.asks_for_access.store(false, Ordering::Relaxed);
        }
        Ok(if !reply.status.is_success() && reply.mentions(DELEGATION) { refusal } else { reply })
    }

    async fn namespaces_url(&self) -> Result<String> {
        let properties = self.properties().await?;
        let part = |name| properties.text(name).unwrap_or_default().trim_matches('/');
        let parts = [part("uri"), "v1", part("prefix"), "namespaces"];
        Ok(Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("/"))
    }

    async fn namespace_url(&self, namespace: &str) -> Result<String> {
        let separator = self.properties().await?.text("namespace-separator").unwrap_or("%1F");
        let levels = Vec::from_iter(namespace.split('.').map(encode));
        Ok(format!("{}/{}", self.namespaces_url().await?, levels.join(separator)))
    }

    async fn table_url(&self, name: &str) -> Result<String> {
        let (namespace, table) = split_name(name);
        Ok(format!("{}/tables/{}", self.namespace_url(namespace).await?, encode(table)))
    }

    async fn fetch(&self, name: &str) -> Result<Option<(TableMetadata, Grant)>> {
        let reply = self.request(&self.table_url(name).await?, None, None).await?;
        if reply.is_absent() {
            return Ok(None);
        }
        let Loaded { metadata, config, storage_credentials } = Loaded::from(&reply)?;
        let mut config = from_catalog(config);
        self.tokens().extend(config.remove("token").map(|token| (name.to_owned(), Secret::new(token))));
        let general = layered([self.properties().await?.clone(), config]);
        let lent = storage_credentials.into_iter().flatten();
        let by_prefix = lent.map(|lent| (lent.prefix, layered([general.clone(), from_catalog(lent.config)]))).collect();
        Ok(Some((metadata, Grant { general, by_prefix })))
    }

    async fn list(&self, namespace: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        let mut query = String::new();
        loop {
            let reply =
                self.request(&format!("{}/tables{query}", self.namespace_url(namespace).await?), None, None).await?;
            if reply.is_absent() {
                return Ok(names);
            }
            let Page { identifiers, next_page_token } = reply.json()?;
            names.extend(identifiers.iter().map(|table| format!("{namespace}.{}", table.name)));
            match next_page_token.filter(|token| !token.is_empty()) {
                Some(token) => query = format!("?pageToken={}", encode(&token)),
                None => return Ok(names),
            }
        }
    }

    /// Polaris and Glue do not purge unless they are set up to.
    async fn remove(&self, name: &str) -> Result<()> {
        let delete = async |purges: bool| {
            let url = format!("{}?purgeRequested={purges}", self.table_url(name).await?);
            let reply =
                self.http.request(Call { method: Method::DELETE, ..self.call(&url, None, None).await? }).await?;
            if reply.is_absent() { Ok(()) } else { reply.check() }
        };
        match delete(true).await {
            Err(refusal) if refusal.kind() == ErrorKind::Failed => delete(false).await.inspect(|()| {
                tracing::warn!(
                    target = name,
                    "{name}: its files stay, since the catalog does not purge them: {}",
                    refusal.message()
                )
            }),
            outcome => outcome,
        }
    }

    /// Returns its `location`, if the catalog gives one.
    async fn create_namespace(&self, namespace: &str) -> Result<Option<String>> {
        let mut reply = self.request(&self.namespace_url(namespace).await?, None, None).await?;
        if reply.is_absent() {
            let body = json!({"namespace": Vec::from_iter(namespace.split('.')), "properties": {}});
            reply = self.request(&self.namespaces_url().await?, Some(&body), None).await?;
            if reply.status != StatusCode::CONFLICT {
                reply.check()?;
            }
        }
        // A login may have the right to create tables in a namespace, and none to read it.
        match reply.json::<Value>() {
            Err(error) if error.kind() == ErrorKind::Transient => Err(error),
            found => Ok(found.ok().and_then(|found| Some(found["properties"]["location"].as_str()?.to_owned()))),
        }
    }

    async fn create(&self, name: &str, new: &NewTable) -> Result<()> {
        let (namespace, table) = split_name(name);
        let mut folder = None;
        for namespace in ancestors(namespace) {
            folder = self.create_namespace(namespace).await?;
        }
        let mut properties = new.properties.clone();
        properties.insert("format-version".to_owned(), (new.format as u8).to_string());
        let partitioning = new.partitioning.clone().with_spec_id(0).bind(new.schema.clone()).map_err(crate::failure)?;
        let mut body = json!({
            "name": table,
            "schema": new.schema,
            "partition-spec": partitioning,
            "stage-create": false,
            "properties": properties,
        });
        let url = format!("{}/tables", self.namespace_url(namespace).await?);
        loop {
            let reply = self.request(&url, Some(&body), None).await?;
            let objects_to = |word| reply.status == StatusCode::BAD_REQUEST && reply.mentions(word);
            // Glue does not choose a location, and Databricks takes no identifier fields.
            if objects_to("location") && body.get("location").is_none() {
                let help = format!("give the namespace `{namespace}` a location, or create the table first");
                let Some(folder) = &folder else { return reply.check().map_err(|error| error.with_help(help)) };
                body["location"] = format!("{}/{table}", folder.trim_end_matches('/')).into();
            } else if objects_to("identifier") && body["schema"]["identifier-field-ids"].get(0).is_some() {
                body["schema"]["identifier-field-ids"] = json!([]);
            } else if reply.status == StatusCode::CONFLICT && self.fetch(name).await?.is_some() {
                return Ok(());
            } else {
                return reply.check();
            }
        }
    }
}

impl Catalog for Rest {
    fn load(&self, name: &str) -> Result<Option<Table>> {
        let Some((metadata, grant)) = block_on(self.0.fetch(name))? else { return Ok(None) };
        let grantor = Box::new(TableGrantor { client: self.0.clone(), name: name.to_owned() });
        let storage = Storage::new(metadata.location(), grant, grantor, self.0.storage_grace.clone())?;
        Ok(Some(Table { storage, metadata: metadata.into() }))
    }

    fn create(&self, name: &str, new: &NewTable) -> Result<()> {
        block_on(self.0.create(name, new))
    }

    fn list(&self, namespace: &str) -> Result<Vec<String>> {
        block_on(self.0.list(namespace))
    }

    fn remove(&self, name: &str) -> Result<()> {
        block_on(self.0.remove(name))
    }

    fn commit(&self, name: &str, requirements: &[TableRequirement], updates: &[TableUpdate]) -> Result<Committed> {
        let (namespace, table) = split_name(name);
        let identifier = json!({"namespace": Vec::from_iter(namespace.split('.')), "name": table});
        let mut body = json!({"identifier": identifier, "requirements": requirements, "updates": updates});
        for update in body["updates"].as_array_mut().into_iter().flatten() {
            update.get_mut("schema").into_iter().for_each(opaque::reveal);
        }
        let reply = block_on(async { self.0.request(&self.0.table_url(name).await?, Some(&body), Some(name)).await })?;
        match reply.check() {
            Err(reason) if reply.status == StatusCode::CONFLICT => Ok(Committed::Conflict(reason.message().to_owned())),
            _ => Ok(Committed::Landed(Loaded::from(&reply)?.metadata.into())),
        }
    }
}

struct TableGrantor {
    client: Arc<Client>,
    name: String,
}

impl Grantor for TableGrantor {
    fn renew(&self) -> BoxFuture<'_, Result<Grant>> {
        let grant = |found: Option<(_, Grant)>| Ok(found.ok_or_else(|| Error::failed("the table is gone"))?.1);
        async move { self.client.fetch(&self.name).await.and_then(grant) }.boxed()
    }

    fn ask_signer<'a>(&'a self, url: &'a str, request: &'a Value) -> BoxFuture<'a, Result<Value>> {
        async move { self.client.http.request(self.client.call(url, Some(request), Some(&self.name)).await?).await?.json() }.boxed()
    }
}
