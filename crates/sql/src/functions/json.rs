//! Reads a member of JSON. Tenon has a document as its database prints it, so a member is a span of that text.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use arrow_select::nullif::nullif;
use tenon_core::catalog::TextType;
use tenon_core::{Name, Result, json, types};

use super::library::{Library, constant_text, give, wrong_type};
use super::reading::is_json;
use crate::eval::loaded;
use crate::expr::Expr;
use crate::kernel::{Fault, columns, texts};
use crate::types::{Claim, Text, Type};

const NOT_JSON: Fault = "a text is not JSON";
/// MySQL's `JSON_VALUE` gives null for a longer text.
const LONGEST_JSON_VALUE: usize = 512;

/// How the way to a member is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Path {
    /// `-> 'a'` or `-> 0` in Postgres.
    Step,
    /// `#> '{a,0}'`.
    List,
    /// MySQL's `'$.a[0]'`.
    Dollar,
}

#[derive(Clone, Default)]
struct Step {
    name: Option<String>,
    index: Option<i64>,
}

/// What differs between databases in following a path.
#[derive(Clone, Copy)]
struct Rules {
    /// Of two members with one name.
    takes_first: bool,
    /// Whether any other value is an array of itself, and whether that goes for objects.
    wraps: (bool, bool),
}

fn find<'a>(document: &'a str, steps: &[Step], rules: Rules) -> Option<&'a str> {
    let mut value = document.as_bytes().trim_ascii();
    for Step { name, index } in steps {
        value = match (value.first()?, name, *index) {
            (b'{', Some(name), _) => {
                let mut named =
                    json::members(value).map_while(Result::ok).filter(|member| member.is_named(name.as_bytes()));
                if rules.takes_first { named.next() } else { named.last() }?.value
            }
            (b'[', _, Some(index)) => {
                let at = if index < 0 { json::items(value)?.count() as i64 + index } else { index };
                json::items(value)?.nth(at.try_into().ok()?)?
            }
            (first, None, Some(0 | -1)) if rules.wraps.0 && (rules.wraps.1 || *first != b'{') => value,
            _ => return None,
        };
    }
    std::str::from_utf8(value).ok()
}

/// A string without its quotes, and anything else as it is.
fn unquote(value: &str, out: &mut String) -> Result<(), Fault> {
    let mut scratch = Vec::new();
    let text = json::text_of(value.as_bytes(), &mut scratch).and_then(|text| std::str::from_utf8(text).ok());
    text.map(|text| out.push_str(text)).ok_or("a JSON string has half a surrogate pair")
}

/// With one space after each comma and colon, as MariaDB prints what it has extracted.
fn respace(value: &str, out: &mut String) {
    let mut is_in_string = false;
    let mut is_escaped = false;
    for own in value.chars() {
        if is_in_string || !own.is_ascii_whitespace() {
            out.push(own);
        }
        if !is_in_string && matches!(own, ',' | ':') {
            out.push(' ');
        }
        is_in_string ^= own == '"' && !is_escaped;
        is_escaped = own == '\\' && !is_escaped;
    }
}

fn parse_dollar(path: &str) -> Option<Vec<Step>> {
    let mut rest = path.strip_prefix('$')?;
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let step = steps.push_mut(Step::default());
        let name;
        if let Some(inner) = rest.strip_prefix('[') {
            let index;
            (index, rest) = inner.split_once(']')?;
            step.index = Some(index.parse::<u32>().ok()?.into());
            continue;
        } else if let Some(inner) = rest.strip_prefix(".\"") {
            (name, rest) = inner.split_once('"').filter(|(name, _)| !name.contains('\\'))?;
        } else {
            let inner = rest.strip_prefix('.')?;
            (name, rest) = inner.split_at(inner.find(['.', '[']).unwrap_or(inner.len()));
            if name.is_empty() || !name.chars().all(|own| own.is_alphanumeric() || own == '_') {
                return None;
            }
        }
        step.name = Some(name.to_owned());
    }
    Some(steps)
}

fn parse_list(path: &str) -> Option<Vec<Step>> {
    let items = path.trim().strip_prefix('{')?.strip_suffix('}').filter(|items| !items.contains(['"', '\\', '{']))?;
    let step = |item: &str| Step { name: Some(item.to_owned()), index: item.parse().ok() };
    Some(items.split(',').map(str::trim).filter(|item| !item.is_empty()).map(step).collect())
}

