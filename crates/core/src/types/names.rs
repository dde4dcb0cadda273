//! Types as a spec writes them, such as `list<struct<sku: string, price: decimal(9,2)>>`.

use std::collections::HashSet;

use arrow_schema::DataType;

use super::shapes::{MAX_DEPTH, TIME, TIMESTAMP, UUID, decimal, key_and_value, list, map, structure, timestamptz};
use crate::{Error, Result, suggest};

const FORMS: [&str; 4] = ["decimal(P,S)", "list<T>", "map<K, V>", "struct<name: T>"];

fn named_types() -> [(&'static str, DataType); 12] {
    [
        ("boolean", DataType::Boolean),
        ("int", DataType::Int32),
        ("long", DataType::Int64),
        ("float", DataType::Float32),
        ("double", DataType::Float64),
        ("date", DataType::Date32),
        ("time", TIME),
        ("timestamp", TIMESTAMP),
        ("timestamptz", timestamptz()),
        ("string", DataType::Utf8),
        ("uuid", UUID),
        ("binary", DataType::Binary),
    ]
}

fn is_of_a_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

pub fn name(data_type: &DataType) -> String {
    match data_type {
        DataType::Decimal128(precision, scale) => format!("decimal({precision},{scale})"),
        DataType::List(item) => format!("list<{}>", name(item.data_type())),
        _ if let Some((key, value)) = key_and_value(data_type) => format!("map<{}, {}>", name(key), name(value)),
        DataType::Struct(members) => {
            let members = members.iter().map(|member| match member.name() {
                word if !word.is_empty() && word.chars().all(is_of_a_word) => {
                    format!("{word}: {}", name(member.data_type()))
                }
                other => format!("\"{}\": {}", other.replace('"', "\"\""), name(member.data_type())),
            });
            format!("struct<{}>", Vec::from_iter(members).join(", "))
        }
        _ => {
            let named = named_types().into_iter().find(|(_, known)| known == data_type);
            named.map_or_else(|| data_type.to_string(), |(name, _)| name.to_owned())
        }
    }
}

pub fn parse(written: &str) -> Result<DataType> {
    let mut parser = Parser { rest: written };
    let parsed = parser.data_type(0)?;
    if parser.rest.trim().is_empty() { Ok(parsed) } else { Err(parser.expected("nothing more")) }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn data_type(&mut self, depth: usize) -> Result<DataType> {
        let word = self.word();
        if !["list", "array", "map", "struct"].contains(&word) {
            return self.leaf(word);
        }
        if depth == MAX_DEPTH {
            return Err(Error::failed(format!("the type is nested more than {MAX_DEPTH} deep"))
                .with_help("declare the deeper part as a string, which holds its JSON"));
        }
        self.expect('<')?;
        let nested = match word {
            "struct" => self.members(depth + 1)?,
            "map" => {
                let key = self.data_type(depth + 1)?;
                self.expect(',')?;
                map(key, self.data_type(depth + 1)?)
            }
            _ => list(self.data_type(depth + 1)?),
        };
        self.expect('>').map(|()| nested)
    }

    fn leaf(&mut self, word: &str) -> Result<DataType> {
        if word == "decimal" {
            return self.decimal().ok_or_else(|| {
                Error::failed("a decimal needs a precision of at most 38 and a scale no larger")
                    .with_help("write it in quotes, as in \"decimal(12,2)\"")
            });
        }
        let types = named_types();
        let known = types.iter().map(|(name, _)| *name).chain(FORMS);
        let help = match word.to_lowercase().as_str() {
            _ if let Some((_, found)) = types.iter().find(|(known, _)| *known == word) => return Ok(found.clone()),
            "" => return Err(self.expected("a type")),
            "integer" | "bigint" | "int64" => suggest("long", known),
            "varchar" | "text" | "str" => suggest("string", known),
            "bool" => suggest("boolean", known),
            "datetime" => suggest("timestamp", known),
            _ => suggest(word, known),
        };
        Err(Error::failed(format!("unknown type `{word}`")).with_help(help))
    }

    fn decimal(&mut self) -> Option<DataType> {
        let (arguments, rest) = self.rest.trim_start().strip_prefix('(')?.split_once(')')?;
        let (precision, scale) = arguments.split_once(',')?;
        self.rest = rest;
        decimal(precision.trim().parse().ok()?, scale.trim().parse().ok()?)
    }

    fn members(&mut self, depth: usize) -> Result<DataType> {
        let mut members = Vec::new();
        let mut taken = HashSet::new();
        while members.is_empty() || self.eat(',') {
            let name = self.member_name()?;
            if !taken.insert(name.clone()) {
                return Err(Error::failed(format!("the struct has two members named `{name}`")).with_help("remove one"));
            }
            self.eat(':');
            members.push((name, self.data_type(depth)?));
        }
        Ok(structure(members))
    }

    /// A quote inside a quoted name is written twice.
    fn member_name(&mut self) -> Result<String> {
        let Some(quote) = ['"', '`'].into_iter().find(|quote| self.rest.trim_start().starts_with(*quote)) else {
            return Some(self.word().to_owned()).filter(|word| !word.is_empty()).ok_or_else(|| self.expected("a name"));
        };
        self.rest = self.rest.trim_start();
        let mut parts = Vec::new();
        while let Some(opened) = self.rest.strip_prefix(quote) {
            let (part, rest) = opened.split_once(quote).ok_or_else(|| self.expected("a closing quote"))?;
            parts.push(part);
            self.rest = rest;
        }
        Ok(parts.join(&quote.to_string()))
    }

    fn word(&mut self) -> &'a str {
        let start = self.rest.trim_start();
        self.rest = start.trim_start_matches(is_of_a_word);
        &start[..start.len() - self.rest.len()]
    }

    fn eat(&mut self, mark: char) -> bool {
        self.rest.trim_start().strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, mark: char) -> Result<()> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(&format!("`{mark}`"))) }
    }

    fn expected(&self, what: &str) -> Error {
        let place = match self.rest.trim() {
            "" => "its end".to_owned(),
            rest => format!("`{}`", crate::text::excerpt(rest.as_bytes())),
        };
        Error::failed(format!("the type cannot be read: expected {what} at {place}")).with_help(
            "write a nested type in quotes, as in \"list<long>\", \"map<string, long>\" or \"struct<a: long, b: string>\"",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_round_trip() {
        let others = ["decimal(12,2)", r#"map<date, list<struct<größe: decimal(9,2), "a ""b"">": int, "": uuid>>>"#];
        for spelled in named_types().map(|(name, _)| name).into_iter().chain(others) {
            assert_eq!(name(&parse(spelled).unwrap()), spelled);
        }
        assert_eq!(
            parse(" array < struct<`a b` int,c:long> > ").unwrap(),
            parse("list<struct<\"a b\": int, c: long>>").unwrap()
        );
    }

    #[test]
    fn a_type_that_is_not_whole_is_refused() {
        let nested = |depth| format!("{}int{}", "list<".repeat(depth), ">".repeat(depth));
        assert!(parse(&nested(MAX_DEPTH)).is_ok() && parse(&nested(MAX_DEPTH + 1)).is_err());
        let refused = "decimal(39,0)|decimal(2,3)|list|list<int|map<int>|struct<>|struct<a>|struct<a: int, a: int>|int>|struct<\"a";
        assert_eq!(refused.split('|').find(|written| parse(written).is_ok()), None);
    }
}
