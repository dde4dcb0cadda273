use super::*;

const FORMAT_1: &str = concat!(
    r#"{"version":1,"pipeline":"p","table":"shop.orders","writeMode":"upsert","primaryKey":["id"],"#,
    r#""joins":["left customers on customer_id=id"],"epochs":{"all":{"number":2,"writer":"w"}},"#,
    r#""log":{"mysqlGtids":"3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5"},"#,
    r#""copy":{"key":["id"],"after":["AwAHAAAA"]},"#,
    r#""schema":[{"name":"id","type":"int"},{"name":"s","type":"text","charset":"latin1"}],"#,
    r#""files":{"a.csv":"00ff"}}"#,
);

#[test]
fn format_1_is_read_and_written_to_the_letter() {
    assert_eq!(Position::decode(FORMAT_1).unwrap().encode().unwrap(), FORMAT_1);
}

#[test]
fn only_a_position_that_names_its_producer_has_format_4() {
    let json = concat!(
        r#"{"version":4,"pipeline":"p","writeMode":"append","primaryKey":[],"joins":[],"#,
        r#""producer":"p/shared-0a1b2c3d-1","created":true,"formerIds":["o/t/s.t"],"log":{"postgresLsn":"0/1"}}"#,
    );
    let mut position = Position::decode(json).unwrap();
    assert_eq!(position.encode().unwrap(), json);
    position.producer = None;
    assert!(position.encode().unwrap().starts_with(r#"{"version":1,"#));
}

#[test]
fn a_later_format_is_refused() {
    assert!(Position::decode(r#"{"version":5}"#).unwrap_err().message().contains("format 5"));
}

#[test]
fn the_positions_of_each_database_are_read_and_written_to_the_letter() {
    for progress in [
        r#""resync":true"#,
        r#""resync":true,"formerKey":["id"]"#,
        r#""topics":{"orders":{"id":"7f","offsets":[4,0]}}"#,
        r#""staleBefore":[9,0],"marksMessages":true,"topics":{"orders":{"id":"7f","offsets":[4],"readAt":[1930381200000]}}"#,
        r#""log":{"mysqlFile":{"server":"u","file":"binlog.000002","offset":157}},"charset":"latin1""#,
        r#""log":{"mariadbGtids":"0-1-7,2-1-3"},"copy":{"key":[],"after":[],"replaces":true}"#,
        concat!(
            r#""log":{"postgresLsn":"0/16B3748"},"schema":[{"name":"id","type":"int4","listed":true,"#,
            r#""origin":{"table":[16384,16390],"number":1,"type":[23,-1],"version":731,"storage":16384}}]"#,
        ),
    ] {
        let json =
            format!(r#"{{"version":1,"pipeline":"p","writeMode":"append","primaryKey":[],"joins":[],{progress}}}"#);
        assert_eq!(Position::decode(&json).unwrap().encode().unwrap(), json);
    }
}

#[test]
fn a_source_gets_back_just_its_own_members() {
    let own = serde_json::json!({"copy": {"after": ["\"}"]}, "log": {"copy": 1}});
    let mut position = Position::decode(FORMAT_1).unwrap();
    position.progress = Progress::at(&own).unwrap();
    let stored = Position::decode(&position.encode().unwrap()).unwrap().progress;
    assert_eq!(stored.bookmark.read::<serde_json::Value>().unwrap(), own);
    assert!(stored == position.progress && stored.bookmark.is_copying());
    assert!(!Progress::at(&serde_json::json!({"log": {"copy": 1}})).unwrap().bookmark.is_copying());
    assert!(Progress::at(&serde_json::json!({})).unwrap().is_nothing());
}

#[test]
fn a_changed_setting_is_named_until_a_resync() {
    let stored = Position::decode(FORMAT_1).unwrap();
    let same = stored.contract.clone();
    let changed = Contract { primary_key: vec!["code".into()], ..same.clone() };
    assert!(stored.clone().continued_under(&same).is_ok());
    assert!(stored.clone().continued_under(&changed).unwrap_err().message().contains("`primaryKey` was [id]"));
    assert!(stored.clone().into_resync(&Contract { pipeline: "q".into(), ..same.clone() }).is_err());
    assert!(stored.into_resync(&same).unwrap().continued_under(&changed).is_ok());
}

fn at(offsets: &[i64]) -> Progress {
    let topic = TopicProgress { id: "7f".into(), offsets: offsets.to_vec(), ..Default::default() };
    Progress { topics: [("orders".into(), topic)].into(), ..Default::default() }
}

fn orders(partitions: &[usize]) -> Partitions {
    partitions.iter().map(|&partition| ("orders", partition)).collect()
}

#[test]
fn format_2_is_read_and_written_to_the_letter() {
    let json = concat!(
        r#"{"version":2,"pipeline":"p","writeMode":"append","primaryKey":[],"joins":[],"#,
        r#""epochs":{"all":{"number":2,"writer":"group g"}},"workers":{"a":{"orders":[0,2]},"b":{"orders":[1]}},"#,
        r#""topics":{"orders":{"id":"7f","offsets":[4,-1,0]}}}"#,
    );
    assert_eq!(Position::decode(json).unwrap().encode().unwrap(), json);
}

#[test]
fn a_partition_has_one_worker_and_a_lone_run_removes_them_all() {
    let mut position = Position::decode(FORMAT_1).unwrap();
    [("a", &[0, 1][..]), ("b", &[2]), ("c", &[1, 2])]
        .iter()
        .for_each(|(who, what)| position.assign(who, &orders(what)));
    assert_eq!(position.workers, [("a".into(), orders(&[0])), ("c".into(), orders(&[1, 2]))].into());
    assert_eq!(position.version, 2);
    position.claim(&position.epoch_for("alone"));
    assert!(position.workers.is_empty());
}

#[test]
fn a_checkpoint_keeps_the_offsets_of_others_and_begins_new_partitions_at_zero() {
    let mut progress = Progress::default();
    for (checkpoint, expected) in [
        (&[5, -1][..], &[5, -1][..]),
        (&[-1, 9], &[5, 9]),
        (&[-1, -1, -1, 3], &[5, 9, 0, 3]),
        (&[6, -1], &[6, 9, 0, 3]),
    ] {
        progress.advance(&at(checkpoint));
        assert_eq!(progress, at(expected));
    }
    assert!(progress.agrees_on(&orders(&[1, 2]), &at(&[5, 9])));
    assert!(!progress.agrees_on(&orders(&[0]), &at(&[5, 9])));
    progress.advance(&Progress::resync());
    assert_eq!(progress, Progress::resync());
}
