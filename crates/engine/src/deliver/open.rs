//! Takes up all targets for an attempt, and finds what each holds.

use std::sync::Mutex;

use tenon_core::{
    Boundary, Change, Context, Error, Fenced, Opened, Partitions, Progress, Result, Share, Source, Start, Stop,
    TargetPlan, declared, lock,
};
use tenon_plan::Chain;

use super::Idle;
use super::keeper::Keeper;
use super::outlet::{Outlet, TableOutlets};
use crate::edit::{Editor, Pending};
use crate::per_table::for_each;
use crate::reference::Feeder;
use crate::repair::Repairer;
use crate::status::{Meter, TargetStatus};
use crate::table::{Mirror, Output, Table};

/// The partitions that a worker of a group reads.
#[derive(Clone, Copy)]
pub struct Lease<'a> {
    pub group: &'a str,
    pub partitions: &'a Partitions,
}

/// With where the source is to take up each of its tables.
pub fn open_all<'a>(
    tables: &'a mut [Table],
    source: &mut dyn Source,
    lease: Option<Lease<'_>>,
) -> Result<(Vec<TableOutlets<'a>>, Vec<Start>)> {
    let source = &Mutex::new(source);
    let fenced = for_each(tables.iter_mut().collect(), |table| {
        let id = table.output.id.clone();
        FencedTable::new(table, lease).map_err(|error| error.of_table(&id))
    })?;
    let opened = for_each(fenced, |table| {
        let id = table.output.id;
        table.open(source).map_err(|error| error.of_table(id))
    })?;
    let (mut outlets, starts): (Vec<_>, Vec<_>) = opened.into_iter().unzip();
    // Last, since it takes long, and an earlier run may commit to a target until that is opened.
    for_each(outlets.iter_mut().flat_map(|table| &mut table.mirrors).collect(), |mirror| {
        let replay = if mirror.is_new { None } else { Some(declared(mirror.writer.as_replay())?) };
        let loaded = mirror.feeder.map_or(Ok(()), |feeder| feeder.load(replay));
        loaded.within(&mirror.plan.name).map_err(|error| error.of_table(mirror.id))
    })?;
    Ok((outlets, starts.concat()))
}

/// Filling rewrites the rows of every key, so nobody else may write meanwhile. A worker that has to wait for another's
/// first does its own, which that one may be waiting for.
pub fn wait_for_fills(tables: &mut [TableOutlets<'_>], starts: &[Start], stop: &Stop) -> Result<()> {
    let unfilled = tables.iter_mut().map(|table| &mut table.main).filter(|outlet| outlet.keeper.has_columns_to_fill());
    let (own, others): (Vec<_>, Vec<_>) =
        unfilled.partition(|outlet| starts[outlet.number].share.as_ref().is_none_or(|share| share.leads));
    let Some(awaited) = others.first() else { return Ok(()) };
    for outlet in own {
        outlet.carry_on(declared(starts[outlet.number].held())?);
        let plan = outlet.plan;
        outlet.commit(stop).within(&plan.name)?;
    }
    Err(Error::transient("it has columns to fill, which the worker that has its first partition does")
        .within(&awaited.plan.name))
}

struct FencedTable<'a> {
    output: FencedOutput<'a>,
    chain: &'a Chain,
    repairer: Option<&'a mut Repairer>,
    mirrors: Vec<(FencedOutput<'a>, &'a Feeder)>,
}

impl<'a> FencedTable<'a> {
    fn new(Table { output, chain, repairer, mirrors, .. }: &'a mut Table, lease: Option<Lease<'_>>) -> Result<Self> {
        let output = FencedOutput::new(output, lease)?;
        let mirrors =
            mirrors.iter_mut().map(|Mirror { output, feeder }| Ok((FencedOutput::new(output, lease)?, &*feeder)));
        Ok(Self { output, chain, repairer: repairer.as_mut(), mirrors: mirrors.collect::<Result<_>>()? })
    }

