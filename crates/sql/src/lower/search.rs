//! Lowers a join that a key alone does not answer.

use tenon_core::{Error, Result};

use super::bounds::{Bound, Bounds, unconverted};
use super::stages::Lowering;
use crate::bind::{Position, Reduction};
use crate::expr::{Expr, Role};
use crate::functions::{Ordinal, all_of, ordinal_type};
use crate::kernel::wholes;
use crate::search::{Anchor, Direction, Drift, Fold, Scale, Search, SortKey, Take, Window};
use crate::types::Type;

/// `step` is added to it, and a null takes the place `if_null`.
fn adjusted(ordinal: Expr, step: i128, if_null: Option<i128>) -> Expr {
    let adjust = wholes(move |row| row.whole(0).map(|own| own.saturating_add(step)).or(if_null));
    if step == 0 && if_null.is_none() { ordinal } else { ordinal.implicit(ordinal_type(), adjust) }
}

/// A lone `min` or `max` is of the first row in its own order.
fn order_of(reduction: &Reduction) -> Option<Vec<SortKey>> {
    match &reduction.aggregates[..] {
        [only] if matches!(only.fold, Fold::Extreme { .. }) && only.filter.is_none() => {
            Some(only.order.iter().map(|key| SortKey { options: key.options.nulls_last(), ..key.clone() }).collect())
        }
        _ => reduction.order.clone(),
    }
}

