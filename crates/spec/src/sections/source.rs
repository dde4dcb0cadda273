use tenon_core::settings::{CopySettings, StartFrom};
use tenon_core::{Address, Located};

use super::{address, files, kafka, scheme};
use crate::SourceSpec;
use crate::reader::{Section, Value};

const DEFAULT_CHUNK_ROWS: u64 = 500_000;
const MOST_DEFAULT_WORKERS: usize = 4;

const KEYS: &[&str] = &[
    "kind",
    "uri",
    "password",
    "serverId",
    "slotName",
    "publication",
    "chunkRows",
    "copyWorkers",
    "format",
    "csv",
    "properties",
    "startFrom",
    "groupId",
];

#[derive(Clone, Copy)]
enum Kind {
    Mysql,
    Postgres,
    Kafka,
    File,
}

pub fn read(value: Value<'_>) -> Option<Located<SourceSpec>> {
    let source = value.section(KEYS)?;
    let allow = |keys: &[&str], reason| {
        let others = KEYS.iter().copied().filter(|key| !["kind", "uri"].contains(key) && !keys.contains(key));
        source.forbid(&Vec::from_iter(others), reason);
    };
    let kind = source.require("kind", "add kind: mysql, postgres, kafka or file")?;
    let kinds = [("mysql", Kind::Mysql), ("postgres", Kind::Postgres), ("kafka", Kind::Kafka), ("file", Kind::File)];
    let spec = match kind.choice(&kinds)? {
        Kind::Mysql => {
            allow(&["password", "serverId", "chunkRows", "copyWorkers"], "to a MySQL source");
            let server_id = source.get("serverId").and_then(|id| id.count(1..=u32::MAX.into())).map(|id| id as u32);
            SourceSpec::Mysql { server_id, copy: copy(&source), address: database(&source, "MySQL", &["mysql"], 3306)? }
        }
        Kind::Postgres => {
            allow(&["password", "slotName", "publication", "chunkRows", "copyWorkers"], "to a Postgres source");
            SourceSpec::Postgres {
                slot: source.get("slotName").and_then(slot_name),
                publication: source.get("publication").and_then(Value::text),
                copy: copy(&source),
                address: database(&source, "Postgres", &["postgres", "postgresql"], 5432)?,
            }
        }
        Kind::Kafka => {
            allow(&["format", "properties", "startFrom", "groupId"], "to a Kafka source");
            let start_from = source.get("startFrom").and_then(kafka::start_from).unwrap_or(StartFrom::Earliest);
            let (enveloped, group) = (kafka::enveloped(&source), source.get("groupId").and_then(Value::text));
            SourceSpec::Kafka { cluster: kafka::cluster(&source)?, enveloped, start_from, group }
        }
        Kind::File => {
            allow(&["format", "csv"], "to a file source");
            let options = files::options(&source);
            let folder = source.get("uri").map_or_else(|| Some(value.reader.resolve(".")), Value::path)?;
            SourceSpec::File { folder, options }
        }
    };
    Some(Located { value: spec, span: source.get("uri").unwrap_or(kind).span() })
}

fn database(source: &Section<'_>, title: &str, schemes: &[&str], port: u16) -> Option<Address> {
    let help = format!("write {}://user:password@host:{port}/database", schemes[0]);
    let uri = source.require("uri", &help)?;
    let text = uri.text()?;
    if !scheme(&text).is_some_and(|scheme| schemes.contains(&scheme)) {
        return uri.refuse(format!("the URI of a {title} source must start with {}://", schemes[0]), help);
    }
    address(source, uri, &text, port)
}

fn copy(source: &Section<'_>) -> CopySettings {
    let count = |key, most| source.get(key).and_then(|count| count.count(1..=most));
    // Each worker keeps a core busy with decoding, and as much again with joining and encoding.
    let fitting =
        std::thread::available_parallelism().map_or(1, |cores| cores.get() / 2).clamp(1, MOST_DEFAULT_WORKERS);
    CopySettings {
        chunk_rows: count("chunkRows", 1_000_000_000).unwrap_or(DEFAULT_CHUNK_ROWS),
        workers: count("copyWorkers", 64).map_or(fitting, |workers| workers as usize),
    }
}

fn slot_name(value: Value<'_>) -> Option<String> {
    let name = value.text()?;
    if name.len() > 63 || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
        return value.refuse("Postgres does not take this as a slot's name", "use up to 63 of a to z, 0 to 9 and _");
    }
    Some(name)
}
