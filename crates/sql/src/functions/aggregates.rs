//! The aggregate functions, each as one or two folds and what is made of their results.

use tenon_core::{Error, Name, Result, types};

use super::library::{Library, constant_text, wrong_type};
use crate::expr::{Expr, Node, Operator, Role};
use crate::search::Fold;
use crate::types::{MOST_DIGITS, Type};

const SHARED: &str = "count sum avg min max array_agg";
const POSTGRES: &str = "json_agg jsonb_agg string_agg bool_and bool_or every";
const MYSQL: &str = "json_arrayagg";

/// No group has ten thousand million rows.
const COUNT_DIGITS: u32 = 10;

/// Takes a fold, the value that it is of and the type of its result, and gives that result.
pub type Folder<'a> = &'a mut dyn FnMut(Fold, Expr, Type) -> Result<Expr>;

pub(super) fn has_quotient(number: &Expr) -> bool {
    matches!(number.ty, Type::Numeric { .. })
        && (number.role() == Some(Role::Arithmetic(Operator::Divide)) || number.args.iter().any(has_quotient))
}

impl Library<'_> {
    /// `name` is in lower case.
    pub fn is_aggregate(&self, name: &str) -> bool {
        [SHARED, if self.is_mysql() { MYSQL } else { POSTGRES }].iter().any(|all| all.split(' ').any(|own| own == name))
    }

    pub fn aggregate(&self, name: &Name, args: &[Expr], fold: Folder<'_>) -> Result<Expr> {
        let joined = |[open, separator, close]: [&str; 3]| Fold::Join([open, separator, close].map(str::to_owned));
        match (name.as_str(), args.first().cloned(), args.len()) {
            ("count", Some(value), 1) => {
                let ty = Type::int(64);
                let count = fold(Fold::Count, value, ty.clone())?;
                Ok(Expr::new(Node::Coalesce, ty.clone(), vec![count, Expr::whole(0, ty)]))
            }
            ("sum", Some(value), 1) => self.sum(self.as_number(value)?, fold),
            ("avg", Some(value), 1) => self.average(self.as_number(value)?, fold),
            ("min" | "max" | "bool_and" | "every" | "bool_or", Some(value), 1) => {
                let value = if name.starts_with('m') { self.as_value(value) } else { self.condition(value)? };
                let value = if value.ty.is_open() { self.as_text(value)? } else { value };
                let is_greatest = ["max", "bool_or"].contains(&name.as_str());
                fold(Fold::Extreme { is_greatest }, value.clone(), value.ty.clone())
            }
            ("array_agg", Some(value), 1) => {
                self.is_beyond_the_database.update(|is_so| is_so || self.is_mysql());
                let value = self.landed_item(value)?;
                let list = types::list(value.field("").data_type().clone());
                fold(Fold::List, value, Type::Opaque(types::name(&list), list))
            }
            ("json_agg" | "jsonb_agg" | "json_arrayagg", Some(value), 1) => {
                let is_binary = name.value == "jsonb_agg";
                let separator = match Self::members_of(&value) {
                    _ if self.is_mariadb() => ",",
                    Some(_) if name.value == "json_agg" => ", \n ",
                    _ => ", ",
                };
                let ty = self.json_type(is_binary);
                let items = vec![self.to_json(value, is_binary)?, Expr::text("null", ty.clone())];
                fold(joined(["[", separator, "]"]), Expr::new(Node::Coalesce, ty.clone(), items), ty)
            }
            ("string_agg", Some(value), 2) => {
                let text = self.as_text(value)?;
                fold(joined(["", constant_text(&args[1], "a separator")?, ""]), text.clone(), text.ty.clone())
            }
            (.., count) => Err(Error::spec(name.span, format!("`{name}` has {count} arguments here"))
                .with_help(if name.value == "string_agg" { "Tenon's takes 2" } else { "Tenon's takes 1" })),
        }
    }

    fn landed_item(&self, value: Expr) -> Result<Expr> {
        let Some(members) = Self::members_of(&value) else { return self.landed(value) };
        // The database gives a list of rows as text.
        self.is_judged_otherwise.set(true);
        let members = members.into_iter().map(|(name, member)| Ok((name, self.landed(member)?)));
        Ok(self.row(members.collect::<Result<_>>()?, true))
    }

    fn sum(&self, number: Expr, fold: Folder<'_>) -> Result<Expr> {
        if self.is_mysql() && has_quotient(&number) {
            let message = "how many digits of a quotient the database adds up depends on its plan";
            return Err(number.refusal(message, "round it, or cast it to a decimal"));
        }
        let number = if number.ty.is_loose() && !self.is_mysql() { self.widened(number)? } else { number };
        let ty = match number.ty {
            Type::Float { is_single, .. } => Type::float(is_single && !self.is_mysql()),
            Type::Int(own) if own.bits <= 32 && !self.is_mysql() => Type::int(64),
            Type::Numeric { whole, scale } => Type::Numeric { whole: whole.map(|own| own + COUNT_DIGITS), scale },
            _ => {
                let (whole, scale) = number.ty.fixed().ok_or_else(|| wrong_type(&number, "a number"))?;
                Type::exact((whole + COUNT_DIGITS).min(MOST_DIGITS - scale), scale)
            }
        };
        let digits = number.ty.fixed().map(|(whole, scale)| whole + scale);
        let may_overflow = number.ty.is_number() && !number.ty.is_exact() || digits > Some(MOST_DIGITS - COUNT_DIGITS);
        fold(Fold::Sum { may_overflow }, number, ty)
    }

    fn average(&self, number: Expr, fold: Folder<'_>) -> Result<Expr> {
        let is_wide = number.ty.fixed().is_some_and(|(whole, scale)| whole + scale + COUNT_DIGITS > MOST_DIGITS);
        let number = match number.ty {
            Type::Float { .. } => self.convert(number, &Type::DOUBLE)?,
            _ if is_wide => self.widened(number)?,
            _ => number,
        };
        let count = fold(Fold::Count, number.clone(), Type::int(64))?;
        let sum = self.sum(number.clone(), fold)?;
        // The sum of no values is null, so this never divides by zero.
        if !number.ty.is_exact() {
            let divide = crate::kernel::floats(|row| Some(row.float(0)? / row.whole(1)? as f64));
            return Ok(Expr::function("avg", Type::DOUBLE, [sum, count], divide));
        }
        let (whole, scale) = number.ty.digits();
        let scale = scale.filter(|_| self.is_mysql()).map(|own| (own + self.session.quotient_digits).min(30));
        let sides = vec![self.widened(sum)?, self.widened(count)?];
        Ok(self.wide_arithmetic(Operator::Divide, Type::Numeric { whole, scale }, sides).never_failing())
    }

    /// As the database has it once it has put a subquery's result aside.
    pub fn materialised(&self, value: Expr) -> Expr {
        if self.is_mysql() { self.narrowed(self.as_shown(value)) } else { value }
    }
}