impl Library<'_> {
    pub(super) fn json_text_type(&self) -> Type {
        Type::Text(Text { kind: TextType::Text, collation: "utf8mb4_bin".into(), claim: Claim::Default })
    }

    fn steps(&self, kind: Path, path: &Expr) -> Result<Vec<Step>> {
        if let (Path::Step, Type::Int(_), Some(index)) = (kind, &path.ty, path.as_whole()) {
            return Ok(vec![Step { name: None, index: index.try_into().ok() }]);
        }
        let text = constant_text(path, "a path")?;
        let (steps, example) = match kind {
            Path::Step => (Some(vec![Step { name: Some(text.to_owned()), index: None }]), ""),
            Path::List => (parse_list(text), "'{lines,0,sku}'"),
            Path::Dollar => (parse_dollar(text), "'$.lines[0].sku'"),
        };
        steps.ok_or_else(|| {
            path.refusal("Tenon follows only a path of names and places", format!("write one such as {example}"))
        })
    }

    /// As JSON.
    pub fn json_member(&self, document: Expr, kind: Path, path: Expr) -> Result<Expr> {
        let steps = self.steps(kind, &path)?;
        let is_mariadb = self.is_mariadb();
        let ty = match &document.ty {
            Type::Json { .. } => document.ty.clone(),
            Type::Text(own) if is_mariadb => Type::Text(Text { kind: TextType::Text, ..own.clone() }),
            Type::Text(_) if !self.is_mysql() => {
                return self.json_member(self.read(document, &Type::Json { is_binary: false })?, kind, path);
            }
            _ => {
                return Err(document.refusal(
                    format!("this has the type {}, and JSON is needed here", document.ty),
                    "read a JSON column",
                ));
            }
        };
        let wraps = self.is_mysql() || (ty == Type::Json { is_binary: true } && kind == Path::Step);
        let rules = Rules { takes_first: is_mariadb, wraps: (wraps, self.is_mysql()) };
        let kernel = texts(move |row, out| {
            let document = row.text(0).filter(|own| !is_mariadb || is_json(own))?;
            find(document, &steps, rules)
                .map(|value| if is_mariadb { respace(value, out) } else { out.push_str(value) })
        });
        Ok(Expr::function("json_member", ty, [document], kernel))
    }

    /// Postgres takes JSON's null for a null, and MySQL for the word.
    pub fn json_unquote(&self, value: Expr) -> Result<Expr> {
        let is_mysql = self.is_mysql();
        let is_mariadb = self.is_mariadb();
        let (value, ty) = match value.ty {
            _ if !is_mysql => (value, self.text_type()),
            Type::Json { .. } => (value, self.json_text_type()),
            Type::Text(_) => (self.as_text(value)?, self.json_text_type()),
            _ => return Err(wrong_type(&value, "JSON")),
        };
        let may_fail = !is_mariadb && value.ty != Type::Json { is_binary: true };
        let mut kernel = texts(move |row, out| {
            let own = row.text(0).filter(|own| is_mysql || *own != "null")?;
            let is_quoted = own.len() > 1 && own.starts_with('"') && own.ends_with('"');
            match if is_quoted && !is_json(own) { Err(NOT_JSON) } else { unquote(own, out) } {
                Err(_) if is_mariadb => Some(give(out, own)),
                outcome => Some(outcome),
            }
        });
        kernel.may_fail = may_fail;
        Ok(Expr::function("json_text", ty, [value], kernel))
    }

    /// MariaDB's takes only a scalar, and gives a boolean as a number.
    pub fn json_value(&self, document: Expr, path: Expr) -> Result<Expr> {
        let is_mariadb = self.is_mariadb();
        let member = self.json_member(document, Path::Dollar, path)?;
        let ty = match member.ty {
            Type::Text(_) => member.ty.clone(),
            _ => Type::Text(Text { kind: TextType::Text, collation: "utf8mb4_0900_bin".into(), claim: Claim::Column }),
        };
        let kernel = texts(move |row, out| {
            match row.text(0)? {
                "null" => return None,
                own if is_mariadb && own.starts_with(['{', '[']) => return None,
                own @ ("true" | "false") if is_mariadb => out.push(if own == "true" { '1' } else { '0' }),
                own => unquote(own, out).ok()?,
            }
            (is_mariadb || out.chars().count() <= LONGEST_JSON_VALUE).then_some(())
        });
        Ok(Expr::function("json_value", ty, [member], kernel))
    }

    /// A cast of `jsonb` to a number or a boolean.
    pub(super) fn json_scalar(&self, value: Expr, to: &Type) -> Result<Expr> {
        if self.is_mysql() {
            return Err(value.refusal("Tenon casts only the text of JSON", "read the member with ->>"));
        }
        let starts: &[u8] = if *to == Type::Bool { b"tf" } else { b"-0123456789" };
        let kernel = texts(move |row, out| {
            let own = row.text(0)?;
            Some(if own.bytes().next().is_some_and(|first| starts.contains(&first)) {
                give(out, own)
            } else {
                Err("a JSON value has another type")
            })
        });
        match to {
            Type::Bool => self.read(value.implicit(self.text_type(), kernel), to),
            _ => self.cast_to(value.implicit(Type::Numeric { whole: None, scale: None }, kernel), to.clone()),
        }
    }

    /// A member of a struct column.
    pub fn struct_member(&self, value: Expr, name: &Name) -> Result<Expr> {
        let Type::Opaque(_, DataType::Struct(fields)) = &value.ty else { return Err(wrong_type(&value, "a struct")) };
        let names = || fields.iter().map(|field| field.name().as_str());
        let at = names()
            .position(|own| own == name.value)
            .or_else(|| names().position(|own| own.eq_ignore_ascii_case(name)));
        let at = at.ok_or_else(|| types::no_such_column(names(), name, "the struct"))?;
        let ty = Type::of_field(&fields[at], &self.default_text());
        let evaluated_as = ty.evaluated_as();
        let kernel = columns(move |args| {
            let whole = args[0].array.as_struct();
            let member: Arc<_> = nullif(whole.column(at), &arrow_arith::boolean::is_null(whole)?)?;
            loaded(&member, &evaluated_as)
        });
        Ok(Expr::function("member", ty, [value.clone()], kernel))
    }
}
