//! `FROM`, `WHERE` and the selected columns.

use sqlparser::ast::{self, JoinConstraint, JoinOperator, SelectItem, Spanned, TableFactor};
use tenon_core::{Error, Name, Result, Span};

use super::binder::{Binder, BoundTable, Position};
use super::reduce::Subquery;
use super::reduction::Calls;
use super::scope::{Item, Scope, Use, only};
use crate::expr::{Expr, Node};
use crate::functions::{case, is_present};
use crate::statement::{MOST_DEPTH, ONE_ROW_EACH};
use crate::types::Type;

/// Each has a bit in `Expr::tables`.
const MOST_TABLES: usize = 64;

type Outputs = Vec<(Name, Expr)>;

impl<'a> Binder<'a> {
    /// Returns the selected columns, and the conditions that a row has to meet.
    pub fn whole(&mut self) -> Result<(Outputs, Vec<Expr>)> {
        let mut filters = Vec::new();
        let items = self.query(&self.statement.query, None, Position::Inner, Use::Columns, &mut filters)?;
        let repeated =
            items.iter().enumerate().filter(|(at, item)| items[..*at].iter().any(|other| other.name == item.name));
        Error::all(repeated.map(|(_, Item { name, .. })| {
            Error::spec(name.span, format!("the target would have two columns named `{name}`"))
                .with_help("list the columns, and rename one with AS")
        }))?;
        let outputs = items.into_iter().map(|item| Ok((item.name, self.library.landed(item.value)?)));
        Ok((outputs.collect::<Result<_>>()?, filters))
    }

    /// Its first table takes `position`, and its conditions join the others.
    pub(super) fn query(
        &mut self,
        query: &'a ast::Query,
        outer: Option<&Scope<'_>>,
        position: Position,
        purpose: Use,
        all_conditions: &mut Vec<Expr>,
    ) -> Result<Vec<Item>> {
        let select = self.statement.select_of(query, !self.tables.is_empty())?;
        if self.depth >= MOST_DEPTH {
            let message = format!("the query is nested more than {MOST_DEPTH} deep");
            return Err(self.statement.script.refusal(&select.select_token.0, message, "simplify it"));
        }
        self.depth += 1;
        let second =
            select.from[0].joins.first().map(|join| &join.relation).or(select.from.get(1).map(|from| &from.relation));
        if let Some(second) = second.filter(|_| position != Position::Inner) {
            return Err(self.statement.script.refusal(
                second,
                "this subquery may read only one table",
                "join this one outside it",
            ));
        }
        let visible = self.named.len();
        self.named.extend(query.with.iter().flat_map(|with| &with.cte_tables));
        let mut scope = Scope { outer, ..Default::default() };
        let outer_calls = self.calls.take();
        let table = self.tables.len();
        let conditions = &mut Vec::new();
        for from in &select.from {
            let first = scope.columns.len();
            let items = self.factor(&from.relation, position, &mut scope, conditions)?;
            scope.columns.extend(items);
            for join in &from.joins {
                self.join(join, first, &mut scope, conditions)?;
            }
        }
        let tables = table..table + self.tables[table..].iter().filter(|own| !own.is_subquery).count();
        if let Some(condition) = &select.selection {
            conditions.push(self.truth(condition, &scope)?);
        }
        self.calls = (table > 0).then(|| Calls { table, aggregates: Vec::new() });
        let mut items = Vec::new();
        let mut problems = Vec::new();
        for item in select.projection.iter().filter(|_| purpose != Use::Nothing) {
            items.extend(
                self.selected(item, &scope, purpose).map_err(|problem| problems.push(problem)).unwrap_or_default(),
            );
        }
        // An aggregate gives a row even of none.
        for item in select.projection.iter().filter(|_| purpose == Use::Nothing) {
            if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item {
                problems.extend(self.expression(expr, &scope).err());
            }
        }
        if table > 0 && problems.is_empty() {
            problems.extend(
                self.reduce(Subquery { query, select, scope: &scope, items: &mut items, tables, purpose }, conditions)
                    .err(),
            );
        }
        all_conditions.append(conditions);
        self.calls = outer_calls;
        self.named.truncate(visible);
        self.depth -= 1;
        Error::all(problems).map(|()| items)
    }

