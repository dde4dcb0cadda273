//! Makes rows and JSON of values. JSON is spelled to the letter as its database would.

use std::sync::Arc;

use arrow_array::StructArray;
use arrow_schema::{DataType, Fields};
use tenon_core::catalog::{Dialect, TextType};
use tenon_core::{Result, types};

use super::library::{Library, append, constant_text};
use crate::eval::stored;
use crate::expr::{Expr, Role};
use crate::kernel::{Faults, Kernel, Operand, texts};
use crate::types::{Text, Type};

fn write_quoted(text: &str, is_mariadb: bool, out: &mut String) {
    out.push('"');
    for own in text.chars() {
        match "\"\\\u{8}\u{c}\n\r\t".find(own) {
            Some(at) => out.extend(['\\', char::from(b"\"\\bfnrt"[at])]),
            None if own >= ' ' => out.push(own),
            None if is_mariadb => append(out, format_args!("\\u{:04X}", u32::from(own))),
            None => append(out, format_args!("\\u{:04x}", u32::from(own))),
        }
    }
    out.push('"');
}

/// Postgres's shortest form, which `jsonb` writes out in full.
fn write_float(float: f64, is_single: bool, is_binary: bool, out: &mut String) {
    let float = if is_binary { float + 0.0 } else { float };
    let [plain, scientific] = match is_single {
        true => [format!("{}", float as f32), format!("{:e}", float as f32)],
        false => [format!("{float}"), format!("{float:e}")],
    };
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !is_binary && !(-4..if is_single { 6 } else { 15 }).contains(&power) => {
            append(out, format_args!("{digits}e{power:+03}"))
        }
        Some(_) => out.push_str(&plain),
        None => append(out, format_args!("\"{}\"", plain.replace("inf", "Infinity"))),
    }
}

/// `2031-07-14 09:30:00+02` has a `T` in JSON, and the minutes of its offset.
fn write_iso_time(printed: &str, is_zoned: bool, out: &mut String) {
    let (time, era) = printed.split_at(printed.trim_end_matches(" BC").len());
    let minutes = if is_zoned && !time[time.len().saturating_sub(3)..].starts_with(':') { ":00" } else { "" };
    append(out, format_args!("\"{}{minutes}{era}\"", time.replacen(' ', "T", 1)));
}

/// `between` has the text before each argument, and then that after the last.
fn spliced(name: &'static str, ty: Type, values: Vec<Expr>, between: Vec<String>) -> Expr {
    let kernel = texts(move |row, out| {
        for (at, text) in between.iter().enumerate() {
            out.push_str(text);
            out.push_str(if at < row.arguments() { row.text(at).unwrap_or("null") } else { "" });
        }
        Some(())
    });
    Expr::function(name, ty, values, kernel)
}

