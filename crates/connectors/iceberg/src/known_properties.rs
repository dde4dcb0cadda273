//! What `sink.properties` may hold. Any other name is refused, since one that was ignored might be a safeguard.

use tenon_core::{Secret, suggest};
use tenon_spec::{Section, Value};

use crate::properties::parse_flag;
use crate::settings::SecretProperties;

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Flag,
    Count,
    OneOf(&'static [&'static str]),
}

const CANNED_ACLS: &[&str] = &[
    "private",
    "public-read",
    "public-read-write",
    "authenticated-read",
    "aws-exec-read",
    "bucket-owner-read",
    "bucket-owner-full-control",
];

/// A name that ends in a dot stands for all that start with it.
const KNOWN: &[(&str, Kind)] = &[
    ("header.", Kind::Text),
    ("credential", Kind::Text),
    ("token", Kind::Text),
    ("scope", Kind::Text),
    ("oauth2-server-uri", Kind::Text),
    ("audience", Kind::Text),
    ("resource", Kind::Text),
    ("warehouse", Kind::Text),
    ("prefix", Kind::Text),
    ("namespace-separator", Kind::Text),
    ("rest.auth.type", Kind::OneOf(&["none", "oauth2", "sigv4", "google", "basic"])),
    ("rest.auth.basic.username", Kind::Text),
    ("rest.auth.basic.password", Kind::Text),
    ("rest.sigv4-enabled", Kind::Flag),
    ("rest.signing-name", Kind::Text),
    ("rest.signing-region", Kind::Text),
    ("rest.access-key-id", Kind::Text),
    ("rest.secret-access-key", Kind::Text),
    ("rest.session-token", Kind::Text),
    ("rest.client.connection-timeout-ms", Kind::Count),
    ("rest.client.socket-timeout-ms", Kind::Count),
    ("client.region", Kind::Text),
    ("client.profile-name", Kind::Text),
    ("client.access-key-id", Kind::Text),
    ("client.secret-access-key", Kind::Text),
    ("client.session-token", Kind::Text),
    ("client.assume-role.arn", Kind::Text),
    ("client.assume-role.external-id", Kind::Text),
    ("client.assume-role.session-name", Kind::Text),
    ("client.assume-role.region", Kind::Text),
    ("client.assume-role.timeout-sec", Kind::Count),
    ("s3.endpoint", Kind::Text),
    ("s3.region", Kind::Text),
    ("s3.path-style-access", Kind::Flag),
    ("s3.access-key-id", Kind::Text),
    ("s3.secret-access-key", Kind::Text),
    ("s3.session-token", Kind::Text),
    ("s3.sse.type", Kind::OneOf(&["none", "s3", "kms", "dsse-kms", "custom"])),
    ("s3.sse.key", Kind::Text),
    ("s3.sse.md5", Kind::Text),
    ("s3.acl", Kind::OneOf(CANNED_ACLS)),
    ("s3.write.storage-class", Kind::Text),
    ("s3.write.tags.", Kind::Text),
    ("s3.checksum-enabled", Kind::Flag),
    ("s3.delete-enabled", Kind::Flag),
    ("s3.allow-anonymous", Kind::Flag),
    ("s3.disable-ec2-metadata", Kind::Flag),
    ("s3.disable-config-load", Kind::Flag),
    ("s3.remote-signing-enabled", Kind::Flag),
    ("s3.signer.uri", Kind::Text),
    ("s3.signer.endpoint", Kind::Text),
    ("signer.uri", Kind::Text),
    ("signer.endpoint", Kind::Text),
    ("gcp.auth.credentials-path", Kind::Text),
    ("gcp.auth.credentials-json", Kind::Text),
    ("gcp.auth.scopes", Kind::Text),
    ("gcs.service.host", Kind::Text),
    ("gcs.oauth2.token", Kind::Text),
    ("gcs.oauth2.token-expires-at", Kind::Count),
    ("gcs.credentials-json", Kind::Text),
    ("gcs.no-auth", Kind::Flag),
    ("gcs.project-id", Kind::Text),
    ("gcs.user-project", Kind::Text),
    ("adls.sas-token", Kind::Text),
    ("adls.sas-token.", Kind::Text),
    ("adls.sas-token-expires-at-ms", Kind::Count),
    ("adls.sas-token-expires-at-ms.", Kind::Count),
    ("adls.connection-string", Kind::Text),
    ("adls.connection-string.", Kind::Text),
    ("adls.auth.shared-key.account.name", Kind::Text),
    ("adls.auth.shared-key.account.key", Kind::Text),
    ("adls.account-name", Kind::Text),
    ("adls.account-key", Kind::Text),
    ("adls.token", Kind::Text),
    ("adls.tenant-id", Kind::Text),
    ("adls.client-id", Kind::Text),
    ("adls.client-secret", Kind::Text),
];

