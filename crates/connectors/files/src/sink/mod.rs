//! File targets. Each is written under a hidden name and renamed, so it appears whole or not at all.

mod custody;
mod direct;
mod draft;
mod encoder;
mod journal;
mod ledger;
mod mirror;
mod parts;
mod standard;
mod whole;

use std::path::Path;

use tenon_codec::CsvOptions;
use tenon_core::settings::Format;
use tenon_core::{Result, Target, TargetPlan};

pub use self::custody::FolderCustody;
pub use self::mirror::{Mirror, mirror_name};
use crate::naming::STANDARD_STREAM;

pub fn file_target(folder: &Path, format: Format, csv: &CsvOptions, target: TargetPlan) -> Result<Box<dyn Target>> {
    let encoding = encoder::Encoding::new(format, csv, &target)?;
    let path = folder.join(&target.name);
    Ok(match target.endless {
        _ if target.name == STANDARD_STREAM => Box::new(standard::StandardOutput::new(encoding, &target)?),
        true => Box::new(parts::Parts::new(path, encoding, target.contract)),
        false => Box::new(whole::WholeFile::new(path, encoding)),
    })
}
