//! A pipeline's ledgers, mirrors and parts, apart from any run. They are found in the folders that its spec writes to.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tenon_core::{Chore, Context, Estate, Position, Result, SinkCustody, durable};

use super::draft::lock;
use super::ledger::Ledger;
use super::mirror;

pub struct FolderCustody(pub PathBuf);

enum Stored {
    /// With the target's path.
    Parts(PathBuf, Ledger),
    Mirror(PathBuf, Position),
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error).within(path.display()),
        _ => Ok(()),
    }
}

/// Fails while a run writes the target.
fn hold(target: &Path) -> Result<File> {
    lock(&Ledger::lock_path(target)).within(target.display())
}

impl FolderCustody {
    fn stored(&self, estate: &Estate) -> Result<Vec<Stored>> {
        let targets = estate.targets.iter().chain(&estate.templates).map(|target| self.0.join(target));
        let folders = BTreeSet::from_iter(targets.map(|target| durable::folder_of(&target).to_owned()));
        let named = BTreeSet::from_iter(estate.targets.iter().map(|target| self.0.join(target)));
        let mut stored = Vec::new();
        for folder in folders.iter().filter(|folder| folder.is_dir()) {
            let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<BTreeSet<_>>>()?;
            for path in paths {
                if let Some(target) = Ledger::target_of(&path) {
                    stored.extend(Ledger::read(&target)?.map(|ledger| Stored::Parts(target, ledger)));
                } else if mirror::is_one(&path) {
                    stored.extend(
                        mirror::last_position(&path)
                            .within(path.display())?
                            .map(|(last, _)| Stored::Mirror(path, last)),
                    );
                }
            }
        }
        let is_own = |stored: &Stored| match stored {
            Stored::Parts(target, ledger) => {
                let name = target.strip_prefix(&self.0).unwrap_or(target).to_string_lossy();
                estate.has_target(&name, &ledger.position)
                    || (ledger.position.contract.pipeline == estate.pipeline && named.contains(target))
            }
            Stored::Mirror(_, position) => position.contract.pipeline == estate.pipeline,
        };
        stored.retain(is_own);
        let mut targets = named.clone();
        targets.extend(
            stored
                .iter()
                .filter_map(|own| if let Stored::Parts(target, _) = own { Some(target.clone()) } else { None }),
        );
        stored.retain(|own| match own {
            Stored::Mirror(path, _) => targets.iter().any(|target| mirror::serves(path, target)),
            Stored::Parts(..) => true,
        });
        for stored in &stored {
            if let Stored::Parts(target, _) = stored {
                hold(target)?;
            }
        }
        Ok(stored)
    }
}

impl SinkCustody for FolderCustody {
    fn position(&self, _: &str, target: &str) -> Result<Option<Position>> {
        Ok(Ledger::read(&self.0.join(target))?.map(|ledger| ledger.position))
    }

    fn plan_drop(&self, estate: &Estate, with_targets: bool) -> Result<Vec<Chore>> {
        let mut chores = Vec::new();
        for stored in self.stored(estate)? {
            match stored {
                Stored::Mirror(path, _) => {
                    chores.push(Chore::new(format!("the mirror {}", path.display()), move || remove(&path)))
                }
                Stored::Parts(target, ledger) => {
                    let parts = format!("the parts of {}", target.display());
                    chores.push(if with_targets { Chore::part(parts) } else { Chore::kept(parts) });
                    chores.push(Chore::new(format!("the position of {}", target.display()), move || {
                        let _lock = hold(&target)?;
                        ledger.publish(&target)?;
                        for number in (1..=ledger.parts).filter(|_| with_targets) {
                            remove(&Ledger::part(&target, number))?;
                        }
                        [Ledger::path(&target), Ledger::lock_path(&target)].iter().try_for_each(|path| remove(path))
                    }));
                }
            }
        }
        Ok(chores)
    }

    fn plan_rename(&self, estate: &Estate, to: &str) -> Result<Vec<Chore>> {
        let rename = |stored| match stored {
            Stored::Parts(target, mut ledger) => {
                ledger.position.contract.pipeline = to.to_owned();
                Chore::new(format!("the parts of {}", target.display()), move || {
                    hold(&target).and_then(|_lock| ledger.write(&target))
                })
            }
            Stored::Mirror(path, mut position) => {
                position.contract.pipeline = to.to_owned();
                Chore::new(format!("the mirror {}", path.display()), move || mirror::replace_position(&path, position))
            }
        };
        Ok(self.stored(estate)?.into_iter().map(rename).collect())
    }
}
