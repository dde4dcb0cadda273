//! The keys that say where Iceberg tables are, and how they are written and looked after.

use std::time::Duration;

use tenon_core::{Name, Secret, suggest};
use tenon_spec::{Form, Key, Section, Value, all};

use crate::known_properties;
use crate::settings::{CatalogSettings, IcebergSettings, Maintenance, PartitionField, RestSettings};

pub const TABLES: &[Key] = &[
    Key::new("namespace", Form::Text, "For targets that name none.").or("default"),
    Key::new("formatVersion", Form::Count(2, 3), "The lowest format of a target.").or("2"),
    Key::new("targetFileSize", Form::Text, "Such as 256Mi.").or_else("the table's"),
    Key::new("maintenance", Form::Either(&[Form::Section(MAINTENANCE), Form::Flag]), "false, or its settings.")
        .or("true"),
];

const MAINTENANCE: &[Key] = &[
    Key::new("compact", Form::Flag, "Rewrite small files, and those with many deleted rows.").or("true"),
    Key::new("expire", Form::Flag, "Expire old snapshots.").or("true"),
    Key::new("keepSnapshots", Form::Count(1, 1_000_000), "How many of the newest snapshots stay.")
        .or_else("the table's, else 100"),
    Key::new("keepFor", Form::ANY_DURATION, "The age below which Tenon's snapshots stay.")
        .or_else("the table's, else 24h"),
    Key::new("deleteAfter", Form::ANY_DURATION, "From a snapshot's expiry to the deletion of its files.").or("1h"),
    Key::new("orphansAfter", Form::Duration(Duration::from_secs(3600)), "The age at which orphan files are deleted.")
        .or_else("never"),
];

pub const EMBEDDED: &[Key] = &[Key::new("uri", Form::Text, "The folder of the embedded catalog.").or("warehouse")];

pub const REST: &[Key] = &[
    Key::new("uri", Form::Text, "A REST catalog's address.")
        .required("give the catalog's address, as in http://localhost:8181"),
    Key::new("warehouse", Form::Text, "Sent with the request for the catalog's configuration."),
    Key::new("prefix", Form::Text, "The path segment after /v1/.").or_else("the catalog's"),
    Key::new("clientId", Form::Text, "The OAuth2 client."),
    Key::new("clientSecret", Form::Text, "The OAuth2 client's secret."),
    Key::new("scope", Form::Text, "The OAuth2 scope.").or_else("`catalog`"),
    Key::new("tokenUri", Form::Text, "The OAuth2 token endpoint.").or_else("the catalog's"),
    Key::new("token", Form::Text, "A fixed bearer token."),
    Key::new("properties", Form::Map(&Form::Text), "Logins, storage settings and headers, under Iceberg's names."),
];

pub const TABLE: &[Key] =
    &[Key::new("partitionBy", Form::List(&Form::Text), "Columns, or transforms such as day(created_at).")
        .or_else("the table's own")];

const MOST_SNAPSHOTS: usize = 2000;
const OBJECT_STORES: [&str; 8] = ["s3", "s3a", "gs", "gcs", "abfs", "abfss", "wasb", "wasbs"];
const TRANSFORMS: [&str; 7] = ["identity", "year", "month", "day", "hour", "bucket", "truncate"];

pub fn embedded(sink: &Section<'_>) -> Option<CatalogSettings> {
    if let Some(uri) = sink.get("uri")
        && uri.text()?.split_once("://").is_some_and(|(scheme, _)| OBJECT_STORES.contains(&scheme))
    {
        return uri
            .refuse("tables on S3, GCS or Azure need a REST catalog", "give the catalog's http(s) address as `uri`");
    }
    Some(CatalogSettings::Embedded { folder: sink.read("uri", Value::path)? })
}

