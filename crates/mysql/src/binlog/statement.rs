//! What a logged statement means for a captured table.

use super::sql::{Token, tokenize};
use crate::table::Table;

pub enum Control {
    Begin,
    Commit,
    Rollback,
    RollbackTo,
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    None,
    Truncate,
    /// From here on, some of its changes will not be logged.
    AddsCascade,
    Unhandled(&'static str),
}

/// The starts of clauses of ALTER TABLE that change no row and no column.
const HARMLESS_CLAUSES: &str = "\
    ADD INDEX,ADD KEY,ADD UNIQUE,ADD FULLTEXT,ADD SPATIAL,ADD CONSTRAINT,ADD FOREIGN,ADD CHECK,ADD PARTITION,\
    DROP INDEX,DROP KEY,DROP FOREIGN,DROP CHECK,DROP CONSTRAINT,RENAME INDEX,RENAME KEY,ENABLE KEYS,DISABLE KEYS,\
    ALTER,ALGORITHM,LOCK,COMMENT,AUTO_INCREMENT,ENGINE,FORCE,ROW_FORMAT,KEY_BLOCK_SIZE,\
    STATS_PERSISTENT,STATS_AUTO_RECALC,STATS_SAMPLE_PAGES,DEFAULT,CHARACTER SET,CHARSET,COLLATE,\
    ANALYZE PARTITION,OPTIMIZE PARTITION,REBUILD PARTITION,REORGANIZE PARTITION,COALESCE PARTITION,\
    PARTITION BY,REMOVE PARTITIONING";
const DATA_STATEMENTS: [&str; 9] = ["INSERT", "UPDATE", "DELETE", "REPLACE", "LOAD", "WITH", "SELECT", "CALL", "DO"];

pub struct Statement(Vec<Token>);

pub fn parse(sql: &[u8]) -> Statement {
    Statement(match std::str::from_utf8(sql) {
        Ok(sql) => tokenize(sql),
        Err(_) => tokenize(&encoding_rs::WINDOWS_1252.decode_without_bom_handling(sql).0),
    })
}

/// The tokens after these keywords, if they come first.
fn strip<'a>(tokens: &'a [Token], keywords: &str) -> Option<&'a [Token]> {
    keywords.split(' ').try_fold(tokens, |tokens, keyword| {
        tokens.split_first().filter(|(first, _)| first.is(keyword)).map(|(_, rest)| rest)
    })
}

/// The name that comes first, with its database, and the tokens after it.
fn table_name<'a>(tokens: &'a [Token], database: &'a str) -> Option<(&'a str, &'a str, &'a [Token])> {
    match tokens {
        [database, Token::Symbol('.'), name, rest @ ..] => Some((database.name()?, name.name()?, rest)),
        [name, rest @ ..] => Some((database, name.name()?, rest)),
        [] => None,
    }
}

impl Statement {
    pub fn control(&self) -> Option<Control> {
        let starts = |keywords| strip(&self.0, keywords).is_some();
        match () {
            () if starts("BEGIN") || starts("XA START") => Some(Control::Begin),
            () if starts("COMMIT") => Some(Control::Commit),
            () if starts("ROLLBACK TO") => Some(Control::RollbackTo),
            () if starts("ROLLBACK") => Some(Control::Rollback),
            () => None,
        }
    }

