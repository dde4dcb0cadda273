use tenon_core::{Edits, Shape, TargetPlan, types};

use crate::display::printable;

/// The output schema of each target, the plan of its query, and what a run would do to the rows that it holds.
pub fn describe<'a>(targets: impl Iterator<Item = ((&'a TargetPlan, Edits), Vec<String>)>) -> String {
    let mut text = String::new();
    for ((TargetPlan { name, shape, contract, .. }, edits), plan) in targets {
        let key = if contract.primary_key.is_empty() {
            String::new()
        } else {
            format!(" by {}", contract.primary_key.join(", "))
        };
        text += &format!("{name} ({}{key})\n", contract.write_mode.name());
        let Shape::Rows(schema) = shape else {
            text += "  JSON documents\n";
            continue;
        };
        let width = schema.fields().iter().map(|field| field.name().chars().count()).max().unwrap_or(0);
        text.extend(
            schema
                .fields()
                .iter()
                .map(|field| format!("  {:width$}  {}\n", field.name(), types::name(field.data_type()))),
        );
        text.extend(plan.iter().map(|line| printable(&format!("  {line}")) + "\n"));
        text += &describe_edits(&edits);
    }
    text
}

pub fn describe_edits(Edits { filled, renamed, dropped }: &Edits) -> String {
    let dropped = dropped.iter().map(|name| format!("drops `{name}`"));
    let renamed = renamed.iter().map(|(from, to)| format!("renames `{from}` to `{to}`"));
    let filled = filled.iter().map(|name| format!("fills `{name}`"));
    dropped.chain(renamed).chain(filled).map(|what| printable(&format!("  the next run {what}")) + "\n").collect()
}
