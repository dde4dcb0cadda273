//! Foreign keys, whose actions the log lacks.

use tenon_database::{Action, ForeignKey};

use super::Statement;
use super::tokens::Tokens;

impl Statement<'_> {
    pub fn adds_cascade(&self) -> bool {
        let items = self.table_items().into_iter().chain([self.tokens()]).flat_map(Tokens::list);
        items.into_iter().any(|item| actions(item) != [Action::None; 2])
    }

    /// If it is the CREATE TABLE that the server shows.
    pub fn foreign_keys(&self) -> Vec<ForeignKey> {
        let items = self.table_items().into_iter().flat_map(Tokens::list);
        items.filter_map(|item| self.foreign_key(item)).collect()
    }

    fn table_items(&self) -> Option<Tokens<'_>> {
        let mut tokens = self.tokens();
        tokens.eat("CREATE TABLE").then(|| tokens.table_name(self.database).and_then(|_| tokens.brackets()))?
    }

    fn foreign_key<'t>(&'t self, mut item: Tokens<'t>) -> Option<ForeignKey> {
        let names =
            |list: Tokens<'_>| list.list().map(|mut name| name.name().map(str::to_owned)).collect::<Option<Vec<_>>>();
        let [on_delete, on_update] = actions(item);
        let name = item.eat("CONSTRAINT").then(|| item.name())??.to_owned();
        let columns = names(item.eat("FOREIGN KEY").then(|| item.brackets())??)?;
        let (database, table) = item.eat("REFERENCES").then(|| item.table_name(self.database))??;
        let referenced = names(item.brackets()?)?;
        Some(ForeignKey {
            name,
            columns,
            parent: [database, table].map(str::to_owned),
            referenced,
            on_delete,
            on_update,
        })
    }
}

/// On a delete, and on an update.
fn actions(item: Tokens<'_>) -> [Action; 2] {
    ["ON DELETE", "ON UPDATE"].map(|event| {
        let mut rest = item.split_before("REFERENCES").1.split_before(event).1;
        match rest.eat(event) {
            true if rest.starts("CASCADE") => Action::Cascade,
            true if rest.starts("SET NULL") => Action::SetNull,
            _ => Action::None,
        }
    })
}
