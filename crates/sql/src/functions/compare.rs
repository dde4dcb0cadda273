//! Comparisons. Both sides are brought to one type, and texts to the form in which their collation compares them.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{BooleanArray, Datum};
use arrow_ord::cmp;
use arrow_schema::ArrowError;
use tenon_core::Result;
use tenon_core::catalog::{Case, TextType};
use tenon_core::collation::{Collation, Rule};
use tenon_core::text::MICROS_PER_DAY;

use super::library::Library;
use crate::expr::{Comparison, Expr, Node, Role};
use crate::kernel::{Kernel, Row, bytes, columns, flags, wholes};
use crate::number::{Number, compare_floats};
use crate::types::{Text, Type};

impl Comparison {
    fn role(self) -> Role {
        match self {
            Self::Equal => Role::Equality,
            Self::Unequal => Role::Function("comparison"),
            order => Role::Order(order),
        }
    }

    pub(super) fn of_wholes(self, sides: [Expr; 2]) -> Expr {
        Expr::call(self.role(), Type::Bool, sides, self.by_arrow())
    }

    fn by_arrow(self) -> Kernel {
        let compare: fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, ArrowError> = match self {
            Self::Equal => cmp::eq,
            Self::Unequal => cmp::neq,
            Self::Less => cmp::lt,
            Self::AtMost => cmp::lt_eq,
            Self::Greater => cmp::gt,
            Self::AtLeast => cmp::gt_eq,
        };
        columns(move |sides| Ok(Arc::new(compare(&sides[0], &sides[1])?)))
    }

    fn by(self, order: fn(Row<'_>) -> Option<Ordering>) -> Kernel {
        let holds = match self {
            Self::Equal => Ordering::is_eq,
            Self::Unequal => Ordering::is_ne,
            Self::Less => Ordering::is_lt,
            Self::AtMost => Ordering::is_le,
            Self::Greater => Ordering::is_gt,
            Self::AtLeast => Ordering::is_ge,
        };
        flags(move |row| order(row).map(holds))
    }
}

impl Library<'_> {
    /// As an operator does.
    pub fn compare(&self, comparison: Comparison, left: Expr, right: Expr) -> Result<Expr> {
        let sides = self.comparable(vec![left, right])?;
        self.comparing(comparison, sides.into_iter().map(|side| self.as_compared(side)).collect())
    }

    /// As `IN`, `BETWEEN`, `CASE` and `GREATEST` do.
    pub fn compare_exactly(&self, comparison: Comparison, left: Expr, right: Expr) -> Result<Expr> {
        self.comparing(comparison, self.comparable(vec![left, right])?)
    }

    fn comparing(&self, comparison: Comparison, mut sides: Vec<Expr>) -> Result<Expr> {
        let is_equality = matches!(comparison, Comparison::Equal | Comparison::Unequal);
        let kernel = match &sides[0].ty {
            Type::Float { .. } => comparison.by(|row| Some(compare_floats(row.float(0)?, row.float(1)?))),
            Type::Numeric { .. } => {
                comparison.by(|row| Some(Number::parse(row.text(0)?)?.compare(&Number::parse(row.text(1)?)?)))
            }
            Type::Text(_) if is_equality => {
                sides = self.collation_keys(sides)?;
                comparison.by_arrow()
            }
            Type::Text(text) if text.kind != TextType::Caseless => {
                self.check_is_binary(&sides[0], "order text")?;
                match self.equality_of(&sides[0])? {
                    Some(_) => comparison.by(|row| Some(compare_padded(row.bytes(0)?, row.bytes(1)?))),
                    None => comparison.by_arrow(),
                }
            }
            Type::Labels { .. } if is_equality => comparison.by_arrow(),
            ty if matches!(ty, Type::Network { .. }) || ty.is_mariadb_address() => {
                sides = sides.into_iter().map(|side| self.network_key(side)).collect();
                comparison.by_arrow()
            }
            ty @ (Type::Text(_) | Type::Labels { .. } | Type::Json { .. } | Type::Opaque(..)) => {
                let help = if matches!(ty, Type::Json { .. }) {
                    "read the member as text, with ->>"
                } else {
                    "cast them to text"
                };
                return Err(sides[0].refusal(format!("Tenon cannot compare values of the type {ty} in this way"), help));
            }
            _ => comparison.by_arrow(),
        };
        Ok(Expr::call(comparison.role(), Type::Bool, sides, kernel))
    }

    /// `IN` with a list.
    pub fn is_among(&self, value: Expr, items: Vec<Expr>) -> Result<Expr> {
        if let [item] = &items[..] {
            return self.compare(Comparison::Equal, value, item.clone());
        }
        let (mut constants, mut others): (Vec<_>, Vec<_>) = items.into_iter().partition(|item| item.tables == 0);
        let mut tests = Vec::new();
        if constants.len() > 1 {
            constants.insert(0, value.clone());
            let mut all = if self.is_mysql() { self.comparable(constants)? } else { self.unify(constants)? };
            if all[0].ty.text().is_some() {
                tests.push(is_in_set(self.collation_keys(all)?)?);
            } else {
                let value = all.remove(0);
                for item in all {
                    tests.push(self.compare_exactly(Comparison::Equal, value.clone(), item)?);
                }
            }
        } else {
            others.append(&mut constants);
        }
        for item in others {
            tests.push(self.compare_exactly(Comparison::Equal, value.clone(), item)?);
        }
        Ok(if tests.len() == 1 { tests.remove(0) } else { Expr::new(Node::Or, Type::Bool, tests) })
    }

