//! The names that an expression can see.

use tenon_core::{Error, Name, Result, suggest};

use crate::expr::Expr;

/// What a `SELECT` is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Columns,
    /// Its columns need no names.
    Values,
    Nothing,
}

#[derive(Clone)]
pub struct Item {
    pub name: Name,
    pub value: Expr,
    /// Whether a name in another case finds it, if it finds nothing else.
    pub ignores_case: bool,
    /// Whether `*` leaves it out.
    pub is_hidden: bool,
}

#[derive(Clone, Default)]
pub struct Scope<'a> {
    /// By their aliases.
    pub tables: Vec<(Name, Vec<Item>)>,
    /// What a bare name finds. A column of `USING` is here once.
    pub columns: Vec<Item>,
    pub outer: Option<&'a Scope<'a>>,
}

/// The places of the items that have this name.
pub fn named(items: &[Item], name: &str) -> Vec<usize> {
    let places = |is_named: &dyn Fn(&Item) -> bool| Vec::from_iter((0..items.len()).filter(|&at| is_named(&items[at])));
    let exact = places(&|item| item.name.value == name);
    let name = name.to_lowercase();
    if exact.is_empty() { places(&|item| item.ignores_case && item.name.trim().to_lowercase() == name) } else { exact }
}

/// `owner` starts the message if none has the name.
pub fn only(items: &[Item], name: &Name, owner: &str) -> Result<usize> {
    match named(items, name)[..] {
        [at] => Ok(at),
        [] => {
            let help = match items.iter().find(|item| item.name.eq_ignore_ascii_case(name)) {
                Some(item) => format!("did you mean \"{}\"? A name with capitals needs those quotes", item.name),
                None => suggest(name, items.iter().map(|item| item.name.as_str())),
            };
            Err(Error::spec(name.span, format!("{owner} no column `{name}`")).with_help(help))
        }
        _ => Err(Error::spec(name.span, format!("several columns have the name `{name}`"))
            .with_help("put its table's name before it")),
    }
}

impl Scope<'_> {
    fn outward(&self) -> impl Iterator<Item = &Scope<'_>> {
        std::iter::successors(Some(self), |scope| scope.outer)
    }

    pub fn column(&self, name: &Name) -> Result<&Item> {
        let scope = self.outward().find(|scope| !named(&scope.columns, name).is_empty()).unwrap_or(self);
        let owners = scope.tables.iter().filter(|(_, items)| !named(items, name).is_empty());
        let choices = Vec::from_iter(owners.map(|(alias, _)| format!("{alias}.{name}")));
        let at = only(&scope.columns, name, "there is");
        Ok(&scope.columns[at.map_err(|error| match choices.len() {
            0 | 1 => error,
            _ => error.with_help(format!("write {}", choices.join(" or "))),
        })?])
    }

    pub fn table(&self, alias: &Name) -> Result<&[Item]> {
        let tables = || self.outward().flat_map(|scope| &scope.tables);
        let found = tables().find(|(own, _)| own == alias).map(|(_, items)| &items[..]);
        found.ok_or_else(|| {
            let help = suggest(alias, tables().map(|(own, _)| own.as_str()));
            Error::spec(alias.span, format!("no table is called `{alias}` here")).with_help(help)
        })
    }
}
