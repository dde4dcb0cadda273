//! The mirror that each followed table has in the sink.

use tenon_core::settings::{Role, SourceTable, WriteMode};
use tenon_core::{Located, Name};
use tenon_ops::{Origin, ReferenceUse};
use tenon_spec::Ends;

use crate::{TablePlan, Transfer};

pub fn add_mirrors(pipeline: &str, table: &mut TablePlan, ends: Ends<'_>) {
    for (at, step) in table.steps.iter().enumerate() {
        if let Some(mut mirror) = step.reference().and_then(|reference| mirror(pipeline, &table.main, reference, ends))
        {
            // A query's repairs do not make up for a mirror that is ahead, since they do not begin by comparing all rows.
            mirror.source.keeps_history = !step.lineage().is_repaired || table.selection.is_some();
            mirror.source.is_queried = table.selection.is_some();
            table.mirrors.push((at, mirror));
            table.main.source.role = Role::Follows;
        }
    }
}

/// A mirror is found again by its name and its id, so they are part of the stored format.
fn mirror(pipeline: &str, main: &Transfer, reference: &ReferenceUse, ends: Ends<'_>) -> Option<Transfer> {
    let Origin::Followed(name, overrides) = &*reference.origin else { return None };
    let plain = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let (target, target_spec) =
        ends.sink?.spec.mirror(&plain(&main.source.id), &main.target, &plain(&reference.name))?;
    let source = SourceTable {
        name: name.clone(),
        write_mode: Some(Located { value: WriteMode::Upsert, span: name.span }),
        overrides: overrides.clone(),
        column_filter: reference.columns.clone(),
        id: format!("{pipeline}/{target}/{name}"),
        role: Role::Followed,
        lookup_columns: reference.key.iter().map(|name| name.value.clone()).collect(),
        ..Default::default()
    };
    Some(Transfer { source, target: Name { value: target, span: reference.name.span }, target_spec, create: true })
}
