//! How an edit of the spec reaches the rows that a target holds.

use arrow_schema::{FieldRef, Schema};
use tenon_core::settings::WriteMode;
use tenon_core::{Edits, Holding, Origins, Progress, Reshape, Result, Source, TargetPlan, types};
use tenon_plan::Columns;

/// What can be done for a target's rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Each keeps the columns of its time.
    Nothing,
    /// A history follows renames, and loses and gains nothing.
    Names,
    InPlace,
    /// The source sends them all again.
    Resend,
}

impl Reach {
    pub fn of(mode: WriteMode, can_revisit: bool, can_reread: bool) -> Self {
        match mode {
            WriteMode::Upsert if can_revisit => Self::InPlace,
            WriteMode::Upsert if can_reread => Self::Resend,
            WriteMode::Append if can_revisit => Self::Names,
            _ => Self::Nothing,
        }
    }
}

#[derive(Clone)]
pub struct Editor {
    pub reach: Reach,
    /// A mirror has only its source's.
    pub columns: Option<Columns>,
    /// What the target held when it was checked.
    pub holding: Option<Holding>,
}

/// The edits that an attempt has yet to make.
#[derive(Default)]
pub struct Pending {
    pub edits: Edits,
    /// Whether the source is asked to send every row again for them.
    pub needs_copy: bool,
    /// The origins of the rows that await them, and of those that have had them.
    pub before: Origins,
    pub after: Origins,
    /// The target's columns, some of which may be another engine's.
    pub stored: Vec<FieldRef>,
    /// The key of its rows, if that is no longer the table's.
    pub former_key: Vec<String>,
}

impl Editor {
    /// `held` is `None` for a target that has nothing yet. `number` is the source's for the table.
    pub fn pending(&self, source: &dyn Source, number: usize, held: Option<&Progress>) -> Result<Pending> {
        let columns = self.columns.as_ref().filter(|_| self.reach != Reach::Nothing);
        let mut pending =
            Pending { after: columns.map(|own| own.origins.clone()).unwrap_or_default(), ..Default::default() };
        let Some(held) = held.filter(|_| self.reach != Reach::Nothing) else { return Ok(pending) };
        if let Some(columns) = columns {
            let stored = self.holding.as_ref().map_or(&[][..], |holding| &holding.columns);
            pending.before = if held.columns.is_empty() { columns.guess(stored) } else { held.columns.clone() };
            pending.edits = columns.edits_since(&pending.before);
            pending.after.extend(columns.lost_by_references(&pending.before));
        }
        pending.stored.extend(self.holding.iter().flat_map(|holding| holding.readable.clone()));
        let edits = &mut pending.edits;
        if self.reach == Reach::Names {
            *edits = Edits { renamed: std::mem::take(&mut edits.renamed), ..Default::default() };
            return Ok(pending);
        }
        let Edits { filled, dropped, .. } = source.edits(number, held)?;
        edits.filled.extend(filled);
        edits.dropped.extend(dropped);
        pending.needs_copy = match self.reach {
            Reach::Resend => !edits.is_empty(),
            _ => edits.filled.iter().any(|name| !pending.after.contains_key(name)),
        };
        Ok(pending)
    }

    /// Whether a followed table has given another type to a column that an upsert target has from it.
    pub fn has_retyped_joins(&self, plan: &TargetPlan, held: &Progress) -> bool {
        // A target that has moved on since it was checked has been replaced.
        let holding = self.holding.iter().filter(|holding| holding.progress == *held);
        let mut stored = holding.flat_map(|holding| &holding.readable);
        let is_retyped = |stored: &FieldRef| {
            let ours = plan.shape.columns().and_then(|columns| columns.field_with_name(stored.name()).ok());
            plan.followed_columns.contains(stored.name())
                && ours.is_some_and(|ours| !types::are_compatible(stored.data_type(), ours.data_type()))
        };
        plan.contract.write_mode == WriteMode::Upsert && stored.any(is_retyped)
    }

    /// What a run that began now would do.
    pub fn foreseen(&self, source: &dyn Source, number: usize) -> Result<Edits> {
        let held = self.holding.as_ref().map(|holding| &holding.progress).filter(|held| !held.is_nothing());
        self.pending(source, number, held).map(|pending| pending.edits)
    }
}

/// Rows are rewritten whole, so the columns of other engines are carried along after Tenon's own.
pub fn with_foreign<'a>(own: &'a Schema, foreign: impl IntoIterator<Item = &'a FieldRef>) -> Reshape {
    Reshape::to(Schema::new(Vec::from_iter(own.fields().iter().chain(foreign).cloned())).into())
}
