use tenon_core::{Shape, TargetPlan, types};

/// The output schema of each target.
pub fn describe<'a>(targets: impl Iterator<Item = &'a TargetPlan>) -> String {
    let mut text = String::new();
    for TargetPlan { name, shape, contract, .. } in targets {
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
    }
    text
}
