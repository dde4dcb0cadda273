//! Finds among a join's conditions those that an index can answer: one end of a member against one end of the event.

use crate::expr::{Comparison, Expr, Node, Role};
use crate::types::Type;

#[derive(Clone)]
pub struct Bound {
    pub condition: Expr,
    pub member: Expr,
    pub event: Expr,
    pub is_strict: bool,
    /// Whether a null in the member stands for no end.
    pub is_open: bool,
}

#[derive(Default)]
pub struct Bounds {
    /// The member's start is at most the event's.
    pub start: Option<Bound>,
    /// Its end is at least the event's.
    pub end: Option<Bound>,
}

/// With whether it is of the member's start.
fn bound(condition: &Expr, table: usize) -> Option<(Bound, bool)> {
    if let (Node::Or, [first, second]) = (&condition.node, &condition.args[..]) {
        let open = |compared: &Expr, test: &Expr| {
            let (own, is_start) = bound(compared, table)?;
            let is_open = tested_for_null(test)?.is_alike(unconverted(&own.member, true));
            is_open.then(|| (Bound { condition: condition.clone(), is_open, ..own }, is_start))
        };
        return open(first, second).or_else(|| open(second, first));
    }
    let (Some(Role::Order(comparison)), [left, right]) = (condition.role(), &condition.args[..]) else { return None };
    let is_left = left.tables == 1 << table;
    let (member, event) = if is_left { (left, right) } else { (right, left) };
    if member.tables != 1 << table || event.tables == 0 || event.tables >> table & 1 == 1 {
        return None;
    }
    let is_strict = matches!(comparison, Comparison::Less | Comparison::Greater);
    let own =
        Bound { condition: condition.clone(), member: member.clone(), event: event.clone(), is_strict, is_open: false };
    Some((own, is_left == matches!(comparison, Comparison::Less | Comparison::AtMost)))
}

fn tested_for_null(test: &Expr) -> Option<&Expr> {
    let present = test.args.first().filter(|_| test.role() == Some(Role::Function("not")))?;
    present.args.first().filter(|_| present.role() == Some(Role::Function("is_not_null")))
}

/// Without the conversions that keep its order. A zone's clocks are put back, unless `takes_zones`.
pub fn unconverted(value: &Expr, takes_zones: bool) -> &Expr {
    let Some(inner) = value.args.first() else { return value };
    let is_kept = match (value.role(), &inner.ty, &value.ty) {
        (Some(Role::Retype), Type::Text(from), Type::Text(to)) => takes_zones || from.collation == to.collation,
        (Some(Role::Retype | Role::Rescale | Role::Implicit), from, to) if from.is_number() => to.is_number(),
        (Some(Role::Retype), from, to) | (Some(Role::Implicit), from @ Type::Date, to) => {
            from.has_date() && to.has_date()
        }
        (Some(Role::Implicit), Type::Timestamp(_), Type::Instant(_)) => {
            takes_zones || unconverted(inner, false).ty == Type::Date
        }
        (Some(Role::Implicit), Type::Instant(_), Type::Timestamp(_)) => takes_zones,
        (Some(Role::NetworkKey), ..) => true,
        _ => false,
    };
    if is_kept { unconverted(inner, takes_zones) } else { value }
}

impl Bounds {
    /// Of several, it takes those that are of the `preferred` value, and then those that make a pair.
    pub fn among(conditions: &[Expr], table: usize, is_preferred: &dyn Fn(&Expr) -> bool) -> Self {
        let all = Vec::from_iter(conditions.iter().filter_map(|condition| bound(condition, table)));
        let side = |is_start: bool| {
            all.iter().filter(move |(_, own)| *own == is_start).map(|(own, _)| Some(own)).chain([None])
        };
        let merit = |(start, end): &(Option<&Bound>, Option<&Bound>)| {
            let chosen = || start.iter().chain(end);
            let pair = start.zip(*end);
            let is_pair =
                pair.is_some_and(|(start, end)| start.member.is_alike(&end.member) || start.event.is_alike(&end.event));
            (chosen().filter(|own| is_preferred(&own.member)).count(), is_pair, chosen().count())
        };
        let choices = side(true).flat_map(|start| side(false).map(move |end| (start, end)));
        let (start, end) = choices.min_by_key(|choice| std::cmp::Reverse(merit(choice))).unwrap_or_default();
        Self { start: start.cloned(), end: end.cloned() }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Bound> {
        self.start.iter().chain(&self.end)
    }

    /// Whether a member is one value, and not a stretch between two.
    pub fn is_of_points(&self) -> bool {
        let is_one = |start: &Bound, end: &Bound| start.member.is_alike(&end.member) && !start.is_open && !end.is_open;
        self.start.as_ref().zip(self.end.as_ref()).is_none_or(|(start, end)| is_one(start, end))
    }
}
