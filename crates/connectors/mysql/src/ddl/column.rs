//! One column's definition in CREATE TABLE or ALTER TABLE.

use tenon_database::SourceColumn;

use super::tokens::{SqlMode, Token, Tokens, tokenize};
use crate::Dialect;
use crate::column_type::ColumnType;

/// The catalog's name for a type, and its other spellings. Longer ones come first.
const SYNONYMS: [(&str, &str); 13] = [
    ("tinyint", "BOOL|BOOLEAN|INT1"),
    ("smallint", "INT2"),
    ("mediumint", "INT3|MIDDLEINT"),
    ("int", "INTEGER|INT4"),
    ("bigint", "INT8|SERIAL"),
    ("float", "FLOAT4"),
    ("double", "DOUBLE PRECISION|FLOAT8|REAL"),
    ("decimal", "DEC|NUMERIC|FIXED"),
    ("varchar", "CHAR VARYING|CHARACTER VARYING|VARCHARACTER|NVARCHAR|NCHAR VARCHAR|NCHAR VARYING"),
    ("char", "CHARACTER|NCHAR"),
    ("mediumblob", "LONG VARBINARY"),
    ("mediumtext", "LONG VARCHAR|LONG CHAR VARYING|LONG"),
    ("year", "SQL_TSI_YEAR"),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Place {
    #[default]
    Unchanged,
    First,
    After(String),
}

#[derive(Clone, Debug, Default)]
pub struct ColumnDefinition {
    pub name: String,
    pub of: ColumnType,
    /// Absent if it is the table's.
    pub charset: Option<String>,
    pub not_null: bool,
    pub has_default: bool,

    pub is_primary_key: bool,
    pub place: Place,
}

/// Reads a type as the catalog or a position has it.
pub fn parse_type(declared: &str) -> Option<ColumnType> {
    let mut column = ColumnDefinition::default();
    let mode = SqlMode::default();
    column.read(Tokens(&tokenize(declared, mode)), Dialect::default(), mode).map(|()| column.of)
}

/// The character set that `CHARACTER SET` or `COLLATE` names, if one of them comes next. Empty for one that
/// depends on something else.
pub fn charset_option(tokens: &mut Tokens<'_>) -> Option<String> {
    let is_collation = tokens.eat("COLLATE");
    if !is_collation && !tokens.eat("CHARACTER SET|CHAR SET|CHARSET") {
        return None;
    }
    tokens.eat_symbol('=');
    let name = tokens.0.split_off_first()?.text()?.to_lowercase();
    match name.split('_').next()? {
        // MariaDB's newer collations fit any Unicode set.
        "uca1400" | "default" if is_collation => None,
        "default" => Some(String::new()),
        "utf8" => Some("utf8mb3".to_owned()),
        charset => Some(charset.to_owned()),
    }
}

impl ColumnDefinition {
    pub fn parse(mut tokens: Tokens<'_>, dialect: Dialect, mode: SqlMode) -> Option<Self> {
        let mut column = Self { name: tokens.name()?.to_owned(), ..Default::default() };
        (tokens.0, column.place) = match tokens.0 {
            [rest @ .., after, name] if after.is("AFTER") => (rest, Place::After(name.name()?.to_owned())),
            [rest @ .., first] if first.is("FIRST") => (rest, Place::First),
            all => (all, Place::Unchanged),
        };
        column.read(tokens, dialect, mode).map(|()| column)
    }

    fn read(&mut self, mut tokens: Tokens<'_>, dialect: Dialect, mode: SqlMode) -> Option<()> {
        if tokens.eat("NATIONAL") || tokens.starts("NCHAR") || tokens.starts("NVARCHAR") {
            self.charset = Some("utf8mb3".to_owned());
        }
        let is_serial = tokens.starts("SERIAL");
        let is_float = tokens.starts("REAL") && mode.real_is_float();
        (self.of.unsigned, self.of.auto_increment, self.not_null) = (is_serial, is_serial, is_serial);
        self.of.base = match SYNONYMS.iter().find(|(_, spellings)| tokens.eat(spellings)) {
            Some(_) if is_float => "float".to_owned(),
            Some((name, _)) => (*name).to_owned(),
            None => tokens.name()?.to_lowercase(),
        };
        for argument in tokens.brackets().into_iter().flat_map(Tokens::list) {
            match argument.0 {
                [Token::Word(size)] if !["enum", "set"].contains(&&*self.of.base) => {
                    self.of.sizes.push(size.parse().ok()?)
                }
                [Token::Literal(label) | Token::Quoted(label)] => {
                    self.of.labels.push(label.trim_end_matches(' ').to_owned())
                }
                _ => return None,
            }
        }
        self.read_attributes(tokens.split_before("REFERENCES").0);
        self.settle_type(dialect);
        Some(())
    }

    fn read_attributes(&mut self, mut tokens: Tokens<'_>) {
        // Without explicit_defaults_for_timestamp, it is NOT NULL unless it says otherwise.
        self.not_null |= self.of.base == "timestamp";
        while !tokens.0.is_empty() {
            match () {
                () if tokens.eat("UNSIGNED") => self.of.unsigned = true,
                () if tokens.eat("ZEROFILL") => (self.of.unsigned, self.of.zero_fill) = (true, true),
                () if tokens.eat("AUTO_INCREMENT|SERIAL DEFAULT VALUE") => {
                    (self.of.auto_increment, self.not_null) = (true, true)
                }
                () if tokens.eat("NOT NULL") => self.not_null = true,
                () if tokens.eat("NULL|DEFAULT NULL") => self.not_null = false,
                () if tokens.eat("UNIQUE KEY") => {}
                () if tokens.eat("DEFAULT") => self.has_default = true,
                () if tokens.eat("AS|GENERATED") => self.of.is_generated = true,
                () if tokens.eat("KEY") => self.is_primary_key = true,
                () if tokens.eat("ASCII") => self.charset = Some("latin1".to_owned()),
                () if tokens.eat("UNICODE") => self.charset = Some("ucs2".to_owned()),
                () if tokens.eat("BYTE") => self.charset = Some("binary".to_owned()),
                () => {
                    let before = tokens.0.len();
                    self.charset = self.charset.take().or(charset_option(&mut tokens));
                    if tokens.0.len() == before {
                        tokens.skip();
                    }
                }
            }
        }
    }

    /// Fills in what the server would.
    fn settle_type(&mut self, dialect: Dialect) {
        let of = &mut self.of;
        match (&*of.base, &of.sizes[..]) {
            ("float", [bits]) => {
                (of.base, of.sizes) = ((if *bits > 24 { "double" } else { "float" }).to_owned(), Vec::new())
            }
            ("decimal", [] | [0] | [0, 0]) => of.sizes = vec![10, 0],
            ("decimal", [_]) => of.sizes.push(0),
            ("bit" | "char" | "binary", []) => of.sizes.push(1),
            ("time" | "datetime" | "timestamp", [0]) | ("year", _) => of.sizes.clear(),
            // A length picks the least type that has room for it.
            ("text" | "blob", [1..=0xff]) => (of.base, of.sizes) = (format!("tiny{}", of.base), Vec::new()),
            ("text" | "blob", [_]) => of.sizes.clear(),
            ("json", _) if dialect.is_mariadb => {
                (of.base, self.charset) = ("longtext".to_owned(), Some("utf8mb4".to_owned()))
            }
            _ => {}
        }
    }

    /// `None` if it needs the table's character set, and that is not known.
    pub fn resolve(&self, table_charset: Option<&str>) -> Option<SourceColumn> {
        let mut of = self.of.clone();
        let charset = match self.charset.as_deref().or(table_charset) {
            _ if !of.has_charset() => None,
            None | Some("") => return None,
            Some("binary") => {
                of.base = of.base.replace("char", "binary").replace("text", "blob");
                None
            }
            Some(charset) => Some(charset.to_owned()),
        };
        Some(SourceColumn { name: self.name.clone(), declared_type: of.to_string(), charset, ..Default::default() })
    }
}