    /// In the one type in which they are compared.
    pub(super) fn comparable(&self, values: Vec<Expr>) -> Result<Vec<Expr>> {
        let types = Vec::from_iter(values.iter().map(|value| value.ty.clone()));
        let values = values.into_iter().map(|value| self.beside(self.as_value(value), &types));
        let values = values.collect::<Result<Vec<_>>>()?;
        let has_kind = |kind: fn(TextType) -> bool| types.iter().filter_map(Type::text).any(|text| kind(text.kind));
        let common = match self.common_type(&values)? {
            Type::Float { .. } if types.iter().any(Type::is_exact) => Type::DOUBLE,
            // Postgres has `=` for `text`, `char` and `citext`, and none for `varchar`.
            Type::Text(text) if has_kind(|kind| kind == TextType::Text) => {
                Type::Text(Text { kind: TextType::Text, ..text })
            }
            Type::Text(text) if has_kind(|kind| matches!(kind, TextType::Padded(_))) => {
                Type::Text(Text { kind: TextType::Padded(None), ..text })
            }
            common => common,
        };
        values.into_iter().map(|value| self.convert(value, &common)).collect()
    }

    /// A constant as it is read beside values of these types.
    fn beside(&self, value: Expr, types: &[Type]) -> Result<Expr> {
        if let Type::Interval(period) = value.ty {
            let micros = (period.months * 30 + period.days) * i128::from(MICROS_PER_DAY) + period.micros;
            return Ok(value.implicit(Type::Duration, wholes(move |row| Some(row.whole(0)?.saturating_mul(micros)))));
        }
        let Some(text) = value.as_text().filter(|_| matches!(value.ty, Type::Unknown | Type::Text(_))) else {
            return Ok(value);
        };
        let number = || self.number(text.trim_ascii()).map(|number| number.at(value.span));
        Ok(match types.iter().find(|ty| !ty.is_open() && ty.text().is_none()) {
            Some(Type::Decimal { .. }) if !self.is_mysql() => number().unwrap_or(value),
            _ if !self.is_mysql() => value,
            // Beyond that, MySQL's doubles would lose digits.
            Some(Type::Int(_)) if text.len() <= 15 && text.parse::<i64>().is_ok() => number().unwrap_or(value),
            Some(ty) if ty.has_date() && text.len() <= 10 => self.read_literal(value, &Type::Date)?,
            Some(ty) if ty.has_date() => self.read_literal(value, &Type::Timestamp(6))?,
            Some(ty @ Type::Bytes) => self.read(value, ty)?,
            _ => value,
        })
    }

    /// An operator of MariaDB compares a quotient as it would show it, and one of MySQL with all its digits.
    fn as_compared(&self, number: Expr) -> Expr {
        if self.is_mariadb() && matches!(number.ty, Type::Numeric { .. }) {
            self.as_shown(number.before_retyping().clone())
        } else {
            number
        }
    }

    /// The rule by which a text of this type equals another, unless that is by its bytes.
    pub fn equality(&self, text: &Expr) -> Result<Option<Arc<Collation>>> {
        if text.ty.text().is_some_and(|text| text.kind == TextType::Caseless) {
            let letters = self.letters_of(&text.clone().retyped(self.text_type()), Case::Lower)?;
            let rule = Rule::Lowercase { letters: letters.changed.clone(), has_final_sigma: letters.has_final_sigma };
            return Ok(Some(Arc::new(Collation::new("citext", rule))));
        }
        self.equality_of(text)
    }

    pub(super) fn collation_keys(&self, texts: Vec<Expr>) -> Result<Vec<Expr>> {
        let Some(collation) = self.equality(&texts[0])? else { return Ok(texts) };
        let key = bytes(move |row, out| row.bytes(0).map(|text| collation.write_key(text, out)));
        Ok(texts.into_iter().map(|text| Expr::call(Role::CollationKey, Type::Bytes, [text], key.clone())).collect())
    }
}

/// Whether the first is among the others, which are constant.
fn is_in_set(mut values: Vec<Expr>) -> Result<Expr> {
    let mut set = HashSet::<Vec<u8>, foldhash::fast::RandomState>::default();
    let items = values.split_off(1);
    for item in items.iter().filter(|item| !item.is_null()) {
        let value = item.value()?;
        let text = value.as_string_opt::<i32>().map(|text| text.value(0).as_bytes());
        set.insert(text.unwrap_or_else(|| value.as_binary::<i32>().value(0)).to_vec());
    }
    let if_absent = (!items.iter().any(Expr::is_null)).then_some(false);
    let kernel = flags(move |row| if set.contains(row.bytes(0)?) { Some(true) } else { if_absent });
    Ok(Expr::function("in", Type::Bool, values, kernel))
}

/// The shorter goes on with spaces.
fn compare_padded(a: &[u8], b: &[u8]) -> Ordering {
    let byte = |text: &[u8], at: usize| text.get(at).copied().unwrap_or(b' ');
    let mut orders = (0..a.len().max(b.len())).map(|at| byte(a, at).cmp(&byte(b, at)));
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}
