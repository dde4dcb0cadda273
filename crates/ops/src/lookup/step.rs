//! One step of `enrich`, from the spec to its operator.

use std::sync::Arc;

use arrow_schema::Schema;
use tenon_core::{Error, Outbox, Result, Shape};
use tenon_spec::Ends;
use tenon_sql::Search;

use super::ask::Asker;
use super::join::guess_output;
use super::on_miss::OnMiss;
use super::operator::Lookup;
use super::settings::ColdStart;
use super::window::{Patience, Rules, Window, micros};
use super::{Join, JoinSettings, JoinType, MESSAGE_KEY, Merge, OnChange, Select, Slot};
use crate::deriver::DerivingFinder;
use crate::step::Line;
use crate::{Binding, Lineage, Needs, Operator, ReferenceShape, ReferenceUse, Step, WindowUse};

pub struct Enrich {
    pub join: JoinSettings,
    pub reference: ReferenceUse,
    pub cold_start: ColdStart,
    pub on_miss: OnMiss,
}

impl Enrich {
    /// The sink's transaction takes notifications, unless the event has to wait for their answer.
    fn outbox(&self, on_miss: &OnMiss, binding: &Binding<'_>) -> Option<Arc<dyn Outbox>> {
        let sends_itself = binding.overview.sink_broker.is_none() || on_miss.hold().is_some();
        let notify = on_miss.notify.as_ref().filter(|_| sends_itself)?;
        let broker = binding.ends.broker().or_else(|| Some(self.reference.origin.external()?.topic()?.0))?;
        Some(broker.outbox(&notify.topic, binding.overview, binding.stop))
    }

    fn window(&self, binding: &Binding<'_>) -> Option<Window> {
        let WindowUse { lateness, is_history, is_by_message_time } = **self.reference.window.as_ref()?;
        let Line::Topic(gauge) = (binding.line)()? else { return None };
        let lateness = micros(lateness);
        let reach = self.join.search.as_ref().and_then(|search| search.window.as_ref()).map(|window| window.reach);
        let rules = Rules {
            reach: reach.map_or([-lateness, lateness], |own| [own.least.floor() as i64, own.most.ceil() as i64]),
            lateness,
            is_history,
            is_by_message_time,
            catches_up: self.on_miss.asks_reference,
            patience: match binding.overview.once {
                _ if binding.is_dry_run => Patience::None,
                true => Patience::Once,
                false => Patience::Endless,
            },
        };
        Some(Window::new(rules, gauge))
    }

    fn obstacle(&self, is_reached: bool, ends: Ends<'_>) -> Option<(String, &'static str)> {
        let Self { join, cold_start, .. } = self;
        if join.merge == Merge::Table || (is_reached && join.merge == Merge::Stream) {
            return Some((
                "after its `merge`, the target does not show where a value came from".into(),
                "remove `merge`",
            ));
        }
        if !is_reached {
            return None;
        }
        if *cold_start == ColdStart::Drop {
            return Some((
                "rows that are dropped at a cold start would never come back".into(),
                "use onColdStart: pass",
            ));
        }
        if join.within.is_some() {
            return Some((
                "`within` needs the time of an event, which the target does not keep".into(),
                "remove `within`",
            ));
        }
        if join.on.iter().any(|pair| pair.event.value == MESSAGE_KEY) {
            return Some(("the message key is not a column of the target".into(), "name a column in `on`"));
        }
        (join.join_type != JoinType::Left && ends.source_cannot(|can| can.reread).is_some()).then(|| {
            let why = "only a database can give them again when they begin to qualify";
            (
                format!("`{}` drops rows, and {why}", join.join_type.name()),
                "use joinType: left, and filter when you query",
            )
        })
    }
}

