//! A schema registry, through Confluent's REST interface.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Certificate, Client, StatusCode, Url, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tenon_codec::{Codec, RecordFormat, Registered, Registry};
use tenon_core::{Context, Error, ErrorKind, Result, ServerCode, text};
use tokio::runtime::{Builder, Runtime};

use crate::client::REQUEST_TIMEOUT;
use crate::settings::{Encoding, RegistrySettings};

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
/// Its codes for a subject, a version and a schema that it lacks. A plain 404 may come from anything at that address.
const NOT_FOUND: [u32; 3] = [40401, 40402, 40403];
/// A run of messages with one unknown id costs one request in this long.
const ABSENCE: Duration = Duration::from_secs(5);
const MOST_REFERENCES: usize = 256;

pub struct SchemaRegistry {
    settings: RegistrySettings,
    client: Client,
    runtime: Runtime,
    /// The last id that it lacked.
    absent: Mutex<Option<(u32, Instant)>>,
    /// By subject and schema.
    registered: Mutex<HashMap<(String, String), u32>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Clone, Deserialize, PartialEq, Eq, Hash)]
struct Reference {
    subject: String,
    version: i32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Complaint {
    error_code: u32,
    message: String,
}

impl Encoding {
    /// With the registry, if there is one, which is not asked anything yet.
    pub fn connect(&self) -> Result<(RecordFormat, Option<Arc<SchemaRegistry>>)> {
        let registry = self.registry.clone().map(SchemaRegistry::new).transpose()?.map(Arc::new);
        let for_readers = registry.clone().map(|registry| registry as Arc<dyn Registry>);
        Ok((RecordFormat { codec: self.codec, envelope: self.envelope, registry: for_readers }, registry))
    }
}

/// What is wrong with the registry is never the fault of a record.
fn misconfigured(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Spec, message)
}

impl SchemaRegistry {
    fn new(settings: RegistrySettings) -> Result<Self> {
        // A redirect would carry the login elsewhere. Nothing drives an idle connection, so none is kept.
        let mut client =
            Client::builder().timeout(REQUEST_TIMEOUT).redirect(redirect::Policy::none()).pool_max_idle_per_host(0);
        if let Some(path) = &settings.ca {
            let pem = std::fs::read(path).within(path.display())?;
            let authorities = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
            client = client.tls_certs_only(
                authorities.ok_or_else(|| misconfigured(format!("{} has no PEM certificate", path.display())))?,
            );
        }
        Ok(Self {
            client: client.build().map_err(|error| Error::caused_by(ErrorKind::Spec, &error))?,
            runtime: Builder::new_current_thread().enable_all().build()?,
            settings,
            absent: Mutex::default(),
            registered: Mutex::default(),
        })
    }

    /// The texts of a subject's newest schema, if that is Avro.
    pub fn latest(&self, subject: &str) -> Result<Option<Arc<[String]>>> {
        Ok(match self.newest(subject)?.map(|stored| self.resolve(stored)).transpose()? {
            Some(Registered::Avro(texts)) => Some(texts),
            _ => None,
        })
    }

    fn newest(&self, subject: &str) -> Result<Option<Stored>> {
        self.request(&["subjects", subject, "versions", "latest"], None)
    }

    /// Returns the schema's id.
    pub fn register(&self, subject: &str, codec: Codec, schema: &str) -> Result<u32> {
        #[derive(Deserialize)]
        struct Registration {
            id: u32,
        }
        let mut registered = self.registered.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (subject.to_owned(), schema.to_owned());
        if let Some(id) = registered.get(&key) {
            return Ok(*id);
        }
        let body = json!({"schema": schema, "schemaType": if codec == Codec::Avro { "AVRO" } else { "JSON" }});
        let answer = self.request(&["subjects", subject, "versions"], Some(body.to_string()));
        let answer =
            answer.and_then(|answer| answer.ok_or_else(|| misconfigured("the schema registry has no such subject")));
        let Registration { id } = answer.within(format_args!("subject {subject}"))?;
        registered.insert(key, id);
        Ok(id)
    }

    fn resolve(&self, stored: Stored) -> Result<Registered> {
        Ok(match stored.schema_type.as_deref() {
            None | Some("AVRO") => {
                let mut texts = Vec::new();
                self.gather(stored, &mut HashSet::new(), &mut texts)?;
                Registered::Avro(texts.into())
            }
            Some("JSON") => Registered::Json,
            Some(other) => Registered::Other(other.to_owned()),
        })
    }

