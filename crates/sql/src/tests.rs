//! What needs no server. `tests/query/random` compares the values with those of the databases.

use std::sync::Arc;

use arrow_array::{ArrayRef, Date32Array, Decimal128Array, Float64Array, Int64Array, RecordBatch, StringArray};
use tenon_core::catalog::{Dialect, SqlTable};
use tenon_core::{Name, Result, text};

use crate::{Evaluated, NoDatabase, Query, Relation, Stage, Statement, Tables};

/// Every table has these rows.
fn rows() -> RecordBatch {
    let most = 10i128.pow(38) - 1;
    let amounts = Decimal128Array::from(vec![Some(250), Some(0), Some(-most), None]);
    RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from(vec![Some(7), Some(0), Some(i64::MIN), None])) as ArrayRef),
        ("name", Arc::new(StringArray::from(vec![Some("{\"a\":[1]}"), Some(""), Some("é%\\"), None]))),
        ("amount", Arc::new(amounts.with_precision_and_scale(38, 2).unwrap())),
        ("rate", Arc::new(Float64Array::from(vec![Some(0.5), Some(f64::NAN), Some(f64::MIN), None]))),
        ("day", Arc::new(Date32Array::from(vec![Some(22_000), Some(i32::MAX), Some(i32::MIN), None]))),
    ])
    .unwrap()
}

struct Alike;

impl Tables for Alike {
    fn open(&mut self, _: &Name) -> Result<Relation> {
        Ok(Relation { table: SqlTable::of(rows().schema_ref(), &[]), ..Default::default() })
    }
}

fn bind(sql: &str) -> Result<Query> {
    Statement::parse(sql.to_owned(), (0..=sql.len()).collect(), Dialect::Postgres)?.bind(&NoDatabase, &mut Alike)
}

/// The stages up to the first join.
fn evaluate(query: &Query) -> Result<Vec<Evaluated>> {
    let values = query.stages.iter().map_while(|stage| match stage {
        Stage::Filter { condition: value, .. } | Stage::Compute { value, .. } => Some(value),
        Stage::Join(_) => None,
    });
    values.map(|value| value.evaluate(&rows())).collect()
}

fn values(expression: &str) -> Vec<String> {
    let evaluated = evaluate(&bind(&format!("SELECT {expression} AS v FROM t")).unwrap()).unwrap().remove(0);
    let shown = |row: usize| match evaluated.faults.iter().find(|(own, _)| *own == row) {
        Some((_, fault)) => fault.to_string(),
        None if evaluated.values.is_null(row) => "null".to_owned(),
        None => text::cell(&evaluated.values, row).to_string(),
    };
    (0..rows().num_rows()).map(shown).collect()
}

#[test]
fn a_fault_counts_only_for_a_row_that_needs_the_value() {
    assert_eq!(values("14 / id"), ["2", "division by zero", "0", "null"]);
    assert_eq!(values("CASE WHEN id <> 0 THEN 14 / id ELSE 1 END"), ["2", "1", "0", "1"]);
    assert_eq!(values("14 / id > 1 AND id <> 0"), ["true", "false", "false", "null"]);
    assert_eq!(values("coalesce(nullif(id, 7), -id)"), ["-7", "0", "-9223372036854775808", "null"]);
}

#[test]
fn no_damaged_query_panics() {
    let samples = [
        "SELECT id + 1 AS a, amount * 1.5 / id AS b, round(amount, -1) AS c, rate::numeric(9, 2) AS d FROM t WHERE id % 2 = 1",
        "SELECT substr(name, id::int, 2) || lpad(name, 5, 'xy') AS a, name -> 'a' ->> 0 AS b FROM t WHERE name LIKE '%a_' ESCAPE '!'",
        "SELECT day + INTERVAL '1 month 2 hours' AS a, to_char(day, 'YYYY-MM-DD Dy') AS b, date_trunc('week', day) AS c FROM t",
        "SELECT day::timestamp AT TIME ZONE 'Europe/Paris' AS a, extract(dow FROM day) AS b, greatest(id, amount, 3) AS c FROM t",
        "WITH w AS (SELECT id, md5(name) AS m FROM u WHERE id IN (1, 2)) SELECT t.*, w.m FROM t LEFT JOIN w USING (id)",
        "SELECT t.id FROM t JOIN u ON u.id = t.id + 1 AND u.day BETWEEN t.day AND '2031-07-14' \
         WHERE NOT EXISTS (SELECT 1 FROM v WHERE v.name = u.name)",
    ];
    tenon_mutate::survives(&samples.map(str::as_bytes), |sql| {
        bind(&String::from_utf8_lossy(sql)).and_then(|query| evaluate(&query)).is_ok()
    });
}

#[test]
fn a_query_past_a_limit_is_refused() {
    let doubled = (1..30).map(|at| format!(", w{at} AS (SELECT id + id AS id FROM w{})", at - 1));
    let renamed = (1..1500).map(|at| format!(", w{at} AS (SELECT id FROM w{})", at - 1));
    let first = "WITH w0 AS (SELECT id FROM t)";
    for (sql, limit) in [
        (format!("SELECT id{} AS v FROM t", " + 1".repeat(9000)), "128 deep"),
        (format!("SELECT id{} AS v FROM t", "::int".repeat(9000)), "128 deep"),
        (format!("SELECT {}id AS v FROM t", "- ".repeat(9000)), "128 deep"),
        (format!("SELECT id FROM t{}", " UNION SELECT 1".repeat(6000)), "UNION"),
        (format!("SELECT id FROM t ORDER BY id{}", " + 1".repeat(9000)), "ORDER BY"),
        (format!("SELECT {}id{} FROM t", "(".repeat(33), ")".repeat(33)), "32 deep"),
        (format!("SELECT id FROM t WHERE id IN (0{})", ", 1".repeat(10_000)), "20,000 tokens"),
        (format!("SELECT id FROM t -- {}", "x".repeat(256 << 10)), "256 KiB"),
        (format!("{first}{} SELECT id FROM w29", String::from_iter(doubled)), "too large"),
        (format!("{first}{} SELECT id FROM w1499", String::from_iter(renamed)), "128 deep"),
    ] {
        let refusal = bind(&sql).err().unwrap().to_string();
        assert!(refusal.contains(limit), "{}: {refusal}", &sql[..40]);
    }
}

#[test]
fn a_long_run_of_conditions_is_one_level() {
    assert_eq!(values(&format!("id = 7{}", " OR id = 1".repeat(4000))), ["true", "false", "false", "null"]);
}

#[test]
fn spacing_comments_and_the_case_of_keywords_are_no_change() {
    let essence = |sql: &str| bind(sql).unwrap().essence;
    assert_eq!(essence("select t.amount -- why\n  from t;"), ["SELECT", "t", ".", "amount", "FROM", "t"]);
    assert_ne!(essence("SELECT 'a' AS v FROM t"), essence("SELECT 'A' AS v FROM t"));
}
