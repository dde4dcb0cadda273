//! `tenon init`: a first spec for a database, topics or files.

mod query;

use std::collections::BTreeSet;
use std::path::Path;

use tenon_core::{Directory, Error, ErrorKind, Result, Stop, TableName, suggest};
use tenon_plan::{Plan, escape};
use tenon_spec::{SourceKind, SpecFile};

use crate::connectors::CONNECTORS;
use crate::log;

/// Stands in the spec for a password that the URI had.
const PASSWORD: &str = "SOURCE_PASSWORD";
const NAMESPACE: &str = "bronze";

struct Draft {
    kind: &'static SourceKind,
    /// With no password. A file source has none.
    uri: Option<String>,
    password: Option<String>,
}

pub fn init(uri: &str, tables: &[String]) -> Result<String> {
    let Some(kind) = CONNECTORS.source_of(uri) else {
        let prefixes = Vec::from_iter(CONNECTORS.sources().filter_map(|kind| kind.about.uris.first().copied()));
        return Err(Error::new(ErrorKind::Spec, "this is no source that Tenon reads")
            .with_help(format!("give the path of a file, or a URI that starts with {}", prefixes.join(", "))));
    };
    if kind.about.uris.is_empty() {
        let paths = Vec::from_iter([uri.to_owned()].into_iter().chain(tables.iter().cloned()));
        return Draft { kind, uri: None, password: None }.for_streams(&paths, stem);
    }
    let (shown, password) = without_password(uri)?;
    if password.is_some() {
        // Its connector knows which URIs would be split in the wrong place.
        Draft { kind, uri: Some(uri.replace("${", "$${")), password: None }.plan(&entry("a.a", "a"))?;
    }
    let draft = Draft { kind, uri: Some(shown), password };
    let spec = match tables {
        _ if kind.can.describe_tables => draft.for_database(tables)?,
        [] => return Err(Error::new(ErrorKind::Spec, "no topic is named").with_help("add one after the URI")),
        topics => draft.for_streams(topics, str::to_owned)?,
    };
    if draft.password.is_some() {
        log::say(&format!("the spec has no password in it; set the variable {PASSWORD} before you run it"));
    }
    Ok(spec)
}

/// The login ends at the last `@`. A variable in the password's place is no secret.
fn without_password(uri: &str) -> Result<(String, Option<String>)> {
    let parts = uri.split_once("://").and_then(|(scheme, rest)| {
        let (login, place) = rest.rsplit_once('@')?;
        Some((scheme, login.split_once(':')?, place))
    });
    let is_variable =
        |text: &str| text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).is_some_and(is_plain);
    let Some((scheme, (user, password), place)) =
        parts.filter(|(_, (_, text), _)| !text.is_empty() && !is_variable(text))
    else {
        return Ok((uri.to_owned(), None));
    };
    let password = percent_encoding::percent_decode_str(password).decode_utf8();
    let password = password.map_err(|_| Error::new(ErrorKind::Spec, "the URI's password is not text"))?;
    Ok((format!("{scheme}://{user}@{place}"), Some(password.into_owned())))
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric(), "_").trim_matches('_').to_lowercase()
}

/// A file's name up to its first dot, or else its folder's.
fn stem(path: &str) -> String {
    let names = Path::new(path).iter().rev().filter_map(|name| name.to_str()?.split('.').next());
    names.map(plain).find(|name| !name.is_empty()).unwrap_or_else(|| "events".to_owned())
}

/// A YAML string that a spec reads as just this text.
fn text(text: &str) -> String {
    let is_bare = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.split('.').all(is_plain)
        && !["null", "true", "false"].contains(&&*text.to_lowercase());
    if is_bare { text.to_owned() } else { serde_json::Value::from(text.replace("${", "$${")).to_string() }
}

fn entry(source: &str, target: &str) -> String {
    format!("  - source: {}\n    target: {}\n", text(source), text(target))
}

fn indented(block: &str, spaces: usize) -> String {
    block.lines().map(|line| format!("{:spaces$}{}\n", "", line.replace("${", "$${"))).collect()
}