pub fn rest(sink: &Section<'_>) -> Option<CatalogSettings> {
    if sink.get("clientId").is_some() {
        sink.require("clientSecret", "`clientId` needs its secret");
    }
    if sink.get("clientSecret").is_some() {
        sink.forbid(&["token"], "beside `clientSecret`");
    }
    let mut properties = known_properties::read(sink);
    // Iceberg's other clients have these keys as properties.
    let mut alias = |keys: &[&str], property: &str| {
        let value = properties.remove(property).filter(|value| !value.expose().is_empty())?;
        sink.forbid(keys, &format!("beside the property `{property}`"));
        Some(value.expose().to_owned())
    };
    let text = |key| sink.read(key, Value::text);
    let (client_id, client_secret) = match alias(&["clientId", "clientSecret", "token"], "credential") {
        None => (text("clientId"), text("clientSecret")),
        Some(both) => match both.split_once(':') {
            Some((id, secret)) => (Some(id.to_owned()), Some(secret.to_owned())),
            None => (None, Some(both)),
        },
    };
    Some(CatalogSettings::Rest(RestSettings {
        warehouse: alias(&["warehouse"], "warehouse").or(text("warehouse")),
        prefix: alias(&["prefix"], "prefix").or(text("prefix")),
        client_id,
        client_secret: client_secret.map(Secret::new),
        scope: alias(&["scope"], "scope").or(text("scope")),
        token: alias(&["token", "clientSecret"], "token").or(text("token")).map(Secret::new),
        token_uri: alias(&["tokenUri"], "oauth2-server-uri").or(sink.read("tokenUri", http_uri)),
        properties,
        uri: sink.read("uri", http_uri)?,
    }))
}

fn http_uri(value: Value<'_>) -> Option<String> {
    let uri = value.text()?;
    if !uri.starts_with("http://") && !uri.starts_with("https://") {
        return value.refuse("this must be an http:// or https:// URI", "for a local folder, use type: iceberg");
    }
    if uri.contains(['@', '?']) {
        return value
            .refuse("this URI cannot hold a login or a query", "use `clientId` and `clientSecret`, or `token`");
    }
    Some(uri)
}

pub fn settings(sink: &Section<'_>) -> Option<IcebergSettings> {
    Some(IcebergSettings {
        format_version: sink.read("formatVersion", Value::count)? as u8,
        target_file_size: sink.read("targetFileSize", size),
        maintenance: sink.read("maintenance", maintenance)?,
    })
}

fn size(value: Value<'_>) -> Option<usize> {
    let text = value.text()?;
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = ["", "Ki", "Mi", "Gi"].iter().position(|known| *known == unit.trim().trim_end_matches('B'));
    let bytes = shift.and_then(|shift| number.parse::<usize>().ok()?.checked_mul(1 << (10 * shift)));
    bytes
        .filter(|bytes| (4 << 10..=4 << 30).contains(bytes))
        .or_else(|| value.refuse("this must be a size from 4Ki to 4Gi", "write it as in 256Mi"))
}

fn maintenance(value: Value<'_>) -> Option<Option<Maintenance>> {
    if !value.is_map() && !value.flag()? {
        return Some(None);
    }
    let section = if value.is_map() { value } else { value.empty_section() }.section(MAINTENANCE)?;
    Some(Some(Maintenance {
        compact: section.read("compact", Value::flag)?,
        expire: section.read("expire", Value::flag)?,
        keep_snapshots: section.read("keepSnapshots", Value::count).map(|count| count as usize),
        keep_for: section.read("keepFor", Value::duration),
        most_snapshots: MOST_SNAPSHOTS,
        delete_after: section.read("deleteAfter", Value::duration)?,
        orphans_after: section.read("orphansAfter", Value::duration),
    }))
}

pub fn partition_by(value: Value<'_>) -> Option<Vec<PartitionField>> {
    all(value.list()?.into_iter().map(partition_field))
}

fn partition_field(value: Value<'_>) -> Option<PartitionField> {
    let Name { value: text, span } = value.name()?;
    let field = |column: &str, transform: &str| {
        Some(PartitionField { column: Name { value: column.trim().to_owned(), span }, transform: transform.to_owned() })
    };
    let Some((function, rest)) =
        text.split_once('(').filter(|(function, _)| function.bytes().all(|byte| byte.is_ascii_alphabetic()))
    else {
        return field(&text, "identity");
    };
    let Some(arguments) = rest.strip_suffix(')') else {
        return value.refuse("this entry is cut short", "write it in quotes, as in \"bucket(16, id)\"");
    };
    // Spark spells them in the plural too.
    match function.to_lowercase().trim_end_matches('s') {
        sized @ ("bucket" | "truncate") => {
            let with_size = |size: &str, column| {
                field(column, &format!("{sized}[{}]", size.trim().parse::<i32>().ok().filter(|size| *size > 0)?))
            };
            let parsed = arguments
                .split_once(',')
                .and_then(|(first, second)| with_size(first, second).or_else(|| with_size(second, first)));
            parsed.or_else(|| {
                value.refuse(
                    format!("`{sized}` needs a number above zero and a column"),
                    format!("write \"{sized}(16, id)\""),
                )
            })
        }
        known if TRANSFORMS.contains(&known) => field(arguments, known),
        _ => value.refuse(format!("unknown transform `{function}`"), suggest(function, TRANSFORMS)),
    }
}
