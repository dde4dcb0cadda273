//! Connects a table and its mirrors to their targets, and asks what those hold.

use tenon_core::{Context, Error, ErrorKind, Result, Stop};
use tenon_plan::{Plan, TablePlan, Transfer};
use tenon_spec::Overview;

use super::assembler::{Assembler, Purpose};
use crate::patience::Patience;
use crate::table::{Output, Table};

/// What several threads need for that.
pub struct Connector<'a> {
    plan: &'a Plan,
    overview: &'a Overview,
    purpose: Purpose<'a>,
    patience: Patience,
    halt: Stop,
}

impl<'a> Assembler<'a> {
    pub(super) fn connector(&self) -> Connector<'a> {
        let Self { plan, overview, purpose, .. } = *self;
        Connector { plan, overview, purpose, patience: self.patience.clone(), halt: self.pipeline.halt.clone() }
    }
}

impl Connector<'_> {
    pub fn connect(&self, plan: &TablePlan, table: &mut Table) -> Result<()> {
        let transfers = [&plan.main].into_iter().chain(plan.mirrors.iter().map(|(_, mirror)| mirror));
        for (transfer, output) in
            transfers.zip(table.outputs_mut()).filter(|_| !matches!(self.purpose, Purpose::Inspect(_)))
        {
            let connected = self.patience.retry(|| self.connect_one(plan, transfer, output).within(&transfer.target));
            connected.map_err(|error| error.at(transfer.target.span))?;
        }
        Ok(())
    }

    fn connect_one(&self, table: &TablePlan, transfer: &Transfer, output: &mut Output) -> Result<()> {
        let table = self.plan.table_overview(table, transfer);
        output.target = transfer.target_spec.connect(output.plan.clone(), &table, self.overview, &self.halt)?;
        let unless_passing = |error: Error| if error.kind() == ErrorKind::Transient { Err(error) } else { Ok(None) };
        output.editor.holding = match self.purpose {
            Purpose::Run { .. } | Purpose::Rerun { .. } | Purpose::Probe => output.target.check()?,
            Purpose::Verify(_) => output.target.check().or_else(unless_passing)?,
            Purpose::Resync(_) | Purpose::Inspect(_) => None,
        };
        Ok(())
    }
}
