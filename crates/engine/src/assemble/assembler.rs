//! A pipeline while its tables are being added.

use tenon_core::settings::WriteMode;
use tenon_core::{Result, Stream};
use tenon_plan::{Plan, Transfer};
use tenon_spec::Overview;

use crate::Pipeline;
use crate::patience::Patience;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose<'a> {
    Run {
        once: bool,
    },
    /// A run that is under way, and so pauses any table that it can no longer set up.
    Rerun {
        once: bool,
    },
    /// Finds whether paused tables could be set up now. The plan has just those.
    Probe,
    /// Of one target, or of all. None is checked, since a resync is the cure for much that a check would find.
    Resync(Option<&'a str>),
    /// Of one target, or of all. None is connected, and nothing is sent.
    Inspect(Option<&'a str>),
    /// The same, but for connecting to the targets. What a check finds in one is no obstacle.
    Verify(Option<&'a str>),
}

impl Purpose<'_> {
    pub(super) fn is_dry_run(self) -> bool {
        matches!(self, Self::Inspect(_) | Self::Verify(_))
    }
}

pub struct Assembler<'a> {
    pub plan: &'a Plan,
    pub overview: &'a Overview,
    pub purpose: Purpose<'a>,
    pub patience: Patience,
    pub pipeline: &'a mut Pipeline,
}

/// A table that the source has taken on.
pub struct Described<'a> {
    pub transfer: &'a Transfer,
    pub number: usize,
    pub stream: Stream,
    pub mode: WriteMode,
}

impl<'a> Assembler<'a> {
    /// `added` is set if the source has taken it on already.
    pub fn describe(&mut self, transfer: &'a Transfer, added: Option<Stream>) -> Result<Described<'a>> {
        let source = &transfer.source;
        let stream = added
            .map_or_else(|| self.pipeline.source.add_table(source), Ok)
            .map_err(|error| error.at(source.name.span))?;
        self.pipeline.replayable &= stream.replayable;
        self.pipeline.warnings.extend(stream.warnings.iter().cloned());
        self.pipeline.described += 1;
        let mode = source.write_mode(!stream.primary_key.is_empty());
        Ok(Described { transfer, number: self.pipeline.described - 1, stream, mode })
    }
}
