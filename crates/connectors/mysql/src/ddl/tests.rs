use tenon_core::settings::SourceTable;
use tenon_database::{Action, Definition, Swap, Table};

use super::tokens::{Tokens, tokenize};
use super::*;
use crate::Dialect;

const STRICT: SqlMode = SqlMode(1 << 21);

/// From what follows the name in CREATE TABLE. Its key is `id`.
pub fn created(sql: &str, dialect: Dialect) -> Definition {
    let draft = Draft::created(Tokens(&tokenize(sql, STRICT)), dialect, STRICT).unwrap();
    Definition { primary_key: vec!["id".into()], ..draft.into_alteration(&Definition::default(), None).definition }
}

/// The last statement's effect on a table whose name they spell as `@`.
fn effect(statements: &str) -> Effect {
    let definition =
        created("(id INT AUTO_INCREMENT, a INT, b VARCHAR(9), PRIMARY KEY (id)) CHARSET latin1", Dialect::default());
    let name = ["shop".into(), "or`ders".into()];
    let table = Table::new(name, &SourceTable::default(), definition.clone(), crate::column::field).unwrap();
    let statements = statements.replace('@', "`or``ders`");
    let mut shadows = Shadows::default();
    let effects = statements
        .split(';')
        .map(|sql| Statement::parse(sql, "shop", Dialect::default(), STRICT).effect(&table, &definition, &mut shadows));
    Vec::from_iter(effects).pop().unwrap()
}

/// Each column after the first, with its old place, and `!` if its rows must be read again.
fn columns(statements: &str) -> String {
    let Effect::Altered(altered) = effect(statements) else { panic!("{statements}: {:?}", effect(statements)) };
    let columns =
        altered.definition.columns.iter().enumerate().filter(|(_, column)| column.name != "id").map(|(at, column)| {
            let from = altered.lineage[at].map(|from| from.to_string());
            let charset = column.charset.clone();
            let words = [Some(column.name.clone()), Some(column.declared_type.clone()), charset, from];
            Vec::from_iter(words.into_iter().flatten()).join(" ")
                + if altered.rewritten.contains(&at) { "!" } else { "" }
        });
    Vec::from_iter(columns).join(", ")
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
        "ALTER TABLE @ ALTER a SET DEFAULT 3, DROP COLUMN IF EXISTS z",
        "ALTER TABLE lines ADD o INT, ADD FOREIGN KEY (o) REFERENCES @ (id)",
        "ALTER TABLE @ ADD PARTITION (PARTITION p VALUES LESS THAN (9))",
        "CREATE TABLE copy LIKE @",
        "RENAME TABLE a TO b",
        "DROP TABLE other.@",
        "INSERT INTO log VALUES ('@')",
        "REPLACE INTO sums SELECT COUNT(*) FROM @",
    ] {
        assert_eq!(effect(sql), Effect::None, "{sql}");
    }
}

#[test]
fn columns_are_followed() {
    for (clauses, expected) in [
        ("ADD q INTEGER NOT NULL DEFAULT 3 AFTER id", "q int!, a int 1, b varchar(9) latin1 2"),
        ("DROP a, ADD (a DEC, c BOOL DEFAULT NULL)", "b varchar(9) latin1 2, a decimal(10,0), c tinyint"),
        ("CHANGE a b BIGINT, RENAME COLUMN b TO a", "b bigint 1, a varchar(9) latin1 2"),
        ("MODIFY b TEXT FIRST, DEFAULT CHARSET = utf8mb4", "b text utf8mb4 2, a int 1"),
        ("MODIFY A INT UNSIGNED, MODIFY b VARCHAR(8)", "A int unsigned 1!, b varchar(8) latin1 2!"),
        ("CONVERT TO CHARACTER SET ascii", "a int 1, b varchar(9) ascii 2!"),
        (
            "DROP a, DROP b, ADD `first` ENUM('it''s ', \"\\\\\") COLLATE utf8_bin COMMENT 'NOT NULL'",
            r"first enum('it''s','\\') utf8mb3",
        ),
        (
            "DROP a, DROP b, ADD c CHAR CHARSET binary, ADD d FLOAT(30) AS (1) PARTITION BY KEY ()",
            "c binary(1), d double generated!",
        ),
    ] {
        assert_eq!(columns(&format!("ALTER TABLE @ {clauses}")), expected, "{clauses}");
    }
}

#[test]
fn widening_a_numbered_key_needs_no_copy() {
    let Effect::Altered(altered) = effect("ALTER TABLE @ MODIFY id BIGINT NOT NULL AUTO_INCREMENT") else { panic!() };
    assert_eq!((altered.rewritten.len(), altered.swap), (0, None));
}

