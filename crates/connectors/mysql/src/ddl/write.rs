//! What a statement that was logged in place of its rows may have changed.

use super::Statement;
use super::tokens::{Token, Tokens};
use crate::wire::quote;

const DATA_STATEMENTS: &str = "INSERT|UPDATE|DELETE|REPLACE|LOAD|WITH|SELECT|CALL|DO";
const MODIFIERS: &str = "LOW_PRIORITY|HIGH_PRIORITY|DELAYED|QUICK|IGNORE|INTO";

impl Statement<'_> {
    pub fn changes_rows(&self) -> bool {
        self.tokens().eat(DATA_STATEMENTS)
    }

    /// With their databases. It may name more than it writes, and is `None` if it cannot tell.
    pub fn written_tables(&self) -> Option<Vec<[String; 2]>> {
        let mut tokens = self.tokens();
        let (tables, separators) = match () {
            () if tokens.eat("INSERT|REPLACE") => (tokens, None),
            () if tokens.eat("LOAD") => (Tokens(tokens.split_before("INTO TABLE").1.0.get(2..)?), None),
            () if tokens.eat("UPDATE") => (tokens.split_before("SET").0, Some("JOIN|STRAIGHT_JOIN")),
            () if tokens.eat("DELETE") => {
                (tokens.split_before("WHERE|ORDER BY").0, Some("FROM|USING|JOIN|STRAIGHT_JOIN"))
            }
            () => return None,
        };
        let mut rest = tables;
        while rest.eat(MODIFIERS) || rest.eat("FROM") {}
        let mut written = Vec::new();
        loop {
            let (database, name) = rest.table_name(self.database)?;
            written.push([database, name].map(str::to_owned));
            let Some(separators) = separators else { return Some(written) };
            while !(rest.eat_symbol(',') || rest.eat(separators)) {
                if rest.0.is_empty() {
                    return Some(written);
                }
                rest.skip();
            }
        }
    }

    /// The names before its brackets, as SQL spells them. `None` if one has a database, as only a stored function can.
    pub fn called_names(&self) -> Option<Vec<String>> {
        let mut tokens = self.tokens();
        // The bracket after the table of an INSERT lists columns.
        if tokens.eat("INSERT|REPLACE") {
            while tokens.eat(MODIFIERS) {}
            tokens.table_name(self.database);
        }
        let calls = (0..tokens.0.len()).filter_map(|at| match &tokens.0[at..] {
            [Token::Symbol('.'), _, Token::Symbol('('), ..] => Some(None),
            [Token::Word(word), Token::Symbol('('), ..] => Some(Some(word.clone())),
            [Token::Quoted(name), Token::Symbol('('), ..] => Some(Some(quote(name))),
            _ => None,
        });
        calls.collect()
    }
}
