//! The keys that database sources and references share.

use tenon_core::{Error, Name, Result, Secret};
use tenon_spec::{Form, Key, Section, Value};

use crate::{Address, CopySettings, Scheme};

const MOST_DEFAULT_WORKERS: usize = 4;

const PASSWORD: Key = Key::new("password", Form::Text, "The password, with no encoding.").or_else("the URI's");

pub const SOURCE: &[Key] = &[
    PASSWORD,
    Key::new("chunkRows", Form::Count(1, 1_000_000_000), "Rows in each key range of a snapshot.").or("500000"),
    Key::new("copyWorkers", Form::Count(1, 64), "How many ranges are read at once.")
        .or_else("half the cores, from 1 to 4"),
];

pub const QUERY: &[Key] = &[PASSWORD, Key::QUERY];

/// From `uri` and `password`.
pub fn address(section: &Section<'_>, scheme @ Scheme { prefixes, port, .. }: &Scheme) -> Option<Address> {
    let help = format!("write {}user:password@host:{port}/database", prefixes[0]);
    let uri = section.require("uri", &help)?;
    let text = uri.text()?;
    if !prefixes.iter().any(|prefix| text.starts_with(prefix)) {
        return uri.refuse(format!("the URI of this source must start with {}", prefixes[0]), help);
    }
    let mut address = uri.checked(Address::parse(&text, scheme))?;
    if let Some(password) = section.get("password") {
        if !address.password.expose().is_empty() {
            return password.refuse("the URI has a password too", "keep one of the two");
        }
        address.password = Secret::new(password.text_or_empty()?);
    }
    let files = [&mut address.root_certificate, &mut address.client_certificate, &mut address.client_key];
    for path in files.into_iter().flatten() {
        *path = uri.reader.resolve(&path);
    }
    Some(address)
}

pub fn copy(source: &Section<'_>) -> Option<CopySettings> {
    // Each worker keeps a core busy with decoding, and as much again with joining and encoding.
    let fitting =
        std::thread::available_parallelism().map_or(1, |cores| cores.get() / 2).clamp(1, MOST_DEFAULT_WORKERS);
    let workers = source.read("copyWorkers", Value::count).map_or(fitting, |workers| workers as usize);
    Some(CopySettings { chunk_rows: source.read("chunkRows", Value::count)?, workers })
}

pub fn table_name(value: Value<'_>, default: Option<&str>) -> Option<Name> {
    value.checked(full_name(value.name()?, default))
}

/// With its namespace, which is `default` if the spec gives none.
pub fn full_name(name: Name, default: Option<&str>) -> Result<Name> {
    match default {
        _ if name.contains('.') => Ok(name),
        Some(namespace) => Ok(Name { value: format!("{namespace}.{name}"), ..name }),
        None => {
            Err(Error::spec(name.span, format!("`{name}` names no database"))
                .with_help(format!("write database.{name}")))
        }
    }
}
