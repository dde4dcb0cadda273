use tenon_core::Located;
use tenon_core::settings::StartFrom;

use super::{address, files, kafka, scheme};
use crate::SourceSpec;
use crate::reader::Value;

const DEFAULT_CHUNK_ROWS: u64 = 500_000;

#[derive(Clone, Copy)]
enum Kind {
    Mysql,
    Kafka,
    File,
    Unsupported,
}

pub fn read(value: Value<'_>) -> Option<Located<SourceSpec>> {
    let source = value.section(
        &["kind", "uri", "serverId", "chunkRows", "format", "csv", "properties", "startFrom", "groupId"],
        &["slotName"],
    )?;
    let kind = source.require("kind", "add kind: mysql, kafka or file")?;
    let kinds = [("mysql", Kind::Mysql), ("file", Kind::File), ("postgres", Kind::Unsupported), ("kafka", Kind::Kafka)];
    let spec = match kind.choice(&kinds)? {
        Kind::Mysql => {
            source.forbid(&["format", "csv", "properties", "startFrom", "groupId"], "to a MySQL source");
            let server_id = source.get("serverId").and_then(|id| id.count(1..=u32::MAX.into())).map(|id| id as u32);
            let chunk_rows = source.get("chunkRows").and_then(|rows| rows.count(1..=1_000_000_000));
            let help = "write mysql://user:password@host:3306/database";
            let uri = source.require("uri", help)?;
            let text = uri.text()?;
            if scheme(&text) != Some("mysql") {
                return uri.refuse("the URI of a MySQL source must start with mysql://", help);
            }
            let address = address(uri, &text, 3306)?;
            SourceSpec::Mysql { address, server_id, chunk_rows: chunk_rows.unwrap_or(DEFAULT_CHUNK_ROWS) }
        }
        Kind::Kafka => {
            source.forbid(&["serverId", "chunkRows", "csv"], "to a Kafka source");
            let start_from = source.get("startFrom").and_then(kafka::start_from).unwrap_or(StartFrom::Earliest);
            let (enveloped, group) = (kafka::enveloped(&source), source.get("groupId").and_then(Value::text));
            SourceSpec::Kafka { cluster: kafka::cluster(&source)?, enveloped, start_from, group }
        }
        Kind::File => {
            source.forbid(&["serverId", "chunkRows", "properties", "startFrom", "groupId"], "to a file source");
            let options = files::options(&source);
            let folder = source.get("uri").map_or_else(|| Some(value.reader.resolve(".")), Value::path)?;
            SourceSpec::File { folder, options }
        }
        Kind::Unsupported => {
            return kind
                .refuse("this kind of source is not supported by this release", "use `mysql`, `kafka` or `file`");
        }
    };
    Some(Located { value: spec, span: source.get("uri").unwrap_or(kind).span() })
}
