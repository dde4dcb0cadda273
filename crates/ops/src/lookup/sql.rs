//! A step as a database would run it.

use tenon_core::types::TextKind;
use tenon_core::{JoinedKey, JoinedStep, JoinedTable, Selected};

use super::join::EventKey;
use super::{Duplicates, Join, JoinType, Merge};

impl Join {
    pub(super) fn as_sql(&self, table: JoinedTable) -> Option<JoinedStep> {
        let settings = &self.settings;
        let is_plain = settings.merge == Merge::Prefix
            && settings.duplicates == Duplicates::Fail
            && self.keys.iter().all(|key| {
                matches!(key.event, EventKey::Column(_))
                    && !key.form.folds_case()
                    && TextKind::of(&key.reference) != Some(TextKind::Untyped)
            });
        let on = settings.on.iter().map(|pair| JoinedKey {
            event: pair.event.value.clone(),
            reference: pair.reference.value.clone(),
            collation: pair.collation.clone(),
        });
        let selected = self.selected.iter();
        let selected =
            selected.map(|column| Selected { reference: column.reference.name().clone(), name: column.name.clone() });
        let keeps_hits = (settings.join_type != JoinType::Left).then_some(settings.join_type != JoinType::Anti);
        is_plain.then(|| JoinedStep { table, on: on.collect(), selected: selected.collect(), keeps_hits })
    }
}