/// The first of each pair has no effect without the second.
const NEEDS: &[(&str, &str)] = &[
    ("s3.access-key-id", "s3.secret-access-key"),
    ("s3.secret-access-key", "s3.access-key-id"),
    ("rest.access-key-id", "rest.secret-access-key"),
    ("rest.secret-access-key", "rest.access-key-id"),
    ("client.access-key-id", "client.secret-access-key"),
    ("client.secret-access-key", "client.access-key-id"),
    ("s3.sse.key", "s3.sse.type"),
    ("rest.auth.basic.username", "rest.auth.type"),
    ("adls.client-secret", "adls.client-id"),
    ("adls.client-secret", "adls.tenant-id"),
];

pub fn read(sink: &Section<'_>) -> SecretProperties {
    let entries = sink.read("properties", Value::entries).unwrap_or_default();
    let has = |wanted: &str| entries.iter().any(|(name, _)| name.value == wanted);
    let mut properties = SecretProperties::new();
    for (name, value) in &entries {
        let is_it = |known: &str| if known.ends_with('.') { name.starts_with(known) } else { name.value == known };
        let Some((_, kind)) = KNOWN.iter().find(|(known, _)| is_it(known)) else {
            sink.reader().report(name.span, format!("unknown property `{name}`"), help_for(name));
            continue;
        };
        for (_, needed) in NEEDS.iter().filter(|(one, needed)| name.value == *one && !has(needed)) {
            sink.reader().report(name.span, format!("`{name}` needs `{needed}`"), "add it, or remove this");
        }
        properties.extend(checked(name, *value, *kind).map(|text| (name.value.clone(), Secret::new(text))));
    }
    properties
}

fn help_for(name: &str) -> String {
    let family = name.split('.').next();
    let related = KNOWN.iter().map(|(known, _)| *known).filter(|known| known.split('.').next() == family);
    match Vec::from_iter(related) {
        _ if matches!(family, Some("write" | "history" | "gc")) => "set it on the table, with any engine".to_owned(),
        _ if name.ends_with("-impl") || name.starts_with("rest-metrics") => "remove it; only Java needs it".to_owned(),
        related if related.is_empty() => suggest(name, KNOWN.iter().map(|(known, _)| *known)),
        related => suggest(name, related),
    }
}

fn checked(name: &str, value: Value<'_>, kind: Kind) -> Option<String> {
    let text = value.text_or_empty()?;
    let help = match kind {
        _ if text.is_empty() => return Some(text),
        Kind::Flag if parse_flag(&text).is_none() => "write true or false".to_owned(),
        Kind::Count if !text.parse::<u64>().is_ok_and(|count| count > 0) => "write a whole number above 0".to_owned(),
        Kind::OneOf(choices) if !choices.contains(&&*text.to_lowercase()) => suggest(&text, choices.iter().copied()),
        Kind::OneOf(_) => return Some(text.to_lowercase()),
        _ => return Some(text),
    };
    value.refuse(format!("`{name}` cannot have this value"), help)
}
