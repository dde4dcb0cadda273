//! The keys that say where Iceberg tables are, and how they are written and looked after.

use std::time::Duration;

use tenon_core::{Name, Secret, suggest};
use tenon_spec::{Form, Key, Section, Value, all};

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
    Key::new("keepFor", Form::ANY_DURATION, "The age below which any snapshot stays.").or_else("the table's, else 0s"),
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
    Key::new("properties", Form::Map(&Form::Text), "S3 settings and headers."),
];

pub const TABLE: &[Key] =
    &[Key::new("partitionBy", Form::List(&Form::Text), "Columns, or transforms such as day(created_at).")
        .or_else("the table's own")];

const TRANSFORMS: [&str; 7] = ["identity", "year", "month", "day", "hour", "bucket", "truncate"];

pub fn embedded(sink: &Section<'_>) -> Option<CatalogSettings> {
    if let Some(uri) = sink.get("uri")
        && uri.text()?.split_once("://").is_some_and(|(scheme, _)| ["s3", "s3a"].contains(&scheme))
    {
        return uri.refuse("tables on S3 need a REST catalog", "give the catalog's http(s) address as `uri`");
    }
    Some(CatalogSettings::Embedded { folder: sink.read("uri", Value::path)? })
}

pub fn rest(sink: &Section<'_>) -> Option<CatalogSettings> {
    let text = |key| sink.read(key, Value::text);
    if sink.get("clientId").is_some() {
        sink.require("clientSecret", "`clientId` needs its secret");
    }
    if sink.get("clientSecret").is_some() {
        sink.forbid(&["token"], "beside `clientSecret`");
    }
    let properties = sink.read("properties", Value::entries).unwrap_or_default();
    let properties = properties
        .into_iter()
        .filter_map(|(key, value)| Some((key.value.clone(), Secret::new(value.text_or_empty()?))));
    Some(CatalogSettings::Rest(RestSettings {
        warehouse: text("warehouse"),
        prefix: text("prefix"),
        client_id: text("clientId"),
        client_secret: text("clientSecret").map(Secret::new),
        scope: text("scope"),
        token: text("token").map(Secret::new),
        token_uri: sink.read("tokenUri", http_uri),
        properties: properties.collect(),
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
