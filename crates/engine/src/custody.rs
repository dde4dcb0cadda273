//! What `tenon drop` and `tenon rename` have to do, at both ends of a pipeline that is not running.

use tenon_core::{Chore, Context, Error, Estate, Result, SinkCustody, SourceCustody, Stop, on_threads};
use tenon_plan::Plan;

use crate::assemble::expand;
use crate::patience::Patience;
use crate::per_table::THREADS;

pub struct Chores {
    /// They are done first: the sink's positions are what shows that the source's things are this pipeline's.
    at_source: Vec<Chore>,
    at_sink: Vec<Chore>,
    ends: Ends,
}

struct Ends {
    estate: Estate,
    source: Option<Box<dyn SourceCustody>>,
    sink: Box<dyn SinkCustody>,
}

pub fn plan_drop(plan: &Plan, with_targets: bool) -> Result<Chores> {
    let ends = Ends::of(plan)?;
    let at_sink = ends.sink.plan_drop(&ends.estate, with_targets)?;
    let at_source = ends.source.as_ref().map_or(Ok(Vec::new()), |source| source.plan_drop(!at_sink.is_empty()))?;
    Ok(Chores { at_source, at_sink, ends })
}

pub fn plan_rename(plan: &Plan, former: &str) -> Result<Chores> {
    let ends = Ends::of(&plan.renamed(former))?;
    let at_sink = ends.sink.plan_rename(&ends.estate, &plan.name)?;
    let at_source = match ends.source.as_ref().filter(|_| !at_sink.is_empty()) {
        Some(source) => source.plan_rename(&plan.overview(true).identity())?,
        None => Vec::new(),
    };
    Ok(Chores { at_source, at_sink, ends })
}

impl Ends {
    fn of(plan: &Plan) -> Result<Self> {
        let stop = &Stop::default();
        let plan = &expand(plan)?;
        let overview = &plan.overview(true);
        let mirrors = plan.tables.iter().flat_map(|table| &table.mirrors);
        let matcher = plan.clone();
        let estate = Estate {
            pipeline: plan.name.clone(),
            targets: plan.target_names().map(str::to_owned).collect(),
            mirrors: mirrors.map(|(_, mirror)| mirror.target.value.clone()).collect(),
            templates: plan.patterns.iter().map(|pattern| pattern.template.main.target.value.clone()).collect(),
            matches: Box::new(move |table, target| matcher.would_write(table, target)),
            resends: plan.tables.iter().any(|table| table.main.source.resends()),
        };
        let read = plan.tables.iter().flat_map(|table| table.main.source.topics());
        let read = Vec::from_iter(read.map(|name| name.value.clone()));
        let patience = Patience::new(plan, true, stop);
        let source = patience.retry(|| plan.source.spec.custody(overview, &read, stop));
        let source = source.map_err(|error| error.at(plan.source.span))?;
        let sink =
            patience.retry(|| plan.sink.spec.custody(overview, stop)).map_err(|error| error.at(plan.sink.span))?;
        let ends = Self { estate, source, sink };
        ends.check_is_stopped().map(|()| ends)
    }

    fn check_is_stopped(&self) -> Result<()> {
        match self.source.as_ref().map_or(Ok(false), |source| source.is_running())? {
            true => Err(Error::failed(format!("the pipeline `{}` is running", self.estate.pipeline))
                .with_help("stop it first; its source may take a few seconds to notice one that was killed")),
            false => Ok(()),
        }
    }
}

impl Chores {
    pub fn all(&self) -> impl Iterator<Item = &Chore> {
        self.at_source.iter().chain(&self.at_sink)
    }

    pub fn run(self) -> Result<()> {
        // Someone may have thought long about the list.
        self.ends.check_is_stopped()?;
        let run = |Chore { what, work }| work.map_or(Ok(()), |work| work().within(what));
        self.at_source.into_iter().try_for_each(run)?;
        on_threads(THREADS, self.at_sink, run).map(drop)
    }
}