impl Draft {
    fn spec(&self, pipeline: &str, entries: &str) -> String {
        let mut source = format!("  kind: {}\n", self.kind.about.name);
        source.extend(self.uri.as_deref().map(|uri| format!("  uri: {}\n", serde_json::Value::from(uri))));
        source.extend(self.password.as_ref().map(|_| format!("  password: ${{{PASSWORD}}}\n")));
        let pipeline = Some(plain(pipeline)).filter(|name| !name.is_empty()).unwrap_or_else(|| "pipeline".to_owned());
        format!(
            "pipeline: {}\nsource:\n{source}sink:\n  uri: warehouse  # a folder for the tables, or a REST catalog's URL\n\
             tables:\n{entries}",
            text(&pipeline)
        )
    }

    fn plan(&self, entries: &str) -> Result<Plan> {
        let environment =
            |name: &str| self.password.clone().filter(|_| name == PASSWORD).or_else(|| std::env::var(name).ok());
        tenon_plan::parse(&SpecFile::new("", self.spec("init", entries)), CONNECTORS, &environment)
    }

    fn for_streams(&self, sources: &[String], name: fn(&str) -> String) -> Result<String> {
        let entries = sources.iter().map(|source| entry(source, &format!("{NAMESPACE}.{}", plain(&name(source)))));
        let mut entries = Vec::from_iter(entries);
        let blocks = tenon_engine::guess_columns(&self.plan(&entries.concat())?)?;
        for (entry, block) in entries.iter_mut().zip(blocks) {
            entry.extend(block.map(|block| format!("    # These types come from a sample.\n{}", indented(&block, 4))));
        }
        Ok(self.spec(&name(&sources[0]), &entries.concat()))
    }

    fn for_database(&self, wanted: &[String]) -> Result<String> {
        let source = self.plan(&entry("*.*", "{table}"))?.source.spec;
        let mut directory = tenon_core::declared(source.directory(&Stop::default())?)?;
        let home = directory.home().map(str::to_owned);
        let all = directory.tables(home.as_deref().filter(|_| wanted.is_empty()))?;
        let database =
            self.uri.as_deref().and_then(|uri| uri.split('?').next()?.splitn(4, '/').nth(3)).unwrap_or_default();
        let find = |name: &String| {
            let full = source.full_name(name.as_str().into())?.value;
            all.iter().find(|table| table.join(".") == full).ok_or_else(|| {
                let known = Vec::from_iter(all.iter().map(|table| table.join(".")));
                Error::new(ErrorKind::Spec, format!("there is no table `{full}`"))
                    .with_help(suggest(&full, known.iter().map(String::as_str)))
            })
        };
        let tables = wanted.iter().map(find).collect::<Result<Vec<_>>>()?;
        let namespaces = BTreeSet::from_iter(
            if wanted.is_empty() { all.iter().collect() } else { tables.clone() }
                .iter()
                .map(|[namespace, _]| namespace),
        );
        let target = format!("{}.{{table}}", if namespaces.len() > 1 { "{schema}" } else { NAMESPACE });
        let entries: String = match tables[..] {
            [] if namespaces.is_empty() => {
                return Err(Error::failed("the database has no table that this user can see")
                    .with_help("check the URI's database, and the user's grants"));
            }
            [] => namespaces.iter().map(|namespace| entry(&format!("{}.*", escape(namespace)), &target)).collect(),
            [table] => return Ok(self.spec(&table[1], &wide_table(directory.as_mut(), table)?)),
            _ => tables.iter().map(|table| entry(&table.join("."), &target)).collect(),
        };
        Ok(self.spec(if database.is_empty() { self.kind.about.name } else { database }, &entries))
    }
}

fn wide_table(directory: &mut dyn Directory, table: &TableName) -> Result<String> {
    let target = format!("{NAMESPACE}.{}", table[1].replace('.', "_"));
    Ok(format!(
        "  - target: {}\n    query: |\n{}",
        text(&target),
        indented(&query::along_foreign_keys(directory, table)?, 6)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_taken_out_of_a_uri_unless_it_is_a_variable() {
        let split = |uri| without_password(uri).unwrap();
        assert_eq!(split("db://me:p@ss:%2F@host:1/shop"), ("db://me@host:1/shop".into(), Some("p@ss:/".into())));
        assert_eq!(split("db://me:${PW:-hunter}@host"), ("db://me@host".into(), Some("${PW:-hunter}".into())));
        for uri in ["db://me:${PW}@host/shop", "db://me@host:1/shop", "db://host:1"] {
            assert_eq!(split(uri), (uri.into(), None));
        }
    }
}
