//! From the parser's expressions to the library's.

use std::sync::Arc;

use arrow_array::BinaryArray;
use sqlparser::ast::{self, BinaryOperator, Expr as Syntax, Spanned, TrimWhereField, UnaryOperator};
use tenon_core::{Error, Name, Result, Span};

use super::binder::Binder;
use super::scope::{Item, Scope, only};
use crate::expr::{Comparison, Expr, Node};
use crate::functions::{Ends, all_of, is_present, is_true, negated};
use crate::statement::MOST_DEPTH;
use crate::types::Type;

/// Counted with each part as often as it is used.
const MOST_NODES: usize = 100_000;

fn negated_if(is_negated: bool, condition: Expr) -> Expr {
    if is_negated { negated(condition) } else { condition }
}

impl<'a> Binder<'a> {
    pub(super) fn expression(&mut self, syntax: &'a Syntax, scope: &Scope<'_>) -> Result<Expr> {
        if self.depth >= MOST_DEPTH {
            return Err(self.refusal(
                syntax,
                &format!("this expression is more than {MOST_DEPTH} deep"),
                "simplify it",
            ));
        }
        self.check_precedence(syntax)?;
        self.depth += 1;
        let bound = self.any(syntax, scope);
        self.depth -= 1;
        let bound = Self::checked(bound?)?;
        if bound.tables > 1 && matches!(bound.node, Node::Call(..) | Node::Case | Node::Coalesce) {
            self.written.push((bound.tables, syntax.to_string()));
        }
        Ok(bound)
    }

    pub(super) fn checked(expr: Expr) -> Result<Expr> {
        if expr.size > MOST_NODES || expr.depth > 4 * MOST_DEPTH {
            return Err(expr.refusal("this expression is too large, with its parts written out", "simplify it"));
        }
        Self::check_constants(&expr).map(|()| expr)
    }

    /// A constant that could not be folded would fail on every row.
    fn check_constants(expr: &Expr) -> Result<()> {
        match expr.tables {
            _ if !expr.may_fail => Ok(()),
            0 => expr.value().map(drop).map_err(|error| error.with_help("correct the constant")),
            _ => expr.args.iter().try_for_each(Self::check_constants),
        }
    }

    fn refusal(&self, at: &impl Spanned, message: &str, help: &str) -> Error {
        self.statement.script.refusal(at, message, help)
    }

    fn place(&self, at: &impl Spanned) -> Span {
        self.statement.script.place(at.span())
    }

    fn each(&mut self, all: impl IntoIterator<Item = &'a Syntax>, scope: &Scope<'_>) -> Result<Vec<Expr>> {
        all.into_iter().map(|syntax| self.expression(syntax, scope)).collect()
    }

    fn two(&mut self, first: &'a Syntax, second: &'a Syntax, scope: &Scope<'_>) -> Result<(Expr, Expr)> {
        Ok((self.expression(first, scope)?, self.expression(second, scope)?))
    }