#[test]
fn a_swap_takes_the_columns_of_the_shadow() {
    let swap = "ALTER TABLE s CHANGE a c INT, DROP b; RENAME TABLE @ TO old, s TO @";
    assert_eq!(columns(&format!("CREATE TABLE s LIKE @; {swap}")), "c int 1");
    assert_eq!(columns(&format!("CREATE TABLE shop.s (id INT KEY, a INT, b BLOB, KEY (a)); {swap}")), "c int 1");
    assert_eq!(effect(swap), Effect::Swapped(Swap::Unrelated));
    assert_eq!(effect("RENAME TABLE @ TO old, `_or``ders_gho` TO @"), Effect::Swapped(Swap::Rebuilt));
}

#[test]
fn rows_that_go_unlogged_are_noticed() {
    for sql in [
        "ALTER TABLE @ DROP PARTITION p0",
        "ALTER TABLE @ REORGANIZE PARTITION p0, p1 INTO (PARTITION p VALUES IN (9))",
        "ALTER TABLE @ IMPORT TABLESPACE",
        "ALTER TABLE p EXCHANGE PARTITION p0 WITH TABLE @",
    ] {
        assert_eq!(effect(sql), Effect::Hidden, "{sql}");
    }
}

#[test]
fn a_name_that_is_left_free_is_noticed() {
    for sql in [
        "ALTER TABLE @ RENAME TO other",
        "RENAME TABLE a TO b, shop.@ TO old",
        "DROP TABLE IF EXISTS a,@ /* generated by server */",
        "DROP DATABASE shop",
    ] {
        assert!(matches!(effect(sql), Effect::Vacated(_)), "{sql}: {:?}", effect(sql));
    }
}

#[test]
fn anything_else_is_not_followed() {
    for sql in [
        "ALTER TABLE @ DROP PRIMARY KEY",
        "ALTER TABLE @ ADD CONSTRAINT k PRIMARY KEY USING BTREE (id, b(3)), DROP PRIMARY KEY",
        "CREATE TABLE s (id INT, a INT PRIMARY KEY); RENAME TABLE @ TO o, s TO @",
        "ALTER TABLE @ DROP unknown",
    ] {
        assert!(matches!(effect(sql), Effect::Unhandled(_)), "{sql}: {:?}", effect(sql));
    }
}

fn statement(sql: &str) -> Statement<'static> {
    Statement::parse(sql, "shop", Dialect::default(), STRICT)
}

#[test]
fn a_logged_write_names_its_tables_and_its_calls() {
    for (sql, tables, calls) in [
        ("UPDATE stats SET orders = 5", "shop.stats", Some("")),
        ("INSERT IGNORE INTO x.log (a) VALUES (`f`(1), 'g(2)')", "x.log", Some("VALUES `f`")),
        (
            "SET STATEMENT max_statement_time=9 FOR UPDATE a JOIN b, c SET x = ABS(1)",
            "shop.a shop.b shop.c",
            Some("ABS"),
        ),
        ("DELETE FROM a WHERE x = shop.f()", "shop.a", None),
    ] {
        let written = statement(sql).written_tables().unwrap();
        assert_eq!(Vec::from_iter(written.iter().map(|name| name.join("."))).join(" "), tables);
        assert_eq!(statement(sql).called_names().map(|names| names.join(" ")).as_deref(), calls);
    }
}

#[test]
fn foreign_keys_are_found_with_their_actions() {
    let created = statement(
        "CREATE TABLE `t` (`a` int COMMENT 'REFERENCES x ON DELETE CASCADE', `b` int, \
         CONSTRAINT `plain` FOREIGN KEY (`a`) REFERENCES `p` (`id`) ON DELETE RESTRICT, \
         CONSTRAINT `both` FOREIGN KEY (`a`, `b`) REFERENCES `x`.`q` (`m`, `n`) ON DELETE SET NULL ON UPDATE CASCADE)",
    );
    let [plain, key] = &created.foreign_keys()[..] else { panic!() };
    assert_eq!([plain.on_delete, plain.on_update], [Action::None; 2]);
    assert_eq!([key.columns.join(" "), key.parent.join("."), key.referenced.join(" ")], ["a b", "x.q", "m n"]);
    assert_eq!([key.on_delete, key.on_update], [Action::SetNull, Action::Cascade]);
}

#[test]
fn statements_survive_mutation() {
    let samples = [
        "ALTER TABLE @ ADD (q DECIMAL(9,2) DEFAULT 1, e ENUM('a\\'b')), CHANGE b c TEXT(9) CHARSET utf8 AFTER id, DROP a",
        "CREATE TABLE s (id INT KEY, f FLOAT(30)) COLLATE latin1_bin; ALTER TABLE s CONVERT TO CHARSET ascii; RENAME TABLE @ TO o, s TO @",
    ];
    tenon_mutate::survives(&samples.map(str::as_bytes), |sql| {
        matches!(effect(&String::from_utf8_lossy(sql)), Effect::Altered(_))
    });
}
