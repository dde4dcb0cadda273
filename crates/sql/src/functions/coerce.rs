//! The conversions that a database makes unasked, where two types meet.

use tenon_core::Result;
use tenon_core::catalog::{Integer, TextType};
use tenon_core::text::MICROS_PER_DAY;

use super::library::{Library, append, wrong_type};
use crate::expr::{Expr, Node, Role};
use crate::kernel::{OUT_OF_RANGE, floats, slices, texts, wholes};
use crate::number::Finite;
use crate::types::{Claim, Text, Type};

impl Library<'_> {
    /// A literal.
    pub fn integer(&self, value: i128) -> Expr {
        let digits = value.unsigned_abs().checked_ilog10().unwrap_or(0) + 1;
        let kinds = [Integer::signed(32), Integer::signed(64), Integer::unsigned(64)];
        let fitting =
            kinds.into_iter().find(|kind| kind.range().contains(&value) && (self.is_mysql() || !kind.is_unsigned));
        Expr::whole(value, fitting.map_or(Type::exact(digits, 0), |kind| Type::Int(Integer { digits, ..kind })))
    }

    /// In MySQL a condition is a number.
    pub fn as_value(&self, expr: Expr) -> Expr {
        let bit = Type::Int(Integer { digits: 1, ..Integer::signed(32) });
        match expr.ty == Type::Bool && self.is_mysql() {
            true => expr.implicit(bit, wholes(|row| row.flag(0).map(i128::from))),
            false => expr,
        }
    }

    pub fn as_number(&self, expr: Expr) -> Result<Expr> {
        match self.as_value(expr) {
            expr if expr.ty == Type::Null => self.convert(expr, &Type::int(32)),
            expr if expr.ty.is_number() => Ok(expr),
            expr => Err(wrong_type(&expr, "a number")),
        }
    }

    pub fn as_integer(&self, expr: Expr) -> Result<Expr> {
        match self.as_value(expr) {
            expr if expr.ty.is_open() => self.convert(expr, &Type::int(32)),
            expr if self.is_mysql() && matches!(expr.ty.fixed(), Some((_, 0))) => Ok(expr),
            expr if matches!(expr.ty, Type::Int(_)) => Ok(expr),
            expr => Err(wrong_type(&expr, "an integer")),
        }
    }

    /// As a function of text takes it. Only MySQL prints other types for that.
    pub fn as_text(&self, expr: Expr) -> Result<Expr> {
        match &expr.ty {
            Type::Text(text) => Ok(expr.clone().retyped(Type::Text(Text { kind: TextType::Text, ..text.clone() }))),
            own if own.is_open() => self.convert(expr, &self.text_type()),
            _ if self.is_mysql() => self.printed(expr),
            _ => Err(wrong_type(&expr, "a text")),
        }
    }

    /// Values of which an expression gives one, in one type.
    pub fn unify(&self, values: Vec<Expr>) -> Result<Vec<Expr>> {
        let mut values = Vec::from_iter(values.into_iter().map(|value| self.as_value(value)));
        if self.is_mysql() && values.iter().any(|value| value.ty.text().is_some()) {
            values = values.into_iter().map(|value| self.as_text(value)).collect::<Result<_>>()?;
        }
        let common = self.common_type(&values)?;
        values.into_iter().map(|value| self.convert(value, &common)).collect()
    }

    pub(super) fn common_type(&self, values: &[Expr]) -> Result<Type> {
        let mut common = Type::Null;
        for value in values {
            common = self.common(&common, &value.ty).ok_or_else(|| {
                let help = match common.text().or(value.ty.text()) {
                    Some(_) => "convert one with CAST, or declare its type in `columns`",
                    None => "convert one with CAST",
                };
                value.refusal(format!("this has the type {}, which does not go with {common}", value.ty), help)
            })?;
        }
        Ok(if common.is_open() { self.text_type() } else { common })
    }

    fn common(&self, a: &Type, b: &Type) -> Option<Type> {
        Some(match (a, b) {
            (Type::Interval(_), _) | (_, Type::Interval(_)) => return None,
            (Type::Null, other) | (other, Type::Null) | (Type::Unknown, other) | (other, Type::Unknown) => {
                match other {
                    // A literal need not fit the digits of what it meets.
                    Type::Decimal { .. } | Type::Numeric { .. } if [a, b].contains(&&Type::Unknown) => {
                        Type::Numeric { whole: None, scale: None }
                    }
                    Type::Int(own) if [a, b].contains(&&Type::Unknown) => Type::int(own.bits),
                    Type::Text(text) if [a, b].contains(&&Type::Unknown) => Type::Text(self.common_text(text, text)),
                    _ => other.clone(),
                }
            }
            (Type::Int(a), Type::Int(b)) if let Some(both) = common_integer(*a, *b) => Type::Int(both),
            (own @ Type::Float { is_rounded: true, .. }, other)
            | (other, own @ Type::Float { is_rounded: true, .. })
                if other.has_fixed_places() =>
            {
                own.clone()
            }
            (Type::Float { is_single: a, .. }, Type::Float { is_single: b, .. }) => Type::float(*a && *b),
            (float @ Type::Float { .. }, other) | (other, float @ Type::Float { .. }) if other.is_exact() => {
                if self.is_mysql() { Type::DOUBLE } else { float.clone() }
            }
            _ if a.is_exact() && b.is_exact() => {
                let most = |a: Option<u32>, b: Option<u32>| Some(a?.max(b?));
                match (most(a.digits().0, b.digits().0), most(a.digits().1, b.digits().1)) {
                    (Some(whole), Some(scale)) if a.fixed().and(b.fixed()).is_some() => Type::exact(whole, scale),
                    (whole, scale) => Type::Numeric { whole, scale },
                }
            }
            (Type::Text(a), Type::Text(b)) => Type::Text(self.common_text(a, b)),
            (Type::Network { is_cidr: a }, Type::Network { is_cidr: b }) => Type::Network { is_cidr: *a && *b },
            (Type::Date, Type::Date) => Type::Date,
            _ if a.has_date() && b.has_date() => {
                let instants = [a, b].into_iter().filter(|ty| matches!(ty, Type::Instant(_))).count();
                let is_instant = instants > usize::from(self.is_mysql());
                (if is_instant { Type::Instant } else { Type::Timestamp })(a.fraction().max(b.fraction()))
            }
            _ => return Some(a.clone()).filter(|_| a == b),
        })
    }

    pub(super) fn common_text(&self, a: &Text, b: &Text) -> Text {
        let kind = match a.kind {
            TextType::Padded(_) => TextType::Padded(None),
            TextType::Caseless if b.kind != a.kind => TextType::Text,
            TextType::Listed => TextType::Text,
            own => own,
        };
        let stronger = if b.claim > a.claim { b } else { a };
        let collation = match a.claim != b.claim || a.collation == b.collation {
            true => Some(&stronger.collation),
            false => {
                [(a, b), (b, a)].into_iter().find(|(a, b)| self.prevails(a, b)).map(|(winner, _)| &winner.collation)
            }
        };
        Text { kind, collation: collation.cloned().unwrap_or_default(), claim: stronger.claim }
    }

    /// MySQL's rule for two collations with equal claims: the wider character set, or within one the binary collation.
    fn prevails(&self, own: &Text, other: &Text) -> bool {
        let [charset, theirs] = [own, other].map(|text| text.collation.split('_').next().unwrap_or_default());
        let width = |charset: &str| match charset {
            "utf8mb4" => 3,
            "utf8mb3" | "utf8" => 2,
            "ascii" => 0,
            _ => 1,
        };
        let is_binary = own.collation.ends_with("_bin") && !other.collation.ends_with("_bin");
        let is_known = self.is_mysql() && own.claim != Claim::Explicit && !charset.is_empty() && !theirs.is_empty();
        is_known && if charset == theirs { is_binary } else { width(charset) > width(theirs) }
    }

    /// To a type that holds all its values.
    pub fn convert(&self, expr: Expr, to: &Type) -> Result<Expr> {
        let to = to.clone();
        Ok(match (&expr.ty.clone(), &to) {
            (Type::Null, _) => Expr::null(to).at(expr.span),
            (Type::Text(Text { kind: TextType::Padded(_), .. }), Type::Text(_)) => expr.retyped(to),
            (Type::Unknown | Type::Text(_), Type::Text(Text { kind: TextType::Padded(None), .. })) => {
                expr.implicit(to, slices(|row| Some(row.text(0)?.trim_end_matches(' '))))
            }
            (Type::Unknown | Type::Text(_), Type::Text(_)) => expr.retyped(to),
            (Type::Unknown, _) => self.read(expr, &to)?,
            (from, Type::Numeric { .. }) if from.is_exact() => self.widened(expr)?.retyped(to),
            (from, _) if let Some(((_, from), (_, scale))) = from.fixed().zip(to.fixed()) => {
                let to = to.loosened(expr.ty.is_loose() || from != scale);
                let factor = 10i128.pow(scale - from);
                let rescale = wholes(move |row| Some(row.whole(0)?.wrapping_mul(factor)));
                if from == scale { expr.retyped(to) } else { Expr::call(Role::Rescale, to, [expr], rescale) }
            }
            (from, &Type::Float { is_single, .. }) if from.is_exact() => self.floated(expr, is_single)?.retyped(to),
            (Type::Float { .. }, Type::Float { .. }) => expr.retyped(to),
            (Type::Date, Type::Timestamp(_)) => {
                expr.implicit(to, wholes(|row| Some(row.whole(0)? * i128::from(MICROS_PER_DAY))))
            }
            (Type::Date | Type::Timestamp(_), Type::Instant(_)) => {
                let zone = self.session_zone(&expr)?;
                self.convert(expr, &Type::Timestamp(to.fraction()))?
                    .implicit(to, wholes(move |row| Some(zone.instant(row.whole(0)?))))
            }
            (Type::Instant(_), Type::Timestamp(_)) => {
                let zone = self.session_zone(&expr)?;
                expr.implicit(to, wholes(move |row| Some(zone.local(row.whole(0)?))))
            }
            (Type::Timestamp(_), Type::Timestamp(_)) | (Type::Instant(_), Type::Instant(_)) => expr.retyped(to),
            (from, _) if *from == to => expr,
            (Type::Network { .. }, &Type::Network { is_cidr }) => self.to_network(expr, is_cidr),
            _ => return Err(wrong_type(&expr, &format!("a {to}"))),
        })
    }

    /// An exact number as one whose values each have the scale that the database gives them.
    pub(super) fn widened(&self, expr: Expr) -> Result<Expr> {
        let Some((whole, scale)) = expr.ty.fixed() else { return Ok(expr) };
        let ty = Type::Numeric { whole: Some(whole), scale: Some(scale) };
        let widen = |arg: &Expr| if arg.ty == Type::Bool { Ok(arg.clone()) } else { self.widened(arg.clone()) };
        let args = || expr.args.iter().map(widen).collect::<Result<Vec<_>>>();
        Ok(match &expr.node {
            Node::Case | Node::Coalesce if expr.ty.is_loose() => Expr::new(expr.node.clone(), ty, args()?),
            // A whole second has no digits after the point, and so gives a shorter quotient.
            Node::Call(Role::Function("unix_timestamp"), _) => {
                let unit = 10i128.pow(scale);
                let shortest =
                    move |own: i128| if own % unit == 0 { Finite::new(own / unit, 0) } else { Finite::new(own, scale) };
                expr.implicit(ty, texts(move |row, out| row.whole(0).map(|own| append(out, shortest(own)))))
            }
            Node::Constant(_) if !expr.args.is_empty() => args()?.remove(0),
            Node::Call(Role::Rescale, _) if expr.ty.is_loose() => args()?.remove(0).retyped(ty),
            Node::Call(Role::Arithmetic(operator), _) if expr.ty.is_loose() => {
                self.wide_arithmetic(*operator, ty, args()?)
            }
            _ => expr.implicit(ty, texts(move |row, out| row.whole(0).map(|own| append(out, Finite::new(own, scale))))),
        })
    }

    fn floated(&self, exact: Expr, is_single: bool) -> Result<Expr> {
        let ty = Type::float(is_single);
        // Both sides of this division are exact, so it rounds once.
        if let (Some((whole, scale)), false) = (exact.ty.fixed(), is_single)
            && (whole + scale <= 15 || scale == 0)
        {
            let unit = 10f64.powi(scale as i32);
            return Ok(exact.implicit(ty, floats(move |row| Some(row.whole(0)? as f64 / unit))));
        }
        let parse = floats(move |row| Some(parse_float(row.text(0)?, is_single).ok_or(OUT_OF_RANGE)));
        Ok(self.widened(exact)?.implicit(ty, parse))
    }
}

/// `None` if it is no number, or too large or small a one.
pub fn parse_float(text: &str, is_single: bool) -> Option<f64> {
    let value = if is_single { text.parse::<f32>().ok()?.into() } else { text.parse::<f64>().ok()? };
    let has_digits = text.split(['e', 'E']).next()?.contains(|digit| ('1'..='9').contains(&digit));
    (!(has_digits && (value == 0.0 || value.is_infinite()))).then_some(value)
}

fn common_integer(a: Integer, b: Integer) -> Option<Integer> {
    let digits = a.digits.max(b.digits);
    match a.is_unsigned == b.is_unsigned {
        true => Some(Integer { bits: a.bits.max(b.bits), digits, has_own_text: a.has_own_text || b.has_own_text, ..a }),
        false => [a, b]
            .iter()
            .all(|own| !own.is_unsigned || own.digits < 19)
            .then_some(Integer { digits, ..Integer::signed(64) }),
    }
}
