use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use iceberg::spec::TableMetadata;
use iceberg::{TableRequirement, TableUpdate};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use tenon_core::{Error, ErrorKind, Result, Secret};

use super::http::{Http, Reply};
use super::{Catalog, NewTable, Table, ancestors, split_name};
use crate::settings::RestSettings;
use crate::storage::{Properties, Storage};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'~');

#[derive(Deserialize)]
struct Config {
    #[serde(default)]
    defaults: Properties,
    #[serde(default)]
    overrides: Properties,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Loaded {
    metadata: TableMetadata,
    config: Option<Properties>,
    storage_credentials: Option<Vec<Credentials>>,
}

#[derive(Deserialize)]
struct Credentials {
    prefix: String,
    config: Properties,
}

#[derive(Clone)]
pub struct Rest {
    http: Arc<Http>,
    /// The catalog's defaults, under the spec's settings, under the catalog's overrides.
    properties: Arc<OnceLock<Properties>>,
    /// Those that came with a table, by its name.
    tokens: Arc<Mutex<HashMap<String, Secret>>>,
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Later layers win, whichever of its two names each gives the region.
fn layered(layers: [Properties; 3]) -> Properties {
    let mut all = Properties::new();
    for mut layer in layers {
        all.extend(layer.remove("client.region").map(|region| ("s3.region".to_owned(), region)));
        all.extend(layer);
    }
    all
}

impl Rest {
    pub fn new(settings: RestSettings) -> Result<Self> {
        Ok(Self { http: Http::new(settings)?.into(), properties: Arc::default(), tokens: Arc::default() })
    }

    fn properties(&self) -> Result<&Properties> {
        if let Some(properties) = self.properties.get() {
            return Ok(properties);
        }
        let RestSettings { uri, warehouse, prefix, properties, .. } = &self.http.settings;
        let query = warehouse.as_ref().map(|warehouse| format!("?warehouse={}", encode(warehouse))).unwrap_or_default();
        let mut own =
            Properties::from_iter(properties.iter().map(|(name, value)| (name.clone(), value.expose().to_owned())));
        own.extend(prefix.iter().map(|prefix| ("prefix".to_owned(), prefix.clone())));
        own.insert("uri".to_owned(), uri.clone());
        let url = format!("{}/v1/config{query}", uri.trim_end_matches('/'));
        let reply = self.http.request(Method::GET, &url, None, &own, None)?;
        let Config { defaults, overrides } = reply.json().map_err(|error| match (error.kind(), error.help()) {
            (ErrorKind::Failed, None) => error.with_help("check `sink.uri` and `sink.warehouse`"),
            _ => error,
        })?;
        Ok(self.properties.get_or_init(|| layered([defaults, own, overrides])))
    }

    fn tokens(&self) -> MutexGuard<'_, HashMap<String, Secret>> {
        self.tokens.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Reply> {
        self.request_with(None, method, path, body)
    }

    fn request_with(
        &self,
        table_token: Option<Secret>,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Reply> {
        let properties = self.properties()?;
        let part = |name| properties.get(name).map_or("", |part: &String| part.trim_matches('/'));
        let parts =
            Vec::from_iter([part("uri"), "v1", part("prefix"), path].into_iter().filter(|part| !part.is_empty()));
        self.http.request(method, &parts.join("/"), body, properties, table_token)
    }

    fn namespace_path(&self, namespace: &str) -> Result<String> {
        let separator = self.properties()?.get("namespace-separator").map_or("%1F", String::as_str);
        Ok(format!("namespaces/{}", namespace.split('.').map(encode).collect::<Vec<_>>().join(separator)))
    }

    fn table_path(&self, name: &str) -> Result<String> {
        let (namespace, table) = split_name(name);
        Ok(format!("{}/tables/{}", self.namespace_path(namespace)?, encode(table)))
    }

    fn create_unless_present(&self, path: &str, body: &Value) -> Result<()> {
        let reply = self.request(Method::POST, path, Some(body))?;
        if reply.status == StatusCode::CONFLICT { Ok(()) } else { reply.check() }
    }

    /// With the settings of its storage.
    fn fetch(&self, name: &str) -> Result<Option<(TableMetadata, Properties)>> {
        let reply = self.request(Method::GET, &self.table_path(name)?, None)?;
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let Loaded { metadata, config, storage_credentials } = reply.json()?;
        let lent = storage_credentials
            .into_iter()
            .flatten()
            .filter(|lent| metadata.location().starts_with(lent.prefix.trim_end_matches('/')));
        let lent = lent.max_by_key(|lent| lent.prefix.len()).map(|lent| lent.config).unwrap_or_default();
        let mut config = config.unwrap_or_default();
        self.tokens().extend(config.remove("token").map(|token| (name.to_owned(), Secret::new(token))));
        let properties = layered([self.properties()?.clone(), config, lent]);
        Ok(Some((metadata, properties)))
    }
}

impl Catalog for Rest {
    fn load(&self, name: &str) -> Result<Option<Table>> {
        let Some((metadata, properties)) = self.fetch(name)? else { return Ok(None) };
        let catalog = self.clone();
        let name = name.to_owned();
        let lender = Box::new(move || Ok(catalog.fetch(&name)?.ok_or_else(|| Error::failed("the table is gone"))?.1));
        Ok(Some(Table {
            storage: Storage::new(metadata.location(), properties, Some(lender))?,
            metadata: metadata.into(),
        }))
    }

    fn create(&self, name: &str, new: &NewTable) -> Result<()> {
        let (namespace, table) = split_name(name);
        for namespace in ancestors(namespace) {
            if self.request(Method::GET, &self.namespace_path(namespace)?, None)?.status == StatusCode::NOT_FOUND {
                let levels: Vec<&str> = namespace.split('.').collect();
                self.create_unless_present("namespaces", &json!({"namespace": levels, "properties": {}}))?;
            }
        }
        let mut properties = new.properties.clone();
        properties.insert("format-version".to_owned(), (new.format as u8).to_string());
        let partitioning = new.partitioning.clone().with_spec_id(0).bind(new.schema.clone()).map_err(crate::failure)?;
        let body = json!({
            "name": table,
            "schema": new.schema,
            "partition-spec": partitioning,
            "stage-create": false,
            "properties": properties,
        });
        self.create_unless_present(&format!("{}/tables", self.namespace_path(namespace)?), &body)
    }

    fn commit(
        &self,
        name: &str,
        requirements: &[TableRequirement],
        updates: &[TableUpdate],
    ) -> Result<Option<TableMetadata>> {
        let (namespace, table) = split_name(name);
        let identifier = json!({"namespace": namespace.split('.').collect::<Vec<_>>(), "name": table});
        let body = json!({"identifier": identifier, "requirements": requirements, "updates": updates});
        let token = self.tokens().get(name).cloned();
        let reply = self.request_with(token, Method::POST, &self.table_path(name)?, Some(&body))?;
        if reply.status == StatusCode::CONFLICT { Ok(None) } else { Ok(Some(reply.json::<Loaded>()?.metadata)) }
    }
}