    fn any(&mut self, syntax: &'a Syntax, scope: &Scope<'_>) -> Result<Expr> {
        Ok(match syntax {
            Syntax::Nested(inner) => self.expression(inner, scope)?,
            Syntax::Identifier(name) => self.column(&[name], scope)?,
            Syntax::CompoundIdentifier(parts) => self.column(&Vec::from_iter(parts), scope)?,
            Syntax::Value(value) => self.literal(value)?,
            Syntax::BinaryOp { op: BinaryOperator::And | BinaryOperator::Or, .. } => {
                self.connected(syntax, scope, Self::condition)?
            }
            Syntax::BinaryOp { left, op, right } => self.binary(left, op, right, scope)?,
            Syntax::UnaryOp { op: UnaryOperator::Not, expr } => negated(self.condition(expr, scope)?),
            Syntax::IsNull(value) => negated(is_present(self.expression(value, scope)?)),
            Syntax::IsNotNull(value) => is_present(self.expression(value, scope)?),
            Syntax::IsUnknown(value) => negated(is_present(self.condition(value, scope)?)),
            Syntax::IsNotUnknown(value) => is_present(self.condition(value, scope)?),
            Syntax::IsTrue(value) => is_true(self.condition(value, scope)?),
            Syntax::IsNotTrue(value) => negated(is_true(self.condition(value, scope)?)),
            Syntax::IsFalse(value) => is_true(negated(self.condition(value, scope)?)),
            Syntax::IsNotFalse(value) => negated(is_true(negated(self.condition(value, scope)?))),
            Syntax::Exists { subquery, negated } => negated_if(*negated, self.exists(subquery, scope)?),
            Syntax::In { expr, target: ast::InTarget::Subquery(query), negated, .. } => {
                negated_if(*negated, self.is_in(expr, query, scope, true)?)
            }
            Syntax::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref(), scope)?
            }
            Syntax::Subquery(query) => self.scalar(query, scope)?,
            Syntax::Function(function) => self.function(function, scope)?,
            _ => self.predicate(syntax, scope)?,
        })
    }

    fn predicate(&mut self, syntax: &'a Syntax, scope: &Scope<'_>) -> Result<Expr> {
        let (is_negated, condition) = match syntax {
            Syntax::IsDistinctFrom(left, right) | Syntax::IsNotDistinctFrom(left, right) => {
                let (left, right) = self.two(left, right, scope)?;
                (matches!(syntax, Syntax::IsDistinctFrom(..)), self.library.is_same(left, right)?)
            }
            Syntax::In { expr, target: ast::InTarget::List(items), negated, .. } if !items.is_empty() => {
                let value = self.expression(expr, scope)?;
                let items = self.each(items, scope)?;
                (*negated, self.library.is_among(value, items)?)
            }
            Syntax::Between { expr, negated, low, high } => {
                let value = self.expression(expr, scope)?;
                let (low, high) = self.two(low, high, scope)?;
                let is_above = self.library.compare_exactly(Comparison::AtLeast, value.clone(), low)?;
                (*negated, all_of(vec![is_above, self.library.compare_exactly(Comparison::AtMost, value, high)?]))
            }
            Syntax::Like { negated, any: false, expr, pattern, escape_char }
            | Syntax::ILike { negated, any: false, expr, pattern, escape_char } => {
                let (text, pattern) = self.two(expr, pattern, scope)?;
                let escape = self.each(escape_char.as_deref(), scope)?.pop();
                (*negated, self.library.like(text, pattern, escape, matches!(syntax, Syntax::ILike { .. }))?)
            }
            _ => return self.of_one_operand(syntax, scope),
        };
        Ok(negated_if(is_negated, condition))
    }

    fn of_one_operand(&mut self, syntax: &'a Syntax, scope: &Scope<'_>) -> Result<Expr> {
        let operand = match syntax {
            Syntax::UnaryOp { expr, .. }
            | Syntax::Cast { expr, .. }
            | Syntax::Convert { expr, .. }
            | Syntax::Collate { expr, .. }
            | Syntax::Extract { expr, .. }
            | Syntax::Ceil { expr, .. }
            | Syntax::Floor { expr, .. }
            | Syntax::Interval(ast::Interval { value: expr, .. })
            | Syntax::CompoundFieldAccess { root: expr, .. } => self.expression(expr, scope)?,
            Syntax::TypedString(typed) => self.literal(&typed.value)?,
            _ => return self.keyword_function(syntax, scope),
        };
        let sql = &self.library;
        let span = operand.span;
        let word = |word: &dyn ToString| Name { value: word.to_string(), span };
        let plain = ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime);
        match syntax {
            Syntax::UnaryOp { op: UnaryOperator::Minus, .. } => sql.minus(operand),
            Syntax::UnaryOp { op: UnaryOperator::Plus, .. } => sql.as_number(operand),
            Syntax::TypedString(typed) if sql.is_mysql() && typed.data_type != ast::DataType::Binary(None) => {
                sql.as_dated(operand)
            }
            Syntax::Cast {
                kind: ast::CastKind::Cast | ast::CastKind::DoubleColon, data_type, format: None, ..
            }
            | Syntax::Convert { data_type: Some(data_type), charset: None, .. }
            | Syntax::TypedString(ast::TypedString { data_type, .. }) => sql.cast(operand, &word(data_type)),
            Syntax::Convert { data_type: None, charset: Some(charset), .. }
                if word(charset).eq_ignore_ascii_case("utf8mb4") =>
            {
                sql.in_unicode(operand)
            }
            Syntax::Collate { collation, .. } => sql.collate(operand, &self.statement.table_name(collation)),
            Syntax::Extract { field, .. } => sql.extract(word(field).trim_matches('\''), operand),
            Syntax::Ceil { field, .. } if *field == plain => sql.call(&word(&"ceil"), vec![operand]),
            Syntax::Floor { field, .. } if *field == plain => sql.call(&word(&"floor"), vec![operand]),
            Syntax::Interval(ast::Interval { leading_field, last_field: None, leading_precision: None, .. }) => {
                sql.interval(operand, leading_field.as_ref().map(ToString::to_string).as_deref())
            }
            Syntax::CompoundFieldAccess { access_chain, .. } => {
                access_chain.iter().try_fold(operand, |value, access| match access {
                    ast::AccessExpr::Dot(Syntax::Identifier(name)) => {
                        sql.struct_member(value, &self.statement.name(name))
                    }
                    _ => Err(self.unknown(syntax)),
                })
            }
            _ => Err(self.unknown(syntax)),
        }
    }

    /// Those that have words between their arguments.
    fn keyword_function(&mut self, syntax: &'a Syntax, scope: &Scope<'_>) -> Result<Expr> {
        match syntax {
            Syntax::AtTimeZone { timestamp, time_zone } if !self.library.is_mysql() => {
                let (time, zone) = self.two(timestamp, time_zone, scope)?;
                self.library.at_time_zone(time, zone)
            }
            Syntax::Position { expr, r#in } => {
                let (part, text) = self.two(expr, r#in, scope)?;
                self.library.position(text, part)
            }
            Syntax::Substring { expr, substring_from, substring_for, .. } => {
                let mut args = self.each(
                    [&**expr].into_iter().chain(substring_from.as_deref()).chain(substring_for.as_deref()),
                    scope,
                )?;
                if substring_from.is_none() {
                    args.insert(1, self.library.integer(1));
                }
                self.library.substring(args)
            }
            Syntax::Trim { trim_where, trim_what, expr, trim_characters } => {
                let removed = trim_what.as_deref().or(trim_characters.iter().flatten().next());
                let args = self.each([&**expr].into_iter().chain(removed), scope)?;
                let ends = match trim_where {
                    Some(TrimWhereField::Leading) => Ends::Start,
                    Some(TrimWhereField::Trailing) => Ends::End,
                    _ => Ends::Both,
                };
                self.library.trim(ends, args)
            }
            _ => Err(self.unknown(syntax)),
        }
    }

    fn unknown(&self, syntax: &Syntax) -> Error {
        self.refusal(syntax, "Tenon does not take this kind of expression", "docs/query.md lists those that it does")
    }

    pub(super) fn item<'s>(
        &self,
        table: Option<&ast::Ident>,
        name: &ast::Ident,
        scope: &'s Scope<'_>,
    ) -> Result<&'s Item> {
        let name = self.statement.name(name);
        let Some(table) = table.map(|table| self.statement.name(table)) else { return scope.column(&name) };
        let items = scope.table(&table)?;
        Ok(&items[only(items, &name, &format!("`{table}` has"))?])
    }

    /// A schema before the table is passed over.
    fn column(&self, parts: &[&ast::Ident], scope: &Scope<'_>) -> Result<Expr> {
        let name = parts[parts.len() - 1];
        let value = self.item(parts.iter().nth_back(1).copied(), name, scope)?.value.clone();
        let span = self.statement.script.place(parts[0].span.union(&name.span));
        Ok(if value.args.is_empty() { value.at(span) } else { value })
    }

    fn literal(&self, literal: &ast::ValueWithSpan) -> Result<Expr> {
        let sql = &self.library;
        let text = |text: &str| Some(Expr::text(text, if sql.is_mysql() { sql.text_type() } else { Type::Unknown }));
        let value = match &literal.value {
            ast::Value::Null => Some(Expr::null(Type::Null)),
            ast::Value::Boolean(flag) => Some(Expr::flag(*flag)),
            ast::Value::Number(digits, false) => sql.number(digits),
            ast::Value::SingleQuotedString(own)
            | ast::Value::EscapedStringLiteral(own)
            | ast::Value::UnicodeStringLiteral(own) => text(own),
            ast::Value::DollarQuotedString(own) => text(&own.value),
            ast::Value::HexStringLiteral(digits) if sql.is_mysql() && digits.len() % 2 == 0 => {
                let bytes = (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok());
                let bytes = bytes.collect::<Option<Vec<_>>>();
                bytes.map(|bytes| Expr::constant(Arc::new(BinaryArray::from(vec![&bytes[..]])), Type::Bytes))
            }
            _ => None,
        };
        let help = "put a text in single quotes, and in MySQL a name in backticks";
        Ok(value.ok_or_else(|| self.refusal(literal, "Tenon cannot read this value", help))?.at(self.place(literal)))
    }

    fn case(
        &mut self,
        operand: Option<&'a Syntax>,
        branches: &'a [ast::CaseWhen],
        otherwise: Option<&'a Syntax>,
        scope: &Scope<'_>,
    ) -> Result<Expr> {
        let operand = self.each(operand, scope)?.pop();
        let mut conditions = Vec::new();
        for ast::CaseWhen { condition, .. } in branches {
            conditions.push(match &operand {
                Some(operand) => {
                    let value = self.expression(condition, scope)?;
                    self.library.compare_exactly(Comparison::Equal, operand.clone(), value)?
                }
                None => self.condition(condition, scope)?,
            });
        }
        let mut values = self.each(branches.iter().map(|branch| &branch.result).chain(otherwise), scope)?;
        values.resize(branches.len() + 1, Expr::null(Type::Null));
        self.library.case(conditions, values)
    }

    fn function(&mut self, function: &'a ast::Function, scope: &Scope<'_>) -> Result<Expr> {
        let mut name = self.statement.table_name(&function.name);
        name.value = name.to_lowercase().trim_start_matches("pg_catalog.").to_owned();
        if function.over.is_some() {
            return Err(Error::spec(name.span, "Tenon does not take window functions").with_help(
                "for one row of each key, join SELECT DISTINCT ON (key) ... ORDER BY key, time DESC, or a subquery of the key's rows with ORDER BY ... LIMIT 1",
            ));
        }
        if self.library.is_aggregate(&name) {
            return self.aggregate(&name, function, scope);
        }
        self.library.check_has(&name)?;
        let odd_form = || {
            Error::spec(name.span, format!("Tenon does not take this form of `{name}`"))
                .with_help("give plain arguments")
        };
        let ast::FunctionArguments::List(ast::FunctionArgumentList { duplicate_treatment: None, args, clauses }) =
            &function.args
        else {
            return Err(odd_form());
        };
        let mut bound = Vec::new();
        for arg in args {
            let ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(arg)) = arg else { return Err(odd_form()) };
            bound.push(match arg {
                Syntax::Identifier(unit) if bound.is_empty() && name.value == "timestampdiff" => {
                    Expr::text(&unit.value, Type::Unknown)
                }
                _ if name.contains("to_json") || name.contains("_build_") => self.row_or_value(arg, scope)?,
                _ => self.expression(arg, scope)?,
            });
        }
        if !clauses.is_empty() || function.filter.is_some() {
            return Err(odd_form());
        }
        let called = self.library.call(&name, bound)?;
        let span = Span { start: name.span.start, end: called.span.end.max(name.span.end) };
        Ok(called.at(span))
    }
}