    /// `first` is where the columns of the join's left side start.
    fn join(
        &mut self,
        join: &'a ast::Join,
        first: usize,
        scope: &mut Scope<'_>,
        conditions: &mut Vec<Expr>,
    ) -> Result<()> {
        let refusal = |message: &str, help: &str| self.statement.script.refusal(&join.relation, message, help);
        let (position, constraint) = match &join.join_operator {
            JoinOperator::Join(on)
            | JoinOperator::Inner(on)
            | JoinOperator::CrossJoin(on)
            | JoinOperator::StraightJoin(on) => (Position::Inner, on),
            JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (Position::Left, on),
            _ => return Err(refusal("Tenon takes JOIN and LEFT JOIN, and no RIGHT or FULL join", ONE_ROW_EACH)),
        };
        if matches!(constraint, JoinConstraint::Natural | JoinConstraint::UsingAlias(..)) {
            return Err(refusal("Tenon does not take this form of join", "name the columns with USING (...)"));
        }
        let number = self.tables.len();
        let mut own = Vec::new();
        let mut items = self.factor(&join.relation, position, scope, &mut own)?;
        if let JoinConstraint::Using(names) = constraint {
            let mut left = scope.columns.split_off(first);
            let mut shared = Vec::new();
            for name in names.iter().map(|name| self.statement.table_name(name)) {
                let at = only(&left, &name, "the tables before this one have")?;
                let theirs = items.remove(only(&items, &name, "this table has")?);
                own.push(self.equality(left[at].value.clone().at(name.span), theirs.value.at(name.span))?);
                shared.push(at);
            }
            // They come first: in MySQL in the order of the left side.
            if self.library.is_mysql() {
                shared.sort_unstable();
            }
            scope.columns.extend(shared.iter().map(|at| left[*at].clone()));
            scope
                .columns
                .extend(left.drain(..).enumerate().filter(|(at, _)| !shared.contains(at)).map(|(_, item)| item));
        }
        scope.columns.extend(items);
        if let JoinConstraint::On(condition) = constraint {
            own.push(self.truth(condition, scope)?);
        }
        if position == Position::Left { &mut self.tables[number].conditions } else { conditions }.extend(own);
        Ok(())
    }

    /// Adds it to the scope's tables, and returns its columns.
    fn factor(
        &mut self,
        factor: &'a TableFactor,
        position: Position,
        scope: &mut Scope<'_>,
        conditions: &mut Vec<Expr>,
    ) -> Result<Vec<Item>> {
        let statement = self.statement;
        let number = self.tables.len();
        let (own_name, alias, mut items) = match factor {
            TableFactor::Table {
                name,
                alias,
                args: None,
                sample: None,
                version: None,
                inheritance: None,
                partitions,
                ..
            } if partitions.is_empty() => {
                let full = statement.table_name(name);
                let own_name = Name { value: full.rsplit('.').next().unwrap_or_default().to_owned(), span: full.span };
                let items = match statement.find_named(&self.named, &full) {
                    Some(at) => {
                        let hidden = self.named.split_off(at);
                        let items = self.query(&hidden[0].query, None, position, Use::Columns, conditions)?;
                        let items = self.renamed(items, &hidden[0].alias)?;
                        self.named.extend(hidden);
                        items
                    }
                    None => self.table(name, alias.as_ref(), position)?,
                };
                (own_name, alias, items)
            }
            TableFactor::Derived { subquery, alias, sample: None, lateral } => {
                let outer = if *lateral { Some(&*scope) } else { scope.outer };
                (Name::default(), alias, self.query(subquery, outer, position, Use::Columns, conditions)?)
            }
            other => return Err(statement.no_table(other)),
        };
        if let Some(alias) = alias {
            items = self.renamed(items, alias)?;
        }
        for item in items.iter_mut().filter(|_| position == Position::Left) {
            item.value = self.if_found(number, item.value.clone())?;
        }
        let alias = alias.as_ref().map_or(own_name, |alias| statement.name(&alias.name));
        if !alias.is_empty() && scope.tables.iter().any(|(other, _)| *other == alias) {
            return Err(Error::spec(alias.span, format!("two tables are called `{alias}`"))
                .with_help("give each an alias of its own"));
        }
        scope.tables.push((alias, items.clone()));
        Ok(items)
    }

    /// What a subquery has computed is null too where its join finds nothing.
    pub(super) fn if_found(&self, table: usize, value: Expr) -> Result<Expr> {
        if matches!(value.node, Node::Column { table: own, .. } | Node::Result { table: own, .. } if own == table) {
            return Ok(value);
        }
        let value = if value.ty.is_open() { self.library.as_text(value)? } else { value };
        Ok(case([(found(table), value.clone())], Expr::null(value.ty.clone())))
    }

    fn renamed(&self, mut items: Vec<Item>, alias: &ast::TableAlias) -> Result<Vec<Item>> {
        if alias.columns.len() > items.len() {
            return Err(self.statement.script.refusal(alias, "there are more names here than columns", "remove some"));
        }
        for (item, column) in items.iter_mut().zip(&alias.columns) {
            item.name = self.statement.name(&column.name);
        }
        Ok(items)
    }

