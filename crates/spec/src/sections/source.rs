use tenon_core::Located;

use super::{address, files, scheme};
use crate::SourceSpec;
use crate::reader::Value;

const DEFAULT_CHUNK_ROWS: u64 = 500_000;

#[derive(Clone, Copy)]
enum Kind {
    Mysql,
    File,
    Unsupported,
}

pub fn read(value: Value<'_>) -> Option<Located<SourceSpec>> {
    let source = value.section(
        &["kind", "uri", "serverId", "chunkRows", "format", "csv"],
        &["slotName", "properties", "startFrom", "groupId"],
    )?;
    let kind = source.require("kind", "add kind: mysql or kind: file")?;
    let kinds =
        [("mysql", Kind::Mysql), ("file", Kind::File), ("postgres", Kind::Unsupported), ("kafka", Kind::Unsupported)];
    let spec = match kind.choice(&kinds)? {
        Kind::Mysql => {
            source.forbid(&["format", "csv"], "to a MySQL source");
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
        Kind::File => {
            source.forbid(&["serverId", "chunkRows"], "to a file source");
            let options = files::options(&source);
            let folder = source.get("uri").map_or_else(|| Some(value.reader.resolve(".")), Value::path)?;
            SourceSpec::File { folder, options }
        }
        Kind::Unsupported => {
            return kind.refuse("this kind of source is not supported by this release", "use `mysql` or `file`");
        }
    };
    Some(Located { value: spec, span: source.get("uri").unwrap_or(kind).span() })
}
