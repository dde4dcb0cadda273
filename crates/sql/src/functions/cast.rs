//! `CAST`, and what a value looks like as text or in a target.

use tenon_core::catalog::{Integer, TextType};
use tenon_core::text::write_value;
use tenon_core::{Error, Name, Result, Value, suggest, types};

use super::arithmetic::within;
use super::calendar::{DAY, write_date, write_offset, write_time};
use super::library::{Library, append};
use super::numbers::rounded_fixed;
use crate::expr::{Expr, Role};
use crate::kernel::{Fault, OUT_OF_RANGE, columns, flags, floats, slices, texts, unchanged, wholes};
use crate::number::{Finite, Number, Rounding};
use crate::types::{Claim, Text, Type};

const POSTGRES_TYPES: &str = "smallint integer bigint numeric real float8 boolean text varchar char date time timestamp \
    timestamptz interval uuid bytea json inet cidr";
const MYSQL_TYPES: &str = "signed unsigned decimal double char binary date datetime";
/// Postgres rounds a timestamp away from the start of 2000.
const POSTGRES_EPOCH: i128 = 10_957 * DAY;

impl Library<'_> {
    /// `spelled` is the type as it was written.
    pub fn cast(&self, value: Expr, spelled: &Name) -> Result<Expr> {
        let lower = spelled.to_lowercase();
        let (name, rest) = lower.split_once('(').unwrap_or((&lower, ")"));
        let (sizes, suffix) = rest.split_once(')').unwrap_or_default();
        let sizes = sizes.split(',').filter(|size| !size.is_empty()).map(|size| size.trim().parse::<u32>().ok());
        let sizes = sizes.collect::<Option<Vec<_>>>().unwrap_or_else(|| vec![u32::MAX; 3]);
        let decimal = |precision: u32, scale: u32| Type::exact(precision - scale, scale);
        let most_digits = if self.is_mysql() { 65 } else { 1000 };
        let to = match (&*[name, suffix].concat(), &sizes[..], self.is_mysql()) {
            ("signed" | "signed integer" | "integer" | "int", [], true) => Type::int(64),
            ("unsigned" | "unsigned integer", [], true) => Type::Int(Integer::unsigned(64)),
            ("smallint" | "int2", [], false) => Type::int(16),
            ("integer" | "int" | "int4", [], false) => Type::int(32),
            ("bigint" | "int8", [], false) => Type::int(64),
            ("decimal", [], true) => decimal(10, 0),
            ("numeric" | "decimal", [], false) => return self.to_unconstrained(value),
            ("numeric" | "decimal", &[precision], _) if (1..=most_digits).contains(&precision) => decimal(precision, 0),
            ("numeric" | "decimal", &[precision, scale], _) if (scale.max(1)..=most_digits).contains(&precision) => {
                decimal(precision, scale)
            }
            ("real" | "float4", [], false) => Type::float(true),
            ("double precision", [], _) | ("float8" | "float", [], false) | ("double", [], true) => Type::DOUBLE,
            ("boolean" | "bool", [], false) => Type::Bool,
            ("text", [], false) | ("char", [] | [_], true) => {
                return self.to_text(value, TextType::Text, sizes.first());
            }
            ("varchar" | "character varying", [] | [_], _) => {
                return self.to_text(value, TextType::Varchar, sizes.first());
            }
            ("char" | "character", [] | [_], false) => {
                let width = sizes.first().unwrap_or(&1);
                return self.to_text(value, TextType::Padded(Some(*width)), Some(width));
            }
            ("date", [], _) => Type::Date,
            ("time" | "time without time zone", [], false) => Type::Time,
            ("datetime", [] | [0..=6], true) => Type::Timestamp(*sizes.first().unwrap_or(&0)),
            ("timestamp" | "timestamp without time zone", [] | [0..=6], false) => {
                Type::Timestamp(*sizes.first().unwrap_or(&6))
            }
            ("timestamptz" | "timestamp with time zone", [] | [0..=6], false) => {
                Type::Instant(*sizes.first().unwrap_or(&6))
            }
            ("interval", [], false) => return self.interval(value, None),
            (name @ ("inet" | "cidr"), [], _) => Type::Network { is_cidr: name == "cidr" },
            ("uuid", [], false) => Type::Uuid,
            ("bytea", [], false) | ("binary", [], true) => Type::Bytes,
            ("json", [], false) => Type::Json { is_binary: false },
            ("jsonb", [], false) if value.ty == (Type::Json { is_binary: true }) => return Ok(value),
            ("jsonb", [], false) if value.ty == Type::Unknown => Type::Json { is_binary: true },
            _ => {
                let known = if self.is_mysql() { MYSQL_TYPES } else { POSTGRES_TYPES };
                let error = Error::spec(spelled.span, format!("Tenon cannot cast to {spelled}"));
                return Err(error.with_help(suggest(name, known.split(' '))));
            }
        };
        self.cast_to(value, to).map(explicit)
    }

    pub fn cast_to(&self, value: Expr, to: Type) -> Result<Expr> {
        let value = self.as_value(value);
        Ok(match (&value.ty.clone(), &to) {
            (Type::Null, _) => self.convert(value, &to)?,
            (Type::Text(Text { kind: TextType::Listed, .. }), _) if to.is_number() => return Err(no_cast(&value, &to)),
            (Type::Unknown | Type::Text(_), _) => self.read(value, &to)?,
            (Type::Network { .. }, Type::Network { .. }) => self.convert(value, &to)?,
            (Type::Json { .. }, Type::Json { .. }) => value.retyped(to),
            (Type::Json { is_binary: true }, _) if to.is_number() || to == Type::Bool => {
                self.json_scalar(value, &to)?
            }
            (Type::Bool, Type::Int(_)) => value.implicit(to, wholes(|row| row.flag(0).map(i128::from))),
            (Type::Int(_), Type::Bool) => value.implicit(to, flags(|row| Some(row.whole(0)? != 0))),
            (Type::Int(_), &Type::Int(integer)) if self.is_mysql() => {
                let wrap =
                    move |own: i128| if integer.is_unsigned { (own as u64).into() } else { i128::from(own as i64) };
                value.implicit(to, wholes(move |row| row.whole(0).map(wrap)))
            }
            (Type::Float { .. }, Type::Int(_)) => {
                let nearest = texts(|row, out| row.float(0).map(|own| append(out, own.round_ties_even())));
                let nearest = value.implicit(Type::Numeric { whole: None, scale: None }, nearest);
                match self.is_mysql() && !self.is_mariadb() && to != Type::int(64) {
                    true => self.cast_to(self.to_exact(nearest, Type::int(64))?, to)?,
                    false => self.to_exact(nearest, to)?,
                }
            }
            (Type::Float { .. }, _) if to.is_exact() => self.to_exact(self.to_unconstrained(value)?, to)?,
            (from, _) if from.is_exact() && to.is_exact() => self.to_exact(value, to)?,
            (Type::Float { is_single: false, .. }, Type::Float { is_single: true, .. }) => {
                let shorten = |own: f64| {
                    Some(f64::from(own as f32))
                        .filter(|short| (*short == 0.0, short.is_finite()) == (own == 0.0, own.is_finite()))
                };
                value.implicit(to, floats(move |row| Some(shorten(row.float(0)?).ok_or(OUT_OF_RANGE))))
            }
            (from, Type::Float { .. }) if from.is_number() => self.convert(value, &to)?,
            (Type::Timestamp(_) | Type::Instant(_), Type::Date | Type::Time) => {
                let part = if to == Type::Date { i128::div_euclid } else { i128::rem_euclid };
                self.as_local(value)?.implicit(to, wholes(move |row| Some(part(row.whole(0)?, DAY))))
            }
            (from, Type::Timestamp(digits) | Type::Instant(digits)) if from.has_date() => {
                let converted = self.convert(value, &to)?;
                if from.fraction() <= *digits { converted } else { self.shortened(converted) }
            }
            (from, _) if *from == to => value,
            _ => return Err(no_cast(&value, &to)),
        })
    }

    /// To the digits after the second that its type has.
    pub(super) fn shortened(&self, time: Expr) -> Expr {
        let unit = 10i128.pow(6 - time.ty.fraction());
        let is_mariadb = self.is_mariadb();
        let epoch = if self.is_mysql() { i128::MIN } else { POSTGRES_EPOCH };
        let kernel = wholes(move |row| {
            let micros = row.whole(0)?;
            let half = if is_mariadb { 0 } else { (unit - i128::from(micros < epoch)) / 2 };
            Some((micros + half).div_euclid(unit) * unit)
        });
        self.within_calendar(Expr::call(Role::Implicit, time.ty.clone(), [time], kernel))
    }

    fn to_unconstrained(&self, value: Expr) -> Result<Expr> {
        let any = Type::Numeric { whole: None, scale: None };
        let is_mysql = self.is_mysql();
        Ok(match value.ty {
            Type::Int(own) => value.retyped(Type::exact(own.digits, 0)),
            Type::Decimal { .. } | Type::Numeric { .. } => value,
            Type::Float { is_single, .. } => {
                let kernel = texts(move |row, out| {
                    let own = row.float(0)?;
                    // Postgres keeps the digits that are sure, and MySQL those that tell the value from its neighbours.
                    let digits = if is_mysql {
                        format!("{own:e}")
                    } else {
                        format!("{own:.*e}", if is_single { 5 } else { 14 })
                    };
                    let trimmed = digits.split_once('e').filter(|(mantissa, _)| mantissa.contains('.'));
                    let trimmed =
                        trimmed.map(|(mantissa, exponent)| format!("{}e{exponent}", mantissa.trim_end_matches('0')));
                    Number::parse(trimmed.as_ref().unwrap_or(&digits)).map(|number| append(out, number))
                });
                Expr::function("cast", any, [value], kernel)
            }
            _ => explicit(self.cast_to(value, any)?),
        })
    }

    /// Rounds, and where the result does not fit fails or, as MySQL does, takes the nearest that does.
    pub(super) fn to_exact(&self, number: Expr, to: Type) -> Result<Expr> {
        let (Some(whole), Some(scale)) = to.digits() else { return Ok(number) };
        let saturates = self.is_mysql();
        if to.fixed().is_none() {
            let limit =
                Finite::parse(&"9".repeat((whole + scale) as usize)).map(|nines| nines.unscaled).unwrap_or_default();
            let kernel = texts(move |row, out| {
                let Some(own) = Finite::parse(row.text(0)?) else { return Some(Err(OUT_OF_RANGE)) };
                let own = own.rounded(scale as i32, Rounding::HalfAway).unscaled;
                let nearest = own.clone().clamp(-&limit, limit.clone());
                let fits = nearest == own || saturates;
                append(out, Finite { unscaled: nearest, scale });
                Some(if fits { Ok(()) } else { Err(OUT_OF_RANGE) })
            });
            return Ok(self.widened(number)?.implicit(to, kernel));
        }
        let limit = 10i128.pow(whole + scale) - 1;
        let integer = if let Type::Int(integer) = to { Some(integer) } else { None };
        let wraps = !self.is_mariadb();
        let fit = move |unscaled: i128| -> Result<i128, Fault> {
            match integer {
                Some(integer) if !saturates => within(integer, unscaled),
                Some(integer) if wraps && integer.is_unsigned && unscaled < 0 => {
                    Ok((unscaled.max(i64::MIN.into()) as u64).into())
                }
                Some(integer) => Ok(unscaled.clamp(*integer.range().start(), *integer.range().end())),
                None if saturates || unscaled.unsigned_abs() <= limit as u128 => Ok(unscaled.clamp(-limit, limit)),
                None => Err(OUT_OF_RANGE),
            }
        };
        let mut kernel = match number.ty.fixed() {
            Some((_, own)) => {
                wholes(move |row| Some(fit(rounded_fixed(row.whole(0)?, own, scale as i32, Rounding::HalfAway))))
            }
            None => wholes(move |row| match Number::parse(row.text(0)?)?.rounded(scale as i32, Rounding::HalfAway) {
                Number::Finite(own) => {
                    let beyond = if own.unscaled < 0.into() { -i128::MAX } else { i128::MAX };
                    Some(fit(own.unscaled.try_into().unwrap_or(beyond)))
                }
                Number::Special(_) => Some(Err(OUT_OF_RANGE)),
            }),
        };
        let has_room = number.ty.fixed().is_some_and(|(own, _)| own + 1 < whole);
        kernel.may_fail = !(has_room || saturates);
        Ok(number.implicit(to, kernel))
    }

    fn to_text(&self, value: Expr, kind: TextType, length: Option<&u32>) -> Result<Expr> {
        let text = self.printed(value)?;
        let own = match text.ty.text() {
            Some(own) if !self.is_mysql() => own.clone(),
            _ => Text { claim: if self.is_mysql() { Claim::Column } else { Claim::Default }, ..self.default_text() },
        };
        let length = length.map_or(usize::MAX, |length| *length as usize);
        let cut = slices(move |row| {
            let text = row.text(0)?;
            let end = if text.len() > length { text.char_indices().nth(length) } else { None };
            let text = end.map_or(text, |(end, _)| &text[..end]);
            Some(if matches!(kind, TextType::Padded(_)) { text.trim_end_matches(' ') } else { text })
        });
        Ok(Expr::function("cast", Type::Text(Text { kind, ..own }), [text], cut))
    }

    /// As a cast to text gives it.
    pub(super) fn printed(&self, value: Expr) -> Result<Expr> {
        let value = self.as_value(value);
        let text = self.text_type();
        // MySQL shows all the digits of the type, and Postgres those that are not zero.
        let digits = self.is_mysql().then_some(value.ty.fraction());
        Ok(match value.ty {
            Type::Null | Type::Unknown | Type::Text(_) => self.as_text(value)?,
            Type::Json { .. } if self.is_mysql() => value.retyped(self.json_text_type()),
            Type::Labels { .. } | Type::Json { .. } => value.retyped(text),
            Type::Opaque(ref name, _)
                if !self.is_mysql() && ["macaddr", "bit", "varbit", "xml", "name"].contains(&&**name) =>
            {
                value.retyped(text)
            }
            Type::Network { .. } => self.printed_network(value),
            Type::Bool => value.implicit(text, slices(|row| Some(if row.flag(0)? { "true" } else { "false" }))),
            Type::Int(own) if !own.has_own_text => {
                value.implicit(text, texts(|row, out| row.whole(0).map(|own| append(out, own))))
            }
            Type::Decimal { .. } | Type::Numeric { .. } if self.is_mysql() => {
                self.as_shown(self.widened(value)?).retyped(text)
            }
            Type::Decimal { .. } | Type::Numeric { .. } => self.widened(value)?.retyped(text),
            Type::Uuid => {
                let spell = crate::kernel::bytes(|row, out| {
                    row.bytes(0).map(|own| write_value(Value::Bytes(own), &types::UUID, out))
                });
                let as_text = columns(|args| Ok(arrow_cast::cast(&args[0].array, &arrow_schema::DataType::Utf8)?));
                value.implicit(Type::Bytes, spell).implicit(text, as_text)
            }
            Type::Date => {
                value.implicit(text, texts(|row, out| row.whole(0).map(|days| write_date(days, out, |_| ()))))
            }
            Type::Time => {
                value.implicit(text, texts(|row, out| row.whole(0).map(|micros| write_time(micros, None, out))))
            }
            Type::Timestamp(_) | Type::Instant(_) => {
                let is_zoned = matches!(value.ty, Type::Instant(_)) && !self.is_mysql();
                let kernel = texts(move |row, out| {
                    let [local, own] = [row.whole(0)?, row.whole(1)?];
                    write_date(local.div_euclid(DAY), out, |out| {
                        out.push(' ');
                        write_time(local.rem_euclid(DAY), digits, out);
                        if is_zoned {
                            write_offset(local - own, out);
                        }
                    });
                    Some(())
                });
                Expr::call(Role::Implicit, text, [self.as_local(value.clone())?, value], kernel)
            }
            _ => {
                let help = if value.ty.is_number() { "cast it to a decimal first" } else { "select it as it is" };
                return Err(value.refusal(format!("Tenon cannot print this {} as the database would", value.ty), help));
            }
        })
    }

    /// In the type that a target has it in.
    pub fn landed(&self, value: Expr) -> Result<Expr> {
        match value.ty {
            _ if value.as_column().is_some() => Ok(value),
            Type::Null | Type::Unknown => self.as_text(value),
            Type::Duration | Type::Interval(_) => {
                Err(value.refusal("a target has no type for an interval", "select extract(epoch from ...) of it"))
            }
            _ if self.shows_its_branch(&value) => Ok(self.narrowed(self.as_shown(value))),
            _ => Ok(self.narrowed(self.as_value(value))),
        }
    }
}

/// Marks a conversion as one that the SQL asks for, which may hide what it was given.
fn explicit(converted: Expr) -> Expr {
    match converted.role() {
        Some(Role::Implicit) => Expr::function("cast", converted.ty.clone(), [converted], unchanged()),
        _ => converted,
    }
}

pub fn no_cast(value: &Expr, to: &Type) -> Error {
    value.refusal(
        format!("Tenon cannot cast this {} to {to}", value.ty),
        "cast it to text first, if that has the same meaning",
    )
}
