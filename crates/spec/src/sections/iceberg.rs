//! The keys that say how Iceberg tables are written and looked after.

use std::time::Duration;

use tenon_core::settings::{IcebergSettings, Maintenance, Name, PartitionField};
use tenon_core::suggest;

use crate::reader::{Section, Value, all};

const TRANSFORMS: [&str; 7] = ["identity", "year", "month", "day", "hour", "bucket", "truncate"];

pub fn settings(sink: &Section<'_>) -> IcebergSettings {
    let defaults = IcebergSettings::default();
    IcebergSettings {
        format_version: sink
            .get("formatVersion")
            .and_then(|version| version.count(2..=3))
            .map_or(defaults.format_version, |version| version as u8),
        target_file_size: sink.get("targetFileSize").and_then(size),
        maintenance: sink.get("maintenance").map_or(defaults.maintenance, maintenance),
    }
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

fn maintenance(value: Value<'_>) -> Option<Maintenance> {
    let defaults = Maintenance::default();
    if !value.is_map() {
        return value.flag()?.then_some(defaults);
    }
    let section = value.section(&["compact", "expire", "keepSnapshots", "keepFor", "deleteAfter", "orphansAfter"])?;
    let (flag, duration) = (|key| section.get(key)?.flag(), |key, shortest| section.get(key)?.duration(shortest));
    Some(Maintenance {
        compact: flag("compact").unwrap_or(defaults.compact),
        expire: flag("expire").unwrap_or(defaults.expire),
        keep_snapshots: section
            .get("keepSnapshots")
            .and_then(|count| count.count(1..=1_000_000))
            .map(|count| count as usize),
        keep_for: duration("keepFor", Duration::ZERO),
        delete_after: duration("deleteAfter", Duration::ZERO).unwrap_or(defaults.delete_after),
        orphans_after: duration("orphansAfter", Duration::from_secs(3600)),
    })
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