    fn table(
        &mut self,
        name: &ast::ObjectName,
        alias: Option<&ast::TableAlias>,
        position: Position,
    ) -> Result<Vec<Item>> {
        let Self { statement, library, .. } = self;
        let full = statement.table_name(name);
        let number = self.tables.len();
        if number == MOST_TABLES {
            return Err(
                Error::spec(full.span, format!("the query has more than {MOST_TABLES} tables")).with_help("divide it")
            );
        }
        let relation = self.catalog.open(&full).map_err(|error| error.at(full.span))?;
        let last = name.0.last().and_then(ast::ObjectNamePart::as_ident);
        if let Some((spelled, last)) = relation.table.spelled.as_ref().zip(last) {
            let bytes = statement.script.bytes(name.span());
            let spelled = if alias.is_some() { spelled.clone() } else { format!("{spelled} AS {last}") };
            self.spellings.insert(bytes.start, (bytes.end, spelled));
        }
        let item = |name: &str, ty: Type, is_hidden: bool| Item {
            name: Name { value: name.to_owned(), span: full.span },
            value: Expr::column(number, name, ty).at(full.span),
            ignores_case: library.is_mysql() || !relation.is_in_catalog,
            is_hidden,
        };
        let columns = relation.table.columns.iter();
        let items = columns
            .map(|column| item(column.field.name(), Type::of(column, &library.default_text()), column.is_hidden));
        let envelope = relation.envelope.iter();
        let items = items
            .chain(envelope.map(|own| item(own.name(), Type::of_field(own, &library.default_text()), true)))
            .collect();
        let mut alias = alias.map(|alias| &alias.name).or(last).map_or(full, |own| statement.name(own));
        // A mirror is named after it, in letters and digits of either case.
        let plain = |name: &str| name.to_lowercase().replace(|own: char| !own.is_ascii_alphanumeric(), "_");
        while self.tables.iter().any(|table| plain(&table.alias) == plain(&alias)) {
            alias.value += &format!("_{number}");
        }
        self.tables.push(BoundTable {
            alias,
            relation,
            position,
            conditions: Vec::new(),
            takes_all: false,
            is_subquery: false,
            sorted_at: None,
            reduction: None,
        });
        Ok(items)
    }

    fn selected(&mut self, item: &'a SelectItem, scope: &Scope<'_>, purpose: Use) -> Result<Vec<Item>> {
        let statement = self.statement;
        let place = || statement.script.place(item.span());
        let (expr, name) = match item {
            SelectItem::ExprWithAlias { expr, alias } => (expr, Some(statement.name(alias))),
            SelectItem::UnnamedExpr(expr) => (expr, self.own_name(expr, scope)),
            SelectItem::Wildcard(_) => return Ok(self.all_of(&scope.columns, place())),
            SelectItem::QualifiedWildcard(ast::SelectItemQualifiedWildcardKind::ObjectName(table), _) => {
                return Ok(self.all_of(scope.table(&statement.table_name(table))?, place()));
            }
            other => {
                return Err(statement.script.refusal(
                    other,
                    "Tenon does not take this form of column",
                    "write an expression",
                ));
            }
        };
        let value = self.expression(expr, scope)?;
        let name = name.or((purpose == Use::Values).then(Name::default));
        let name = name.ok_or_else(|| value.refusal("this column has no name", "add one with AS"))?;
        Ok(vec![Item { name, value, ignores_case: self.library.is_mysql(), is_hidden: false }])
    }

    /// MySQL keeps a column's name as the query has it. Postgres names a cast after its column.
    pub(super) fn own_name(&self, expr: &ast::Expr, scope: &Scope<'_>) -> Option<Name> {
        let (table, written) = match expr {
            ast::Expr::Identifier(name) => (None, name),
            ast::Expr::CompoundIdentifier(parts) => (parts.iter().nth_back(1), parts.last()?),
            ast::Expr::Nested(inner) => return self.own_name(inner, scope),
            ast::Expr::Cast { expr, .. } if !self.library.is_mysql() => return self.own_name(expr, scope),
            _ => return None,
        };
        let name = self.statement.name(written);
        let found = self.item(table, written, scope).ok().filter(|_| !self.library.is_mysql());
        Some(found.map_or(name.clone(), |item| Name { value: item.name.value.clone(), ..name }))
    }

    pub(super) fn all_of(&mut self, items: &[Item], span: Span) -> Vec<Item> {
        let mut all = Vec::from_iter(items.iter().filter(|item| !item.is_hidden).cloned());
        for item in &mut all {
            item.name.span = span;
            if let Node::Column { table, .. } = item.value.node {
                self.tables[table].takes_all = true;
            }
        }
        all
    }
}

/// Whether the table has a row for the stream's.
pub fn found(table: usize) -> Expr {
    is_present(Expr::new(Node::Found { table }, Type::Bool, Vec::new()))
}