    /// Adds each text after those that it refers to.
    fn gather(&self, stored: Stored, seen: &mut HashSet<Reference>, texts: &mut Vec<String>) -> Result<()> {
        for reference in stored.references.into_iter().flatten() {
            if seen.len() < MOST_REFERENCES
                && seen.insert(reference.clone())
                && let Some(referred) =
                    self.request(&["subjects", &reference.subject, "versions", &reference.version.to_string()], None)?
            {
                self.gather(referred, seen, texts)?;
            }
        }
        texts.push(stored.schema);
        Ok(())
    }

    /// A GET, or with a body a POST. `None` if the registry has no such thing.
    fn request<T: DeserializeOwned>(&self, path: &[&str], body: Option<String>) -> Result<Option<T>> {
        let RegistrySettings { uri, login, .. } = &self.settings;
        let mut url = Url::parse(uri).map_err(misconfigured)?;
        url.path_segments_mut()
            .map_err(|()| misconfigured("`schemaRegistry.uri` has no host"))?
            .pop_if_empty()
            .extend(path);
        let mut request = match body {
            Some(body) => self.client.post(url).header(CONTENT_TYPE, MEDIA_TYPE).body(body),
            None => self.client.get(url),
        };
        if let Some((user, password)) = login {
            request = request.basic_auth(user, Some(password.expose()));
        }
        let reply = self.runtime.block_on(async {
            let reply = request.header(ACCEPT, MEDIA_TYPE).send().await?;
            Ok((reply.status(), reply.bytes().await?))
        });
        let answer = reply.map_err(unreachable).and_then(|(status, body)| self.judge(status, &body));
        answer.within(format_args!("the schema registry at {uri}"))
    }

    fn judge<T: DeserializeOwned>(&self, status: StatusCode, body: &[u8]) -> Result<Option<T>> {
        if status.is_success() {
            let other = |_| misconfigured("its answer is not a registry's").with_help("check `schemaRegistry.uri`");
            return serde_json::from_slice(body).map(Some).map_err(other);
        }
        let Complaint { error_code, mut message } = serde_json::from_slice(body).unwrap_or_default();
        if let Some((_, password)) = self.settings.login.as_ref().filter(|(_, password)| !password.expose().is_empty())
        {
            message = message.replace(password.expose(), "***");
        }
        let complaint = format!("{status} {}", text::excerpt(message.as_bytes()));
        let help = match status.as_u16() {
            404 if NOT_FOUND.contains(&error_code) => return Ok(None),
            408 | 429 | 500.. => return Err(Error::transient(complaint)),
            401 | 403 => "check `username` and `password`, and what that user may do",
            409 | 422 => "choose another target, or relax the subject's compatibility",
            _ => "check `schemaRegistry.uri`",
        };
        Err(Error::failed(complaint.trim_end()).with_code(ServerCode::Number(status.as_u16())).with_help(help))
    }
}

fn unreachable(error: reqwest::Error) -> Error {
    match Error::caused_by(ErrorKind::Transient, &error.without_url()) {
        error if error.message().contains("certificate") => {
            error.with_kind(ErrorKind::Spec).with_help("set `schemaRegistry.ca` to the authority that signed it")
        }
        error => error,
    }
}

impl Registry for SchemaRegistry {
    fn schema(&self, id: u32) -> Result<Option<Registered>> {
        let mut absent = self.absent.lock().unwrap_or_else(PoisonError::into_inner);
        if i32::try_from(id).is_err() || absent.is_some_and(|(lacked, since)| lacked == id && since.elapsed() < ABSENCE)
        {
            return Ok(None);
        }
        let stored = self.request(&["schemas", "ids", &id.to_string()], None)?;
        if stored.is_none() {
            *absent = Some((id, Instant::now()));
        }
        stored.map(|stored| self.resolve(stored)).transpose()
    }
}

/// A registry as the reader of some topics sees it.
pub struct TopicRegistry {
    pub registry: Arc<SchemaRegistry>,
    pub topics: Vec<String>,
    /// Asked once there is a key, since its producer has registered its schema by then.
    pub has_keys: OnceLock<bool>,
}

impl Registry for TopicRegistry {
    fn schema(&self, id: u32) -> Result<Option<Registered>> {
        self.registry.schema(id)
    }

    fn has_keys(&self) -> Result<bool> {
        if let Some(known) = self.has_keys.get() {
            return Ok(*known);
        }
        let mut found = false;
        for topic in &self.topics {
            found |= self.registry.newest(&format!("{topic}-key"))?.is_some();
        }
        Ok(*self.has_keys.get_or_init(|| found))
    }
}