    fn open(mut self, source: &Mutex<&mut dyn Source>) -> Result<(TableOutlets<'a>, Vec<Start>)> {
        let (mut main, mut start) = self.output.open(source, Some(self.chain))?;
        let leader_holds_rows = start.held().is_some();
        if let Some(repairer) = &mut self.repairer {
            repairer.begin(self.chain, start.held());
        }
        if let Some(progress) = &mut start.progress {
            progress.unrepaired = false;
        }
        let held = start.held().cloned();
        main.repairer = self.repairer;
        // What a worker finds may be only the offsets of others.
        if let Some(held) = start.held().filter(|_| start.share.is_none()) {
            main.carry_on(held);
        }
        // A repair rewrites whole rows, so it waits to hear of the columns that an earlier attempt has added.
        if main.repairer.is_some() && main.plan.gains_columns {
            main.checkpoint = None;
        }
        let mut starts = vec![start];

        let mut mirrors = Vec::new();
        for (mirror, feeder) in self.mirrors {
            let (mut outlet, start) = mirror.open(source, None)?;
            outlet.feeder = Some(feeder);
            // A mirror is of no use to a target that is copied afresh.
            if let Some(held) = start.held().filter(|_| leader_holds_rows) {
                outlet.carry_on(held);
            }
            mirrors.push(outlet);
            starts.push(start);
        }
        // A new mirror cannot tell what has changed, and it is committed first, so the target has to remember that.
        if let Some((repairer, held)) =
            main.repairer.as_mut().zip(held).filter(|_| mirrors.iter().any(|mirror| mirror.is_new))
        {
            repairer.doubt_all();
            if repairer.has_to_be_remembered() {
                main.writer
                    .commit(Boundary::Checkpoint(&Progress { unrepaired: true, ..held }))
                    .within(&main.plan.name)?;
            }
        }
        Ok((TableOutlets { main, mirrors }, starts))
    }
}

struct FencedOutput<'a> {
    target: Fenced<'a>,
    plan: &'a TargetPlan,
    id: &'a str,
    number: usize,
    meter: &'a Meter<TargetStatus>,
    editor: &'a Editor,
    share: Option<Share>,
}

impl<'a> FencedOutput<'a> {
    fn new(
        Output { id, number, sources, plan, target, meter, editor }: &'a mut Output,
        lease: Option<Lease<'_>>,
    ) -> Result<Self> {
        let share = lease.map(|lease| Share::new(lease.group, lease.partitions, sources));
        Ok(Self {
            target: target.fence(share.as_ref()).within(&plan.name)?,
            plan,
            id,
            number: *number,
            meter,
            editor,
            share,
        })
    }

    fn open(self, source: &Mutex<&mut dyn Source>, chain: Option<&Chain>) -> Result<(Outlet<'a>, Start)> {
        let Self { target, plan, id, number, meter, editor, share } = self;
        let is_idle = share.as_ref().is_some_and(|share| share.partitions.is_empty());
        let Opened { mut writer, mut progress } =
            if is_idle { Idle::opened() } else { target.open().within(&plan.name)? };
        let mut former_key = Vec::new();
        // To the source, a target that awaits a resync holds nothing.
        if let Some(progress) = progress.as_mut().filter(|progress| progress.resync) {
            if progress.of_former_query.is_some() {
                if share.is_some()
                    && editor.holding.as_ref().is_none_or(|at_start| at_start.progress.of_former_query.is_none())
                {
                    return Err(Error::failed("another worker has changed its query")
                        .within(&plan.name)
                        .with_help("give every worker the same spec"));
                }
                tracing::info!(
                    target = plan.name,
                    "{}: its query has changed, so an automatic resync replaces its rows",
                    plan.name
                );
            }
            former_key = std::mem::take(progress).former_key;
            // After a change of key the source gives the word, so that what was joined to the rows can be kept.
            if former_key.is_empty() {
                writer.write(Change::Replace).within(&plan.name)?;
            }
        }
        let held = progress.as_ref().filter(|held| !held.is_nothing());
        let is_outgrown = !former_key.is_empty() || held.is_some_and(|held| editor.has_retyped_joins(plan, held));
        let pending = Pending { former_key, ..editor.pending(&**lock(source), number, held)? };
        let sends_all_again = pending.needs_copy.then(|| pending.after.clone());
        let progress = progress.map(|held| Progress { columns: Default::default(), ..held });
        let start =
            Start { progress, mode: plan.contract.write_mode, share, sends_all_again, is_outgrown, from_time: None };
        tracing::debug!(target = plan.name, resumes = start.held().is_some(), is_idle, "opened");
        Ok((Outlet::new(writer, plan, (id, number), meter, Keeper::new(chain.cloned(), editor.reach, pending)), start))
    }
}
