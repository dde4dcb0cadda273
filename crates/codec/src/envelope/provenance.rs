use tenon_core::{Batch, Detail, Op, TargetPlan};

/// What the envelopes that Tenon writes say besides their rows.
#[derive(Clone, Debug)]
pub struct Provenance {
    /// The values of `NAMES`.
    pub(crate) names: [String; 4],
    pub(crate) key: Vec<String>,
    /// Whether a row that has no time is of a database's snapshot.
    is_database: bool,
}

impl Provenance {
    /// The members of `source`, besides its time.
    pub(crate) const NAMES: [&str; 4] = ["connector", "name", "db", "table"];

    /// Tables and Debezium's topics end in the database and the table. A file's name ends otherwise.
    pub fn of(target: &TargetPlan) -> Self {
        let pipeline = target.contract.pipeline.as_str();
        let mut parts = target.source.rsplit(|c| c == '.' && target.endless);
        let table = parts.next().unwrap_or_default();
        Self {
            names: ["tenon", pipeline, parts.next().unwrap_or(pipeline), table].map(str::to_owned),
            key: target.key.clone(),
            is_database: target.contract.table.is_some(),
        }
    }

    /// Gives each row's `op`.
    pub(crate) fn ops<'a>(&'a self, batch: &'a Batch) -> impl Fn(usize) -> &'static str + 'a {
        let is_snapshot = self.is_database && batch.details.get(Detail::Time).is_none();
        let is_copied = batch.details.bytes(Detail::IsCopied);
        move |row| match batch.ops[row] {
            Op::Insert if is_snapshot || is_copied(row).is_some() => "r",
            Op::Insert => "c",
            Op::Update => "u",
            Op::Delete => "d",
        }
    }
}
