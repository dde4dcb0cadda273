//! A column's declared type, whether the catalog or a statement spelled it.

use std::fmt;

use crate::wire::column_type::*;

const INTEGERS: [&str; 5] = ["tinyint", "smallint", "mediumint", "int", "bigint"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ColumnType {
    /// The catalog's name for it.
    pub base: String,
    /// The numbers in its brackets, with the defaults filled in.
    pub sizes: Vec<u32>,
    pub labels: Vec<String>,
    pub unsigned: bool,
    pub zero_fill: bool,
    pub auto_increment: bool,
    pub is_generated: bool,
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.labels.iter().map(|label| format!("'{}'", label.replace('\\', "\\\\").replace('\'', "''")));
        let arguments = Vec::from_iter(self.sizes.iter().map(u32::to_string).chain(labels));
        f.write_str(&self.base)?;
        if !arguments.is_empty() {
            write!(f, "({})", arguments.join(","))?;
        }
        let flags = [
            (self.unsigned, "unsigned"),
            (self.zero_fill, "zerofill"),
            (self.auto_increment, "auto_increment"),
            (self.is_generated, "generated"),
        ];
        flags.iter().filter(|(is_set, _)| *is_set).try_for_each(|(_, word)| write!(f, " {word}"))
    }
}

impl ColumnType {
    pub fn size(&self, at: usize) -> u32 {
        self.sizes.get(at).copied().unwrap_or(0)
    }

    pub fn has_charset(&self) -> bool {
        ["char", "varchar", "enum", "set"].contains(&&*self.base) || self.base.ends_with("text")
    }

    /// Its number in the log, or `NULL` if it is unknown.
    pub fn logged_as(&self) -> u8 {
        match &*self.base {
            "tinyint" => TINY,
            "smallint" => SHORT,
            "mediumint" => INT24,
            "int" => LONG,
            "bigint" => LONGLONG,
            "year" => YEAR,
            "float" => FLOAT,
            "double" => DOUBLE,
            "decimal" => DECIMAL,
            "date" => DATE,
            "time" => TIME2,
            "datetime" => DATETIME2,
            "timestamp" => TIMESTAMP2,
            "bit" => BIT,
            "char" | "binary" | "uuid" | "inet4" | "inet6" => STRING,
            "varchar" | "varbinary" => VARCHAR,
            "enum" => ENUM,
            "set" => SET,
            "json" => JSON,
            "vector" => VECTOR,
            name if name.ends_with("text") || name.ends_with("blob") => BLOB,
            name if name.starts_with("geom")
                || ["point", "linestring", "polygon"].iter().any(|shape| name.ends_with(shape)) =>
            {
                GEOMETRY
            }
            _ => NULL,
        }
    }

    /// The least and the most characters that it may have room for, if its values keep their length.
    fn room(&self) -> Option<(u64, u64)> {
        let bytes: u64 = match self.base.strip_suffix("text").or(self.base.strip_suffix("blob")) {
            Some("tiny") => 0xff,
            Some("") => 0xffff,
            Some("medium") => 0xff_ffff,
            Some(_) => 0xffff_ffff,
            None => return self.base.starts_with("var").then(|| (self.size(0).into(), self.size(0).into())),
        };
        Some((bytes / 4, bytes))
    }

    /// Whether each value of `old` is one of this type too, and reads the same.
    pub fn holds_all_of(&self, old: &Self) -> bool {
        let rank = |of: &Self| INTEGERS.iter().position(|name| *name == of.base);
        let keeps_sign = old.unsigned || !self.unsigned;
        if let (Some(from), Some(to)) = (rank(old), rank(self)) {
            // Becoming AUTO_INCREMENT numbers the zeros and nulls.
            return keeps_sign
                && to >= from + usize::from(old.unsigned != self.unsigned)
                && (old.auto_increment || !self.auto_increment);
        }
        match (&*old.base, &*self.base) {
            _ if old == self => true,
            ("float" | "double", "double") => keeps_sign && self.sizes.is_empty(),
            ("decimal", "decimal") => {
                keeps_sign
                    && !self.zero_fill
                    && !old.zero_fill
                    && self.size(1) == old.size(1)
                    && self.size(0) >= old.size(0)
            }
            ("enum", "enum") | ("set", "set") => self.labels.starts_with(&old.labels),
            ("time" | "datetime" | "timestamp" | "bit" | "char", same) if same == old.base => {
                self.size(0) >= old.size(0)
            }
            ("char", _) => self.room().is_some_and(|(least, _)| least >= old.size(0).into()),
            _ => old.room().zip(self.room()).is_some_and(|((_, most), (least, _))| least >= most),
        }
    }
}