impl Lowering<'_> {
    /// `conditions` are those that read the event, beyond the key.
    pub(super) fn search(&mut self, table: usize, mut conditions: Vec<Expr>, has_key: bool) -> Result<Search> {
        let binder = self.holdings.binder;
        let bound_table = &binder.tables[table];
        let reduction = bound_table.reduction.as_ref();
        let order = reduction.and_then(order_of);
        let take = match (&order, reduction, bound_table.position) {
            (Some(_), ..) => Take::First,
            (None, Some(_), _) => Take::All,
            (None, None, Position::Exists) => Take::Any,
            _ => Take::Only,
        };
        let order = order.unwrap_or_default();
        let is_utc = binder.library.is_utc();
        let leads_order = |member: &Expr| {
            order.first().is_some_and(|key| key.value.is_alike(unconverted(member, is_utc && member.ty.has_date())))
        };
        let time = bound_table.relation.history.as_deref();
        let is_time = |member: &Expr| time.is_some() && Drift::of(member, is_utc).0.as_column() == time;
        let bounds = Bounds::among(&conditions, table, if time.is_some() { &is_time } else { &leads_order });

        let mut search = Search { take, ..Default::default() };
        let mut is_tight = conditions.len() == bounds.iter().count();
        let mut ends = [None, None];
        for (at, (bound, outward)) in [(&bounds.start, -1), (&bounds.end, 1)].into_iter().enumerate() {
            let Some(Bound { condition, member, event, is_strict, is_open }) = bound else { continue };
            let no_end = is_open.then_some(if outward < 0 { i128::MIN } else { i128::MAX });
            let Ordinal { value, is_exact } = binder.library.ordinal(self.holdings.in_search(member, table))?;
            ends[at] = Some(adjusted(value, 0, no_end));
            let event = binder.library.ordinal(self.for_event(event, table))?.value;
            let event = adjusted(event, outward * i128::from(*is_strict && is_exact), no_end);
            *if outward < 0 { &mut search.to } else { &mut search.from } = Some(event);
            conditions.retain(|own| !(is_exact && own.is_same(condition)));
            is_tight &= !is_open;
        }
        let [start, end] = ends;
        (search.start, search.end) = if bounds.is_of_points() { (start.or(end), None) } else { (start, end) };

        let direction = |key: &SortKey| if key.options.descending { Direction::Down } else { Direction::Up };
        match (bounds.iter().next(), order.first()) {
            (Some(first), Some(key)) if !first.is_open && leads_order(&first.member) => {
                search.nearest = Some(direction(key)).filter(|way| *way == Direction::Down || search.end.is_none());
            }
            (None, Some(key)) if key.key.tables == 1 << table && !key.key.may_fail => {
                let nulls = if key.options.nulls_first == key.options.descending { i128::MAX } else { i128::MIN };
                let start = binder.library.ordinal(self.holdings.in_search(&key.key, table))?.value;
                search.start = Some(adjusted(start, 0, Some(nulls)));
                search.nearest = Some(direction(key));
            }
            _ => {}
        }
        search.is_shadowed = search.nearest.is_some() && is_tight && search.end.is_none();

        let reads_event = |expr: &Expr| expr.tables & !(1 << table) != 0;
        let is_by_event = conditions.iter().chain(reduction.iter().flat_map(|own| own.expressions())).any(reads_event);
        let is_indexed = has_key || bounds.iter().count() > usize::from(take == Take::Only);
        if !is_indexed && (is_by_event || take == Take::Only) {
            let alias = &bound_table.alias;
            return Err(Error::spec(
                alias.span,
                format!(
                    "`{alias}` has no equality with an earlier table, and no range, so its rows cannot be looked up"
                ),
            )
            .with_help(
                "add one such as c.id = o.customer_id, of a type that is no float, or o.total BETWEEN t.low AND t.high",
            ));
        }

        let conditions = Vec::from_iter(conditions.iter().map(|condition| self.holdings.in_search(condition, table)));
        search.condition = (!conditions.is_empty()).then(|| all_of(conditions));
        search.order = self.holdings.keys_in_search(&order, table);
        search.may_fail =
            search.condition.iter().chain(search.order.iter().map(|key| &key.key)).any(|own| own.may_fail)
                || reduction.iter().flat_map(|own| &own.aggregates).any(|own| own.may_fail());
        let anchored = self.anchor(&bounds, table)?;
        if time.is_some() {
            search.window = Some(self.window(&bounds, table, anchored.as_ref(), &is_time)?);
        }
        search.anchor = anchored.map(|(anchor, _)| anchor);
        Ok(search)
    }

    /// One that may fail gets a stage of its own, which reports that.
    fn for_event(&mut self, value: &Expr, table: usize) -> Expr {
        let binder = self.holdings.binder;
        let value = self.holdings.in_batch(value, None);
        if !value.may_fail {
            return value;
        }
        let name = self.column_for(value.clone(), format!("the range of `{}`", binder.tables[table].alias));
        Expr::column(0, &name, value.ty.clone())
    }

    /// With whether it is a time.
    fn anchor(&mut self, bounds: &Bounds, table: usize) -> Result<Option<(Anchor, bool)>> {
        let library = &self.holdings.binder.library;
        let is_utc = library.is_utc();
        // An event that has a null there meets nothing, unless the end is open.
        let Some(closed) = bounds.iter().find(|bound| !bound.is_open) else { return Ok(None) };
        let (root, _) = Drift::of(&closed.event, is_utc);
        let drift = |bound: &Option<Bound>| match bound.as_ref().map(|bound| Drift::of(&bound.event, is_utc)) {
            Some((own, drift)) if own.is_alike(root) => drift,
            Some((own, _))
                if (root.role(), own.role()) == (Some(Role::FirstAddress), Some(Role::LastAddress))
                    && own.args[0].is_alike(&root.args[0]) =>
            {
                Drift { least: 0.0, ..Drift::UNKNOWN }
            }
            _ => Drift::UNKNOWN,
        };
        let searched = if root.role() == Some(Role::FirstAddress) { &root.args[0] } else { root };
        // MySQL reads a small number as a year of this century or the last.
        let is_year = matches!(searched.ty, Type::Int(own) if own.bits == 12);
        let is_searchable =
            searched.ty.is_number() || searched.ty.has_date() || matches!(searched.ty, Type::Network { .. });
        let column = searched.as_column().filter(|_| searched.tables == 1 && is_searchable && !is_year);
        let scale = |bound: Option<&Bound>| Scale::of(&bound.unwrap_or(closed).member.ty);
        let anchor = Anchor {
            ordinal: library.ordinal(self.for_event(root, table))?.value,
            scale: Scale::of(&root.ty),
            from: drift(&bounds.end),
            to: drift(&bounds.start),
            member_scales: [scale(bounds.start.as_ref()), scale(bounds.end.as_ref())],
            column: column.map(|name| (name.to_owned(), searched.ty.clone())),
        };
        Ok(Some((anchor, root.ty.has_date())))
    }

    fn window(
        &mut self,
        bounds: &Bounds,
        table: usize,
        anchored: Option<&(Anchor, bool)>,
        is_time: &dyn Fn(&Expr) -> bool,
    ) -> Result<Window> {
        let binder = self.holdings.binder;
        let timed = |bound: &Option<Bound>| {
            let member = &bound.as_ref().filter(|own| !own.is_open && is_time(&own.member))?.member;
            let (time, drift) = Drift::of(member, binder.library.is_utc());
            Some((time.clone(), drift))
        };
        if let (Some((time, start)), Some((_, end)), Some((anchor, true))) =
            (timed(&bounds.start), timed(&bounds.end), anchored)
        {
            let reach = Drift { least: anchor.from.least - end.most, most: anchor.to.most - start.least };
            if reach.least.is_finite()
                && reach.most.is_finite()
                && matches!(time.ty, Type::Timestamp(_) | Type::Instant(_))
            {
                return Ok(Window { record_time: self.holdings.in_search(&time, table), reach });
            }
        }
        let alias = &binder.tables[table].alias;
        let time = binder.tables[table].relation.history.as_deref().unwrap_or_default();
        Err(Error::spec(alias.span, format!("`{alias}` has `history`, so the query must say how far from an event's time its timestamp `{time}` may lie"))
            .with_help(format!("bound it on both sides, as in {alias}.\"{time}\" BETWEEN e.at - INTERVAL '10 minutes' AND e.at")))
    }
}