impl Library<'_> {
    /// A struct. Unless it `is_named`, JSON calls its members `f1`, `f2` and so on.
    pub fn row(&self, members: Vec<(String, Expr)>, is_named: bool) -> Expr {
        let fields = Fields::from_iter(
            members
                .iter()
                .map(|(name, value)| arrow_schema::Field::new(name, value.field(name).data_type().clone(), true)),
        );
        let data_type = DataType::Struct(fields.clone());
        let apply = move |operands: &[Operand], rows: usize, _: &mut Faults| {
            let columns =
                operands.iter().zip(&fields).map(|(own, field)| stored(own.for_all(rows)?, field.data_type()));
            Ok(Arc::new(StructArray::try_new(fields.clone(), columns.collect::<Result<_>>()?, None)?) as _)
        };
        let values = Vec::from_iter(members.into_iter().map(|(_, value)| value));
        let kernel = Kernel { apply: Arc::new(apply), may_fail: false };
        Expr::call(Role::Row { is_named }, Type::Opaque(types::name(&data_type), data_type), values, kernel)
    }

    /// `None` unless it was made by `row`.
    pub(super) fn members_of(row: &Expr) -> Option<Vec<(String, Expr)>> {
        let (Some(Role::Row { .. }), Type::Opaque(_, DataType::Struct(fields))) = (row.role(), &row.ty) else {
            return None;
        };
        Some(fields.iter().map(|field| field.name().clone()).zip(row.args.iter().cloned()).collect())
    }

    pub(super) fn json_type(&self, is_binary: bool) -> Type {
        Type::Json { is_binary: if self.is_mysql() { !self.is_mariadb() } else { is_binary } }
    }

    /// A null stays null.
    pub fn to_json(&self, value: Expr, is_binary: bool) -> Result<Expr> {
        let ty = self.json_type(is_binary);
        let dialect = self.session.dialect;
        let is_mariadb = self.is_mariadb();
        if let Some(mut members) = Self::members_of(&value) {
            for (at, (name, _)) in members.iter_mut().enumerate() {
                if value.role() == Some(Role::Row { is_named: false }) {
                    *name = format!("f{}", at + 1);
                }
            }
            return self.object(members, is_binary, if is_binary { [": ", ", "] } else { [":", ","] });
        }
        let refusal = |help: &str| {
            Err(value.refusal(format!("Tenon cannot write this {} as JSON as the database would", value.ty), help))
        };
        let quoted = |width: usize| {
            texts(move |row, out| row.text(0).map(|own| write_quoted(&format!("{own:width$}"), is_mariadb, out)))
        };
        let (value, kernel) = match &value.ty {
            Type::Json { is_binary: false } if is_binary && !self.is_mysql() => return refusal("use json, not jsonb"),
            Type::Json { .. } => return Ok(value.retyped(ty)),
            Type::Bool => (value, texts(|row, out| row.flag(0).map(|own| append(out, own)))),
            &Type::Float { is_single, .. } if !self.is_mysql() => {
                (value, texts(move |row, out| row.float(0).map(|own| write_float(own, is_single, is_binary, out))))
            }
            Type::Float { .. } => return refusal("cast it to a decimal"),
            own if own.is_exact() => {
                let bare = texts(|row, out| {
                    row.text(0).map(|number| match number.contains(char::is_alphabetic) {
                        true => write_quoted(number, false, out),
                        false => out.push_str(number),
                    })
                });
                (self.printed(value)?, bare)
            }
            // MariaDB's JSON is a text of this collation, which it takes as it is.
            Type::Text(text)
                if is_mariadb
                    && (&*text.collation == "utf8mb4_bin" || value.role() == Some(Role::Function("json_member"))) =>
            {
                return refusal("write CAST(... AS CHAR) to have it as a string");
            }
            &Type::Text(Text { kind: TextType::Padded(Some(width)), .. }) => (value, quoted(width as usize)),
            Type::Network { .. } => (value, quoted(0)),
            Type::Timestamp(_) | Type::Instant(_) if dialect == Dialect::Postgres => {
                let is_zoned = matches!(value.ty, Type::Instant(_));
                (self.printed(value)?, texts(move |row, out| row.text(0).map(|own| write_iso_time(own, is_zoned, out))))
            }
            Type::Timestamp(_) | Type::Instant(_) if dialect == Dialect::MySql => {
                (self.printed(self.convert(value, &Type::Timestamp(6))?)?, quoted(0))
            }
            _ => (self.printed(value)?, quoted(0)),
        };
        Ok(Expr::function("to_json", ty, [value], kernel))
    }

    /// Of names and values in turn.
    pub fn json_object(&self, args: Vec<Expr>, is_binary: bool) -> Result<Expr> {
        let member = |pair: &[Expr]| match pair {
            [name, value] => Ok((constant_text(name, "a member's name")?.to_owned(), value.clone())),
            _ => Err(pair[0].refusal("this name has no value", "write names and values in turn")),
        };
        let colon = if is_binary || self.is_mysql() { ": " } else { " : " };
        self.object(args.chunks(2).map(member).collect::<Result<_>>()?, is_binary, [colon, ", "])
    }

    fn object(&self, mut members: Vec<(String, Expr)>, is_binary: bool, [colon, comma]: [&str; 2]) -> Result<Expr> {
        let ty = self.json_type(is_binary);
        if ty == (Type::Json { is_binary: true }) {
            // The last of a name counts.
            members.reverse();
            members.sort_by_key(|(name, _)| (name.len(), name.clone()));
            members.dedup_by_key(|(name, _)| name.clone());
        }
        let mut between = Vec::new();
        let mut values = Vec::new();
        for (name, value) in members {
            let mut before = if values.is_empty() { "{" } else { comma }.to_owned();
            write_quoted(&name, self.is_mariadb(), &mut before);
            between.push(before + colon);
            values.push(self.to_json(value, is_binary)?);
        }
        between.push("}".to_owned());
        Ok(if values.is_empty() { Expr::text("{}", ty) } else { spliced("json_object", ty, values, between) })
    }

    pub fn json_array(&self, items: Vec<Expr>, is_binary: bool) -> Result<Expr> {
        let ty = self.json_type(is_binary);
        let between =
            (0..items.len()).map(|at| if at == 0 { "[" } else { ", " }).chain(["]"]).map(str::to_owned).collect();
        let items = items.into_iter().map(|item| self.to_json(item, is_binary)).collect::<Result<Vec<_>>>()?;
        Ok(if items.is_empty() { Expr::text("[]", ty) } else { spliced("json_array", ty, items, between) })
    }
}