    /// `database` is the session's default.
    pub fn effect(&self, database: &str, table: &Table) -> Effect {
        let tokens = self.0.as_slice();
        let names_it = |tokens: &[Token]| {
            table_name(tokens, database).is_some_and(|(database, name, _)| table.is_named(database, name))
        };
        let mentions_it = |tokens: &[Token]| {
            (0..tokens.len()).any(|at| (at == 0 || tokens[at - 1] != Token::Symbol('.')) && names_it(&tokens[at..]))
        };
        let any_of = |starts: &[&str]| starts.iter().find_map(|keywords| strip(tokens, keywords));

        let unhandled = if let Some(rest) = any_of(&["TRUNCATE TABLE", "TRUNCATE"]) {
            return if names_it(rest) { Effect::Truncate } else { Effect::None };
        } else if let Some(rest) = any_of(&["ALTER TABLE"]) {
            let clauses = table_name(rest, database).map_or(rest, |(.., clauses)| clauses);
            let takes_its_place = |clause: &[Token]| {
                let renamed = ["RENAME TO", "RENAME AS", "RENAME"].iter().find_map(|keywords| strip(clause, keywords));
                renamed.is_some_and(names_it) || strip(clause, "EXCHANGE").is_some_and(mentions_it)
            };
            let harmful = |clause| if names_it(rest) { !is_harmless(clause) } else { takes_its_place(clause) };
            let is_harmful = split_clauses(clauses).any(harmful);
            if !is_harmful && names_it(rest) && clauses.iter().any(|token| token.is("CASCADE")) {
                return Effect::AddsCascade;
            }
            is_harmful.then_some("ALTER TABLE")
        } else if let Some(rest) = any_of(&["RENAME TABLE", "RENAME TABLES"]) {
            mentions_it(rest).then_some("RENAME TABLE")
        } else if let Some(rest) = any_of(&["DROP TABLE", "DROP TABLES"]) {
            mentions_it(rest).then_some("DROP TABLE")
        } else if let Some(rest) = any_of(&["DROP DATABASE", "DROP SCHEMA"]) {
            rest.iter().filter_map(Token::name).any(|name| table.is_in(name)).then_some("DROP DATABASE")
        } else {
            any_of(&DATA_STATEMENTS)
                .is_some_and(mentions_it)
                .then_some("a change logged under binlog_format=STATEMENT or MIXED")
        };
        unhandled.map_or(Effect::None, Effect::Unhandled)
    }
}

/// Splits at the commas outside brackets. A clause about partitions is the last, and has commas of its own.
fn split_clauses(tokens: &[Token]) -> impl Iterator<Item = &[Token]> {
    let (mut depth, mut lists_partitions) = (0, false);
    tokens.split(move |token| {
        lists_partitions |= token.is("PARTITION");
        depth += i32::from(*token == Token::Symbol('(')) - i32::from(*token == Token::Symbol(')'));
        depth == 0 && !lists_partitions && *token == Token::Symbol(',')
    })
}

fn is_harmless(clause: &[Token]) -> bool {
    let starts_well = clause.is_empty() || HARMLESS_CLAUSES.split(',').any(|start| strip(clause, start).is_some());
    starts_well && !clause.iter().any(|token| token.is("PRIMARY") || token.is("BLACKHOLE"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn effect(sql: &str) -> Effect {
        let table = Table {
            database: "shop".into(),
            name: "or`ders".into(),
            engine: String::new(),
            folds_names: false,
            columns: Vec::new(),
            kept: Vec::new(),
            schema: arrow_schema::Schema::empty().into(),
            primary_key: Vec::new(),
            unique_keys: Vec::new(),
            key: Vec::new(),
            reports_positions: false,
        };
        parse(sql.replace('@', "`or``ders`").as_bytes()).effect("shop", &table)
    }

    #[test]
    fn truncate_is_found_however_it_is_spelled() {
        for sql in ["TRUNCATE @", "/* x */ truncate table shop . @", "-- x\nTRUNCATE /*!80000 TABLE */ `shop`.@"] {
            assert_eq!(effect(sql), Effect::Truncate, "{sql}");
        }
    }

    #[test]
    fn what_changes_no_captured_row_passes() {
        for sql in [
            "TRUNCATE other.@",
            "ALTER TABLE @ ADD INDEX i (a, b), ALGORITHM=INPLACE, COMMENT 'x, DROP a'",
            "ALTER TABLE lines ADD o INT, ADD FOREIGN KEY (o) REFERENCES @ (id)",
            "ALTER TABLE @ REORGANIZE PARTITION p0, p1 INTO (PARTITION p VALUES LESS THAN (9))",
            "CREATE TABLE copy LIKE @",
            "DROP TABLE other.@",
            "INSERT INTO log VALUES ('@')",
        ] {
            assert_eq!(effect(sql), Effect::None, "{sql}");
        }
    }

    #[test]
    fn anything_else_stops_the_run() {
        for sql in [
            "ALTER TABLE @ ADD INDEX i (a), ADD q INT",
            "ALTER TABLE @ DROP PARTITION p0",
            "ALTER TABLE new RENAME TO @",
            "ALTER TABLE p EXCHANGE PARTITION p0 WITH TABLE @",
            "RENAME TABLE a TO b, shop.@ TO old",
            "DROP TABLE IF EXISTS a,@ /* generated by server */",
            "DROP DATABASE shop",
            "UPDATE a JOIN @ SET x = 1",
        ] {
            assert!(matches!(effect(sql), Effect::Unhandled(_)), "{sql}");
        }
    }
}
