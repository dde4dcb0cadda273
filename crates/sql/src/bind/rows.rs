//! Whole rows, which aggregates and the functions of JSON take.

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr};
use tenon_core::{Name, Result};

use super::binder::Binder;
use super::scope::Scope;
use crate::expr::Expr;

impl<'a> Binder<'a> {
    /// Takes a table's name, `(a, b)` and `ROW(a, b)` too.
    pub(super) fn row_or_value(&mut self, syntax: &'a ast::Expr, scope: &Scope<'_>) -> Result<Expr> {
        let members = match syntax {
            ast::Expr::Identifier(name) => {
                let name = self.statement.name(name);
                let is_table = scope.column(&name).is_err() && scope.table(&name).is_ok();
                return if is_table { self.whole_row(&name, scope) } else { self.expression(syntax, scope) };
            }
            ast::Expr::Tuple(members) => Some(Vec::from_iter(members)),
            ast::Expr::Function(ast::Function { name, args: ast::FunctionArguments::List(list), .. })
                if name.to_string().eq_ignore_ascii_case("row") =>
            {
                let plain = |arg: &'a FunctionArg| match arg {
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(member)) => Some(member),
                    _ => None,
                };
                list.args.iter().map(plain).collect()
            }
            _ => None,
        };
        let Some(members) = members.filter(|members| !members.is_empty()) else {
            return self.expression(syntax, scope);
        };
        let mut named = Vec::<(String, Expr)>::new();
        for member in members {
            let own = self.own_name(member, scope).filter(|own| named.iter().all(|(other, _)| *other != own.value));
            let name = own.map_or_else(|| format!("f{}", named.len() + 1), |own| own.value);
            named.push((name, self.expression(member, scope)?));
        }
        Ok(self.library.row(named, false))
    }

    pub(super) fn whole_row(&mut self, table: &Name, scope: &Scope<'_>) -> Result<Expr> {
        let items = self.all_of(scope.table(table)?, table.span);
        Ok(self.library.row(items.into_iter().map(|item| (item.name.value, item.value)).collect(), true).at(table.span))
    }
}
