use serde_json::json;
use tenon_core::Result;

use super::spec::parse;
use crate::connectors::import_enricher;

fn import(query: &str) -> Result<String> {
    let config =
        json!({"application.id": "app", "bootstrap.servers": "k:9092", "multi.id": true, "global.topics": ["g"]});
    let class = "io.wizzie.ks.enricher.enrichment.join.impl.queryableback.TablePreferredJoiner";
    let joiners = json!([{"name": "j", "className": class}, {"name": "own", "className": "com.x.Y"}]);
    let plan = json!({"queries": {"q": query}, "joiners": joiners});
    let [config, plan] = [config, plan].map(|json| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, json.to_string()).unwrap();
        file
    });
    import_enricher(config.path(), Some(plan.path()))
}

#[test]
fn the_output_is_a_valid_spec_with_the_same_meaning() {
    let text = import(
        "select a,b from stream in, g JOIN SELECT * FROM TABLE g BY a USING j \
         JOIN SELECT x FROM STREAM g BY __KEY USING j INSERT INTO TABLE out",
    )
    .unwrap();
    let plan = parse(&text).unwrap();
    let table = &plan.tables[0];
    let names = table.main.source.topics().chain([&table.main.target]);
    assert_eq!(Vec::from_iter(names.map(|name| name.as_str())), ["app_in", "g", "app_out"]);
    let keys = table.steps[..2].iter().map(|step| step.lineage());
    let keys = Vec::from_iter(keys.map(|step| (step.reads.concat(), step.writes.concat())));
    assert_eq!(keys, [("a".into(), "$key".into()), ("$key".into(), "x".into())]);
    assert!(table.references().all(|used| used.origin.external().unwrap().topic().unwrap().1.value == "g"));
    assert_eq!(text.matches("merge: table\n        onMiss: {notify: true, retry: resend}\n").count(), 2);
}

#[test]
fn what_tenon_lacks_is_refused_by_name() {
    for (middle, expected) in [
        ("ENRICH WITH geo", "ENRICH WITH geo"),
        ("JOIN SELECT * FROM TABLE t USING own", "com.x.Y"),
        ("JOIN SELECT * FROM TABLE t USING k", "no joiner `k`"),
        ("WHERE x", "expected INSERT, and found `WHERE`"),
    ] {
        let error = import(&format!("SELECT * FROM STREAM in {middle} INSERT INTO STREAM out")).unwrap_err();
        assert!(error.message().starts_with("query `q`") && error.message().contains(expected), "{error}");
    }
}