impl Step for Enrich {
    fn lineage(&self) -> Lineage {
        let join = &self.join;
        match &join.select {
            Select::Columns(_) if let Some(search) = &join.search => {
                let results = search.result_fields().into_iter().map(|field| field.name().clone());
                let added = search.added.iter().cloned().chain(results).chain([Search::HIT.to_owned()]);
                join.lineage(added.map(|column| join.output_name(&column)).collect())
            }
            Select::Columns(columns) => join.lineage(columns.iter().map(|column| join.output_name(column)).collect()),
            Select::All => Lineage {
                writes_prefixed: Some(join.output_name("")),
                ..join.lineage(join.renames.iter().map(|(_, to)| to.value.clone()).collect())
            },
        }
    }

    fn bind(&self, input: &Shape, binding: &Binding<'_>) -> Result<Arc<dyn Operator>> {
        let mut settings = self.join.clone();
        for (pair, collation) in settings.on.iter_mut().zip(binding.collations) {
            pair.collation.clone_from(collation);
        }
        let reference = binding.reference.ok_or_else(|| Error::failed("its reference has not been described"))?;
        let deriver = self.reference.deriver.clone();
        let derived = deriver.as_ref().map(|deriver| reference.with_columns(deriver.schema.clone()));
        let join = Arc::new(match derived.as_ref().unwrap_or(reference) {
            ReferenceShape::Refreshed(columns) => Join::new(settings, input, columns),
            ReferenceShape::Live(shape) => Join::live(settings, input, shape),
            ReferenceShape::Followed { columns, key } => Join::followed(settings, input, columns, key),
        }?);
        let window = self.window(binding);
        let line = (self.on_miss.asks_reference && window.is_none()).then(binding.line).flatten().map(|line| {
            match (line, &deriver) {
                (Line::Query(finder), Some(deriver)) => Line::Query(Box::new(DerivingFinder(finder, deriver.clone()))),
                (line, _) => line,
            }
        });
        // A followed table's rows are derived on their way to its mirror.
        let deriver = deriver.filter(|_| self.reference.origin.external().is_some());
        let on_miss = if binding.is_dry_run { OnMiss::default() } else { self.on_miss.clone() };
        Ok(Arc::new(Lookup {
            slot: Arc::new(Slot::new(join.clone(), deriver, window)),
            asker: line.map(|line| Arc::new(Asker::new(line, self.reference.loading.max_rows).into())),
            join,
            is_live: !matches!(reference, ReferenceShape::Refreshed(_)),
            cold_start: if binding.is_dry_run { ColdStart::Wait } else { self.cold_start },
            outbox: self.outbox(&on_miss, binding),
            on_miss,
            waiting_since: Arc::default(),
        }))
    }

    fn guess_output(&self, input: &Shape, binding: &Binding<'_>) -> Shape {
        let Shape::Rows(input) = input else { return Shape::Documents };
        Shape::Rows(match binding.reference {
            Some(
                ReferenceShape::Refreshed(columns)
                | ReferenceShape::Live(Shape::Rows(columns))
                | ReferenceShape::Followed { columns, .. },
            ) => guess_output(&self.join, input, columns),
            _ => guess_output(&self.join, input, &Schema::empty()),
        })
    }

    fn signature(&self) -> Option<String> {
        Some(self.join.signature())
    }

    fn reference(&self) -> Option<&ReferenceUse> {
        Some(&self.reference)
    }

    fn needs(&self) -> Needs {
        self.on_miss.needs().by_time(self.reference.window.is_some())
    }

    fn obstacle_to_repair(&self, is_reached: bool, ends: Ends<'_>) -> Option<Error> {
        let (obstacle, help) = self.obstacle(is_reached, ends)?;
        let subject = match (self.join.on_change, is_reached) {
            (OnChange::Repair, _) => "`repair` cannot be used here",
            (_, true) => "this step looks up a column that is repaired, and cannot be repaired itself",
            (_, false) => "this step cannot stand beside one that is repaired",
        };
        Some(Error::spec(self.join.table.span, format!("{subject}: {obstacle}")).with_help(help))
    }
}
